//! A deployment's case: which run it believes, whom it tells, and which parts it saves.

use super::harness::*;
use crate::model::{
    azure::{AzureError, Run, RunState, RunWrite},
    time::Window,
};

const GOES: &str = "DELETE nic; nic delete left-by-deployment; next 5";
const REPLACED: &str = "main keep run-replaced";

fn write(kind: Kind, name: &str, ended: i64, has_failed: bool) -> RunWrite {
    let error = has_failed.then(|| AzureError { code: "AllocationFailed".into(), ..AzureError::default() });
    RunWrite { resource: id(kind, name).to_string(), ended: Some(at(ended)), error }
}

/// It began 100 s before it failed, made `nic`, and failed to make `vm`.
fn fail_run(world: &mut World, correlation: &str, when: i64) {
    let dependencies = [(id(Kind::Vm, "vm").to_string().to_lowercase(), vec![id(Kind::NIC, "nic").to_string()])].into();
    let window = Some(Window { began: at(when - 100), last_failure: at(when) });
    let (correlation, state) = (correlation.to_owned(), RunState::Failed);
    world.run = Some(Run { correlation, state, window, dependencies, may_have_machines: true });
    world.writes = vec![write(Kind::NIC, "nic", when - 90, false), write(Kind::Vm, "vm", when, true)];
}

fn hear_of(world: &mut World, correlation: Option<&str>, when: i64) {
    let (resource, correlation) = (world.case.resource.clone(), correlation.map(String::from));
    world.deliver(Hint { resource, news: News::WriteFailed, at: at(when), correlation }.into());
}

fn unheard(when: i64) -> World {
    let mut world = World::about(id(Kind::Deployment, "main"), "trace_parts = true");
    world.add_part(Kind::NIC, "nic").created = Some(at(when - 90));
    fail_run(&mut world, "first", when);
    world
}

fn failed_run(when: i64) -> World {
    let mut world = unheard(when);
    hear_of(&mut world, Some("first"), when);
    world
}

fn run(world: &mut World) -> &mut Run {
    world.run.as_mut().unwrap()
}

fn told(world: &World) -> Vec<&str> {
    world.handed_over.iter().map(|(case, _)| case.leaf()).collect()
}

fn traced(world: &World) -> Vec<&str> {
    world.work().traced.iter().map(|run| run.correlation.as_str()).collect()
}

#[test]
fn a_failed_run_tells_its_vms_case_once_and_its_nic_goes() {
    let mut world = failed_run(-300);
    assert_eq!(world.step().outline(), GOES);
    assert!(world.handed_over[0].1.told[0].circumstances.is_some(), "the NIC says where the VM was to be");
    assert!(world.work().heard.unexplained.is_empty(), "the run has explained its own event");
    hear_of(&mut world, Some("first"), -299);
    hear_of(&mut world, Some("another"), -298);
    world.step();
    assert_eq!((told(&world), traced(&world), world.work().heard.unexplained.len()), (vec!["vm"], vec!["first"], 1));
}

#[test]
fn only_another_resource_that_can_be_signalled_is_told() {
    let mut world = failed_run(-300);
    world.writes = [(Kind::Deployment, "main"), (Kind::Deployment, "nested"), (Kind::DISK, "disk")]
        .map(|(kind, name)| write(kind, name, -300, true))
        .into();
    assert_eq!(world.step().outline(), "main keep nothing-left; closed");
    assert_eq!(told(&world), ["nested"]);

    let mut world = failed_run(-300);
    run(&mut world).may_have_machines = false;
    assert_eq!(world.step().reads(), "read main");
    assert!(world.work().decisions[0].sentence.starts_with("No VM"));
}

#[test]
fn an_event_is_of_a_run_by_its_correlation_id_or_else_by_its_time() {
    let is_traced = |(correlation, when)| {
        let mut world = unheard(-1000);
        hear_of(&mut world, correlation, when);
        !world.stepped().work().traced.is_empty()
    };
    let events = [(Some("first"), 0), (Some("other"), -1000), (None, -400), (None, -399), (None, -1601)];
    assert_eq!(events.map(is_traced), [true, false, true, false, false]);
}

#[test]
fn a_deployment_is_read_only_for_a_run_that_was_heard_of_or_that_has_left_parts() {
    assert_eq!(unheard(-300).step().all(), "main keep no-run; closed");
    let mut world = failed_run(0).stepped();
    world.case.work.heard.runs.clear();
    fail_run(&mut world, "second", 150);
    world.nudge();
    world.step_at(160);
    assert_eq!(traced(&world), ["first", "second"]);
}

