//! What becomes of a request.

use super::fixtures::*;
use crate::{
    model::{
        azure::{OperationStatus as Status, Provisioning::*},
        case::{Action, Flight, Reason},
        policy::Timing,
    },
    rules::plan::flight::{self, Progress, Refusal},
};

#[test]
fn a_request_is_followed_until_it_fails_or_nothing_is_at_work_on_it() {
    use Action::{Deallocate, Delete};
    let failure = || Status::Failed { code: "Oops".into() };
    // How long ago it was sent; whether it was accepted; whether the resource says so; the seconds to the next look.
    for (action, status, ago, accepted, deleting, next) in [
        (Delete, Status::Preempted, 1, true, true, None),
        (Delete, failure(), 1, true, true, None),
        (Delete, Status::Running, 100, true, false, Some(50)),
        (Delete, Status::Running, 1799, true, false, Some(1)),
        (Delete, Status::Running, 1800, true, false, Some(300)),
        (Delete, Status::Unknown, 1799, false, true, Some(1)),
        (Delete, Status::Unknown, 1800, true, true, None),
        (Delete, Status::Succeeded, 29, true, false, Some(14)),
        (Delete, Status::Succeeded, 30, true, false, None),
        (Delete, Status::Unknown, 5, false, false, None),
        (Deallocate, Status::Running, 119, true, false, Some(1)),
        (Deallocate, Status::Running, 120, true, false, None),
        (Deallocate, Status::Succeeded, 5, true, false, None),
    ] {
        let flight = Flight { action, since: at(-ago), accepted, operation: None };
        let seen = match flight::progress(&flight, &status, deleting, &Timing::default(), now()) {
            Progress::Running(next) => Some((next - now()).num_seconds()),
            Progress::Over => None,
        };
        assert_eq!(seen, next, "{action:?} {status:?} {ago}");
    }
}

#[test]
fn a_machines_state_shows_which_request_arrived() {
    let machines = [failed().being(Deleting), failed().being(Updating), failed().powered("deallocating"), failed()];
    let (delete, deallocate) = (Some(Action::Delete), Some(Action::Deallocate));
    assert_eq!(machines.each_ref().map(flight::undergoing), [delete, None, deallocate, None]);
}

#[test]
fn only_a_refusal_that_needs_a_person_blocks() {
    for (status, code, reason) in [
        (409, "ScopeLocked", Reason::Locked),
        (403, "DenyAssignmentAuthorizationFailed", Reason::DenyAssignment),
        (403, "RequestDisallowedByPolicy", Reason::PolicyDenied),
        (403, "Anything", Reason::NoPermission),
        (404, "SubscriptionNotFound", Reason::NoPermission),
    ] {
        assert!(matches!(flight::refusal(status, code, false), Refusal::Block(given, _) if given == reason), "{code}");
    }
    assert_eq!(flight::refusal(409, "ResourceGroupBeingDeleted", false), Refusal::LeaveToAzure);
    assert_eq!(flight::refusal(400, "NicReservedForAnotherVm", false), Refusal::Reserved);
    assert_eq!(flight::refusal(409, "OperationNotAllowed", true), Refusal::WithoutForce);
    assert_eq!(flight::refusal(409, "OperationNotAllowed", false), Refusal::Retry);
}

#[test]
fn only_a_busy_node_pool_is_tried_again_and_only_six_times() {
    let is_retried = |(status, failures)| matches!(flight::refusal_of_aks(status, "Busy", failures), Refusal::Retry);
    assert_eq!([(409, 5), (429, 0), (409, 6), (400, 0)].map(is_retried), [true, true, false, false]);
}
