//! Remembering machines: those that were seen working, and the targets that a ruling did not keep.

use std::collections::BTreeSet;

use super::{creation, eligibility, life};
use crate::{
    model::{
        azure::{Kind, Machine, Provisioning, ResourceId, ScaleSet, Tags, VmId},
        case::{Claim, Deletion, Fate, Footprint, Grounds, Heard, Reason, SavedPart, Stage, Target, Work},
        policy::{Policy, Scope},
        time::{CLOCK_DOUBT, Time},
    },
    rules::{
        attempt,
        part::{cascade::LinkedPart, eligibility::is_left_behind_by, saving::Holder, trace::DETACHED_WITHIN},
        ruling::{Ruling, Verdict},
    },
};

impl Work {
    pub fn is_in_flight(&self, machine: &Machine) -> bool {
        self.target(machine.vm_id.as_ref()).is_some_and(|target| target.deletion.is_in_flight())
    }

    /// Notes which of these machines work, and forgets those that no read has shown for as long as that matters.
    pub fn remember_who_worked(&mut self, machines: &[Machine], now: Time) {
        let shown = machines.iter().filter_map(|machine| machine.vm_id.as_ref());
        let known: BTreeSet<_> = shown.chain(self.targets.iter().map(|target| &target.vm_id)).collect();
        self.unseen.retain(|vm_id, _| !known.contains(vm_id));
        for vm_id in self.worked.iter().filter(|vm_id| !known.contains(vm_id)) {
            self.unseen.entry(vm_id.clone()).or_insert(now);
        }
        for (vm_id, _) in self.unseen.extract_if(.., |_, since| now - *since > life::OLDEST_BOOTED) {
            self.worked.remove(&vm_id);
        }
        for machine in machines {
            // While a request is unanswered, its own effect could be taken for life. That is weighed once it is tracked.
            let flight = self.target(machine.vm_id.as_ref()).and_then(|target| target.deletion.flight());
            if flight.is_none_or(|flight| flight.accepted) {
                self.note_life(machine, now);
            }
        }
    }

    pub fn note_life(&mut self, machine: &Machine, now: Time) {
        if life::is_young_and_working(machine, self, now) {
            self.worked.extend(machine.vm_id.clone());
        }
    }

    /// Takes over what a Flexible set's case knows of one member. That lists them all, and gets the events that
    /// name a member by a number.
    pub fn learn_from_set(&mut self, member: &Machine, of_the_set: &Work) {
        let (heard, mut of_it) = (&of_the_set.heard, Heard::default());
        of_it
            .start_failures
            .extend(heard.start_failures.clone().into_iter().filter(|(named, _)| life::is_named_by(member, named)));
        of_it
            .write_failures
            .extend(heard.write_failures.clone().into_iter().filter(|(named, _)| life::is_named_by(member, named)));
        of_it.runs.clone_from(&heard.runs);
        self.heard.absorb(of_it);
        self.worked.extend(member.vm_id.clone().filter(|vm_id| of_the_set.worked.contains(vm_id)));
    }

    /// The same for a member that is gone. It may have been repaired, used and deleted since this case last read it.
    pub fn learn_who_worked(&mut self, of_the_set: &Work) {
        let targets = self.targets.iter().map(|target| &target.vm_id);
        self.worked.extend(targets.filter(|vm_id| of_the_set.worked.contains(vm_id)).cloned());
    }

    /// The names in failed starts that none of these machines answers to.
    pub fn unmatched_starts(&self, machines: &[Machine]) -> Vec<ResourceId> {
        let named = self.heard.start_failures.keys();
        named.filter(|id| !machines.iter().any(|machine| self.start_could_be_of(id, machine))).cloned().collect()
    }

    /// A failed start is the only proof that a machine has worked, so it is forgotten only once that machine is gone.
    /// `namesake` is what has its name now.
    pub fn forget_start(&mut self, named: &ResourceId, namesake: Option<&Machine>) {
        // For a target that is gone, the event is a reason to doubt that our delete removed it.
        if !self.has(named) && namesake.is_none_or(|machine| !self.start_could_be_of(named, machine)) {
            self.heard.start_failures.remove(named);
        }
    }

    fn start_could_be_of(&self, named: &ResourceId, machine: &Machine) -> bool {
        let failed = self.heard.start_failures.get(named);
        life::is_named_by(machine, named) && failed.is_some_and(|at| !machine.was_created_after(*at + CLOCK_DOUBT))
    }

