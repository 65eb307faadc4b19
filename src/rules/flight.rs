//! What became of a request that we sent, and what a refusal means.

use super::schedule;
use crate::model::{
    Time,
    decision::Reason,
    observed::{Machine, Provisioning},
    policy::Timing,
    removal::{Action, Flight, OperationStatus},
};

#[derive(Debug, PartialEq)]
pub enum Progress {
    /// Look again then.
    Running(Time),
    /// The resource is still there, and nothing is at work on it. Says why.
    Over(String),
}

/// The request of ours that a machine's state would show to have arrived.
pub fn undergoing(machine: &Machine) -> Option<Action> {
    match (machine.state, machine.power()) {
        (Provisioning::Deleting, _) => Some(Action::Delete),
        (Provisioning::Updating, _) | (_, Some("deallocating" | "deallocated")) => Some(Action::Deallocate),
        _ => None,
    }
}

/// For a resource that still exists. `deleting` is whether it says so.
pub fn progress(flight: &Flight, status: &OperationStatus, deleting: bool, timing: &Timing, now: Time) -> Progress {
    let waited = now - flight.since;
    let running = |deadline: Time| {
        let next = schedule::next_poll(timing, flight.since, now);
        Progress::Running(if now < deadline { next.min(deadline) } else { next })
    };
    let stuck_at = flight.since + timing.stuck_after;
    // Two minutes by default: a deallocation is a courtesy, and must not hold up the delete.
    let patience = timing.poll * 24;
    match (flight.action, status) {
        (_, OperationStatus::Failed { code }) => Progress::Over(code.clone()),
        (Action::Deallocate, OperationStatus::Running) if waited < patience => running(flight.since + patience),
        (Action::Deallocate, _) => Progress::Over("the deallocation is over, or slow".into()),
        (Action::Delete, OperationStatus::Running) => running(stuck_at),
        (Action::Delete, _) if deleting && now < stuck_at => running(stuck_at),
        // Reads can lag behind a delete.
        (Action::Delete, _) if flight.accepted && waited < schedule::shared_for(timing) => running(stuck_at),
        (Action::Delete, OperationStatus::Succeeded | OperationStatus::Unknown) => Progress::Over("no answer".into()),
    }
}

/// What to do when Azure answers a request with an error of the 400s, other than throttling.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// A person must act, as this says.
    Block(Reason, &'static str),
    LeaveToAzure,
    Reserved,
    WithoutForce,
    Retry,
}

pub fn refusal(status: u16, code: &str, forced: bool) -> Refusal {
    match (status, code) {
        (_, "ScopeLocked") => Refusal::Block(Reason::Locked, "Remove the lock, or tag the resource vm-janitor-keep."),
        (_, "DenyAssignmentAuthorizationFailed") => Refusal::Block(
            Reason::DenyAssignment,
            "Lift the deny assignment (on AKS, the node group's lockdown), or put the scope in report mode.",
        ),
        (_, "RequestDisallowedByPolicy") => {
            Refusal::Block(Reason::PolicyDenied, "Exempt the janitor from that Azure Policy.")
        }
        (403, _) | (_, "SubscriptionNotFound") => Refusal::Block(
            Reason::NoPermission,
            "Grant the janitor's identity its role on this scope; `vm-janitor doctor` names what is missing.",
        ),
        (_, "ResourceGroupBeingDeleted") => Refusal::LeaveToAzure,
        (_, "NicReservedForAnotherVm") => Refusal::Reserved,
        (_, "OperationNotAllowed") if forced => Refusal::WithoutForce,
        _ => Refusal::Retry,
    }
}
