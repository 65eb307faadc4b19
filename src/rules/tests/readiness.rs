//! When a machine is worth a ruling, and how long a word on it lasts.

use super::fixtures::*;
use crate::{
    model::{
        azure::{ClusterId, Kind, Machine, NodePool, Provisioning::*},
        case::{Grounds, Reason, Stage, Target, Work},
        policy::Timing,
    },
    rules::{
        machine::{
            aks,
            next::{Readiness, promised_until, readiness},
        },
        promises,
        ruling::Finding,
    },
};

fn since(first_allowed: i64, grounds: Grounds) -> Work {
    Work { targets: vec![Target { grounds, ..target(&failed(), first_allowed, Stage::Untouched) }], ..Work::default() }
}

fn ready(machine: Machine, work: &Work) -> Readiness {
    readiness(&machine, work, &Timing::default(), now())
}

#[test]
fn a_target_is_not_judged_on_a_read_that_lacks_its_state() {
    let work = since(0, Grounds::NeverBooted);
    assert_eq!(ready(failed().being(Unknown), &work), Readiness::Unreadable);
    assert_eq!(ready(Machine { view: None, ..failed() }, &work), Readiness::Unreadable);
    assert_eq!(ready(Machine { vm_id: Some(vm_id("second")), ..failed().being(Unknown) }, &work), Readiness::Ready);
}

#[test]
fn a_target_that_someone_moves_is_waited_for_a_day_at_most() {
    let updating = |first_allowed, grounds| ready(failed().being(Updating), &since(first_allowed, grounds));
    assert_eq!(updating(-86_399, Grounds::NeverBooted), Readiness::InTransition { until: at(300) });
    assert_eq!(updating(-86_400, Grounds::NeverBooted), Readiness::Ready);
    assert_eq!(updating(0, Grounds::Unregistered), Readiness::Ready);
}

#[test]
fn a_vm_that_is_being_created_is_waited_for_only_if_parts_may_hang_on_it() {
    let waits = |machine: Machine, heard_at, change: fn(&mut Work)| {
        let mut work = Work::default();
        work.schedule.heard_at = Some(at(heard_at));
        change(&mut work);
        ready(machine.being(Creating), &work) != Readiness::Ready
    };
    let has_a_part = |work: &mut Work| work.parts.push(saved(&part(Kind::NIC)));
    assert!(waits(failed(), -1499, has_a_part) && !waits(failed(), -1500, has_a_part));
    assert!(waits(failed(), 0, |work| work.heard.last_failure = Some(now())));
    assert!(!waits(failed(), 0, |_| {}) && !waits(failed().numbered("0"), 0, has_a_part));
}

#[test]
fn a_promise_lasts_no_longer_than_its_grounds_can() {
    let until = |motive| {
        let mut ruling = super::part::judge(|_| {});
        ruling.motive = motive;
        promised_until(&failed(), &ruling, &Timing::default(), now())
    };
    let motives = [Reason::NeverRegistered, Reason::FailedProvisioning, Reason::FailedCreation];
    assert_eq!(motives.map(until), [300, 21_600 - 90, 21_600].map(at));
}

#[test]
fn a_machines_mark_changes_when_it_is_repaired_replaced_or_tagged() {
    let replaced = Machine { vm_id: Some(vm_id("second")), ..failed() };
    let is_same = |other| promises::mark_of_machine(&other) == promises::mark_of_machine(&failed());
    assert!(is_same(Machine { view: None, ..failed() }));
    assert_eq!([failed().working(), replaced, failed().tagged("a", "b")].map(is_same), [false; 3]);
}

#[test]
fn aks_gets_time_to_list_a_young_node() {
    let cluster = format!("{}/providers/Microsoft.ContainerService/managedClusters/prod", group("fleet"));
    let id = ClusterId::managing(&set().id.group_path(), &cluster).unwrap().pool("pool").unwrap();
    let pool = NodePool { id, minimum: 0, names: [].into(), read: read(0) };
    let unlisted = |created| aks::is_named(&failed().lived(created, 0), Some(&pool), &Timing::default(), now()).0;
    let reason = Reason::UnknownToAks;
    assert_eq!([-1499, -1500].map(unlisted), [Finding::Wait(reason, at(30)), Finding::Keep(reason)]);
}

#[test]
fn a_failed_vm_that_runs_is_read_again_after_an_hour_and_only_once() {
    let (vm, mut work) = (failed().powered("running"), Work::default());
    work.note_billing(Some(&vm), now());
    assert_eq!([3539, 3540].map(|when| work.billing_is_due(at(when))), [false, true]);
    work.note_billing(Some(&vm), at(3540));
    assert!(!work.billing_is_due(at(9000)));
    work.note_billing(Some(&vm.lived(4000, 4030)), at(4100));
    assert_eq!([7629, 7630].map(|when| work.billing_is_due(at(when))), [false, true], "a successor has its own hour");
}