#[test]
fn a_run_that_still_shows_as_running_is_waited_for_until_the_cause_timeout() {
    let mut world = failed_run(0);
    run(&mut world).state = RunState::Running;
    assert_eq!(world.step().outline(), "main wait in-transition; next 5");
    let timeout = world.policy.timing.cause_timeout.num_seconds();
    assert!(!world.step_at(timeout - 1).outline().contains(REPLACED));
    world.case.work.next_read = Some(at(timeout));
    assert!(world.step_at(timeout).outline().contains(REPLACED));

    let mut world = failed_run(0);
    (run(&mut world).state, run(&mut world).correlation) = (RunState::Running, "next".into());
    assert!(world.step().outline().starts_with(REPLACED));
}

#[test]
fn writes_that_ended_after_the_run_are_those_of_the_next() {
    let outline = |ended| {
        let mut world = failed_run(-300);
        world.writes[0].ended = Some(at(ended));
        world.step().outline()
    };
    assert_eq!(outline(-295), GOES);
    assert!(outline(-294).starts_with(REPLACED));
}

#[test]
fn an_earlier_run_is_remembered_only_while_its_parts_are_watched_and_for_under_a_day() {
    let remembered = |is_watched: bool, began: i64| {
        let mut world = failed_run(0).stepped();
        world.case.work.parts.retain(|_| is_watched);
        world.now = at(began + 100);
        fail_run(&mut world, "second", began + 100);
        hear_of(&mut world, Some("second"), began + 100);
        world.stepped().work().traced.len()
    };
    assert_eq!([remembered(true, DAY - 1), remembered(true, DAY), remembered(false, 60)], [2, 1, 1]);
}

#[test]
fn a_part_that_a_later_run_wants_is_dropped_unless_its_delete_has_left() {
    let saved_after_a_later_run = |first_failed, is_wanted: bool| {
        let mut world = failed_run(first_failed).stepped();
        fail_run(&mut world, "second", 1);
        world.writes[1].error.take_if(|_| is_wanted);
        hear_of(&mut world, Some("second"), 1);
        (world.step().outline().contains("nic keep run-replaced"), world.saved_parts().len())
    };
    assert_eq!(saved_after_a_later_run(0, true), (true, 0));
    assert_eq!(saved_after_a_later_run(0, false), (false, 1));
    assert_eq!(saved_after_a_later_run(-300, true), (false, 1));
}

#[test]
fn after_a_slow_save_the_deployment_is_read_again_and_a_run_that_worked_keeps_the_part() {
    let mut world = failed_run(-300);
    world.during("save", |world| {
        (run(world).state, run(world).correlation) = (RunState::Over, "second".into());
        world.now += seconds(8);
    });
    assert_eq!(world.step().outline(), "next 5");
    assert_eq!(world.step().outline(), "nic keep run-replaced; closed");
}

/// Adds a part that the run made at -390 for `needed_by`.
fn add_made(world: &mut World, kind: Kind, name: &str, needed_by: &ResourceId) {
    world.add_part(kind, name).created = Some(at(-390));
    world.writes.push(write(kind, name, -390, false));
    run(world).dependencies.entry(needed_by.folded().into()).or_default().push(id(kind, name).to_string());
}

fn with_address(mut world: World) -> World {
    add_made(&mut world, Kind::PUBLIC_IP, "ip", &id(Kind::NIC, "nic"));
    world.attach("nic", Kind::PUBLIC_IP, "ip");
    world
}

#[test]
fn an_address_stays_with_a_nic_that_the_policy_keeps_and_neither_is_judged_further() {
    let policy = one_nic_policy("trace_parts = true\nparts = [\"public_ip\"]");
    let transcript = with_address(World { policy, ..failed_run(-300) }).step();
    assert_eq!(transcript.outline(), "nic keep not-in-parts; ip keep holder-kept; closed");
    assert!(!transcript.reads().contains("turn"));
}

#[test]
fn the_parts_of_a_run_share_a_read_of_the_deployment_for_five_seconds() {
    let is_read_again = |millis| {
        let mut world = failed_run(-300);
        add_made(&mut world, Kind::NIC, "second", &id(Kind::Vm, "vm"));
        let transcript = world.takes("DELETE nic", millis).step().after("DELETE nic");
        transcript.split("intend second").next().unwrap().contains("main")
    };
    assert_eq!([5000, 5001].map(is_read_again), [false, true]);
}
