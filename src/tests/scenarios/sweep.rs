//! What the sweep finds, revives and drops.

use crate::tests::support::rig::*;
use crate::{engine::WORK_QUEUE, model::case::State};

const OWNED: &str = "owner_tags = { team = \"ci\" }";

#[tokio::test(start_paused = true)]
async fn it_finds_failed_machines_whose_event_was_lost_and_looks_at_kept_ones_once() {
    let rig = Rig::new(&format!("path = \"/subscriptions/{SUBSCRIPTION}\""));
    rig.order_ago(failing("vm"), minutes(3000));
    rig.order_ago(failing("pool").times(1), minutes(3000));
    let kept = rig.order(failing("kept")).subject;
    rig.tag(&kept, "vm-janitor-keep");
    rig.sweep_for(minutes(120)).await;
    assert_eq!(rig.deleted(), ["0", "vm", "vm-nic", "vm-os"]);
    assert_eq!(rig.calls("/kept?").len(), 1);
    rig.edit(&kept, |vm| vm.tags.clear());
    rig.sweep_for(minutes(10)).await;
    assert_eq!(rig.deleted().len(), 7);
}

#[tokio::test(start_paused = true)]
async fn it_revives_a_case_whose_wake_up_was_poisoned() {
    let rig = Rig::new("");
    rig.provoke(rejected("vm")).await;
    rig.run(seconds(1)).await;
    rig.memory.stored.lock().unwrap().messages.retain(|_, it| it.queue != WORK_QUEUE);
    rig.run(minutes(10)).await;
    assert!(rig.writes().is_empty());
    rig.sweep_for(minutes(5)).await;
    assert_eq!(rig.deleted(), ["vm-nic"]);
}

