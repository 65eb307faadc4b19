//! Deletes and deallocations: their refusals, their operations, and what they take along.

use serde_json::json;

use super::world::{
    Body, Event, LOCATION, NETWORKS, NSGS, Operation, Reply, Request, Resource, SUBSCRIPTION, Time, World, after,
};
use super::{puts::Ending, reads::is_simulated};

impl World {
    pub(super) fn write(&mut self, request: &Request<'_>) -> Reply {
        let path = request.path();
        let (parent, verb) = path.rsplit_once('/').unwrap_or_default();
        let under =
            |ids: &[String]| ids.iter().any(|id| format!("{path}/").starts_with(&format!("{}/", id.to_lowercase())));
        if under(&self.conditions.deny_assignments) {
            return Reply::error(403, "DenyAssignmentAuthorizationFailed");
        }
        if under(&self.conditions.locks) {
            return Reply::error(409, "ScopeLocked");
        }
        let subjects = match (request.method, verb, self.get(parent).map(|it| &it.body)) {
            _ if !is_simulated(&path) => return Reply::not_simulated(&format!("{} {path}", request.method)),
            ("DELETE", ..) if self.get(&path).is_none() => {
                return Reply { status: 204, headers: Vec::new(), body: None };
            }
            ("DELETE", ..) => Some(vec![path.clone()]),
            ("POST", "deletemachines", _) => return self.delete_machines(parent, request),
            ("POST", _, None) => return Reply::error(404, "ResourceNotFound"),
            ("POST", "delete" | "deallocate", Some(Body::ScaleSet { .. })) => self.batch(parent, request.body),
            ("POST", "deallocate", Some(Body::Machine(_))) => Some(vec![parent.to_owned()]),
            _ => return Reply::not_simulated(&format!("{} {path}", request.method)),
        };
        let Some(subjects) = subjects else { return Reply::error(400, "InvalidParameter") };
        let deallocates = request.method == "POST" && verb == "deallocate";
        let refusal = subjects.iter().filter_map(|id| self.get(id)).find_map(|resource| refusal(resource, request));
        refusal.unwrap_or_else(|| self.start(&subjects, deallocates, request))
    }

    /// As in Azure, `*` is every instance, and one unknown id refuses the whole batch.
    fn batch(&self, set: &str, body: &[u8]) -> Option<Vec<String>> {
        let body: serde_json::Value = serde_json::from_slice(body).ok()?;
        let numbers = body["instanceIds"].as_array().filter(|numbers| !numbers.is_empty())?;
        if numbers.iter().any(|number| number == "*") {
            return Some(self.members(set).map(|member| member.id.clone()).collect());
        }
        numbers
            .iter()
            .map(|number| Some(self.get(&format!("{set}/virtualMachines/{}", number.as_str()?))?.id.clone()))
            .collect()
    }

    pub(super) fn start(&mut self, ids: &[String], deallocates: bool, request: &Request<'_>) -> Reply {
        let (name, usual) = (self.unique(), self.conditions.delete_ms);
        let path = request.path();
        let through_aks = path.ends_with("/deletemachines");
        let begins = after(request.now, if through_aks { self.conditions.aks_ms } else { 0 });
        let mut operation = Operation {
            subjects: Vec::new(),
            deallocates,
            through_aks,
            due: begins,
            done: false,
            error: None,
            fails_with: None,
        };
        for id in ids {
            let Some(resource) = self.get_mut(id) else { continue };
            operation.subjects.push((resource.id.clone(), resource.uid.clone()));
            operation.due = operation.due.max(after(begins, resource.delete_ms.unwrap_or(usual)));
            if through_aks {
                continue;
            }
            resource.deleting |= !deallocates;
            if let Some(machine) = resource.machine_mut() {
                machine.outcome = None;
                if deallocates {
                    machine.power = Some("deallocating".into());
                }
                machine.enter(if deallocates { "Updating" } else { "Deleting" }, None, request.now);
            }
        }
        Reply { status: 202, headers: self.track(name, operation, request), body: None }
    }

    /// The headers with which a client follows its write.
    pub(super) fn announce(
        &mut self,
        Ending { at, error }: Ending,
        request: &Request<'_>,
    ) -> Vec<(&'static str, String)> {
        let (name, subjects) = (self.unique(), Vec::new());
        let operation = Operation {
            subjects,
            deallocates: false,
            through_aks: false,
            due: at,
            done: false,
            error: None,
            fails_with: error,
        };
        let mut headers = self.track(name, operation, request);
        headers.retain(|(name, _)| *name != "location");
        headers.push(("retry-after", "1".into()));
        headers
    }

