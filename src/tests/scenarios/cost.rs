//! Storage operations, which are the running cost. `src/tests/README.md` prices these counts.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::tests::support::rig::*;

/// It has one signal queue, as by default.
fn janitor() -> Rig {
    let rig = Rig::new("");
    rig.world().conditions.log_lag_ms = 0;
    rig.world().conditions.delete_ms = 4000;
    Rig { engine: Arc::new(rig.line.engine_for(&["signals"], "alone", policy(""), rig.memory.clock)), ..rig }
}

/// The operations of a janitor that gets each message once. Looks at an empty queue are the host's, and counted apart.
async fn operations(rig: &Rig, span: TimeDelta) -> (usize, usize) {
    let worker = rig.engine.worker.clone().run_queue(CancellationToken::new());
    assert!(tokio::time::timeout(span.to_std().unwrap(), worker).await.is_err());
    let calls = std::mem::take(&mut *rig.script.calls.lock().unwrap());
    let count = |verbs: &[&str]| calls.iter().filter(|call| verbs.iter().any(|verb| call.starts_with(verb))).count();
    let wake_ups = count(&["acknowledge"]);
    (count(&["get", "put", "delete", "list", "send", "acknowledge"]) + wake_ups, wake_ups)
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_a_storm_costs_what_the_docs_say() {
    let rig = janitor();
    for number in 0..50 {
        rig.provoke(rejected(&format!("vm{number}"))).await;
    }
    let (operations, _) = operations(&rig, minutes(30)).await;
    println!("a rejected VM: {}", operations as f64 / 50.0);
    assert!(rig.deleted().len() == 50 && operations / 50 == 34, "{operations}");
}

#[tokio::test(start_paused = true)]
async fn each_wake_up_spent_waiting_for_the_cause_takes_at_most_eight_more() {
    let mut runs = Vec::new();
    for lag in [0, 900_000] {
        let rig = janitor();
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
async fn a_failure_on_its_own_costs_what_the_docs_say() {
    let mut counts = Vec::new();
    for order in [rejected("vm"), failing("vm"), failing("pool").times(10)] {
        let rig = janitor();
        let cost = async |zone: &str, restarted: bool| {
            let fresh = rig.line.engine_for(&["signals"], zone, policy(""), rig.memory.clock);
            let engine = if restarted { Arc::new(fresh) } else { rig.engine.clone() };
            let rig = Rig { engine, memory: rig.memory.clone(), script: rig.script.clone(), line: rig.line.clone() };
            rig.provoke(Order { name: format!("{}{zone}", order.name), zone: Some(zone.into()), ..order.clone() })
                .await;
            operations(&rig, minutes(60)).await.0
        };
        cost("1", false).await;
        counts.push([cost("2", false).await, cost("3", true).await]);
        assert_eq!(rig.signals().len(), 3);
    }
    assert_eq!(counts, [[46, 50], [69, 73], [45, 48]], "in a running process, and in a new one");
}

#[tokio::test(start_paused = true)]
async fn an_idle_sweep_costs_what_the_docs_say() {
    let rig = janitor();
    rig.sweep_for(minutes(5)).await;
    rig.script.calls.lock().unwrap().clear();
    rig.engine.sweeper.sweep().await.unwrap();
    assert_eq!(operations(&rig, minutes(1)).await.0, 12);
}

#[tokio::test(start_paused = true)]
async fn an_hour_of_an_agent_with_five_pools_costs_what_the_docs_say() {
    let rig = janitor();
    let pools = ["a", "b", "c", "d", "e"].map(|name| parsed(&rig.order(healthy(name).times(0)).subject));
    for pass in 0..720 {
        assert_eq!(rig.engine.advisor.pools(None).await.unwrap().pools.len(), 5);
        for pool in pools.iter().filter(|_| pass % 9 == 0) {
            rig.engine.pools.take_roster(pool, &["0".into()].into()).await.unwrap();
        }
        tokio::time::sleep(seconds(5).to_std().unwrap()).await;
    }
    assert_eq!((operations(&rig, seconds(1)).await.0, rig.calls("/virtualmachinescalesets?").len()), (1365, 120));
}

#[tokio::test(start_paused = true)]
async fn a_read_that_two_cases_wanted_serves_other_instances_too() {
    let mut rig = janitor();
    let events = ["a", "b", "c"].map(|name| rig.order(rejected(name)));
    for event in &events[..2] {
        rig.send(event).await;
    }
    rig.run(seconds(1)).await;
    rig.restart("");
    rig.send(&events[2]).await;
    rig.run(seconds(1)).await;
    assert!(rig.case(&events[2].subject).await.work.signalling.cause.is_some());
    assert_eq!(["/networkinterfaces?", "/usages?", "/skus?", "/values?"].map(|list| rig.calls(list).len()), [1; 4]);
}

#[tokio::test(start_paused = true)]
async fn what_a_process_remembers_of_a_budget_never_outweighs_the_store() {
    let mut rig = Rig::new("machines_per_hour = 2");
    let engines = [rig.engine.clone(), rig.another("second", policy("machines_per_hour = 2"))];
    for (name, engine) in ["a", "b", "c"].into_iter().zip(engines.iter().cycle()) {
        rig.engine = engine.clone();
        rig.provoke(failing(name)).await;
        rig.run(minutes(1)).await;
    }
    assert_eq!(rig.last_word(&id(VMS, "c")).await, "wait budget-spent");
    rig.engine = engines[1].clone();
    rig.memory.stored.lock().unwrap().records.retain(|key, _| !key.starts_with("budgets/"));
    rig.run(minutes(6)).await;
    assert_eq!(rig.last_word(&id(VMS, "c")).await, "gone deleted");
}

#[tokio::test(start_paused = true)]
async fn ten_times_the_flexible_members_write_at_most_twelve_times_the_bytes() {
    let mut written = Vec::new();
    for count in [50, 500] {
        let rig = janitor();
        rig.provoke(Order { flexible: true, ..failing("pool").times(count) }).await;
        operations(&rig, minutes(60)).await;
        assert_eq!(rig.deleted().len(), 3 * count);
        written.push(rig.memory.stored.lock().unwrap().bytes_written);
    }
    println!("bytes: {written:?}");
    assert!(written[1] <= 12 * written[0], "{written:?}");
}