#[tokio::test(start_paused = true)]
async fn it_looks_at_blocked_cases_hourly() {
    let rig = Rig::new("");
    rig.world().conditions.locks.push(group_id("fleet"));
    rig.provoke(failing("vm")).await;
    rig.provoke(rejected("other")).await;
    rig.sweep_for(minutes(150)).await;
    assert_eq!((rig.writes().len(), rig.cases(State::Blocked).await.len()), (6, 2));
    rig.world().conditions.locks.clear();
    rig.sweep_for(minutes(60)).await;
    assert_eq!(rig.deleted(), ["other-nic", "vm", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn it_reopens_what_only_an_earlier_policy_kept() {
    let mut rig = Rig::new("mode = \"report\"");
    rig.provoke(failing("vm")).await;
    rig.provoke(rejected("other")).await;
    rig.provoke(failing("pinned").tagged("vm-janitor-keep", "")).await;
    rig.sweep_for(minutes(30)).await;
    rig.restart("");
    rig.sweep_for(minutes(10)).await;
    assert_eq!(rig.deleted(), ["other-nic", "vm", "vm-nic", "vm-os"]);
    assert_eq!(rig.calls("/pinned?").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_parts_of_a_deleted_vm_outlast_a_spell_of_another_policy() {
    for interlude in ["mode = \"report\"", "mode = \"ignore\""] {
        let mut rig = Rig::new("");
        rig.provoke(Order { nic: "unguessable".into(), ..failing("vm") }).await;
        rig.run(seconds(1)).await;
        rig.restart(interlude);
        rig.sweep_for(minutes(30)).await;
        assert_eq!(rig.deleted(), ["vm"]);
        rig.restart("");
        rig.sweep_for(minutes(10)).await;
        assert_eq!(rig.deleted(), ["unguessable", "vm", "vm-os"], "{interlude}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_deletes_owned_nics_that_it_has_long_seen_unattached() {
    let rig = Rig::new(OWNED);
    let ours = |name| rejected(name).tagged("team", "ci");
    for order in [
        ours("orphan"),
        ours("static"),
        ours("borrowed"),
        ours("named"),
        Order { public_ip: true, ..ours("public") },
        rejected("theirs"),
    ] {
        rig.order_ago(order, minutes(9000));
    }
    rig.order(healthy("working").tagged("team", "ci"));
    rig.order(Order { nic: "other".into(), ..healthy("named") });
    rig.edit(&id(NICS, "static-nic"), |nic| nic.body = Body::Nic { static_address: true });
    rig.sweep_for(minutes(20)).await;
    rig.edit(&id(NICS, "borrowed-nic"), |nic| nic.changes += 2);
    rig.sweep_for(minutes(10)).await;
    assert!(rig.writes().is_empty());
    rig.sweep_for(minutes(15)).await;
    assert_eq!(rig.deleted(), ["orphan-nic"]);
    rig.sweep_for(minutes(60)).await;
    assert_eq!(rig.deleted(), ["borrowed-nic", "orphan-nic"]);
}

#[tokio::test(start_paused = true)]
async fn without_owner_tags_no_nic_is_an_orphan() {
    let rig = Rig::new("");
    rig.order(rejected("vm"));
    rig.sweep_for(minutes(120)).await;
    assert!(rig.writes().is_empty() && rig.calls("/networkinterfaces").is_empty());
}

#[tokio::test(start_paused = true)]
async fn it_drops_finished_cases_after_fourteen_days_and_never_reads_the_rest() {
    let rig = Rig::new("");
    let vm = rig.provoke(failing("vm")).await;
    rig.sweep_for(minutes(30)).await;
    rig.run(minutes(13 * 24 * 60)).await;
    rig.script.calls.lock().unwrap().clear();
    rig.sweep_for(minutes(5)).await;
    assert!(!rig.script.calls.lock().unwrap().iter().any(|call| call.starts_with("get cases/")));
    assert_eq!(rig.case(&vm).await.state, State::Closed);
    rig.run(minutes(24 * 60)).await;
    rig.sweep_for(minutes(5)).await;
    assert!(
        !rig.memory
            .stored
            .lock()
            .unwrap()
            .records
            .keys()
            .any(|key| key.starts_with("cases/") || key.starts_with("index/"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_large_subscription_is_swept_across_invocations_inside_the_limits() {
    let rig = Rig::new("");
    for number in 0..300 {
        rig.order_ago(healthy(&format!("set{number}")).times(1), minutes(9000));
    }
    rig.order(failing("zzz").times(1));
    let began = rig.now();
    assert!(!rig.engine.sweeper.sweep().await.unwrap().finished && rig.now() == began);
    rig.run(minutes(2)).await;
    assert_eq!(rig.deleted(), ["0"]);
    assert!(rig.engine.sweeper.last_finished().await.unwrap().is_some());
    assert!(rig.calls("").iter().all(|call| call.status != 429));
}

#[tokio::test(start_paused = true)]
async fn cases_are_paged_newest_first_without_gaps_or_repeats() {
    let rig = Rig::new("");
    for number in 0..7 {
        rig.order(healthy(&format!("vm{number}")));
        rig.send(&rig.event("ResourceWriteFailure", &id(VMS, &format!("vm{number}")), "write")).await;
        rig.run(seconds(1)).await;
    }
    let (mut names, mut after) = (String::new(), Some(String::new()));
    while let Some(position) = after {
        let page = rig.engine.cases.page(&State::ALL, &position, 3).await.unwrap();
        names.extend(page.cases.iter().map(|case| &case.resource.name()[2..]));
        after = page.next;
    }
    assert_eq!(names, "6543210");
}

#[tokio::test(start_paused = true)]
async fn a_case_that_is_still_open_when_the_policy_changes_looks_again_too() {
    let mut rig = Rig::new("mode = \"report\"");
    rig.world().conditions.log_lag_ms = 900_000;
    rig.provoke(Order { public_ip: true, ..rejected("vm") }).await;
    rig.sweep_for(minutes(5)).await;
    rig.restart("");
    rig.sweep_for(minutes(30)).await;
    assert_eq!(rig.deleted(), ["vm-ip", "vm-nic"]);
}
