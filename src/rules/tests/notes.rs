//! What a decision does to a case besides adding a line.

use super::fixtures::*;
use crate::model::{
    azure::{Kind, Provisioning},
    case::{Outcome, PartState, Reason, SavedPart, Stage, Work},
};

#[test]
fn a_timeline_takes_no_repeats() {
    let (vm, mut work) = (failed().id, Work::default());
    let mut adds = |outcome, reason, sentence: &str| {
        let before = work.decisions.len();
        work.note(&vm, outcome, reason, sentence, now());
        work.decisions.len() > before
    };
    assert_eq!(["a", "b", "a"].map(|it| adds(Outcome::Signal, Reason::BackoffSet, it)), [true, true, false]);
    let reasons = [Reason::Booted, Reason::Booted, Reason::KeepTag];
    assert_eq!(reasons.map(|reason| adds(Outcome::Keep, reason, "")), [true, false, true]);
    assert_eq!([Reason::Deleted, Reason::DeletedByOther].map(|reason| adds(Outcome::Gone, reason, "")), [true, false]);
}

#[test]
fn only_an_instance_that_waits_and_is_no_target_is_owed_a_last_word() {
    let [waiting, kept, targeted] = ["0", "1", "2"].map(|number| failed().numbered(number));
    let mut work = Work { targets: vec![target(&targeted, 0, Stage::Untouched)], ..Work::default() };
    for id in [&waiting.id, &targeted.id, &failed().id] {
        work.note_wait(id, Reason::InTransition, "", now(), now());
    }
    work.note_keep(&kept.id, Reason::Booted, "", now());
    assert_eq!(work.undecided, [waiting.id.clone()].into());

    work.note_set(&set().id, true, &[waiting.clone(), kept.working(), targeted.being(Provisioning::Deleting)], now());
    assert!(work.last_word(&set().id).unwrap().sentence.ends_with(": 1.") && work.undecided.len() == 1);
    work.note_set(&set().id, false, &[], now());
    assert_eq!(
        [&set().id, &waiting.id].map(|id| work.last_word(id).unwrap().outcome),
        [Outcome::Absent, Outcome::Gone]
    );
}

#[test]
fn a_machines_promise_is_withdrawn_with_those_of_the_parts_that_are_still_on_it() {
    let (attached, left) =
        (saved(&part(Kind::NIC)), SavedPart { state: PartState::Resting, ..saved(&part(Kind::DISK)) });
    let mut work = Work { parts: vec![attached.clone(), left.clone()], ..Work::default() };
    for id in [&failed().id, &attached.id, &left.id] {
        work.promise(id, String::new(), now(), now());
    }
    work.note_keep(&failed().id, Reason::Booted, "", now());
    assert_eq!(work.promises.into_keys().collect::<Vec<_>>(), [left.id]);
}
