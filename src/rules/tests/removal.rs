//! A delete's life: Azure's answers, and what goes into the ledger.

use super::{fixtures::*, part::judge};
use crate::{
    model::{
        azure::{CloudError, CloudResult, Kind, Started},
        case::{Action, Reason, Work},
        policy::Timing,
    },
    rules::removal::{permit::Permit, state::Development},
};

fn refused(status: u16, code: &str) -> CloudResult<Started> {
    Err(CloudError::Refused { status, code: code.into(), retry_at: None })
}

/// A case whose request to delete a NIC has got this answer.
fn answered(answer: CloudResult<Started>) -> Work {
    let approval = judge(|_| {}).approval().unwrap().clone();
    let permit = Permit::issue(vec![approval], Action::Delete, false, now(), now()).unwrap();
    let (nic, mut work) = (part(Kind::NIC), Work::default());
    work.parts.push(saved(&nic));
    work.develop(&nic.id, Development::Intended(Action::Delete, now()), now());
    work.develop(&nic.id, Development::Sent(Action::Delete), now());
    work.take_answer(&permit, &answer, &Timing::default(), now());
    work
}

#[test]
fn each_answer_says_why_and_when_to_come_back_and_whether_the_ledger_may_count_it() {
    let later = Err(CloudError::Refused { status: 409, code: "Busy".into(), retry_at: Some(at(70)) });
    for (answer, word, again, confirmed) in [
        (Ok(Started::Accepted(None)), "delete left-by-rejection", Some(5), Some(true)),
        (Err(CloudError::Unavailable("cut".into())), "wait retrying", Some(5), Some(false)),
        (Ok(Started::Absent), "wait retrying", Some(5), None),
        (Ok(Started::TooLate), "wait stale-read", Some(5), None),
        (Err(CloudError::Throttled { until: at(40) }), "wait throttled", Some(40), None),
        (later, "wait retrying", Some(70), None),
        (refused(400, "NicReservedForAnotherVm"), "wait nic-reserved", Some(180), None),
        (refused(400, "OperationNotAllowed"), "wait retrying", Some(5), None),
        (refused(409, "ScopeLocked"), "blocked locked", None, None),
        (refused(403, "DenyAssignmentAuthorizationFailed"), "blocked deny-assignment", None, None),
        (refused(403, "RequestDisallowedByPolicy"), "blocked policy-denied", None, None),
        (refused(403, "Any"), "blocked no-permission", None, None),
        (refused(409, "ResourceGroupBeingDeleted"), "keep group-being-deleted", None, None),
    ] {
        let (mut work, nic) = (answered(answer), part(Kind::NIC).id);
        let last = work.last_word(&nic).unwrap();
        let due = work.part(&nic).and_then(|saved| saved.state.due());
        assert_eq!((format!("{} {}", last.outcome, last.reason).as_str(), due), (word, again.map(at)));
        work.drop_gone_part(&nic, at(5));
        assert_eq!(work.removed.first().map(|entry| entry.confirmed), confirmed, "{word}");
    }
}

#[test]
fn failed_tries_wait_longer_each_time_and_are_given_up_after_a_day() {
    let (mut work, nic) = (answered(refused(500, "Oops")), part(Kind::NIC).id);
    work.retry_delete(&nic, "Oops", &Timing::default(), now());
    assert_eq!(work.parts[0].state.due(), Some(at(10)));
    work.retry_delete(&nic, "Oops", &Timing::default(), at(86_399));
    assert!(work.blocked.is_empty());
    work.retry_delete(&nic, "Oops", &Timing::default(), at(86_400));
    assert_eq!(work.blocked[&nic].reason, Reason::GaveUp);
}

#[test]
fn an_intent_that_a_crash_cut_off_counts_as_unconfirmed_even_after_a_later_one_is_withdrawn() {
    let (nic, mut work) = (part(Kind::NIC), Work::default());
    work.parts.push(saved(&nic));
    work.develop(&nic.id, Development::Intended(Action::Delete, at(-30)), at(-30));
    work.develop(&nic.id, Development::Intended(Action::Delete, now()), now());
    work.develop(&nic.id, Development::Withdrawn(now()), now());
    work.drop_gone_part(&nic.id, now());
    assert_eq!(work.removed.iter().map(|it| (it.at, it.confirmed)).collect::<Vec<_>>(), [(at(-30), false)]);
    assert_eq!(work.last_word(&nic.id).unwrap().reason, Reason::DeletedUnconfirmed);
}
