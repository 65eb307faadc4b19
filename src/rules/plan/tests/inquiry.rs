//! The cause of a failure that left no failed machine.

use super::harness::*;
use crate::model::{
    azure::Usage,
    case::Told,
    signal::{Class, Diagnosis, Evidence, Fault, Logged},
};

/// A write of the set failed now, and left no instance.
fn rejected() -> World {
    let mut world = World::uniform(0, "");
    world.hear(News::WriteFailed, 0);
    world
}

fn logged(resource: ResourceId, fault: Fault) -> Logged {
    Logged {
        resource,
        correlation: "abc".into(),
        diagnosis: Diagnosis::bare(fault, &format!("{fault:?}")),
        ran: false,
        is_write: true,
        at: None,
    }
}

fn code(world: &World) -> Option<&str> {
    world.work().cause.as_ref().map(|cause| cause.code.as_str())
}

#[test]
fn the_log_is_asked_until_it_has_the_cause() {
    let mut world = rejected();
    assert_eq!(world.step().after("review"), "read usages, sizes; read log; next 30");
    assert_eq!(world.step_at(200).all(), "read log; next 50");
    world.log = Some(vec![logged(set().id, Fault::SkuUnavailable)]);
    assert_eq!(world.step().all(), "read log; read sizes; signal; pool signal backoff-set; closed");
    assert_eq!(world.counted, [(now(), Class::SkuUnavailable)]);
    assert_eq!(world.backoffs.values().next().unwrap().evidence, Evidence::ActivityLog);
}

#[test]
fn a_step_before_the_inquiry_is_due_does_not_ask_the_log() {
    let mut world = rejected().stepped();
    world.case.due = Some(at(10));
    assert_eq!(world.step().all(), "next 20");
}

#[test]
fn the_search_ends_at_the_cause_timeout() {
    let mut world = rejected().stepped();
    assert_eq!(world.step_at(1499).all(), "read log; next 1");
    assert_eq!(world.step().all(), "read log; pool no-signal cause-not-found; closed");
}

#[test]
fn a_failure_that_is_no_longer_news_is_not_looked_up() {
    assert!(rejected().step_at(1800).reads().ends_with("read log"));
    let transcript = rejected().step_at(1801);
    assert_eq!(
        transcript.after("read members"),
        "pool no-signal cause-not-found; pool keep not-failed; review; closed"
    );
}

#[test]
fn a_log_that_is_being_fetched_is_asked_for_sooner_than_one_that_failed() {
    assert_eq!(World { log: None, ..rejected() }.step().after("read log"), "next 5");
    assert_eq!(World { failing: [("log", no_answer())].into(), ..rejected() }.step().after("read log"), "next 30");
}

#[test]
fn the_plainest_entry_of_the_events_resource_and_correlation_is_its_cause() {
    let mut world = rejected();
    world.case.inbox.as_mut().unwrap().unexplained[0].correlation = text("ABC");
    world.log = Some(vec![
        logged(failed().id, Fault::ZonalStockOut),
        Logged { correlation: "other".into(), ..logged(set().id, Fault::RegionalStockOut) },
        logged(set().id, Fault::Unknown),
        logged(set().id, Fault::Config),
    ]);
    assert_eq!(code(&world.stepped()), Some("Config"));
}

#[test]
fn an_event_that_is_delivered_twice_is_counted_once() {
    let mut world = World { log: Some(vec![logged(set().id, Fault::Config)]), ..rejected() }.stepped();
    world.hear(News::WriteFailed, 0);
    assert_eq!(world.stepped().counted, [(now(), Class::Config)]);
}

#[test]
fn a_full_quota_is_signalled_at_once_and_the_log_does_not_strike_it_again() {
    let mut entry = logged(set().id, Fault::RegionalQuota);
    entry.diagnosis.quota.requested = Some(8);
    let mut world = World { log: Some(vec![entry]), ..rejected() };
    world.usages = vec![Usage { name: "cores".into(), used: 96, limit: 100 }];
    let expected = "read usages, sizes; signal; pool signal backoff-set; read log; signal; closed";
    assert_eq!(world.step().after("review"), expected);
    assert_eq!(world.backoffs.values().map(|it| it.evidence).collect::<Vec<_>>(), [Evidence::Usages]);
}

