//! Cleanup of machines: follow the deletes under way, judge the rest, and start what is allowed.

use futures::future::try_join_all;

use super::{Error, causes::Report, look::Scene, step::Step};
use crate::{
    model::{
        Time,
        decision::{Outcome, Reason},
        id::{Kind, ResourceId},
        observed::{Machine, Provisioning},
        policy::Scope,
        removal::{Action, Claim, Removal, Target},
    },
    ports::CloudError,
    rules::{
        attempt, flight,
        machine::{self, Facts, Fleet},
        part::{self, Inspected},
        registration::never_registered,
        ruling::{Approval, Permit, Ruling, Verdict},
        schedule::{self, GIVE_UP_AFTER},
    },
};

/// How many machines one step reads again one by one, when their list took too long.
const MOST_REREADS: usize = 32;

impl Step<'_> {
    pub async fn clean_machines(&mut self, mut scene: Scene, scope: &Scope) -> Result<(), Error> {
        for target in self.work.targets.clone() {
            self.follow_target(&target, &mut scene).await?;
        }
        if self.resource.kind() == Kind::ScaleSet || scene.machines.is_empty() {
            self.wake_parts();
        }
        if self.resource.kind() == Kind::ScaleSet {
            let (members, mut report) = (scene.machines.iter().collect::<Vec<_>>(), Report::default());
            self.engine
                .review_pool(self.resource.subscription(), self.resource.as_str(), &members, scope, &mut report)
                .await?;
            self.take_report(report);
            self.note_members(&scene);
        }
        self.reread_if_slow(&mut scene).await?;

        let mut fleet = scene.fleet(&self.work);
        let mut batch = Vec::new();
        for machine in &scene.machines {
            let approval = self.consider(machine, fleet, scope).await;
            let Some(approval) = self.bear(&machine.id, approval)?.flatten() else { continue };
            if let Some(fleet) = fleet.as_mut().filter(|_| machine.state != Provisioning::Deleting) {
                fleet.staying = fleet.staying.saturating_sub(1);
            }
            let deallocate = self
                .work
                .target(machine.vm_id.as_deref())
                .is_some_and(|it| machine::needs_deallocation(machine, it, scope));
            let action = if deallocate { Action::Deallocate } else { Action::Delete };
            match machine.id.kind() {
                Kind::Instance => batch.push((action, approval)),
                _ => self.dispatch(vec![approval], action, scene.machines.len()).await?,
            }
        }
        self.dispatch_batch(batch, scene.machines.len()).await
    }

    /// A Uniform set takes one operation at a time. Deletes go first, since they free quota.
    async fn dispatch_batch(&mut self, batch: Vec<(Action, Approval)>, members: usize) -> Result<(), Error> {
        if batch.is_empty() || self.work.targets.iter().any(|target| target.removal.flight.is_some()) {
            return Ok(());
        }
        let action =
            if batch.iter().any(|(action, _)| *action == Action::Delete) { Action::Delete } else { Action::Deallocate };
        let (now, later): (Vec<_>, Vec<_>) = batch.into_iter().partition(|(wanted, _)| *wanted == action);
        if !later.is_empty() {
            self.look_again(self.now() + self.timing().poll);
        }
        self.dispatch(now.into_iter().map(|(_, approval)| approval).collect(), action, members).await
    }

    async fn follow_target(&mut self, target: &Target, scene: &mut Scene) -> Result<(), Error> {
        let is_it =
            |machine: &Machine| machine.id == target.id && machine.vm_id.as_ref().is_none_or(|id| *id == target.vm_id);
        if target.id.kind() == Kind::Vm && target.id != self.resource && !scene.machines.iter().any(is_it) {
            // A list of VMs can miss one, so only a 404 says that a Flexible member is gone.
            scene.machines.extend(self.engine.read_machine(&target.id).await?.filter(is_it));
        }
        let Some(machine) = scene.machines.iter().find(|machine| is_it(machine)) else {
            self.release(target);
            return Ok(());
        };
        if self.follow_flight(&target.id, flight::undergoing(machine)).await {
            self.engine.note_failed_delete(&target.pool, &target.vm_id).await?;
        }
        Ok(())
    }

    /// The machine is gone, so its parts are free to follow.
    fn release(&mut self, target: &Target) {
        let delete_sent =
            target.removal.flight.as_ref().filter(|flight| flight.action == Action::Delete).map(|flight| flight.since);
        let deleted = delete_sent.or(target.removal.first_try.filter(|_| target.accepted == Some(Action::Delete)));
        self.note_gone(&target.id, deleted.is_some());
        for part in self.work.parts.iter_mut().filter(|part| is_claimed_by(&part.claim, &target.vm_id)) {
            part.machine_deleted = deleted;
        }
        self.work.targets.retain(|other| other.vm_id != target.vm_id);
        self.work.charged.remove(&target.vm_id);
    }

    /// The machine stays, and so does everything that was saved for it or for its name.
    pub fn forget(&mut self, machine: &ResourceId) {
        self.work.targets.retain(|target| target.id != *machine);
        let (spared, rest) = std::mem::take(&mut self.work.parts)
            .into_iter()
            .partition(|it| it.vms.contains(machine) && it.removal.flight.is_none());
        self.work.parts = rest;
        for part in spared {
            if self.work.last_word(&part.id).is_some_and(|word| word.outcome == Outcome::Wait) {
                self.note(&part.id, Outcome::Keep, Reason::VmExists, "A VM of its name exists.");
            }
        }
    }

    /// Members that have not failed share one decision: a set can have a thousand.
    fn note_members(&mut self, scene: &Scene) {
        let sound = scene
            .machines
            .iter()
            .filter(|it| !matches!(it.state, Provisioning::Failed | Provisioning::Deleting))
            .count();
        let (reason, sentence) = match scene.set {
            Some(_) => {
                (Reason::NotFailed, format!("The set stays, and so do its members that have not failed: {sound}."))
            }
            None => (Reason::NothingLeft, "It does not exist.".to_owned()),
        };
        self.note(&self.resource.clone(), Outcome::Keep, reason, sentence);
    }

    /// A long list, or a slow signal, can leave reads too old for a permit by the time of the delete.
    async fn reread_if_slow(&mut self, scene: &mut Scene) -> Result<(), Error> {
        let (engine, now, fleet) = (self.engine, self.now(), scene.fleet(&self.work));
        let is_old = |read_at: Time| now - read_at > Permit::OLDEST_READ / 2;
        let reread_set = scene.set.as_ref().filter(|set| is_old(set.read_at)).map(|set| set.id.clone());
        let due = |machine: &&Machine| {
            is_old(machine.read_at) && self.is_idle(machine) && is_due(&self.judge(machine, fleet, &[]), now)
        };
        let old: Vec<_> =
            scene.machines.iter().filter(due).take(MOST_REREADS).map(|machine| machine.id.clone()).collect();
        let (machines, set) = tokio::join!(try_join_all(old.iter().map(|id| engine.read_machine(id))), async {
            let Some(id) = &reread_set else { return Ok(None) };
            engine.read_set(id).await
        });
        scene.set = set?.or(scene.set.take());
        for (id, read) in old.iter().zip(machines?) {
            let Some(listed) = scene.machines.iter_mut().find(|machine| machine.id == *id) else { continue };
            match read.filter(|read| read.vm_id == listed.vm_id) {
                Some(read) => *listed = Machine { priority: listed.priority, pinned: listed.pinned, ..read },
                // It is gone or replaced, so what the list said is too old for anything.
                None => listed.read_at -= Permit::OLDEST_READ,
            }
        }
        Ok(())
    }

    fn is_idle(&self, machine: &Machine) -> bool {
        let in_flight =
            self.work.targets.iter().any(|target| target.id == machine.id && target.removal.flight.is_some());
        !in_flight && !self.work.blocked.contains_key(&machine.id)
    }

    fn judge(&self, machine: &Machine, fleet: Option<Fleet<'_>>, parts: &[Inspected]) -> Ruling {
        machine::judge(&Facts {
            machine,
            fleet,
            work: &self.work,
            parts,
            policy: self.engine.policy(),
            now: self.now(),
        })
    }

    /// Judges one machine, records the result, and returns its approval if it may go now.
    async fn consider(
        &mut self,
        machine: &Machine,
        fleet: Option<Fleet<'_>>,
        scope: &Scope,
    ) -> Result<Option<Approval>, Error> {
        if !self.is_idle(machine) || self.waits_out_transition(machine)? {
            return Ok(None);
        }
        let now = self.now();
        let mut ruling = self.judge(machine, fleet, &[]);
        let mut parts = Vec::new();
        if !ruling.keeps() {
            let target = self.target_for(machine, &ruling, scope);
            if let Some(not_before) = target.removal.not_before.filter(|at| now < *at) {
                self.look_again(not_before);
                return Ok(None);
            }
            let unsaved = !target.parts_saved;
            if is_due(&ruling, now) && now - machine.read_at > Permit::OLDEST_READ * 3 / 4 {
                self.look_again(now + self.timing().poll);
                return Ok(None);
            }
            if unsaved || is_due(&ruling, now) {
                parts = self.save_parts_of(machine).await?;
                ruling = self.judge(machine, fleet, &parts);
            }
            if matches!(ruling.verdict, Verdict::Delete(_)) && !parts.is_empty() {
                // Azure has no conditional delete, so the machine itself is what is read last.
                let Some(again) = self.engine.read_machine(&machine.id).await?.filter(|it| it.vm_id == machine.vm_id)
                else {
                    self.look_again(now + self.timing().poll);
                    return Ok(None);
                };
                ruling = self.judge(&again, fleet, &parts);
            }
        }
        let sound = fleet.is_some_and(|fleet| !never_registered(machine, &fleet, scope, now));
        let routine = sound && machine.state != Provisioning::Failed && self.work.last_word(&machine.id).is_none();
        match ruling.verdict {
            Verdict::Delete(approval) => return Ok(Some(approval)),
            Verdict::Keep if routine => return Ok(None),
            Verdict::Wait(until) => self.look_again(until.max(now + self.timing().poll)),
            Verdict::Keep | Verdict::WouldDelete | Verdict::Block => {}
        }
        self.record(ruling.decision(self.now()));
        if matches!(ruling.verdict, Verdict::WouldDelete) {
            self.foresee(&parts);
        }
        if matches!(ruling.verdict, Verdict::Keep | Verdict::WouldDelete) {
            self.forget(&machine.id);
        }
        Ok(None)
    }

    /// A machine in motion says nothing yet. If it vanishes, what was saved for it or its name is still wanted.
    fn waits_out_transition(&mut self, machine: &Machine) -> Result<bool, CloudError> {
        let (now, timing) = (self.now(), self.timing());
        let target = self.work.targets.iter().find(|target| target.id == machine.id);
        let since = match (machine.state, target) {
            (state, Some(_)) if state == Provisioning::Unknown || machine.view.is_none() => {
                return Err(CloudError::Unavailable("its state could not be read".into()));
            }
            (Provisioning::Deleting, Some(target)) if target.accepted != Some(Action::Delete) => {
                Some(target.first_allowed).filter(|since| now - *since < GIVE_UP_AFTER)
            }
            // The instance view can lag behind the state.
            (Provisioning::Failed, None) if machine.failure().is_none() => {
                self.work.heard_at.filter(|since| now - *since < timing.cause_timeout)
            }
            (Provisioning::Creating | Provisioning::Updating | Provisioning::Deleting, None)
                if machine.set.is_none() =>
            {
                let at_stake = attempt::rejected(&self.work).is_some() || !self.work.parts.is_empty();
                self.work.heard_at.filter(|since| at_stake && now - *since < timing.cause_timeout)
            }
            _ => None,
        };
        if let Some(since) = since {
            self.note(&machine.id, Outcome::Wait, Reason::InTransition, format!("It is {}.", machine.state));
            self.look_again(schedule::next_poll(timing, since, now));
        }
        Ok(since.is_some())
    }

    fn target_for(&mut self, machine: &Machine, ruling: &Ruling, scope: &Scope) -> &mut Target {
        let vm_id = machine.vm_id.clone().unwrap_or_default();
        let targets = &mut self.work.targets;
        let index = targets.iter().position(|target| target.vm_id == vm_id).unwrap_or(targets.len());
        if index == targets.len() {
            targets.push(Target {
                id: machine.id.clone(),
                vm_id,
                pool: attempt::pool_of(machine, scope),
                first_allowed: machine.read_at,
                window: None,
                unregistered: false,
                accepted: None,
                deallocation_tried: false,
                force_refused: false,
                parts_saved: false,
                removal: Removal::default(),
            });
        }
        let target = &mut targets[index];
        if target.accepted.is_none() {
            target.window = machine::window(machine);
            target.unregistered = ruling.grounds == Reason::NeverRegistered;
        }
        target
    }

    /// Once the machine is gone nothing says what its parts were, so they are saved first.
    async fn save_parts_of(&mut self, machine: &Machine) -> Result<Vec<Inspected>, Error> {
        let Some(target) = self.work.target(machine.vm_id.as_deref()) else { return Ok(Vec::new()) };
        let claim = Claim::Machine { vm_id: target.vm_id.clone(), window: target.window };
        let parts = self.inspect(&machine.attachments, None, &claim, std::slice::from_ref(&machine.id)).await?;
        self.work
            .targets
            .iter_mut()
            .filter(|target| target.id == machine.id)
            .for_each(|target| target.parts_saved = true);
        Ok(parts)
    }

    /// In report mode, says what would follow the machine.
    pub fn foresee(&mut self, parts: &[Inspected]) {
        for read in parts.iter().filter_map(|inspected| inspected.part.as_ref()) {
            let Some(saved) = self.work.part(&read.id) else { continue };
            let ruling = part::foresee(saved, read, self.engine.policy(), self.now());
            if !matches!(ruling.verdict, Verdict::Wait(_) | Verdict::Block) {
                self.record(ruling.decision(self.now()));
            }
        }
    }
}

pub(super) fn is_claimed_by(claim: &Claim, machine: &str) -> bool {
    matches!(claim, Claim::Machine { vm_id, .. } if vm_id == machine)
}

/// Whether nothing but a read of its parts stands between a machine and its delete.
fn is_due(ruling: &Ruling, now: Time) -> bool {
    match ruling.verdict {
        Verdict::Delete(_) | Verdict::WouldDelete => true,
        Verdict::Wait(until) => until <= now || ruling.reason == Reason::PartsUnread,
        Verdict::Block | Verdict::Keep => false,
    }
}
