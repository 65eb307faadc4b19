//! Replaying past writes.

use std::collections::BTreeMap;

use super::fixtures::*;
use crate::{
    model::{
        azure::{AzureError, Kind, Place, Priority, Requested, ResourceId, WriteEntry, WriteStatus},
        signal::Class,
    },
    rules::backtest::{Attempt, Findings, Today, Writes, attempts, places, replay},
};

const SHORTAGE: &str = "AllocationFailed";

/// The end of a write that made a D4. No `code` is a success.
fn creation(name: &str, when: i64, code: Option<&str>) -> WriteEntry {
    let failed = |code: &str| WriteStatus::Failed(AzureError { code: code.into(), ..AzureError::default() });
    let (location, size, priority) = (text("eastus"), text("Standard_D4s_v5"), Some(Priority::Regular));
    WriteEntry {
        resource: id(Kind::Vm, name),
        correlation: when.to_string(),
        at: at(when),
        status: code.map_or(WriteStatus::Succeeded, failed),
        creates: true,
        request: Some(Requested { location, size, priority, ..Requested::default() }),
    }
}

fn update(name: &str, when: i64, code: Option<&str>) -> WriteEntry {
    WriteEntry { creates: false, ..creation(name, when, code) }
}

fn attempts_of(entries: impl IntoIterator<Item = WriteEntry>) -> Vec<Attempt> {
    let mut writes = Writes::default();
    entries.into_iter().for_each(|entry| writes.add(entry));
    attempts(writes, &Today::default(), &policy(""))
}

fn findings(entries: impl IntoIterator<Item = WriteEntry>) -> Findings {
    let attempts = attempts_of(entries);
    let sizes: BTreeMap<_, _> = places(&attempts).into_iter().map(|place| (place, sizes())).collect();
    replay(&attempts, &sizes, &policy(""))
}

#[test]
fn a_template_counts_only_if_it_was_refused_for_its_machines() {
    let template = |code| WriteEntry { resource: id(Kind::Deployment, "main"), ..creation("a", 0, code) };
    let count = |entry| attempts_of([entry]).len();
    assert_eq!([Some(SHORTAGE), Some("StorageAccountAlreadyTaken"), None].map(template).map(count), [1, 0, 0]);
    let shortage = AzureError { code: SHORTAGE.into(), ..AzureError::default() };
    let ran = AzureError { code: "DeploymentFailed".into(), details: vec![shortage], ..AzureError::default() };
    assert_eq!(count(WriteEntry { status: WriteStatus::Failed(ran), ..template(None) }), 0);
}

#[test]
fn of_a_writes_ends_the_first_with_a_known_cause_counts() {
    let class = |codes: [Option<&str>; 2]| findings(codes.map(|code| creation("a", 0, code))).by_cause[0].class;
    assert_eq!(class([None, Some("Odd")]), Class::Other);
    assert_eq!([class([Some("Odd"), Some(SHORTAGE)]), class([Some(SHORTAGE), Some("Odd")])], [Class::Capacity; 2]);
    assert_eq!(class([Some(SHORTAGE), Some("SkuNotAvailable")]), Class::Capacity);
}

#[test]
fn the_writes_of_a_vm_that_exists_are_updates_until_one_makes_a_new_vm() {
    let (made, fails) = (|| creation("a", 0, None), |when| update("a", when, Some(SHORTAGE)));
    assert_eq!(attempts_of([made(), fails(1), fails(2)]).len(), 1);
    assert_eq!(attempts_of([made(), creation("a", 1, Some(SHORTAGE)), fails(2)]).len(), 3);
    let of_a_set = |when| WriteEntry { resource: set().id, ..update("a", when, None) };
    assert_eq!(attempts_of([of_a_set(0), of_a_set(1)]).len(), 2);
}

#[test]
fn only_a_write_that_surely_made_a_vm_is_a_success_and_ends_a_hold() {
    let after = |write: Vec<WriteEntry>| {
        let failures = [creation("a", 0, Some(SHORTAGE)), creation("c", 20, Some(SHORTAGE))];
        let found = findings(write.into_iter().chain(failures));
        [found.successes, found.other_writes, found.failures_inside_a_hold, found.holds]
    };
    let accepted = WriteEntry { status: WriteStatus::UnderWay, ..creation("b", 10, None) };
    assert_eq!(after(vec![accepted, update("b", 10, None)]), [1, 0, 0, 2]);
    assert_eq!(after(vec![update("b", 10, None)]), [0, 1, 1, 1]);
    let set: ResourceId = set().id;
    assert_eq!(after(vec![WriteEntry { resource: set, ..creation("b", 10, None) }]), [0, 1, 1, 1]);
}

#[test]
fn a_hold_covers_larger_sizes_until_its_end() {
    let then = |when, size: &str, code| {
        let mut later = creation("b", when, code);
        later.request.as_mut().unwrap().size = text(size);
        findings([creation("a", 0, Some(SHORTAGE)), later])
    };
    assert_eq!([299, 300].map(|when| then(when, "Standard_D8s_v5", None).successes_delayed), [1, 0]);
    let inside = |when| then(when, "Standard_D4s_v5", Some(SHORTAGE)).by_cause[0].inside_a_hold;
    assert_eq!([299, 300].map(inside), [1, 0]);
    assert_eq!(then(1, "Standard_D8s_v5", Some(SHORTAGE)).by_cause[1].inside_a_hold, 1);
    assert_eq!(places(&attempts_of([creation("a", 0, Some(SHORTAGE))])), [Place::new(SUBSCRIPTION, "eastus")]);
}
