//! What a new read shows of a target that still exists: how our request is going, and what it has done.

use super::life;
use crate::{
    model::{
        azure::{Machine, OperationStatus, Provisioning},
        case::{Action, Reason, Stage, Target, Work},
        policy::{Policy, Timing},
        time::{CLOCK_DOUBT, Time},
    },
    rules::{
        removal::{
            answer,
            flight::{self, Sign},
            state::{DEALLOCATION_ENDS_WITHIN, Development},
        },
        signals::freeze::Setback,
    },
};

impl Work {
    /// `status` is that of the target's operation. Returns how our delete ended, if it has left the machine there.
    pub fn track_target(
        &mut self,
        machine: &Machine,
        status: &OperationStatus,
        policy: &Policy,
        now: Time,
    ) -> Option<Setback> {
        let setback = self.track_request(machine, status, policy, now);
        let target = self.target_at(&machine.id)?;
        target.stage = next_stage(target, machine, now);
        if machine.state == Provisioning::Deleting {
            target.seen_deleting = Some(now);
        }
        setback
    }

    fn track_request(
        &mut self,
        machine: &Machine,
        status: &OperationStatus,
        policy: &Policy,
        now: Time,
    ) -> Option<Setback> {
        let timing = &policy.timing;
        let target = self.target_at(&machine.id)?;
        let flight = target.deletion.flight()?;
        let was_answered = target.deletion.credit.is_some_and(|credit| credit.accepted);
        let sign = if life::shows_failed_delete(target, machine, &flight) {
            Sign::Failure
        } else if flight::undergoing(machine) == Some(flight.action) {
            Sign::Arrival
        } else {
            Sign::Nothing
        };
        if !self.track_flight(&machine.id, status, sign, timing, now) {
            return None;
        }
        if flight.action == Action::Deallocate {
            self.end_deallocation(machine, status, timing, now);
            return None;
        }
        let target = self.target_at(&machine.id)?;
        target.force_refused |= matches!(status, OperationStatus::Failed { code } if answer::refuses_force(code));
        if status.has_failed() {
            // If it is `Deleting` all the same, that is someone else's delete.
            target.stage = Stage::DeleteFailed { since: flight.since, ended: None };
        }
        self.end_failed_delete(&machine.id, status, sign, timing, now);
        if sign == Sign::Failure && !was_answered {
            self.renew_grace(machine, policy, now);
        }
        match status {
            OperationStatus::Preempted => Some(Setback::Preempted),
            OperationStatus::Failed { .. } => Some(Setback::Failed),
            OperationStatus::Running | OperationStatus::Succeeded | OperationStatus::Unknown => None,
        }
    }

    /// A request that got no answer may never have arrived. The new failure is then that of someone's write.
    fn renew_grace(&mut self, machine: &Machine, policy: &Policy, now: Time) {
        let Some((failed, scope)) = machine.failed_at().zip(policy.scope(&machine.id)) else { return };
        let grace_ends = failed + scope.failed_grace;
        let next_try = self.deletion(&machine.id).and_then(|deletion| deletion.postponed_past(now));
        if next_try.is_some_and(|next_try| next_try < grace_ends) {
            self.develop(&machine.id, Development::Postponed(grace_ends), now);
            let sentence =
                "Our delete got no answer, so its new failure may be someone else's. It has its grace again.";
            self.note_wait(&machine.id, Reason::FailedGrace, sentence, grace_ends, now);
        }
    }

    /// However it ended, the delete comes next.
    fn end_deallocation(&mut self, machine: &Machine, status: &OperationStatus, timing: &Timing, now: Time) {
        let Some(target) = self.target_at(&machine.id) else { return };
        let read_before_its_end = matches!(target.stage, Stage::Deallocating { .. }) && !is_deallocated(machine);
        if *status == OperationStatus::Succeeded && read_before_its_end {
            // From now on, running is a sign of life. This read cannot show that, so the request is tracked once more.
            target.stage = Stage::Deallocated { at: now + CLOCK_DOUBT };
            return self.revisit(&machine.id, now + timing.poll);
        }
        target.deallocation_tried = true;
        target.deletion.after(Development::Deallocated, now);
    }
}

/// What a new read of the machine adds to what our requests are known to have done to it.
fn next_stage(target: &Target, machine: &Machine, now: Time) -> Stage {
    let deallocated_at = machine.changed_at().filter(|_| is_deallocated(machine));
    let delete_is_over = machine.state != Provisioning::Deleting && !target.deletion.is_in_flight();
    // A read that lags behind our delete's failure still shows the first one.
    let ended = machine.failed_at().filter(|_| !life::is_as_judged(target, machine));
    match target.stage {
        Stage::Deallocating { .. } if machine.state == Provisioning::Updating => {
            Stage::Deallocating { done_by: now + DEALLOCATION_ENDS_WITHIN }
        }
        Stage::Deallocating { done_by } => {
            deallocated_at.filter(|at| *at <= done_by).map_or(target.stage, |at| Stage::Deallocated { at })
        }
        Stage::Deleting { since } if delete_is_over => Stage::DeleteFailed { since, ended },
        Stage::DeleteFailed { since, ended: None } => Stage::DeleteFailed { since, ended },
        Stage::Untouched | Stage::Deallocated { .. } | Stage::Deleting { .. } | Stage::DeleteFailed { .. } => {
            target.stage
        }
    }
}

fn is_deallocated(machine: &Machine) -> bool {
    machine.state == Provisioning::Succeeded && machine.power() == Some("deallocated")
}
