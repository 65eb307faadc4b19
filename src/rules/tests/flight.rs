//! What becomes of a request.

use super::fixtures::*;
use crate::{
    model::{
        azure::{OperationStatus as Status, Provisioning::*},
        case::{Action, Flight},
        policy::Timing,
    },
    rules::removal::flight::{self, Course},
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
        let seen = match flight::course(&flight, &status, deleting, &Timing::default(), now()) {
            Course::Running(next) => Some((next - now()).num_seconds()),
            Course::Over => None,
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
