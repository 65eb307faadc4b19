//! Storms, large fleets and many processes, with Azure's latency and limits. Times are virtual, so they never vary.

use crate::{model::case::State, tests::support::rig::*};

async fn reject(rig: &Rig, count: usize) {
    let events: Vec<_> = (0..count).map(|number| rig.order(rejected(&format!("vm{number}")))).collect();
    futures::future::join_all(events.iter().map(|event| rig.send(event))).await;
}

/// How long a failure that has nothing to do with the trouble takes to be signalled.
async fn bystander(rig: &Rig, subscription_number: usize, zone: &str) -> TimeDelta {
    let (subscription, group) = (subscription(subscription_number), "quiet".to_owned());
    rig.provoke(Order { subscription, group, zone: Some(zone.into()), ..failing(zone) }).await;
    rig.until(minutes(1), || rig.said().iter().any(|said| said.ends_with(&format!("zone {zone}")))).await
}

async fn come_to_rest(rig: &Rig) -> TimeDelta {
    let began = rig.now();
    while !rig.engine.cases.entries(State::Open, "", 1).await.unwrap().is_empty() {
        assert!(rig.now() - began < minutes(40));
        rig.wait(seconds(2)).await;
    }
    rig.now() - began
}

#[tokio::test(start_paused = true)]
async fn a_storm_stays_inside_the_limits_and_leaves_room_for_another_group() {
    for processes in [1, 8] {
        let rig = Rig::with(policy_of_subscriptions(1));
        rig.world().conditions.delete_ms = 4000;
        rig.world().conditions.log_lag_ms = 60_000;
        rig.add_latency(|_| None);
        reject(&rig, 750).await;
        let _serving = rig.serve(processes);
        let signalled = bystander(&rig, 1, "a").await;
        come_to_rest(&rig).await;
        let (calls, throttled) = (rig.calls("").len(), rig.throttled());
        assert_eq!(rig.world().resources.len(), 0);
        assert!(
            signalled < seconds(2) && calls <= 750 * 23 / 5 && throttled * 100 < calls,
            "{signalled} {calls} {throttled}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn processes_that_start_together_do_not_empty_the_bucket() {
    let rig = Rig::new("");
    for number in 0..130 {
        rig.provoke(failing(&format!("vm{number}"))).await;
    }
    rig.add_latency(|_| None);
    let _serving = rig.serve(8);
    come_to_rest(&rig).await;
    assert_eq!(rig.deleted().len(), 390);
    assert!(rig.throttled() * 100 < rig.calls("").len());
}

#[tokio::test(start_paused = true)]
async fn calls_that_hang_in_one_subscription_leave_workers_for_another() {
    let rig = Rig::with(policy_of_subscriptions(2));
    rig.add_latency(|call| call.contains(SUBSCRIPTION).then_some(HANGS));
    for number in 0..200 {
        rig.provoke(Order { group: format!("group{}", number % 5), ..failing(&format!("vm{number}")) }).await;
    }
    let _serving = rig.serve(1);
    for zone in ["a", "b", "c"] {
        rig.wait(seconds(7)).await;
        assert!(bystander(&rig, 2, zone).await < seconds(2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_flexible_set_ends_in_each_mode_with_no_429() {
    for (mode, deleted, most_calls) in [("delete", 180, 18), ("report", 0, 5)] {
        let rig = Rig::new(&format!("mode = \"{mode}\""));
        rig.world().conditions.delete_ms = 4000;
        rig.order_ago(Order { flexible: true, ..healthy("pool").times(60) }, minutes(900));
        rig.send(&rig.order_ago(Order { flexible: true, ..failing("pool").times(60) }, seconds(10))).await;
        rig.add_latency(|_| None);
        let _serving = rig.serve(1);
        come_to_rest(&rig).await;
        assert_eq!((rig.deleted().len(), rig.throttled()), (deleted, 0));
        assert!(rig.calls("").len() < 60 * most_calls, "{}", rig.calls("").len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_sweep_takes_subscriptions_side_by_side_and_passes_over_one_that_is_throttled_or_hangs() {
    let rig = Rig::with(policy_of_subscriptions(20));
    for (number, set) in (1..=20).flat_map(|number| (0..20).map(move |set| (number, set))) {
        rig.order(Order { subscription: subscription(number), ..healthy(&format!("set{set}")).times(0) });
    }
    rig.add_fault(Fault { status: 429, retry_after: Some(1200), ..matching_all(&[&subscription(2)]) });
    let body = Some(json!({ "error": { "details": [{ "target": "GetVMScaleSetResource" }] } }));
    rig.add_fault(Fault { status: 429, retry_after: Some(1200), body, ..matching_all(&[&subscription(4), "/set0/"]) });
    rig.add_latency(|call| (call.contains(&subscription(3)) && call.ends_with("/virtualMachines")).then_some(HANGS));
    let _serving = rig.serve(1);
    for round in 1..=2 {
        for number in 1..=20 {
            rig.order(Order { subscription: subscription(number), ..failing(&format!("lost{round}")) });
        }
        rig.engine.sweeper.sweep().await.unwrap();
        rig.wait(minutes(3)).await;
        assert_eq!(rig.deleted().iter().filter(|name| **name == format!("lost{round}")).count(), 18);
        assert_eq!(rig.calls("/set9/virtualmachines?").len(), 18 * round);
    }
    assert_eq!(rig.throttled(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_429_for_one_resource_or_for_computes_lists_stops_nothing_else() {
    for (call, policy) in [("/busy?", "GetVMScaleSetResource"), ("/busy/virtualmachines?", "HighCostGet3Min")] {
        let rig = Rig::new("");
        let body = Some(json!({ "error": { "code": "OperationNotAllowed", "details": [{ "target": policy }] } }));
        rig.add_fault(Fault { status: 429, retry_after: Some(300), body, times: Some(1), ..matching_all(&[call]) });
        let event = rig.order(failing("busy").times(1));
        rig.send(&event).await;
        rig.run(seconds(10)).await;
        rig.send(&event).await;
        rig.provoke(failing("vm")).await;
        rig.run(minutes(4)).await;
        assert_eq!((rig.deleted(), rig.calls(call).len()), (["vm", "vm-nic", "vm-os"].map(String::from).into(), 1));
        rig.run(minutes(3)).await;
        assert_eq!(rig.deleted().len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn the_log_is_asked_for_failures_alone_unless_it_refuses_that() {
    for (refuses, pages) in [(false, 1), (true, 1 + 3)] {
        let rig = Rig::new("");
        rig.world().conditions.log_lag_ms = 0;
        rig.world().conditions.log_refuses_status = refuses;
        (0..90).for_each(|number| _ = rig.order(healthy(&format!("fine{number}"))));
        let vm = rig.provoke(rejected("vm")).await;
        rig.run(seconds(1)).await;
        assert!(rig.case(&vm).await.work.signalling.cause.is_some());
        assert_eq!(rig.calls("/values?").len(), pages);
    }
}

#[tokio::test(start_paused = true)]
async fn a_429_on_a_later_page_of_the_log_does_not_lose_the_first() {
    let rig = Rig::new("");
    rig.world().conditions.log_lag_ms = 0;
    rig.fault(&["/values?", "skiptoken"], 429, "TooManyRequests", None);
    let vm = rig.provoke(rejected("vm")).await;
    (0..200).for_each(|number| _ = rig.order(rejected(&format!("other{number}"))));
    rig.run(seconds(1)).await;
    assert_eq!((rig.throttled(), rig.case(&vm).await.work.signalling.cause.is_some()), (1, true));
}

#[tokio::test(start_paused = true)]
async fn checks_read_only_the_backoffs_that_have_changed() {
    let mut rig = Rig::new("");
    for zone in 0..20 {
        rig.provoke(Order { zone: Some(zone.to_string()), ..failing(&format!("vm{zone}")) }).await;
    }
    rig.run(seconds(30)).await;
    rig.add_latency(|_| None);
    let asker = rig.another("asker", policy(""));
    let ask = async |rig: &Rig| {
        rig.script.calls.lock().unwrap().clear();
        let lists = futures::future::try_join_all((0..16).map(|_| asker.in_force.list())).await.unwrap();
        (lists[15].len(), rig.script.calls.lock().unwrap().len())
    };
    assert_eq!(ask(&rig).await, (20, 21));
    rig.wait(seconds(2)).await;
    assert_eq!(ask(&rig).await, (20, 1));
    rig.restart("");
    rig.provoke(Order { zone: Some("7".into()), ..healthy("works") }).await;
    rig.run(seconds(5)).await;
    assert_eq!(ask(&rig).await, (19, 1));
}

#[tokio::test(start_paused = true)]
async fn intake_can_take_the_first_step_but_never_waits_long_for_it() {
    for (latency, signals) in [(seconds(0), 1), (HANGS, 0)] {
        let rig = Rig::new("");
        rig.add_latency(move |_| Some(latency));
        let (case, began) = (parsed(&rig.provoke(failing("vm")).await).fingerprint(), rig.now());
        rig.engine.worker.take_first_steps(&[case]).await;
        assert_eq!((rig.signals().len(), rig.now() - began <= seconds(3)), (signals, true));
        rig.heal();
        rig.run_to_rest().await;
        assert_eq!((rig.signals().len(), rig.deleted().len()), (1, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn every_count_is_saved_by_the_end_of_its_job() {
    let mut rig = Rig::new("");
    for name in ["a", "b", "c"] {
        rig.provoke(failing(name)).await;
    }
    rig.run(seconds(1)).await;
    rig.restart("");
    let counts = rig.engine.tally.counts().await.unwrap();
    assert_eq!(counts.hours.values().flat_map(|hour| hour.values()).sum::<u64>(), 3);
}
