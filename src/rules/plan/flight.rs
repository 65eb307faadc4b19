//! What became of a request that we sent, and what a refusal means.

use crate::{
    model::{
        azure::{Machine, OperationStatus, Provisioning},
        case::{Action, Flight, Reason},
        policy::Timing,
        time::Time,
    },
    rules::delays,
};

#[derive(Debug, PartialEq)]
pub enum Progress {
    /// Read it again then.
    Running(Time),
    /// The resource is still there, and nothing is known to be at work on it.
    Over,
}

/// The request of ours that a machine's state would show to have arrived. Anyone's write makes it `Updating`.
pub fn undergoing(machine: &Machine) -> Option<Action> {
    match (machine.state, machine.power()) {
        (Provisioning::Deleting, _) => Some(Action::Delete),
        (_, Some("deallocating" | "deallocated")) => Some(Action::Deallocate),
        _ => None,
    }
}

/// For a resource that still exists. `deleting` is whether it says so.
pub fn progress(flight: &Flight, status: &OperationStatus, deleting: bool, timing: &Timing, now: Time) -> Progress {
    let running = |deadline: Time| {
        let next = delays::next_poll(timing, flight.since, now);
        Progress::Running(if now < deadline { next.min(deadline) } else { next })
    };
    let stuck_at = flight.since + timing.stuck_after;
    // Two minutes by default: a deallocation is a courtesy, and must not put off the delete.
    let patient_until = flight.since + timing.poll * 24;
    let reads_may_lag = flight.accepted && now - flight.since < delays::shared_for(timing);
    match (flight.action, status) {
        (_, OperationStatus::Preempted | OperationStatus::Failed { .. }) => Progress::Over,
        (Action::Deallocate, OperationStatus::Running) if now < patient_until => running(patient_until),
        (Action::Deallocate, _) => Progress::Over,
        (Action::Delete, OperationStatus::Running) => running(stuck_at),
        (Action::Delete, _) if reads_may_lag || deleting && now < stuck_at => running(stuck_at),
        (Action::Delete, OperationStatus::Succeeded | OperationStatus::Unknown) => Progress::Over,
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
    if let Some((reason, remedy)) = needs_a_person(status, code) {
        return Refusal::Block(reason, remedy);
    }
    match code {
        "ResourceGroupBeingDeleted" => Refusal::LeaveToAzure,
        "NicReservedForAnotherVm" => Refusal::Reserved,
        _ if forced && refuses_force(code) => Refusal::WithoutForce,
        _ => Refusal::Retry,
    }
}

/// `failures` is how often this delete has failed already. AKS answers 409 while the pool has another operation, which
/// gets about five minutes by default.
pub fn refusal_of_aks(status: u16, code: &str, failures: u32) -> Refusal {
    const TRIES_WHILE_BUSY: u32 = 6;
    match needs_a_person(status, code) {
        Some((reason, remedy)) => Refusal::Block(reason, remedy),
        None if matches!(status, 409 | 429) && failures < TRIES_WHILE_BUSY => Refusal::Retry,
        None => Refusal::Block(Reason::AksRefused, "See the node pool's state, minimum and lockdown in AKS."),
    }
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
