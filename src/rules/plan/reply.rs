//! What Azure's answer to a delete or a deallocation means for each resource that the request named.

use super::{
    draft::Draft,
    flight::{self, Refusal},
    parts,
    permit::{Permit, Request},
    progress,
    task::Task,
};
use crate::{
    model::{
        azure::{CloudError, CloudResult, Kind, Operation, ResourceId, Started},
        case::{Action, Claim, Deletion, DeletionState, Outcome, Reason, SavedPart, Stage, Tries},
        text::fingerprint,
        time::Time,
    },
    rules::ruling::Approval,
};

pub fn apply(draft: &mut Draft<'_>, permit: &Permit, reply: &CloudResult<Started>) -> Vec<Task> {
    for approval in permit.approvals() {
        let id = approval.resource();
        match reply {
            Ok(Started::Accepted(operation)) => accept(draft, approval, permit.action(), operation.as_ref()),
            // Only a read says that it is gone. This counts as a try, so that a read which disagrees cannot make a loop.
            Ok(Started::Absent) => progress::retry_or_give_up(draft, id, "Azure found nothing to delete"),
            Ok(Started::TooLate) => {
                let soon = draft.now + draft.timing().poll;
                postpone(draft, id, Reason::StaleRead, "What was read is too old to act on.", soon);
            }
            Err(error) => after_error(draft, id, permit, error),
        }
    }
    Vec::new()
}

fn accept(draft: &mut Draft<'_>, approval: &Approval, action: Action, operation: Option<&Operation>) {
    let id = approval.resource();
    let key = operation.map(|operation| fingerprint(&operation.url));
    draft.work.operations.extend(key.clone().zip(operation.cloned()));
    progress::note_accepted(draft, id, key);
    draft.note(id, progress::outcome_of(action), approval.reason(), approval.sentence());
    draft.revisit(id, draft.now + draft.timing().poll);
}

fn after_error(draft: &mut Draft<'_>, id: &ResourceId, permit: &Permit, error: &CloudError) {
    let refusal = match error {
        // It may have taken effect, so it counts as sent until a read says more.
        CloudError::Unavailable(_) | CloudError::Slow => {
            draft.note(id, Outcome::Wait, Reason::Retrying, format!("The request got no answer: {error}."));
            return draft.revisit(id, draft.now + draft.timing().poll);
        }
        CloudError::Throttled { until } | CloudError::Paced { until } => {
            return postpone(draft, id, Reason::Throttled, "Azure is throttling deletes.", *until);
        }
        CloudError::Refused { status, code, .. } if matches!(permit.request(), Request::Nodes { .. }) => {
            let tries = draft.work.deletion_mut(id).and_then(|deletion| deletion.tries);
            flight::refusal_of_aks(*status, code, tries.map_or(0, |tries| tries.failures))
        }
        CloudError::Refused { status, code, retry_at: Some(until) }
            if flight::needs_a_person(*status, code).is_none() && !progress::has_tried_for_a_day(draft, id) =>
        {
            return postpone(draft, id, Reason::Retrying, &format!("It is to be tried again later: {error}."), *until);
        }
        CloudError::Refused { status, code, .. } => flight::refusal(*status, code, permit.force()),
        CloudError::Credential(_) => Refusal::Retry,
    };
    match permit.action() {
        Action::Delete => after_refused_delete(draft, id, refusal, error),
        Action::Deallocate => {
            postpone(draft, id, Reason::Retrying, &format!("It goes without deallocation: {error}."), draft.now);
            draft.work.target_at(id).into_iter().for_each(|target| target.deallocation_tried = true);
        }
    }
}

fn after_refused_delete(draft: &mut Draft<'_>, id: &ResourceId, refusal: Refusal, error: &CloudError) {
    match refusal {
        Refusal::WithoutForce => {
            postpone(draft, id, Reason::ForceRefused, "Azure refused force, so it goes without.", draft.now);
            draft.work.target_at(id).into_iter().for_each(|target| target.force_refused = true);
        }
        Refusal::Reserved if !progress::has_tried_for_a_day(draft, id) => {
            let anew = draft.now + draft.timing().nic_reservation;
            let until = draft.work.part(id).and_then(|nic| reserved_until(draft, nic)).unwrap_or(anew);
            let until = until.max(draft.now + draft.timing().poll);
            postpone(draft, id, Reason::NicReserved, "Azure still reserves it for the VM.", until);
            postpone_other_nics(draft);
        }
        Refusal::Reserved | Refusal::Retry => progress::retry_or_give_up(draft, id, &error.to_string()),
        Refusal::Block(reason, remedy) => {
            draft.set_deletion(id, DeletionState::NotSent);
            // The time that a person takes does not count towards giving up.
            let afresh = Tries { since: draft.now, failures: 0 };
            draft.work.deletion_mut(id).into_iter().for_each(|deletion| deletion.tries = Some(afresh));
            // A person may take days, so a machine that we have not touched is judged from the start afterwards.
            if draft.work.target_at(id).is_some_and(|target| target.stage == Stage::Untouched) {
                drop_machine(draft, id);
            }
            draft.note(id, Outcome::Blocked, reason, format!("Its delete was refused: {error}. {remedy}"));
        }
        Refusal::LeaveToAzure => {
            drop_machine(draft, id);
            parts::drop_kept(draft, id);
            draft.note(id, Outcome::Keep, Reason::GroupBeingDeleted, "Its whole group is being deleted.");
        }
    }
}

/// When the reservation that a NIC's own machine made will end, unless that is past. For a VM that was rejected there is
/// no telling: its creator may have tried again, and that event may be lost.
fn reserved_until(draft: &Draft<'_>, nic: &SavedPart) -> Option<Time> {
    let Claim::Machine { window, .. } = nic.claim else { return None };
    Some(window?.last_failure + draft.timing().nic_reservation).filter(|until| draft.now < *until)
}

/// Each of a large set's NICs would otherwise take three calls to learn the same.
fn postpone_other_nics(draft: &mut Draft<'_>) {
    let untried = |part: &&SavedPart| part.id.kind() == Kind::NIC && part.deletion == Deletion::default();
    let nics = draft.work.parts.iter().filter(untried).filter(|nic| !nic.cascades);
    let reserved: Vec<_> = nics.filter_map(|nic| Some((nic.id.clone(), reserved_until(draft, nic)?))).collect();
    for (id, until) in reserved {
        draft.set_deletion(&id, DeletionState::Postponed { until });
    }
}

fn drop_machine(draft: &mut Draft<'_>, id: &ResourceId) {
    if let Some(vm_id) = draft.work.target_at(id).map(|target| target.vm_id.clone()) {
        parts::drop_target(draft, &vm_id);
    }
}

fn postpone(draft: &mut Draft<'_>, id: &ResourceId, reason: Reason, sentence: &str, until: Time) {
    draft.set_deletion(id, DeletionState::Postponed { until });
    draft.note(id, Outcome::Wait, reason, sentence);
    draft.revisit(id, until);
}
