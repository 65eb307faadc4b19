//! A process can die before or after any call, and the next one finishes the same work.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use crate::tests::support::rig::*;
use crate::{engine::WORK_QUEUE, model::case::State, ports::Queues};

/// Runs an order with the process dying at each of its calls in turn. No sweep comes to the rescue.
async fn survives_every_death(keys: &str, order: Order, deleted: &[&str]) {
    for (call, last) in (0..).flat_map(|call| [(call, Fate::FailBefore), (call, Fate::FailAfter)]) {
        let mut rig = Rig::new(keys);
        rig.world().conditions.log_lag_ms = 0;
        rig.world().conditions.delete_ms = 1000;
        rig.order_ago(healthy("bystander"), minutes(5));
        rig.provoke(order.clone()).await;
        let (dead, mut count) = (Arc::new(AtomicBool::new(false)), 0);
        let dying = dead.clone();
        rig.intercept(move |_| {
            count += 1;
            dying.store(count > call, Ordering::Relaxed);
            (
                seconds(0),
                [Fate::Fine, last.clone(), Fate::FailBefore][usize::from(count > call) + usize::from(count > call + 1)]
                    .clone(),
            )
        });
        while !dead.load(Ordering::Relaxed) && rig.memory.next_job().is_some() {
            rig.run(seconds(10)).await;
        }
        rig.heal();
        rig.restart(keys);
        rig.run_to_rest().await;
        assert_eq!(rig.deleted(), deleted, "death at call {call}");
        assert_eq!((rig.signals().len(), rig.signals_on("copies").len()), (1, 1), "death at call {call}");
        assert_eq!(rig.cases(State::Closed).await.len(), 1, "death at call {call}");
        if !dead.load(Ordering::Relaxed) {
            return assert!(call > 30, "the work took only {call} calls");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_vm_and_its_parts_go_wherever_the_process_dies() {
    let order = Order { nic: "unguessable".into(), public_ip: true, ..failing("vm") };
    survives_every_death("", order, &["unguessable", "vm", "vm-ip", "vm-os"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_rejected_vms_nic_goes_wherever_the_process_dies() {
    survives_every_death("nic_grace = \"1m\"", Order { public_ip: true, ..rejected("vm") }, &["vm-ip", "vm-nic"]).await;
}

#[tokio::test(start_paused = true)]
async fn failed_instances_go_wherever_the_process_dies() {
    survives_every_death("", failing("pool").times(2), &["0", "1"]).await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_deleted_that_the_store_has_not_recorded() {
    let rig = Rig::new("");
    rig.provoke(failing("vm")).await;
    let mut last = String::new();
    rig.intercept(move |call| {
        let is_claim = call.starts_with("put cases/") && last.starts_with("get cases/");
        let fails = call.starts_with("put cases/") && !is_claim;
        if call != "get control" {
            last = call.into();
        }
        (seconds(0), if fails { Fate::FailBefore } else { Fate::Fine })
    });
    rig.run(minutes(5)).await;
    assert!(rig.writes().is_empty() && !rig.calls("/vm-nic").is_empty());
}

#[tokio::test(start_paused = true)]
async fn intake_fails_unless_both_of_its_writes_are_durable() {
    for broken in ["put cases/", "put index/", "send janitor-work"] {
        let rig = Rig::new("");
        rig.intercept(move |call| (seconds(0), if call.starts_with(broken) { Fate::FailBefore } else { Fate::Fine }));
        let event = rig.order(failing("vm"));
        let hint = crate::http::events::read(&event.to_json(), rig.now()).unwrap();
        assert!(rig.engine.intake.receive(vec![hint]).await.is_err() && rig.calls("").is_empty());
        rig.heal();
        rig.send(&event).await;
        rig.run_to_rest().await;
        assert_eq!(rig.deleted().len(), 3, "{broken}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_step_keeps_its_lease_and_a_dead_ones_is_taken_within_thirty_seconds() {
    let rig = Rig::new("");
    rig.provoke(failing("vm")).await;
    let mut once = true;
    rig.intercept(move |call| {
        (minutes((call.starts_with("get backoffs/") && std::mem::take(&mut once)).into()) * 10, Fate::Fine)
    });
    let (slow, job) =
        (rig.another("slow", policy("")), rig.line.receive(WORK_QUEUE, 1, seconds(20)).await.unwrap().remove(0));
    let step = tokio::spawn(async move { slow.worker.work(&job.text).await });
    rig.run(minutes(3)).await;
    assert_eq!(rig.calls("/vm?").len(), 1, "the other worker stays away");
    step.abort();
    rig.run(seconds(30)).await;
    assert_eq!(rig.calls("DELETE").first().map(|call| call.status), Some(202));
}

#[tokio::test(start_paused = true)]
async fn an_event_during_a_step_keeps_the_case_from_closing() {
    let rig = Rig::new("");
    let vm = rig.order(healthy("vm")).subject;
    rig.world().conditions.log_lag_ms = 0;
    let event = rig.event("ResourceWriteFailure", &vm, "write");
    rig.world().log_refusal(&event, &json!({ "code": "BadRequest" }));
    rig.send(&event).await;
    rig.intercept(|call| (seconds(if call.ends_with("/values") { 4 } else { 0 }), Fate::Fine));
    let meanwhile = async {
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        rig.world().remove(&vm);
        rig.provoke(failing("vm")).await;
    };
    tokio::join!(rig.run_to_rest(), meanwhile);
    assert_eq!(rig.deleted(), ["vm", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn a_takeover_does_not_leak_an_address_that_a_retry_reused() {
    let (rig, order) = (Rig::new(""), Order { public_ip: true, ..rejected("vm") });
    rig.world().conditions.delete_ms = 60_000;
    rig.provoke(order.clone()).await;
    let is_delete = |call: &str, name: &str| call.starts_with("DELETE") && call.ends_with(name);
    rig.intercept(move |call| (seconds(0), if is_delete(call, "vm-ip") { Fate::FailBefore } else { Fate::Fine }));
    while rig.last_word(&id(IPS, "vm-ip")).await != "wait retrying" {
        rig.run(seconds(1)).await;
    }
    // The address's delete is unanswered when a new NIC takes it. The step that deletes that NIC is cut off.
    rig.provoke(order).await;
    let mut dying = false;
    rig.intercept(move |call| {
        let dies = std::mem::replace(&mut dying, is_delete(call, "vm-nic"));
        (seconds(0), if dies { Fate::FailBefore } else { Fate::Fine })
    });
    rig.run_to_rest().await;
    assert_eq!(rig.deleted_in_order(), ["vm-nic", "vm-nic", "vm-ip"]);
}
