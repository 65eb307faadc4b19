//! Scale sets, rosters, freezes and brakes.

use std::collections::BTreeSet;

use crate::model::{case::State, signal::Change};
use crate::tests::support::rig::*;

fn instance(number: usize) -> String {
    id(SETS, &format!("pool/virtualMachines/{number}"))
}

/// A Uniform set with old healthy instances, numbered from 0, and then newly failed ones.
fn pool(rig: &Rig, set: Order, sound: usize, failed: usize) -> Event {
    rig.order_ago(set.times(sound), minutes(10_000));
    rig.order(failing("pool").times(failed))
}

pub async fn roster(rig: &Rig, registered: &[&str]) {
    let members: BTreeSet<_> = registered.iter().map(|it| it.to_string()).collect();
    rig.engine.pools.take_roster(&parsed(&id(SETS, "pool")), &members).await.unwrap();
}

/// Sends this roster and sweeps, every five minutes.
pub async fn report_for(rig: &Rig, registered: &[&str], span: TimeDelta) {
    for _ in 0..span.num_minutes() / 5 {
        roster(rig, registered).await;
        rig.sweep_for(minutes(5)).await;
    }
}

/// A set whose only instance was created after the first roster, and never joins.
pub async fn lone_stranger(rig: &Rig, set: Order) {
    rig.order(set.clone().times(0));
    roster(rig, &[]).await;
    rig.run(seconds(1)).await;
    rig.order(Order { flexible: set.flexible, ..healthy("pool") }.times(1));
}

