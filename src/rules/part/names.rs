//! The NICs that are named for a VM that does not exist.

use crate::{
    model::{
        azure::{Fetched, Nics, Part, ResourceId},
        case::{Claim, Heard, PartState, Reason, Work},
        policy::{Policy, Scope, Timing},
        signal::Logged,
        time::{SAME_FAILURE_WITHIN, Time},
    },
    rules::{attempt, delays},
};

/// In a storm, a list that is at hand can spare each VM its first read: a NIC of its name that was free after the
/// failure, and has never served, says that it was rejected. Returns when to read the VM, which comes before any delete.
pub fn looks_rejected(vm: &ResourceId, heard: &Heard, list: &Fetched<Nics>, scope: &Scope, now: Time) -> Option<Time> {
    let failed = heard.last_failure.filter(|failed| list.at >= *failed)?;
    let nics: Vec<_> = scope.nics_of(vm).iter().filter_map(|id| list.value.get(id)).collect();
    let are_free = !nics.is_empty() && nics.iter().all(|nic| nic.user.is_none() && !nic.has_served);
    let may_have_existed = heard.written.is_some() || !heard.start_failures.is_empty();
    Some(failed + scope.nic_grace).filter(|grace_ends| are_free && !may_have_existed && now < *grace_ends)
}

/// A list from before the failure may lack the attempt's NICs. If this is one, says when a newer one can be had.
pub fn newer_list_due(listed: Time, failed: Time, timing: &Timing, now: Time) -> Option<Time> {
    let outdated_at = listed + delays::shared_for(timing);
    (listed < failed).then(|| if now < outdated_at { outdated_at } else { now + timing.poll })
}

impl Work {
    /// Saves the NICs that a search has found, and returns those on which the case now has a claim by name.
    pub fn claim_by_name(
        &mut self,
        vm: &ResourceId,
        mut nics: Vec<Part>,
        scope: &Scope,
        policy: &Policy,
        now: Time,
    ) -> Vec<Part> {
        self.vm.search.found.extend(nics.iter().map(|nic| nic.id.clone()));
        nics.retain(|nic| {
            let is_a_machines = self.same_part(nic).is_some_and(|known| matches!(known.claim, Claim::Machine { .. }));
            let Some(claim) = attempt::claim_by_name(nic, self, scope).filter(|_| !is_a_machines) else { return false };
            self.save_part(nic, claim, std::slice::from_ref(vm), policy, now);
            self.set_part_state(&nic.id, PartState::Due { at: now });
            true
        });
        nics
    }

    /// A creator's report proves nothing, but a failed write that the log has counts as if its event had come.
    pub fn confirm_report(&mut self, vm: &ResourceId, reported: Time, log: &[Logged], timing: &Timing, now: Time) {
        let writes = log.iter().filter(|entry| entry.is_write && entry.resource == *vm);
        let failed =
            writes.filter_map(|entry| entry.at).filter(|at| (*at - reported).abs() < SAME_FAILURE_WITHIN).max();
        if failed.is_some() {
            self.heard.absorb(Heard { first_failure: failed, last_failure: failed, ..Heard::default() });
        } else if now < reported + timing.cause_timeout {
            self.read_again(now + delays::retry_after_waiting(timing, now - reported));
        } else {
            self.note_keep(vm, Reason::Unconfirmed, "Azure has no failure of it, so the report deletes nothing.", now);
        }
    }
}
