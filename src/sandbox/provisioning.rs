//! Creations and starts: they take time, cancel a delete under way, and end in a running or a failed machine.

#[cfg(test)]
use super::world::Event;
use super::world::{NICS, Time, World, after};

impl World {
    /// Begins to create or start a machine, which is in `state` meanwhile. It ends after `create_ms`, with `error`.
    pub fn provision(&mut self, id: &str, state: &str, error: Option<&str>, now: Time) {
        let ends = after(now, self.conditions.create_ms);
        self.preempt(id);
        let Some(machine) = self.get_mut(id).and_then(|it| it.machine_mut()) else { return };
        machine.enter(state, None, now);
        machine.outcome = Some((ends, error.map(str::to_owned)));
        self.provisioning.insert((ends, id.to_owned()));
    }

    /// A `write` or a `start/action` of a machine that exists, with its entries in the log. Returns its event.
    #[cfg(test)]
    pub fn operate(&mut self, id: &str, verb: &'static str, error: Option<&str>, now: Time) -> Event {
        self.provision(id, "Updating", error, now);
        let kind = match (verb, error) {
            ("write", None) => "ResourceWriteSuccess",
            ("write", Some(_)) => "ResourceWriteFailure",
            (_, None) => "ResourceActionSuccess",
            (_, Some(_)) => "ResourceActionFailure",
        };
        let event = self.event(kind, id, verb, after(now, self.conditions.create_ms));
        self.log_accepted(&event, now, error.map(|code| serde_json::json!({ "code": code })).as_ref());
        event
    }

    /// Cancels the operation that is at work on a machine. The rest of its batch is left `Failed`.
    fn preempt(&mut self, id: &str) {
        let Some(uid) = self.get(id).map(|it| it.uid.clone()) else { return };
        let mut subjects = Vec::new();
        for operation in self.operations.values_mut() {
            if !operation.done
                && !operation.through_aks
                && operation.subjects.iter().any(|(_, subject)| *subject == uid)
            {
                operation.done = true;
                operation.error = Some("OperationPreempted".into());
                subjects.extend(operation.subjects.clone());
            }
        }
        for (id, uid) in subjects {
            let Some(resource) = self.get_mut(&id).filter(|it| it.uid == uid) else { continue };
            resource.deleting = false;
            if let Some(machine) = resource.machine_mut() {
                machine.enter("Failed", Some("OperationPreempted"), machine.changed);
                if machine.power.as_deref() == Some("deallocating") {
                    machine.power = Some("stopped".into());
                }
            }
        }
    }

    /// Ends the creations and starts whose time has come. Says whether there were any.
    pub(super) fn finish_provisioning(&mut self, now: Time) -> bool {
        let due: Vec<_> = self.provisioning.extract_if(..(now, "~".to_owned()), |_| true).collect();
        for (ends, id) in &due {
            self.finish_one(id, *ends);
        }
        !due.is_empty()
    }

    fn finish_one(&mut self, id: &str, ends: Time) {
        let (assigns_mac, deallocates) = (self.conditions.failure_assigns_mac, self.conditions.failure_deallocates);
        let hides_power = self.conditions.failure_hides_power;
        let Some(resource) = self.get_mut(id) else { return };
        let links = resource.links.clone();
        let Some(machine) = resource.machine_mut() else { return };
        let Some((_, error)) = machine.outcome.take_if(|(at, _)| *at == ends) else { return };
        let boots = error.as_deref().is_none_or(|code| code.starts_with("OSProvisioning") || code.starts_with("VM"));
        machine.enter(if error.is_some() { "Failed" } else { "Succeeded" }, error.as_deref(), ends);
        if boots {
            machine.power = Some("running".into());
        } else if hides_power {
            machine.power = None;
        } else if deallocates {
            machine.power = Some("deallocated".into());
        }
        resource.has_mac |= boots || assigns_mac;
        for link in links.iter().filter(|link| link.id.contains(NICS)) {
            if let Some(nic) = self.get_mut(&link.id) {
                nic.has_mac |= boots || assigns_mac;
            }
        }
    }
}