#[tokio::test(start_paused = true)]
async fn failed_instances_go_in_one_batch_beside_those_that_stay() {
    let rig = Rig::new("");
    let event = pool(&rig, healthy("pool"), 3, 6);
    rig.edit_machine(&instance(0), |it| it.enter("Failed", Some("AllocationFailed"), rig.now()));
    rig.edit_machine(&instance(3), |it| it.protected = true);
    rig.attach(&instance(4), "volume", true);
    rig.attach(&instance(5), "detachable", false);
    rig.set(&instance(6), "/properties/instanceView/statuses/0/level", json!("NewerThanTheSdk"));
    for _ in 0..50 {
        rig.send(&event).await;
    }
    rig.run_to_rest().await;
    assert_eq!(
        rig.writes().iter().map(|call| call.body.as_str()).collect::<Vec<_>>(),
        [r#"{"instanceIds":["5","7","8"]}"#]
    );
    for (number, word) in [(0, "keep booted"), (3, "keep protected"), (4, "keep would-cascade"), (5, "gone deleted")] {
        assert_eq!(rig.last_word(&instance(number)).await, word);
    }
}

#[tokio::test(start_paused = true)]
async fn a_scale_sets_tags_count_for_its_members() {
    for (keys, tag, deleted) in [
        ("", "vm-janitor-keep", 0),
        ("", "aks-managed-x", 0),
        ("owner_tags = { ours = \"*\" }", "ours", 1),
        ("owner_tags = { ours = \"*\" }", "theirs", 0),
    ] {
        let rig = Rig::new(keys);
        rig.send(&pool(&rig, healthy("pool").tagged(tag, "1"), 1, 1)).await;
        rig.run_to_rest().await;
        assert_eq!(rig.deleted().len(), deleted, "{tag}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_autoscaler_gets_time_to_see_its_own_failure_but_the_signal_does_not_wait() {
    for tag in ["cluster-autoscaler-enabled", "aks-managed-poolName"] {
        let rig = Rig::new("allow_aks_managed = true");
        rig.send(&pool(&rig, healthy("pool").tagged(tag, "true"), 1, 1)).await;
        rig.run(seconds(0)).await;
        assert_eq!(rig.signals().len(), 1);
        rig.run(minutes(19)).await;
        assert!(rig.writes().is_empty());
        rig.run(minutes(2)).await;
        assert_eq!(rig.deleted(), ["1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn only_as_many_go_as_the_minimum_allows() {
    for (keys, min, deleted) in [
        ("", "3", 2),
        ("min_count = 5", " 4 ", 1),
        ("", "5", 0),
        ("", "many", 0),
        ("", "-1", 0),
        ("ignore_min_count = [\"unregistered\"]", "5", 0),
        ("ignore_min_count = [\"failed\"]", "5", 3),
    ] {
        let rig = Rig::new(keys);
        rig.send(&pool(&rig, healthy("pool").tagged("min", min), 2, 3)).await;
        rig.sweep_for(minutes(30)).await;
        assert_eq!(rig.deleted().len(), deleted, "{keys} {min}");
        if min == "many" {
            assert_eq!(rig.last_word(&instance(2)).await, "keep bad-min-tag");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn members_that_are_being_deleted_do_not_count_towards_the_minimum() {
    let rig = Rig::new("min_count = 2");
    let event = pool(&rig, healthy("pool"), 2, 1);
    rig.edit_machine(&instance(0), |it| it.enter("Deleting", None, rig.now()));
    rig.send(&event).await;
    rig.run_to_rest().await;
    assert_eq!(rig.last_word(&instance(2)).await, "keep min-count");
}

#[tokio::test(start_paused = true)]
async fn a_thousand_instances_on_slow_pages_lose_only_the_failed() {
    let rig = Rig::new("");
    rig.world().conditions.page_size = 50;
    let event = pool(&rig, healthy("pool"), 940, 60);
    rig.intercept(|call| {
        (TimeDelta::milliseconds(if call.ends_with("/virtualMachines") { 700 } else { 0 }), Fate::Fine)
    });
    rig.edit_machine(&instance(1), |it| {
        (it.power, _) = (None, it.enter("Failed", Some("AllocationFailed"), rig.now()))
    });
    rig.edit(&instance(1), |it| it.created = rig.now());
    rig.send(&event).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted().len(), 61);
    assert!(rig.deleted().iter().all(|number| number == "1" || number.parse::<usize>().unwrap() >= 940));
}

#[tokio::test(start_paused = true)]
async fn an_id_that_vanishes_or_is_reused_is_left_out_of_the_next_try() {
    let rig = Rig::new("");
    rig.send(&pool(&rig, healthy("pool"), 1, 3)).await;
    let (memory, mut once) = (rig.memory.clone(), true);
    rig.intercept(move |call| {
        if call.starts_with("POST") && std::mem::take(&mut once) {
            memory.world.lock().unwrap().remove(&instance(1));
        }
        (seconds(0), Fate::Fine)
    });
    rig.run(seconds(1)).await;
    rig.world().remove(&instance(2));
    rig.order(healthy("pool").times(2));
    rig.run_to_rest().await;
    assert_eq!(rig.writes().iter().map(|call| call.status).collect::<Vec<_>>(), [400, 202]);
    assert_eq!(rig.deleted(), ["3"]);
}

#[tokio::test(start_paused = true)]
async fn a_set_has_one_operation_at_a_time() {
    let rig = Rig::new("");
    rig.world().conditions.delete_ms = 120_000;
    rig.send(&pool(&rig, healthy("pool"), 1, 1)).await;
    rig.run(seconds(30)).await;
    rig.provoke(failing("pool").times(1)).await;
    rig.run_to_rest().await;
    let writes = rig.writes();
    assert!(writes.len() == 2 && writes[1].at - writes[0].at >= minutes(2));
    assert_eq!(rig.deleted(), ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_with_a_failed_page_deletes_nothing_and_loses_no_case() {
    let rig = Rig::new("");
    rig.world().conditions.page_size = 2;
    let event = rig.order(failing("pool").times(3));
    for status in [500, 404, 429] {
        rig.fault(&["skiptoken"], status, "Oops", None);
        rig.send(&event).await;
        rig.run(minutes(2)).await;
        assert!(rig.writes().is_empty());
        rig.heal();
    }
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["0", "1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn refused_force_is_dropped() {
    let rig = Rig::new("force_delete = true");
    let event = pool(&rig, healthy("pool"), 1, 1);
    rig.edit_machine(&instance(1), |it| it.refuses_force = true);
    rig.send(&event).await;
    rig.run_to_rest().await;
    let forced: Vec<_> = rig.writes().iter().map(|call| call.query.rsplit('=').next().unwrap().to_owned()).collect();
    assert_eq!((forced, rig.deleted()), (vec!["true".into(), "false".into()], vec!["1".into()]));
}

#[tokio::test(start_paused = true)]
async fn flexible_members_go_as_vms_with_their_parts_whichever_id_the_event_names() {
    for named in [id(SETS, "pool"), id(VMS, "pool_1")] {
        let rig = Rig::new("min_count = 2");
        rig.order_ago(Order { flexible: true, ..healthy("pool") }.times(1), minutes(10_000));
        rig.order(Order { flexible: true, ..failing("pool") }.times(2));
        rig.send(&rig.event("ResourceWriteFailure", &named, "write")).await;
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), ["pool_1", "pool_1-nic", "pool_1-os"]);
        assert!(rig.writes().iter().all(|call| call.method == "DELETE"));
        assert_eq!((rig.last_word(&id(VMS, "pool_2")).await.as_str(), rig.signals().len()), ("keep min-count", 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unregistered_instance_at_the_minimum_stays_unless_the_scope_says_otherwise() {
    for (ignore, word) in
        [("", "keep min-count"), ("\"failed\"", "keep min-count"), ("\"unregistered\"", "gone deleted")]
    {
        let rig = Rig::new(&format!("delete_unregistered = true\nignore_min_count = [{ignore}]"));
        lone_stranger(&rig, healthy("pool").tagged("min", "1")).await;
        rig.run(seconds(1)).await;
        report_for(&rig, &[], minutes(20)).await;
        assert!(rig.writes().is_empty(), "it has 20 minutes to register");
        report_for(&rig, &[], minutes(10)).await;
        assert_eq!(rig.last_word(&instance(0)).await, word);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenth_of_a_set_goes_unregistered_in_an_hour() {
    let rig = Rig::new("delete_unregistered = true");
    rig.order_ago(healthy("pool").times(15), minutes(10_000));
    let joined = ["0", "15"];
    report_for(&rig, &joined[..1], minutes(5)).await;
    rig.order(healthy("pool").times(6));
    report_for(&rig, &joined, minutes(5)).await;
    report_for(&rig, &joined[..1], minutes(65)).await;
    assert_eq!(rig.deleted(), ["16", "17"], "15 registered once, and the older ones predate the rosters");
    report_for(&rig, &joined[..1], minutes(180)).await;
    assert_eq!(rig.deleted(), ["16", "17", "18"], "the rest passed two hours of age first");
}

#[tokio::test(start_paused = true)]
async fn an_empty_foreign_stale_or_interrupted_roster_deletes_nothing() {
    for trouble in ["none", "empty", "foreign", "stale", "interrupted", "absent"] {
        let rig = Rig::new("delete_unregistered = true");
        rig.order_ago(healthy("pool").times(1), minutes(10_000));
        let names: &[&str] = match trouble {
            "empty" => &[],
            "foreign" => &["77"],
            _ => &["0"],
        };
        report_for(&rig, names, minutes(if trouble == "absent" { 0 } else { 5 })).await;
        rig.order(healthy("pool").times(1));
        if matches!(trouble, "stale" | "interrupted" | "absent") {
            rig.sweep_for(minutes(if trouble == "interrupted" { 5 } else { 130 })).await;
        }
        report_for(&rig, names, minutes(60)).await;
        assert_eq!(rig.deleted().len(), usize::from(trouble == "none"), "{trouble}");
    }
}

#[tokio::test(start_paused = true)]
async fn stuck_deletes_freeze_a_pool_until_they_end_and_no_failed_list_thaws_it() {
    let rig = Rig::new("");
    rig.world().conditions.delete_ms = 7_200_000;
    rig.send(&pool(&rig, healthy("pool"), 1, 3)).await;
    rig.sweep_for(minutes(25)).await;
    assert_eq!(rig.signals().len(), 1);
    rig.sweep_for(minutes(50)).await;
    let frozen = async || !rig.engine.advisor.check(&about_pool(&id(SETS, "pool"))).await.unwrap().go;
    assert!(frozen().await && rig.writes().len() == 1, "it is renewed, and the delete is not sent again");
    rig.fault(&["/virtualMachines?"], 500, "Oops", None);
    rig.sweep_for(minutes(5)).await;
    assert!(frozen().await);
    rig.heal();
    rig.sweep_for(minutes(50)).await;
    assert!(!frozen().await);
    let signals = rig.signals();
    assert!(signals[1..].windows(2).all(|pair| pair[0].backoff.sequence < pair[1].backoff.sequence));
    assert_eq!(signals.iter().filter(|it| it.change == Change::Cleared).count(), 1);
    assert_eq!(signals[1].backoff.until - signals[1].backoff.since, minutes(15));
}

#[tokio::test(start_paused = true)]
async fn failed_deletes_of_single_vms_freeze_their_pool_alone() {
    let rig = Rig::new("pool_tag = \"pool\"");
    rig.order(healthy("other").tagged("pool", "green"));
    for name in ["a", "b", "c"] {
        let event = rig.order(failing(name).tagged("pool", "blue"));
        rig.edit(&event.subject, |vm| vm.delete_errors = vec!["InternalExecutionError".into(); 8]);
        rig.send(&event).await;
    }
    rig.sweep_for(minutes(60)).await;
    let mut said = rig.said();
    said.dedup();
    assert_eq!(said[1..], ["set frozen: pool fleet#blue", "cleared frozen: pool fleet#blue"]);
    assert_eq!(rig.deleted().len(), 9);
}

#[tokio::test(start_paused = true)]
async fn someone_elses_stuck_delete_is_counted_and_left_alone() {
    let rig = Rig::new("max_stuck_deletes = 0");
    let vm = rig.order(healthy("vm")).subject;
    rig.edit_machine(&vm, |it| it.enter("Deleting", None, rig.now()));
    rig.sweep_for(minutes(40)).await;
    assert_eq!((rig.said()[0].as_str(), rig.writes().len()), ("set frozen: pool fleet", 0));
}

#[tokio::test(start_paused = true)]
async fn a_delete_whose_operation_is_lost_is_sent_again_once_it_is_stuck() {
    let rig = Rig::new("");
    rig.world().conditions.delete_ms = 3_000_000;
    rig.fault(&["/operations/"], 404, "NotFound", None);
    rig.send(&pool(&rig, healthy("pool"), 1, 1)).await;
    rig.run(minutes(29)).await;
    assert_eq!(rig.writes().len(), 1);
    rig.run(minutes(2)).await;
    assert_eq!(rig.writes().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_pause_outlasts_a_restart_and_stops_queued_work_but_not_signals() {
    let mut rig = Rig::new("");
    rig.provoke(rejected("queued")).await;
    rig.run(minutes(1)).await;
    rig.engine.control.pause(None, None).await.unwrap();
    rig.restart("");
    rig.provoke(failing("vm")).await;
    rig.run(minutes(48 * 60)).await;
    assert_eq!((rig.writes().len(), rig.signals().len(), rig.cases(State::Open).await.len()), (0, 2, 2));
    rig.engine.sweeper.resume(None).await.unwrap();
    rig.run(minutes(1)).await;
    assert_eq!(rig.deleted(), ["queued-nic", "vm", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn a_budget_is_shared_by_instances_charged_once_a_resource_and_refills() {
    let keys = "machines_per_hour = 3";
    let mut rig = Rig::new(keys);
    rig.fault(&["DELETE"], 409, "AnotherOperationInProgress", Some(4));
    rig.provoke(failing("vm")).await;
    rig.run(minutes(5)).await;
    rig.restart(keys);
    rig.provoke(failing("pool").times(4)).await;
    rig.run(minutes(50)).await;
    assert_eq!(rig.deleted(), ["0", "1", "vm", "vm-nic", "vm-os"]);
    assert_eq!(rig.last_word(&instance(2)).await, "wait budget-spent");
    rig.run(minutes(20)).await;
    assert_eq!(rig.deleted().len(), 7);
}

#[tokio::test(start_paused = true)]
async fn every_instance_waits_out_retry_after() {
    let mut rig = Rig::new("");
    rig.add_fault(Fault { status: 429, retry_after: Some(600), times: Some(1), ..matching_all(&["GET"]) });
    rig.provoke(failing("a")).await;
    rig.run(seconds(1)).await;
    rig.restart("");
    rig.provoke(failing("b")).await;
    rig.sweep_for(minutes(5)).await;
    rig.run(seconds(298)).await;
    assert_eq!(rig.calls("").len(), 1);
    rig.run_to_rest().await;
    assert_eq!(rig.deleted().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn throttled_deletes_hold_up_other_deletes_and_no_signal() {
    let rig = Rig::new("");
    rig.add_fault(Fault { status: 429, retry_after: Some(600), times: Some(1), ..matching_all(&["DELETE"]) });
    rig.provoke(failing("a")).await;
    rig.run(seconds(1)).await;
    rig.provoke(Order { zone: Some("2".into()), ..failing("b") }).await;
    rig.run(minutes(9)).await;
    assert_eq!((rig.writes().len(), rig.signals().len()), (1, 2));
    rig.run_to_rest().await;
    assert_eq!(rig.deleted().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn an_id_that_is_reused_during_a_slow_step_is_spared() {
    let rig = Rig::new("");
    rig.send(&pool(&rig, healthy("pool"), 1, 2)).await;
    let memory = rig.memory.clone();
    rig.intercept(move |call| {
        if call.ends_with("/skus") {
            let mut world = memory.world.lock().unwrap();
            world.remove(&instance(1));
            world.order(&healthy("pool").times(1), memory.clock.now());
        }
        (seconds(if call.ends_with("/skus") { 6 } else { 0 }), Fate::Fine)
    });
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["2"]);
}

#[tokio::test(start_paused = true)]
async fn the_minimum_does_not_abandon_the_parts_of_a_stuck_delete() {
    let rig = Rig::new("min_count = 1");
    rig.order_ago(Order { flexible: true, ..healthy("pool") }.times(1), minutes(10_000));
    let event = rig.order(Order { flexible: true, ..failing("pool") }.times(1));
    rig.edit(&id(VMS, "pool_1"), |vm| vm.delete_ms = Some(2_400_000));
    rig.fault(&["/operations/"], 404, "NotFound", None);
    rig.send(&event).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["pool_1", "pool_1-nic", "pool_1-os"]);
}
