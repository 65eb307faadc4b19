//! Storage operations, which are the running cost. `docs/testing.md` prices these counts.

use tokio_util::sync::CancellationToken;

use super::rig::*;

/// The operations of a janitor that gets each message once. Looks at an empty queue are the host's, and counted apart.
async fn operations(rig: &Rig, span: TimeDelta) -> (usize, usize) {
    let worker = rig.engine.clone().run_worker(CancellationToken::new());
    assert!(tokio::time::timeout(span.to_std().unwrap(), worker).await.is_err());
    let calls = std::mem::take(&mut *rig.script.calls.lock().unwrap());
    let count = |verbs: &[&str]| calls.iter().filter(|call| verbs.iter().any(|verb| call.starts_with(verb))).count();
    let wake_ups = count(&["acknowledge"]);
    (count(&["get", "put", "delete", "list", "send", "acknowledge"]) + wake_ups, wake_ups)
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_a_storm_whose_cause_is_found_at_once_takes_at_most_forty() {
    let rig = Rig::new("");
    rig.world().conditions.log_lag_ms = 0;
    rig.world().conditions.delete_ms = 4000;
    for number in 0..50 {
        rig.provoke(rejected(&format!("vm{number}"))).await;
    }
    let (operations, _) = operations(&rig, minutes(30)).await;
    println!("a rejected VM: {}", operations as f64 / 50.0);
    assert!(rig.deleted().len() == 50 && operations <= 40 * 50, "{operations}");
}

#[tokio::test(start_paused = true)]
async fn each_wake_up_spent_waiting_for_the_cause_takes_at_most_eight_more() {
    let mut runs = Vec::new();
    for lag in [0, 900_000] {
        let rig = Rig::new("");
        rig.world().conditions.log_lag_ms = lag;
        for number in 0..50 {
            rig.provoke(rejected(&format!("vm{number}"))).await;
        }
        runs.push(operations(&rig, minutes(30)).await);
    }
    let (operations, wake_ups) = (runs[1].0 - runs[0].0, runs[1].1 - runs[0].1);
    println!("a wake-up: {}, {} of them a failure", operations as f64 / wake_ups as f64, wake_ups / 50);
    assert!(wake_ups > 500 && operations <= 8 * wake_ups, "{operations} for {wake_ups}");
}

#[tokio::test(start_paused = true)]
async fn a_failure_on_its_own_and_an_idle_sweep_cost_what_the_docs_say() {
    let mut counts = Vec::new();
    for order in [rejected("vm"), failing("vm"), failing("pool").times(10)] {
        let rig = Rig::new("");
        rig.world().conditions.log_lag_ms = 0;
        rig.world().conditions.delete_ms = 4000;
        rig.provoke(order).await;
        counts.push(operations(&rig, minutes(30)).await.0);
    }
    let rig = Rig::new("");
    rig.sweep_for(minutes(5)).await;
    rig.script.calls.lock().unwrap().clear();
    rig.engine.sweep().await.unwrap();
    counts.push(operations(&rig, minutes(1)).await.0);
    assert_eq!(counts, [52, 67, 38, 12]);
}
