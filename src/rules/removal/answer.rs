//! What Azure's answer to a delete or a deallocation means for each resource that the request named.

use super::{
    permit::{DeleteCall, Permit},
    state::Development,
};
use crate::model::{
    azure::{CloudError, CloudResult, ResourceId, Started},
    case::{Action, Claim, Deletion, Outcome, Reason, SavedPart, Work},
    policy::Timing,
    text::fingerprint,
    time::Time,
};

impl Work {
    pub fn take_answer(&mut self, permit: &Permit, answer: &CloudResult<Started>, timing: &Timing, now: Time) {
        for approval in permit.approvals() {
            let (id, soon) = (approval.resource(), now + timing.poll);
            match answer {
                Ok(Started::Accepted(operation)) => {
                    let key = operation.as_ref().map(|operation| fingerprint(&operation.url));
                    self.operations.extend(key.clone().zip(operation.clone()));
                    self.note_arrival(id, Development::Accepted(key), now);
                    self.note(id, permit.action().outcome(), approval.reason(), approval.sentence(), now);
                    self.revisit(id, soon);
                }
                // It may have taken effect, so it counts as sent until a read says more.
                Err(error @ (CloudError::Unavailable(_) | CloudError::Slow)) => {
                    self.note_wait(id, Reason::Retrying, format!("The request got no answer: {error}."), soon, now);
                }
                Ok(Started::Absent) => {
                    // Only a read says that it is gone. This counts as a try, so a read that disagrees makes no loop.
                    self.develop(id, Development::Withdrawn(permit.intended()), now);
                    self.retry_delete(id, "Azure found nothing to delete", timing, now);
                }
                Ok(Started::TooLate) => {
                    self.develop(id, Development::Withdrawn(permit.intended()), now);
                    self.postpone(id, Reason::StaleRead, "What was read is too old to act on.", soon, now);
                }
                Err(error) => {
                    self.develop(id, Development::Withdrawn(permit.intended()), now);
                    self.take_refusal(id, permit, error, timing, now);
                }
            }
        }
    }

    fn take_refusal(&mut self, id: &ResourceId, permit: &Permit, error: &CloudError, timing: &Timing, now: Time) {
        let Some(deletion) = self.deletion(id) else { return };
        match refusal(error, permit, deletion, now) {
            Refusal::Throttled(until) => {
                self.postpone(id, Reason::Throttled, "Azure is throttling deletes.", until, now)
            }
            Refusal::Later(until) => {
                self.postpone(id, Reason::Retrying, &format!("It is to be tried again later: {error}."), until, now);
            }
            _ if permit.action() == Action::Deallocate => {
                self.postpone(id, Reason::Retrying, &format!("It goes without deallocation: {error}."), now, now);
                if let Some(target) = self.target_at(id) {
                    target.deallocation_tried = true;
                }
            }
            Refusal::WithoutForce => {
                self.postpone(id, Reason::ForceRefused, "Azure refused force, so it goes without.", now, now);
                if let Some(target) = self.target_at(id) {
                    target.force_refused = true;
                }
            }
            Refusal::Reserved => {
                let until = reserved_until(self.part(id), timing, now).max(now + timing.poll);
                self.postpone(id, Reason::NicReserved, "Azure still reserves it for the VM.", until, now);
            }
            Refusal::Retry => self.retry_delete(id, &error.to_string(), timing, now),
            Refusal::Block(reason, remedy) => {
                self.develop(id, Development::Blocked, now);
                self.note(id, Outcome::Blocked, reason, format!("Its delete was refused: {error}. {remedy}"), now);
            }
            Refusal::LeaveToAzure => {
                self.let_go(id, Reason::GroupBeingDeleted, "Its whole group is being deleted.", now)
            }
        }
    }

    fn postpone(&mut self, id: &ResourceId, reason: Reason, sentence: &str, until: Time, now: Time) {
        self.develop(id, Development::Postponed(until), now);
        self.note_wait(id, reason, sentence, until, now);
    }
}

/// What to do about a request that Azure did not carry out.
#[derive(Debug, PartialEq)]
enum Refusal {
    Throttled(Time),
    /// Azure has said when to try again.
    Later(Time),
    /// A person must act, as this says.
    Block(Reason, &'static str),
    LeaveToAzure,
    Reserved,
    WithoutForce,
    Retry,
}

fn refusal(error: &CloudError, permit: &Permit, deletion: &Deletion, now: Time) -> Refusal {
    let CloudError::Refused { status, code, retry_at } = error else {
        return error.waits_until().map_or(Refusal::Retry, Refusal::Throttled);
    };
    if let Some((reason, remedy)) = needs_a_person(*status, code) {
        return Refusal::Block(reason, remedy);
    }
    if matches!(permit.request(), DeleteCall::Nodes { .. }) {
        return refusal_of_aks(*status, deletion);
    }
    let is_patient = !deletion.has_been_tried_for_a_day(now);
    match (code.as_str(), retry_at) {
        (_, Some(until)) if is_patient => Refusal::Later(*until),
        ("ResourceGroupBeingDeleted", _) => Refusal::LeaveToAzure,
        ("NicReservedForAnotherVm", _) if is_patient => Refusal::Reserved,
        _ if permit.force() && refuses_force(code) => Refusal::WithoutForce,
        _ => Refusal::Retry,
    }
}

/// AKS answers 409 while the pool has another operation, which gets about five minutes by default.
fn refusal_of_aks(status: u16, deletion: &Deletion) -> Refusal {
    const TRIES_WHILE_BUSY: u32 = 6;
    if matches!(status, 409 | 429) && deletion.tries.is_none_or(|tries| tries.failures < TRIES_WHILE_BUSY) {
        return Refusal::Retry;
    }
    Refusal::Block(Reason::AksRefused, "See the node pool's state, minimum and lockdown in AKS.")
}

/// A NIC's own machine reserved it when that failed. If that is long past, or the VM was rejected, there is no
/// telling: its creator may have tried again, and that event may be lost.
fn reserved_until(nic: Option<&SavedPart>, timing: &Timing, now: Time) -> Time {
    let failed = match nic.map(|nic| &nic.claim) {
        Some(Claim::Machine { window: Some(window), .. }) => Some(window.last_failure),
        _ => None,
    };
    failed.filter(|failed| now < *failed + timing.nic_reservation).unwrap_or(now) + timing.nic_reservation
}

/// The reason and the remedy, for a refusal that no retry will mend.
pub fn needs_a_person(status: u16, code: &str) -> Option<(Reason, &'static str)> {
    Some(match (status, code) {
        (_, "ScopeLocked") => (Reason::Locked, "Remove the lock, or tag the resource vm-janitor-keep."),
        (_, "DenyAssignmentAuthorizationFailed") => (
            Reason::DenyAssignment,
            "Lift the deny assignment (on AKS, the node group's lockdown), or put the scope in report mode.",
        ),
        (_, "RequestDisallowedByPolicy") => (Reason::PolicyDenied, "Exempt the janitor from that Azure Policy."),
        (403, _) | (_, "SubscriptionNotFound") => (
            Reason::NoPermission,
            "Grant the janitor's identity its role on this scope; `vm-janitor doctor` names what is missing.",
        ),
        _ => return None,
    })
}

/// Dedicated hosts and isolated sizes answer a forced delete with this, at once or as the operation's error.
pub fn refuses_force(code: &str) -> bool {
    code == "OperationNotAllowed"
}
