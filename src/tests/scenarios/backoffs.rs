//! A backoff's life.

use crate::tests::support::rig::*;
use crate::{
    engine::WORK_QUEUE,
    model::{case::State, signal::Change},
    ports::Queues,
};

fn holds(rig: &Rig) -> Vec<(u64, u32, i64)> {
    rig.signals()
        .iter()
        .map(|it| (it.backoff.sequence, it.backoff.strikes, (it.backoff.until - it.backoff.since).num_minutes()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_failure_after_a_hold_doubles_it_up_to_the_longest_and_three_quiet_hours_reset_it() {
    let rig = Rig::new("mode = \"report\"");
    for (number, pause) in [4, 2, 11, 21, 41, 61, 239, 240, 1].into_iter().enumerate() {
        rig.provoke(failing(&format!("vm{number}"))).await;
        rig.run(minutes(pause)).await;
    }
    assert_eq!(
        holds(&rig),
        [(1, 1, 5), (2, 2, 10), (3, 3, 20), (4, 4, 40), (5, 5, 60), (6, 6, 60), (7, 7, 60), (8, 1, 5)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_counts_once_and_not_when_it_is_old() {
    let rig = Rig::new("mode = \"report\"");
    rig.send(&rig.order_ago(Order { zone: Some("3".into()), ..failing("old") }, minutes(31))).await;
    let event = rig.order_ago(failing("vm"), minutes(2));
    for _ in 0..4 {
        rig.send(&event).await;
        rig.run(minutes(6)).await;
    }
    assert_eq!(holds(&rig), [(1, 1, 5)]);
}

#[tokio::test(start_paused = true)]
async fn a_class_can_have_its_own_holds() {
    let rig = Rig::new("[backoff.capacity]\nfirst = \"2m\"\nlongest = \"3m\"");
    for name in ["a", "b"] {
        rig.provoke(failing(name)).await;
        rig.run(minutes(4)).await;
    }
    rig.provoke(rejected("c")).await;
    rig.run(minutes(1)).await;
    assert_eq!(holds(&rig), [(1, 1, 2), (2, 2, 3), (1, 1, 10)]);
}

#[tokio::test(start_paused = true)]
async fn a_quota_of_zero_needs_a_person_and_a_shorter_hold_does_not_replace_its_hour() {
    let rig = Rig::new("");
    rig.world().conditions.quotas.insert("standardESv5Family".into(), (0, 0));
    rig.provoke(rejected("a")).await;
    rig.run(minutes(5)).await;
    rig.world().conditions.quotas.insert("standardESv5Family".into(), (4, 4));
    rig.provoke(rejected("b")).await;
    rig.run(minutes(30)).await;
    assert_eq!(holds(&rig), [(1, 1, 60)]);
    assert!(rig.engine.in_force.list().await.unwrap()[0].needs_person);
}

#[tokio::test(start_paused = true)]
async fn only_a_covered_vm_created_since_the_failure_clears_a_hold() {
    let rig = Rig::new("");
    rig.provoke(failing("failed")).await;
    rig.provoke(failing("misconfigured").with_code("PlatformImageNotFound")).await;
    rig.run(seconds(10)).await;
    rig.order_ago(healthy("older"), minutes(1));
    rig.send(&rig.event("ResourceWriteSuccess", &id(VMS, "older"), "write")).await;
    rig.provoke(Order { zone: Some("2".into()), ..healthy("elsewhere") }).await;
    rig.provoke(Order { size: "Standard_D2s_v5".into(), ..healthy("smaller") }).await;
    rig.run(seconds(10)).await;
    assert_eq!(rig.engine.in_force.list().await.unwrap().len(), 2);
    rig.provoke(Order { size: "Standard_D16s_v5".into(), ..healthy("pool") }.times(1)).await;
    rig.run(seconds(10)).await;
    let cleared = rig.signals().pop().unwrap();
    assert_eq!(
        (cleared.change, cleared.backoff.sequence, &cleared.backoff.key),
        (Change::Cleared, 2, &rig.signals()[0].backoff.key)
    );
    assert_eq!(rig.engine.in_force.list().await.unwrap().len(), 1);
    rig.provoke(failing("again")).await;
    rig.run(seconds(10)).await;
    assert_eq!(holds(&rig).pop(), Some((3, 2, 10)));
}

#[tokio::test(start_paused = true)]
async fn a_success_that_no_rule_needs_opens_no_case() {
    let rig = Rig::new("");
    let vm = rig.provoke(healthy("vm")).await;
    rig.send(&rig.event("ResourceDeleteSuccess", &vm, "delete")).await;
    assert!(rig.memory.stored.lock().unwrap().records.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_is_down_gets_its_signal_later_and_holds_up_nothing() {
    let rig = Rig::new("");
    rig.intercept(|call| (seconds(0), if call == "send signals" { Fate::FailBefore } else { Fate::Fine }));
    let vm = rig.provoke(failing("vm")).await;
    rig.run(minutes(30)).await;
    assert_eq!((rig.signals().len(), rig.signals_on("copies").len(), rig.deleted().len()), (0, 1, 3));
    rig.heal();
    rig.run(minutes(6)).await;
    assert_eq!((rig.signals(), rig.case(&vm).await.state), (rig.signals_on("copies"), State::Closed));
    assert_eq!(rig.script.calls.lock().unwrap().iter().filter(|call| *call == "send copies").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn instances_that_race_on_one_key_publish_one_id() {
    let rig = Rig::new("");
    for name in ["a", "b", "c"] {
        rig.provoke(failing(name)).await;
    }
    let jobs = rig.line.receive(WORK_QUEUE, 3, seconds(20)).await.unwrap();
    let mut order = 0;
    rig.intercept(move |call| {
        order += 1;
        (TimeDelta::milliseconds(if call.starts_with("put backoffs/") { 500 } else { order % 7 }), Fate::Fine)
    });
    let step = async |(name, job): (&str, &crate::ports::Message)| {
        rig.another(name, policy("")).worker.work(&job.text).await.unwrap()
    };
    futures::future::join_all(["a", "b", "c"].into_iter().zip(&jobs).map(step)).await;
    assert!(
        rig.script.calls.lock().unwrap().iter().filter(|call| call.starts_with("put backoffs/")).count() > 3,
        "they did race"
    );
    assert_eq!(holds(&rig), [(1, 1, 5)]);
}

#[tokio::test(start_paused = true)]
async fn a_scale_set_is_held_only_when_all_of_its_zones_are() {
    let rig = Rig::new("");
    let set = parsed(&rig.order(healthy("pool").times(0)).subject);
    for (zone, go) in [("1", true), ("2", true), ("3", false)] {
        rig.provoke(Order { zone: Some(zone.into()), ..failing(&format!("vm{zone}")) }).await;
        rig.run(minutes(1)).await;
        assert_eq!(rig.engine.advisor.check(&about_pool(&set.to_string())).await.unwrap().go, go);
    }
    let (_, answer) = rig.engine.advisor.pools(None).await.unwrap().pools.remove(0);
    assert_eq!((answer.until, answer.backoffs.len()), (Some(rig.signals()[0].backoff.until), 3));
}

#[tokio::test(start_paused = true)]
async fn the_steps_of_one_process_send_a_storms_signal_once() {
    let rig = Rig::new("");
    for number in 0..10 {
        rig.provoke(failing(&format!("vm{number}"))).await;
    }
    let jobs = rig.line.receive(WORK_QUEUE, 10, seconds(20)).await.unwrap();
    rig.intercept(|_| (TimeDelta::milliseconds(10), Fate::Fine));
    futures::future::try_join_all(jobs.iter().map(|job| rig.engine.worker.work(&job.text))).await.unwrap();
    assert_eq!(rig.line.peek("signals").await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn pools_are_listed_by_scope_and_from_the_last_list_while_azure_refuses() {
    let rig = Rig::new(&format!("[[scope]]\npath = \"{}\"", group_id("other")));
    rig.order(healthy("pool").times(0));
    rig.order(Order { group: "other".into(), ..healthy("elsewhere").times(0) });
    let listed = async |within: &str| {
        let pools = rig.engine.advisor.pools(within.parse().ok().as_ref()).await.ok()?.pools;
        Some(
            pools.iter().map(|(set, answer)| format!("{} {}", set.id.name(), answer.go)).collect::<Vec<_>>().join(", "),
        )
    };
    rig.fault(&["/other/"], 403, "AuthorizationFailed", None);
    assert_eq!([listed(&group_id("other")).await, listed(&group_id("FLEET")).await], [None, Some("pool true".into())]);
    assert_eq!(listed(&group_id("unwatched")).await.unwrap(), "");

    rig.provoke(failing("vm").with_code("AllocationFailed")).await;
    rig.run(minutes(1)).await;
    rig.heal();
    rig.fault(&["/fleet/"], 500, "InternalError", None);
    assert_eq!(listed(&format!("/subscriptions/{SUBSCRIPTION}")).await.unwrap(), "pool false, elsewhere false");
}
