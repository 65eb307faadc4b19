//! Whose delete removed a machine, and what that means for its parts.

use super::fixtures::*;
use crate::{
    model::{
        azure::{Kind, OperationStatus, Polled},
        case::{Action, Claim, Fate, SavedPart, Stage, Work},
        policy::Timing,
    },
    rules::{machine::departure::delete_to_confirm, removal::state::Development},
};

/// A failed machine with one part, and a request that left at -100 s.
fn sent(action: Option<Action>, kind: Kind, cascades: bool) -> Work {
    let (machine, mut work) = (failed(), Work::default());
    work.targets.push(target(&machine, -200, Stage::Untouched));
    work.targets[0].unbooted = Some((part(Kind::DISK).id, at(-50)));
    work.parts.push(SavedPart { claim: of_machine(Fate::Exists), cascades, ..saved(&part(kind)) });
    if let Some(action) = action {
        work.develop(&machine.id, Development::Intended(action, at(-100)), at(-100));
        work.develop(&machine.id, Development::Sent(action), at(-100));
    }
    work
}

fn released(mut work: Work, status: Option<OperationStatus>, when: i64) -> SavedPart {
    let polled = status.map(|status| Ok(Polled { ended: None, status, retry_at: None }));
    work.release(&work.targets[0].clone(), polled.as_ref(), None, &Timing::default(), at(when));
    work.parts.remove(0)
}

fn fate(part: SavedPart) -> Fate {
    let Claim::Machine { fate, .. } = part.claim else { panic!("{part:?}") };
    fate
}

#[test]
fn an_operation_is_polled_only_for_a_delete_that_leaves_a_disk() {
    let is_polled = |action, kind, cascades| {
        let work = sent(Some(action), kind, cascades);
        delete_to_confirm(&work.targets[0], &work).is_some()
    };
    assert!(is_polled(Action::Delete, Kind::DISK, false) && !is_polled(Action::Deallocate, Kind::DISK, false));
    assert!(!is_polled(Action::Delete, Kind::DISK, true) && !is_polled(Action::Delete, Kind::NIC, false));
}

#[test]
fn only_our_delete_makes_it_ours_and_only_then_does_a_part_go_along() {
    let nic_after = |action| released(sent(Some(action), Kind::NIC, true), None, 0);
    let (deleted, deallocated) = (nic_after(Action::Delete), nic_after(Action::Deallocate));
    assert_eq!([deleted.cascades, deallocated.cascades], [true, false]);
    let ours = Fate::DeletedByUs { at: at(-100), confirmed: false };
    assert_eq!([fate(deleted), fate(deallocated)], [ours, Fate::DeletedByOther]);
}

#[test]
fn an_operation_that_still_runs_is_waited_for_until_it_is_stuck() {
    let disk_at = |when| released(sent(Some(Action::Delete), Kind::DISK, false), Some(OperationStatus::Running), when);
    assert_eq!(fate(disk_at(1699)), Fate::Exists);
    assert_eq!(fate(disk_at(1700)), Fate::DeletedByUs { at: at(-100), confirmed: false });
    assert_eq!(disk_at(1700).released, Some(at(-40)), "a minute after the request");
}

#[test]
fn a_disk_is_abandoned_only_if_nothing_says_that_its_machine_lived() {
    let after = |change: fn(&mut Work)| {
        let mut work = sent(None, Kind::DISK, false);
        change(&mut work);
        fate(released(work, None, 0))
    };
    assert_eq!(after(|it| it.heard.written = Some(at(-60))), Fate::Abandoned { unbooted: at(-50), gone: now() });
    assert_eq!(after(|it| it.heard.written = Some(at(-59))), Fate::DeletedByOther);
    assert_eq!(after(|it| it.worked = [vm_id("first")].into()), Fate::DeletedByOther);
}