    /// Remembers a machine that the ruling does not keep.
    pub fn save_target(&mut self, machine: &Machine, ruling: &Ruling, set: Option<&ScaleSet>, scope: &Scope) {
        let Some(vm_id) = &machine.vm_id else { return };
        // Without grounds of its own, the ruling only carries on with an earlier one.
        let Some(grounds) = eligibility::grounds(machine, ruling) else { return };
        if self.target(Some(vm_id)).is_none() {
            self.targets.push(new_target(machine, vm_id, grounds, scope));
        }
        let Some(target) = self.targets.iter_mut().find(|target| target.vm_id == *vm_id) else { return };
        let is_proof = ruling.verdict == Verdict::WouldDelete && grounds == Grounds::NeverBooted;
        target.proven = is_proof || target.proven && life::is_as_judged(target, machine);
        target.grounds = grounds;
        target.stage = Stage::Untouched;
        target.window = creation::window(machine);
        // A set can have a thousand instances, and they have its tags.
        if machine.id.kind() == Kind::Vm {
            target.tags = machine.tags.over(set.map(|set| &set.tags));
        }
    }

    /// Saves a target's parts, as they have just been read.
    pub fn save_parts_of(&mut self, machine: &Machine, parts: &[LinkedPart], policy: &Policy, now: Time) {
        let Some(target) = self.targets.iter_mut().find(|it| Some(&it.vm_id) == machine.vm_id.as_ref()) else { return };
        target.parts_saved = true;
        if target.grounds == Grounds::NeverBooted && target.stage == Stage::Untouched {
            target.unbooted = machine.os_disk.clone().map(|disk| (disk, machine.read.asked));
        }
        let (vm_id, window) = (target.vm_id.clone(), target.window);
        let claim = Claim::Machine { vm_id: vm_id.clone(), window, fate: Fate::Exists };
        self.save_linked(parts, &claim, std::slice::from_ref(&machine.id), policy, now);
        if machine.is_rebuilt() {
            self.parts.iter_mut().filter(|part| part.claim.is_by(&vm_id)).for_each(|part| part.had_served = false);
        }
        if machine.state != Provisioning::Deleting {
            self.drop_detached(Holder::Machine(&vm_id), parts, policy, now);
        }
    }

    /// Whether a machine's parts have been saved, and it still points at all of them.
    pub fn has_parts_of(&self, machine: &Machine) -> bool {
        let Some(target) = self.target(machine.vm_id.as_ref()).filter(|target| target.parts_saved) else {
            return false;
        };
        let mut its_own = self.parts.iter().filter(|part| part.claim.is_by(&target.vm_id) && part.via.is_none());
        its_own.all(|part| machine.attachments.iter().any(|attachment| attachment.id.as_ref() == Some(&part.id)))
    }

    /// Forgets a machine that stays, and the parts that were saved for it or for its name.
    ///
    /// Three kinds of part are not forgotten: one that our delete may have removed; a predecessor's while that is still
    /// a target, since it is not known yet whose delete removed it; and a predecessor's disk that this machine has no use for.
    pub fn let_stay(&mut self, machine: &Machine, now: Time) {
        if let Some(vm_id) = &machine.vm_id {
            self.drop_target(vm_id, now);
        }
        let may_be_removed = |part: &SavedPart| {
            part.may_be_removed()
                || part.via.as_ref().and_then(|nic| self.part(nic)).is_some_and(SavedPart::may_be_removed)
        };
        let named = self.parts.iter().filter(|part| part.vms.contains(&machine.id) && !may_be_removed(part));
        let is_of_a_target = |part: &SavedPart| self.targets.iter().any(|target| part.claim.is_by(&target.vm_id));
        let spared = named.filter(|part| !is_left_behind_by(part, machine) && !is_of_a_target(part));
        for id in spared.map(|part| part.id.clone()).collect::<Vec<_>>() {
            self.parts.retain(|part| part.id != id);
            self.note_keep(&id, Reason::VmExists, "A VM of its name exists.", now);
        }
        self.free_parts(now);
    }
}

fn new_target(machine: &Machine, vm_id: &VmId, grounds: Grounds, scope: &Scope) -> Target {
    Target {
        id: machine.id.clone(),
        vm_id: vm_id.clone(),
        pool: attempt::pool_of(machine, scope),
        grounds,
        stage: Stage::Untouched,
        first_allowed: machine.read.asked,
        window: None,
        watched: true,
        deallocation_tried: false,
        force_refused: false,
        parts_saved: false,
        proven: false,
        deletion: Deletion::default(),
        footprint: Footprint::of_machine(machine),
        tags: Tags::default(),
        unbooted: None,
        seen_deleting: None,
    }
}

/// Marks the disks that someone has detached and attached again since the machine failed.
pub fn mark_moved_disks(parts: &mut [LinkedPart], machine: &Machine, work: &Work) {
    // A boot moves a disk's stamp too, and so does a request of ours.
    let is_untouched = work.target(machine.vm_id.as_ref()).is_none_or(|target| target.deletion.tries.is_none());
    let Some(failed) = machine.failed_at().filter(|_| is_untouched && !life::has_power(machine)) else { return };
    for linked in parts {
        let owner_changed = linked.part.as_ref().and_then(|part| part.owner_changed);
        linked.age.moved |= owner_changed.is_some_and(|changed| changed > failed + DETACHED_WITHIN);
    }
}
