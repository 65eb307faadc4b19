//! What a new read of a target shows of our request.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Machine, OperationStatus as Status, Provisioning},
        case::{Action, Reason, Stage, Work},
    },
    rules::{machine::life, removal::state::Development, signals::freeze::Setback},
};

/// The request left at -40 s.
fn sent(action: Action, machine: &Machine) -> Work {
    let mut work = Work { targets: vec![target(machine, -50, Stage::Untouched)], ..Work::default() };
    work.develop(&machine.id, Development::Intended(action, at(-40)), at(-40));
    work.develop(&machine.id, Development::Sent(action), at(-40));
    work
}

fn accepted(action: Action, machine: &Machine) -> Work {
    let mut work = sent(action, machine);
    work.note_arrival(&machine.id, Development::Accepted(None), at(-40));
    work
}

fn track(work: &mut Work, machine: &Machine, status: Status) -> Option<Setback> {
    work.track_target(machine, &status, &policy(""), now())
}

fn failure(code: &str) -> Status {
    Status::Failed { code: code.into() }
}

fn deallocated(when: i64) -> Machine {
    failed().lived(-90, when).powered("deallocated").being(Provisioning::Succeeded)
}

#[test]
fn a_read_stands_in_for_a_lost_answer_but_does_not_confirm_the_delete() {
    let mut work = sent(Action::Delete, &failed());
    track(&mut work, &failed().being(Provisioning::Deleting), Status::Unknown);
    let target = &work.targets[0];
    assert_eq!((target.stage, target.seen_deleting), (Stage::Deleting { since: at(-40) }, Some(now())));
    assert_eq!(target.deletion.credit.map(|credit| credit.accepted), Some(false));
}

#[test]
fn only_a_new_failure_that_is_no_shortage_shows_that_our_delete_failed() {
    let shows = |action, machine: Machine| {
        let target = &sent(action, &failed()).targets[0];
        life::shows_failed_delete(target, &machine, &target.deletion.flight().unwrap())
    };
    let failed_at = |when| failed().lived(-90, when).coded("InternalExecutionError");
    assert_eq!([-46, -45].map(|when| shows(Action::Delete, failed_at(when))), [false, true]);
    assert!(!shows(Action::Deallocate, failed_at(0)) && !shows(Action::Delete, failed().lived(-90, 0)));
}

#[test]
fn a_delete_that_failed_is_tried_again_and_owes_the_ledger_nothing() {
    for (status, setback, force_refused) in [
        (failure("Oops"), Setback::Failed, false),
        (failure("OperationNotAllowed"), Setback::Failed, true),
        (Status::Preempted, Setback::Preempted, false),
    ] {
        let mut work = accepted(Action::Delete, &failed());
        assert!(track(&mut work, &failed(), status) == Some(setback));
        let target = &work.targets[0];
        assert_eq!(
            (target.stage, target.force_refused),
            (Stage::DeleteFailed { since: at(-40), ended: None }, force_refused)
        );
        assert_eq!((target.deletion.credit, target.deletion.postponed_past(now())), (None, Some(at(5))));
    }
}

#[test]
fn an_instance_of_a_failed_batch_may_still_go_by_it_if_it_was_being_deleted() {
    let may_go_by_it = |machine: Machine| {
        let mut work = accepted(Action::Delete, &machine);
        track(&mut work, &machine, failure("Oops"));
        work.targets[0].deletion.credit.is_some()
    };
    let deleting = failed().being(Provisioning::Deleting);
    assert_eq!(
        [deleting.clone().numbered("0"), failed().numbered("0"), deleting].map(may_go_by_it),
        [true, false, false]
    );
}

#[test]
fn the_end_of_a_failed_delete_is_noted_from_the_first_read_that_shows_it() {
    let mut work = accepted(Action::Delete, &failed());
    track(&mut work, &failed(), failure("Oops"));
    for when in [-10, -5] {
        track(&mut work, &failed().lived(-90, when), Status::Unknown);
        assert_eq!(work.targets[0].stage, Stage::DeleteFailed { since: at(-40), ended: Some(at(-10)) });
    }
}

#[test]
fn a_deallocation_is_ours_only_if_it_ends_in_time() {
    let stage_after = |machine: Machine, status| {
        let mut work = accepted(Action::Deallocate, &failed());
        track(&mut work, &machine, status);
        (work.targets[0].stage, work.targets[0].deallocation_tried)
    };
    let under_way = |done_by| Stage::Deallocating { done_by: at(done_by) };
    assert_eq!(stage_after(deallocated(560), Status::Succeeded), (Stage::Deallocated { at: at(560) }, true));
    assert_eq!(stage_after(deallocated(561), Status::Succeeded), (under_way(560), true));
    assert_eq!(stage_after(failed().being(Provisioning::Updating), Status::Running), (under_way(600), false));
    assert_eq!(stage_after(failed().powered("deallocated"), failure("Oops")), (under_way(560), true));
    // The read came before the end, so another follows.
    assert_eq!(stage_after(failed(), Status::Succeeded), (Stage::Deallocated { at: at(5) }, false));
}

#[test]
fn a_delete_that_is_under_way_is_followed_for_a_day_and_one_that_is_stuck_is_sent_again() {
    let last_word = |status, when: i64| {
        let mut work = accepted(Action::Delete, &failed());
        work.track_target(&failed().being(Provisioning::Deleting), &status, &policy(""), at(when - 40));
        assert_eq!(work.targets[0].stage, Stage::Deleting { since: at(-40) });
        work.decisions.pop().map(|word| (word.reason, word.sentence.contains("it is stuck")))
    };
    assert_eq!([1799, 1800].map(|when| last_word(Status::Unknown, when)), [None, Some((Reason::Retrying, true))]);
    assert_eq!([86_399, 86_400].map(|when| last_word(Status::Running, when)), [None, Some((Reason::GaveUp, false))]);
}

#[test]
fn with_no_operation_to_ask_a_new_failure_ends_a_delete_at_once() {
    let is_over = |machine: &Machine, status| {
        let mut work = accepted(Action::Delete, &failed());
        work.track_target(machine, &status, &policy(""), at(-30));
        matches!(work.targets[0].stage, Stage::DeleteFailed { .. })
    };
    let failed_anew = failed().lived(-90, -35).coded("InternalExecutionError");
    assert!(is_over(&failed_anew, Status::Unknown));
    assert!(!is_over(&failed_anew, Status::Running) && !is_over(&failed(), Status::Unknown));
}

#[test]
fn a_new_failure_gets_its_grace_unless_azure_answered_our_delete() {
    let next_try = |mut work: Work, keys| {
        let failed_anew = failed().lived(-90, -35).coded("InternalExecutionError");
        work.track_target(&failed_anew, &Status::Unknown, &policy(keys), now());
        (work.targets[0].deletion.postponed_past(now()), work.last_word(&failed_anew.id).unwrap().reason)
    };
    assert_eq!(next_try(sent(Action::Delete, &failed()), ""), (Some(at(1165)), Reason::FailedGrace));
    assert_eq!(next_try(sent(Action::Delete, &failed()), "failed_grace = '40s'"), (Some(at(5)), Reason::Retrying));
    assert_eq!(next_try(accepted(Action::Delete, &failed()), ""), (Some(at(5)), Reason::Retrying));
}
