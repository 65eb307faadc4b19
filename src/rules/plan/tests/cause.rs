//! Signals for what machines show.

use super::harness::*;
use crate::model::{
    azure::{AzureError, Usage},
    signal::Class,
};

const REPORT: &str = "mode = \"report\"";

/// The size and zone of each backoff.
fn held(world: &World) -> Vec<String> {
    let aims = world.backoffs.values().map(|it| it.applies_to.clone());
    aims.map(|it| format!("{} {}", it.size.unwrap_or_default(), it.zone.unwrap_or_default())).collect()
}

/// A shortage of the failed VM's size and zone has been held since -60 s.
fn in_a_shortage(world: World) -> World {
    World { backoffs: World::failed_vm(REPORT).stepped().backoffs, ..world }
}

#[test]
fn a_failure_is_signalled_before_its_machine_is_deleted() {
    let mut world = World::failed_vm("");
    assert!(world.step().all().starts_with("read vm; read sizes; signal; vm signal backoff-set; intend vm; "));
    assert_eq!(held(&world), ["Standard_D8s_v5 2"]);
    assert_eq!(world.work().cause.as_ref().unwrap().code, "ZonalAllocationFailed");
}

#[test]
fn a_failure_is_counted_once_and_explains_its_event() {
    let mut world = World::failed_vm(REPORT);
    world.hear(News::WriteFailed, -55);
    assert_eq!(world.step().reads(), "read vm; read sizes");
    world.nudge();
    assert_eq!(world.step().all(), "read vm; read sizes; signal; closed");
    assert_eq!(world.counted, [(at(-60), Class::Capacity)]);
}

#[test]
fn failures_of_one_key_strike_once_for_the_newest() {
    let mut world = World::uniform(3, REPORT);
    world.change("2", |it| it.lived(-90, -30));
    world.step();
    assert_eq!(world.backoffs.values().map(|it| it.failed_at).collect::<Vec<_>>(), [at(-30)]);
    assert_eq!(world.counted.len(), 3);
}

#[test]
fn an_old_failure_and_that_of_our_own_delete_signal_nothing() {
    let mut world = World::failed_vm(REPORT).with(failed().lived(-1830, -1801));
    assert!(world.step().all().starts_with("read vm; vm no-signal not-signalled; "));
    assert!(world.backoffs.is_empty());

    let mut world = World::failed_vm("").stepped().with(failed().coded("InternalError").lived(-90, 3));
    assert_eq!(world.step().all(), "read vm; read operation; next 5");
}

#[test]
fn a_failure_that_is_no_shortage_is_signalled_only_for_a_creation() {
    let signals = |created| {
        World::failed_vm(REPORT).with(failed().coded("BadRequest").lived(created, -60)).stepped().backoffs.len()
    };
    assert_eq!([-90, -9000].map(signals), [1, 0]);
}

#[test]
fn a_signal_goes_without_the_sizes_if_they_cannot_be_read() {
    let sizes = |world: World| world.stepped().backoffs.into_values().next().unwrap().sizes.unwrap();
    assert_eq!(sizes(World::failed_vm("")), ["Standard_D8s_v5", "Standard_D16s_v5"]);
    assert_eq!(sizes(World { failing: [("sizes", no_answer())].into(), ..World::failed_vm("") }), ["Standard_D8s_v5"]);
}

#[test]
fn a_quota_error_without_figures_gets_them_from_the_usages() {
    let mut world = World::failed_vm(REPORT);
    let message = "It exceeds the Total Regional Cores quota.".into();
    let error = AzureError { code: "OperationNotAllowed".into(), message, ..AzureError::default() };
    world.machines.get_mut("vm").unwrap().view.as_mut().unwrap().failure = Some(error);
    world.usages = vec![Usage { name: "cores".into(), used: 96, limit: 100 }];
    assert_eq!(world.step().reads(), "read vm; read usages, sizes");
    assert_eq!(world.backoffs.values().next().unwrap().min_vcpus, Some(5));
}

#[test]
fn the_four_newest_failed_members_of_a_zone_are_read_for_their_sizes() {
    let mut world = World { turn: Some(at(9)), ..World::flexible(&["a", "b", "c", "d", "e", "f"], "") };
    world.change("e", |it| Machine { size: text("Standard_E4s_v5"), ..it.lived(-90, -30) });
    world.change("f", |it| it.coded("BadRequest"));
    assert_eq!(world.step().reads(), "read pool; read members; read e, a, b, c; read sizes; read turn");
    assert_eq!(held(&world), ["Standard_D8s_v5 2", "Standard_E4s_v5 2", " "]);
}

#[test]
fn a_signal_that_was_not_delivered_keeps_the_case_open_until_it_is() {
    let mut world = World { sinks_are_up: false, ..World::failed_vm(REPORT) };
    assert_eq!(world.step().outline(), "vm would-delete report-mode; next 5");
    world.sinks_are_up = true;
    assert_eq!(world.step().all(), "signal; closed");
}

#[test]
fn a_machine_that_was_created_since_a_shortage_clears_it() {
    let clears = |machine: Machine, written: i64| {
        let mut world = in_a_shortage(World::failed_vm("").with(machine));
        world.hear(News::Written, written);
        world.step().all().contains("vm signal backoff-cleared")
    };
    assert_eq!([-59, -60].map(|created| clears(successor(created), 0)), [true, false]);
    assert_eq!([-1800, -1801].map(|written| clears(successor(-30), written)), [true, false]);
    assert!(!clears(Machine { zone: text("1"), ..successor(-30) }, 0));
    assert!(!clears(successor(-30).being(Creating), 0));
}

#[test]
fn a_machine_that_is_an_hour_old_or_older_than_its_cases_failure_is_no_proof() {
    let asks = |created, failure| {
        let mut world = World::failed_vm("").with(successor(created));
        world.hear(News::Written, 0);
        world.hear(News::SeenFailed, failure);
        world.step().reads() == "read vm; read backoffs"
    };
    assert_eq!([asks(-3599, -9000), asks(-3600, -9000), asks(-30, -30)], [true, false, false]);
}

#[test]
fn only_the_newest_sound_member_of_a_zone_is_read_to_clear_a_shortage() {
    let sound = |name, created| member(name).lived(created, created).working();
    let world = World::flexible(&[], "").with(sound("a", -30)).with(sound("b", -20)).with(sound("c", -25));
    let world = world.with(Machine { zone: text("1"), ..sound("d", -70) }).with(sound("e", -10).being(Creating));
    let mut world = in_a_shortage(world);
    world.hear(News::Written, 0);
    assert!(world.step().after("read backoffs").starts_with("read b; signal; pool signal backoff-cleared; "));
}

#[test]
fn a_pool_is_frozen_while_it_has_too_many_machines() {
    let mut world = World::uniform(2, "max_machines = 1");
    ["1", "2"].into_iter().for_each(|name| world.change(name, Machine::working));
    assert_eq!(world.step().after("review"), "pool signal backoff-set; closed");
    world.remove("2");
    world.nudge();
    assert_eq!(world.step().after("review"), "pool signal backoff-cleared; closed");
}