    fn track(&mut self, name: String, operation: Operation, request: &Request<'_>) -> Vec<(&'static str, String)> {
        self.running.insert((operation.due, name.clone()));
        self.operations.insert(name.clone(), operation);
        let (provider, polled, located) = match request.path().split('/').nth(7) {
            Some("networkinterfaces" | "publicipaddresses" | "networksecuritygroups" | "virtualnetworks") => {
                ("Microsoft.Network", "operations", "operationResults")
            }
            Some("managedclusters") => ("Microsoft.ContainerService", "operations", "operationresults"),
            Some("disks") => ("Microsoft.Compute", "DiskOperations", "DiskOperations"),
            _ => ("Microsoft.Compute", "operations", "operations"),
        };
        let root = format!(
            "{}/subscriptions/{SUBSCRIPTION}/providers/{provider}/locations/{LOCATION}",
            request.url.origin().ascii_serialization()
        );
        let url = |kind| format!("{root}/{kind}/{name}?api-version=2024-07-01&s=sandbox-signature");
        vec![("azure-asyncoperation", url(polled)), ("location", format!("{}&monitor=true", url(located)))]
    }

    /// Finishes the operations whose time has come. Says whether there were any.
    pub fn advance(&mut self, now: Time) -> bool {
        let provisioned = self.finish_provisioning(now);
        let due: Vec<_> = self.running.extract_if(..(now, "~".to_owned()), |_| true).collect();
        for (_, name) in &due {
            let Some(operation) = self.operations.get(name).filter(|it| !it.done).cloned() else { continue };
            self.clock = operation.due;
            let errors: Vec<_> =
                operation.subjects.iter().filter_map(|(id, uid)| self.finish(id, uid, &operation)).collect();
            let ended = Operation { done: true, error: errors.into_iter().next(), ..operation };
            self.log_end(name, &ended);
            self.operations.insert(name.clone(), ended);
        }
        self.clock = now;
        provisioned || !due.is_empty()
    }

    /// An operation on instances is logged under their scale set.
    fn log_end(&mut self, name: &str, operation: &Operation) {
        let Some((id, _)) = operation.subjects.first() else { return };
        let set = id.rsplit_once("/virtualMachines/").map(|(set, _)| set).filter(|set| set.contains("ScaleSets/"));
        let verb = match (operation.deallocates, set) {
            (true, _) => "deallocate/action",
            (false, Some(_)) => "delete/action",
            (false, None) => "delete",
        };
        let (subject, correlation) = (set.unwrap_or(id).to_owned(), name.to_owned());
        let kind = match (verb, &operation.error) {
            ("delete", None) => "ResourceDeleteSuccess",
            ("delete", Some(_)) => "ResourceDeleteFailure",
            (_, None) => "ResourceActionSuccess",
            (_, Some(_)) => "ResourceActionFailure",
        };
        let event = Event { kind, subject, verb, at: operation.due, correlation };
        match &operation.error {
            Some(code) => self.log_accepted(&event, event.at, Some(&json!({ "code": code }))),
            None => self.log_success(&event),
        }
        self.raise(event);
    }

    /// Returns the error with which it ends, if any.
    fn finish(&mut self, id: &str, uid: &str, operation: &Operation) -> Option<String> {
        let resource = self.get_mut(id).filter(|resource| resource.uid == uid)?;
        if operation.deallocates {
            let deleting = resource.deleting;
            let machine = resource.machine_mut().filter(|_| !deleting)?;
            machine.enter("Succeeded", None, operation.due);
            machine.power = Some("deallocated".into());
            return None;
        }
        let Some(code) = resource.delete_errors.pop() else {
            let removed = self.remove(id);
            self.deleted.extend(removed);
            return None;
        };
        resource.deleting = false;
        resource.machine_mut().into_iter().for_each(|machine| machine.enter("Failed", Some(&code), operation.due));
        Some(code)
    }

    /// Removes a resource, frees its parts, and takes along those that cascade. Returns all that went.
    pub fn remove(&mut self, id: &str) -> Vec<Resource> {
        let Some(resource) = self.resources.remove(&id.to_lowercase()) else { return Vec::new() };
        let mut removed = vec![resource.clone()];
        for link in &resource.links {
            let is_shared = link.id.contains(NSGS) || link.id.contains(NETWORKS);
            let other_user = is_shared.then(|| self.users(&link.id).next()).flatten();
            self.set_holder(&link.id, other_user.map(|nic| nic.id.clone()));
            removed.extend(link.cascade.then(|| self.remove(&link.id)).into_iter().flatten());
        }
        removed
    }
}

fn refusal(resource: &Resource, request: &Request<'_>) -> Option<Reply> {
    let forced = request.query("forceDeletion").is_some_and(|force| force == "true");
    let (status, code) = match (&resource.body, &resource.holder) {
        (Body::Machine(machine), _) if forced && machine.refuses_force => (409, "OperationNotAllowed"),
        (Body::Nic { .. }, Some(_)) => (400, "NicInUse"),
        (Body::Nic { .. }, None) if resource.reserved_until > Some(request.now) => (400, "NicReservedForAnotherVm"),
        (Body::PublicIp, Some(_)) => (400, "PublicIPAddressCannotBeDeleted"),
        (Body::Nsg, Some(_)) => (400, "InUseNetworkSecurityGroupCannotBeDeleted"),
        (Body::Network, Some(_)) => (400, "InUseSubnetCannotBeDeleted"),
        (Body::Disk, Some(_)) => (409, "OperationNotAllowed"),
        _ => return None,
    };
    Some(Reply::error(status, code))
}