#[test]
fn usages_from_before_the_failure_or_that_failed_are_asked_for_again() {
    let failing = [("usages", no_answer())].into();
    for world in [World { list_age: seconds(1), ..rejected() }, World { failing, ..rejected() }] {
        assert_eq!(world.stepped().step().reads(), "read usages, sizes; read log");
    }
}

#[test]
fn a_rejected_vm_gets_its_location_from_its_nic() {
    let mut world = World::rejected_vm(0, "");
    world.hear(News::WriteFailed, 0);
    assert_eq!(world.step().reads(), "read vm; read nics; read usages; read log");
}

#[test]
fn the_inquiry_waits_for_the_nics_unless_they_cannot_be_listed_and_name_no_pool() {
    let asks_the_log = |keys| {
        let mut world = World::rejected_vm(0, keys).stepped();
        world.hear(News::WriteFailed, 5);
        world.failing.insert("nics", no_answer());
        let reads = [world.step().reads(), world.step().reads()];
        reads.iter().any(|it| it.contains("log"))
    };
    assert_eq!(["", "pool_tag = \"pool\""].map(asks_the_log), [true, false]);
}

#[test]
fn an_inquiry_that_falls_due_while_the_nics_are_awaited_waits_with_them() {
    let mut world = World::rejected_vm(0, "pool_tag = \"pool\"");
    world.hear(News::WriteFailed, 0);
    world.step();
    world.hear(News::WriteFailed, 30);
    world.failing.insert("nics", no_answer());
    assert!(!world.step_at(30).reads().contains("log"));
}

fn hear_of_write(world: &mut World, correlation: &str, when: i64) {
    let (resource, correlation) = (world.case.resource.clone(), text(correlation));
    world.deliver(Hint { resource, news: News::WriteFailed, at: at(when), correlation }.into());
}

fn tell(world: &mut World, correlation: &str) {
    let (resource, diagnosis) = (world.case.resource.clone(), Diagnosis::bare(Fault::SkuUnavailable, "Told"));
    world.deliver(
        Told { resource, correlation: correlation.into(), at: now(), diagnosis, circumstances: None, run: None }.into(),
    );
}

#[test]
fn a_cause_that_a_deployment_tells_explains_its_own_write_once() {
    let mut world = World::uniform(0, "");
    hear_of_write(&mut world, "other", -5);
    tell(&mut world, "abc");
    assert!(world.step().all().contains("pool signal backoff-set"));
    assert_eq!((code(&world), world.work().heard.unexplained.len()), (Some("Told"), 1));

    tell(&mut world, "def");
    world.step();
    hear_of_write(&mut world, "abc", 60);
    world.step_at(60);
    assert_eq!((world.work().inquiry.explained_writes.len(), world.counted.len()), (2, 1));
}

#[test]
fn for_a_deployment_that_cannot_be_read_the_log_tells_the_cases_of_what_failed_in_it() {
    let mut world = World::about(id(Kind::Deployment, "main"), "");
    hear_of_write(&mut world, "abc", 0);
    world.log = Some(vec![
        Logged { ran: true, ..logged(id(Kind::Deployment, "main"), Fault::Unrelated) },
        logged(id(Kind::Deployment, "nested"), Fault::Unrelated),
        logged(id(Kind::Vm, "vm"), Fault::SkuUnavailable),
        Logged { correlation: "def".into(), ..logged(id(Kind::Vm, "other"), Fault::SkuUnavailable) },
    ]);
    world.step();
    assert_eq!(world.handed_over.iter().map(|(case, _)| case.leaf()).collect::<Vec<_>>(), ["vm"]);
}

#[test]
fn a_rejection_is_noted_only_for_a_vm_in_a_scope_that_looks_for_orphans() {
    const OWNED: &str = "any_owner = false\nowner_tags = { team = \"a\" }";
    let is_noted = |mut world: World| {
        hear_of_write(&mut world, "abc", 0);
        world.log = Some(vec![logged(world.case.resource.clone(), Fault::SkuUnavailable)]);
        world.stepped().rejections.is_some()
    };
    let worlds = [World::about(failed().id, OWNED), World::about(failed().id, ""), World::uniform(0, OWNED)];
    assert_eq!(worlds.map(is_noted), [true, false, false]);
}
