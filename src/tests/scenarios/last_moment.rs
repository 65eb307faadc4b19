//! Azure has no conditional delete, so the resource is read last, and its delete leaves at once or not at all.

use std::sync::{Arc, Mutex};

use crate::tests::support::rig::*;

fn calls_before_the_first(rig: &Rig, request: &str) -> Vec<String> {
    rig.script.calls.lock().unwrap().iter().take_while(|call| !call.starts_with(request)).cloned().collect()
}

#[tokio::test(start_paused = true)]
async fn however_slow_the_store_and_the_queues_a_delete_follows_its_read_at_once() {
    let rig = Rig::new("");
    let vm = rig.provoke(failing("vm")).await;
    rig.intercept(|call| (seconds(if call.starts_with(char::is_lowercase) { 3 } else { 0 }), Fate::Fine));
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm", "vm-nic", "vm-os"]);
    let sent = rig.writes()[0].at;
    let last_read = rig.calls(&format!("GET {}?", vm.to_lowercase())).iter().map(|it| it.at).rfind(|at| *at <= sent);
    assert_eq!(last_read, Some(sent));
    assert!(calls_before_the_first(&rig, "DELETE").iter().any(|call| call == "send signals"));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_deleted_while_reads_take_as_long_as_a_creation() {
    let rig = Rig::new("");
    let vm = rig.provoke(failing("vm")).await;
    rig.intercept(|call| (seconds(if call.starts_with("GET") && call.contains("/vm") { 7 } else { 0 }), Fate::Fine));
    rig.run(minutes(10)).await;
    assert_eq!((rig.writes().len(), rig.last_word(&vm).await.as_str()), (0, "wait stale-read"));
    rig.heal();
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm", "vm-nic", "vm-os"]);
}

/// Changes the subscription while the intent is being saved, which follows the charge to the budget.
fn while_the_intent_is_saved(rig: &Rig, change: impl FnOnce(&mut World) + Send + 'static) {
    let (memory, change, mut charged) = (rig.memory.clone(), Arc::new(Mutex::new(Some(change))), false);
    rig.intercept(move |call| {
        charged |= call.starts_with("put budgets/");
        if charged && call.starts_with("put cases/") {
            change.lock().unwrap().take().into_iter().for_each(|change| change(&mut memory.world.lock().unwrap()));
        }
        (seconds(0), Fate::Fine)
    });
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_recovers_while_the_intent_is_saved_stays() {
    let instance = format!("{}/virtualMachines/0", id(SETS, "pool"));
    for (order, machine) in [
        (failing("vm"), id(VMS, "vm")),
        (failing("pool").times(1), instance),
        (Order { flexible: true, ..failing("pool").times(1) }, id(VMS, "pool_0")),
    ] {
        let rig = Rig::new("");
        rig.provoke(order).await;
        let (id, now) = (machine.clone(), rig.now());
        while_the_intent_is_saved(&rig, move |world| world.provision(&id, "Updating", None, now));
        rig.run_to_rest().await;
        assert_eq!((rig.writes().len(), rig.last_word(&machine).await.as_str()), (0, "keep not-failed"), "{machine}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_intent_that_was_never_sent_is_not_our_delete() {
    let rig = Rig::new("");
    let vm = rig.provoke(failing("vm")).await;
    let disk = rig.world().resources.values().find(|it| it.name().contains("-os-")).unwrap().id.clone();
    while_the_intent_is_saved(&rig, move |world| _ = world.remove(&vm));
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm-nic"]);
    assert_eq!(rig.last_word(&disk).await, "keep machine-not-ours");
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_delete_is_not_ours_if_an_event_shows_that_the_machine_was_used_since() {
    for (kind, verb) in [("ResourceWriteSuccess", "write"), ("ResourceActionFailure", "start/action")] {
        let rig = Rig::new("");
        let vm = rig.provoke(failing("vm")).await;
        let disk = rig.world().resources.values().find(|it| it.name().contains("-os-")).unwrap().id.clone();
        rig.intercept(|call| (seconds(0), if call.starts_with("DELETE") { Fate::FailBefore } else { Fate::Fine }));
        rig.run(seconds(3)).await;
        rig.heal();
        rig.send(&rig.event(kind, &vm, verb)).await;
        rig.world().remove(&vm);
        rig.run_to_rest().await;
        assert_eq!(rig.last_word(&disk).await, "keep machine-not-ours", "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn azures_answer_to_a_delete_is_not_lost_when_the_rest_of_the_step_fails() {
    let rig = Rig::new("");
    rig.world().conditions.delete_ms = 4000;
    let vm = rig.provoke(failing("vm")).await;
    let mut is_sent = false;
    rig.intercept(move |call| {
        is_sent |= call.starts_with("DELETE");
        // The size's details come so late that they are added to its hold after the delete.
        let takes = if call.ends_with("/skus") || call.starts_with("DELETE") { seconds(3) } else { seconds(0) };
        (takes, if is_sent && call.starts_with("put index/held/") { Fate::FailBefore } else { Fate::Fine })
    });
    rig.run(seconds(10)).await;
    assert!(rig.case(&vm).await.lease.is_some(), "the step was not cut off");
    rig.heal();
    rig.order(healthy("vm"));
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm", "vm-os"]);
}
