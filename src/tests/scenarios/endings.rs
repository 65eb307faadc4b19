//! Every case comes to rest, and nothing that it knew of ends without a decision.

use crate::{model::case::State, tests::support::rig::*};

fn instance(number: usize) -> String {
    format!("{}/virtualMachines/{number}", id(SETS, "pool"))
}

#[tokio::test(start_paused = true)]
async fn in_report_mode_members_whose_graces_end_apart_come_to_rest() {
    for flexible in [false, true] {
        let rig = Rig::new("mode = \"report\"");
        let order = Order { flexible, ..healthy("pool").with_code("InternalExecutionError").times(1) };
        for _ in 0..2 {
            rig.provoke(order.clone()).await;
            rig.run(seconds(7)).await;
        }
        rig.run(minutes(30)).await;
        let calls = rig.calls("").len();
        rig.run(minutes(600)).await;
        assert_eq!((rig.calls("").len(), rig.case(&order.id()).await.state), (calls, State::Closed));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pre_empted_batch_is_sent_again_and_freezes_nothing() {
    let rig = Rig::new("");
    rig.provoke(failing("pool").times(5)).await;
    (0..5).for_each(|number| rig.edit(&instance(number), |it| it.delete_errors = vec!["OperationPreempted".into()]));
    rig.sweep_for(minutes(30)).await;
    assert_eq!((rig.deleted().len(), rig.writes().len()), (5, 2));
    assert!(!rig.said().concat().contains("frozen"), "{:?}", rig.said());
}

#[tokio::test(start_paused = true)]
async fn the_old_disk_goes_beside_a_successor_unless_that_points_at_it() {
    for (taken_over, word) in [(false, "gone deleted"), (true, "keep vm-exists")] {
        let rig = Rig::new("");
        rig.world().conditions.delete_ms = 1000;
        let vm = rig.provoke(failing("vm")).await;
        let disk = rig.world().resources.values().find(|it| it.name().contains("-os-")).unwrap().id.clone();
        rig.run(seconds(2)).await;
        rig.order(healthy("vm"));
        if taken_over {
            rig.world().link(&vm, Link { id: disk.clone(), cascade: false, attach: true });
        }
        rig.run_to_rest().await;
        assert_eq!(rig.last_word(&disk).await, word);
        assert!(rig.world().get(&vm).is_some() && rig.world().get(&id(NICS, "vm-nic")).is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_creation_that_fails_again_after_minute_ten_goes_after_a_full_grace_if_the_log_has_that_write() {
    for (logged, served, word) in
        [(true, false, "gone deleted"), (false, false, "keep may-have-run"), (true, true, "keep may-have-run")]
    {
        let rig = Rig::new("");
        let vm = rig.provoke(healthy("vm").with_code("InternalExecutionError")).await;
        rig.run(minutes(12)).await;
        if logged {
            rig.world().operate(&vm, "write", Some("ZonalAllocationFailed"), rig.now());
        } else {
            rig.world().provision(&vm, "Updating", Some("ZonalAllocationFailed"), rig.now());
        }
        rig.edit(&id(NICS, "vm-nic"), |nic| nic.has_mac = served);
        rig.send(&rig.event("ResourceWriteFailure", &vm, "write")).await;
        rig.run(minutes(19)).await;
        assert_eq!(rig.deleted(), NOTHING);
        rig.run_to_rest().await;
        assert_eq!(rig.last_word(&vm).await, word);
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_fails_behind_a_stuck_delete_has_a_decision() {
    let rig = Rig::new("");
    rig.provoke(failing("pool").times(1)).await;
    rig.edit(&instance(0), |it| it.delete_ms = Some(minutes(25).num_milliseconds()));
    rig.run(minutes(5)).await;
    rig.provoke(failing("pool").times(1)).await;
    rig.run(minutes(1)).await;
    assert_eq!(rig.last_word(&instance(1)).await, "wait set-busy");
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["0", "1"]);
}

#[tokio::test(start_paused = true)]
async fn a_case_that_the_old_policy_closes_after_the_new_one_has_swept_is_reopened() {
    let mut rig = Rig::new("");
    rig.sweep_for(minutes(5)).await;
    rig.restart("mode = \"report\"");
    rig.provoke(Order { public_ip: true, ..rejected("vm") }).await;
    rig.run(minutes(30)).await;
    assert_eq!(rig.last_word(&id(NICS, "vm-nic")).await, "would-delete report-mode");
    rig.restart("");
    rig.sweep_for(minutes(10)).await;
    assert_eq!(rig.deleted(), ["vm-ip", "vm-nic"]);
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_we_deallocated_rests_in_report_mode_and_goes_afterwards_unless_it_has_run() {
    const KEYS: &str = "delete_booted = true\ndeallocate_first = true\nfailed_grace = \"1m\"";
    for (has_run, deleted) in [(false, &["vm", "vm-nic", "vm-os"][..]), (true, &NOTHING)] {
        let mut rig = Rig::new(KEYS);
        rig.world().conditions.log_lag_ms = 0;
        let vm = rig.provoke(healthy("vm").with_code("OSProvisioningClientError")).await;
        rig.run(seconds(62)).await;
        rig.restart(&format!("{KEYS}\nmode = \"report\""));
        rig.sweep_for(minutes(30)).await;
        assert_eq!((rig.writes().len(), rig.case(&vm).await.state), (1, State::Closed));
        if has_run {
            rig.edit_machine(&vm, |it| it.enter("Succeeded", None, rig.now()));
        }
        rig.restart(KEYS);
        rig.sweep_for(minutes(10)).await;
        assert_eq!(rig.deleted(), deleted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lock_blocks_whatever_its_retry_after_and_its_days_do_not_count_towards_giving_up() {
    let (rig, nic) = (Rig::new(""), id(NICS, "vm-nic"));
    let lock = Fault { status: 409, code: "ScopeLocked".into(), retry_after: Some(60), ..matching_all(&["DELETE"]) };
    rig.add_fault(lock);
    rig.provoke(rejected("vm")).await;
    rig.sweep_for(minutes(30)).await;
    assert_eq!(rig.last_word(&nic).await, "blocked locked");
    rig.sweep_for(minutes(25 * 60)).await;
    rig.heal();
    rig.fault(&["DELETE"], 409, "Conflict", Some(1));
    rig.sweep_for(minutes(70)).await;
    assert_eq!(rig.deleted(), ["vm-nic"]);
}

#[tokio::test(start_paused = true)]
async fn a_delete_whose_answer_was_lost_is_in_the_timeline_once_a_read_shows_it() {
    let rig = Rig::new("");
    rig.world().conditions.delete_ms = 600_000;
    let vm = rig.provoke(failing("vm")).await;
    rig.intercept(|call| (seconds(0), if call.starts_with("DELETE") { Fate::FailAfter } else { Fate::Fine }));
    rig.run(minutes(1)).await;
    assert_eq!((rig.writes().len(), rig.last_word(&vm).await.as_str()), (1, "delete delete-unfinished"));
}

#[tokio::test(start_paused = true)]
async fn a_wrong_clock_that_azure_has_yet_to_correct_does_not_end_the_search_for_a_cause() {
    for hours in [-2, 2] {
        let mut rig = Rig::new("");
        rig.world().conditions.log_lag_ms = 120_000;
        rig.fault(&["/usages"], 500, "InternalServerError", None);
        rig.provoke(rejected("vm")).await;
        rig.run(seconds(10)).await;
        let mut clock = rig.memory.clock;
        clock.skew = minutes(60 * hours);
        rig.engine = std::sync::Arc::new(rig.line.engine("wrong", policy(""), clock));
        rig.intercept(|call| (seconds(0), if call.starts_with("GET") { Fate::FailBefore } else { Fate::Fine }));
        rig.run(seconds(40)).await;
        rig.heal();
        rig.sweep_for(minutes(15)).await;
        assert!(rig.said().concat().contains("set quota"), "{hours} h off: {:?}", rig.said());
    }
}
