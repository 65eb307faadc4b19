//! The store's own health: records that cannot be read, writes that fail, and records that nothing needs.

use crate::{engine::Receipt, http::events, model::case::State, ports::StoreError, tests::support::rig::*};

const DAMAGE: [&str; 2] = ["{\"version\":1,\"rec", "{\"version\":99,\"record\":{}}"];

fn keys(rig: &Rig, prefix: &str) -> Vec<String> {
    rig.memory.stored.lock().unwrap().records.keys().filter(|key| key.starts_with(prefix)).cloned().collect()
}

/// Overwrites the one record under a prefix, and returns its key.
fn damage(rig: &Rig, prefix: &str, text: &str) -> String {
    let [key] = &keys(rig, prefix)[..] else { panic!("{prefix}") };
    rig.memory.stored.lock().unwrap().records.get_mut(key).unwrap().0 = text.into();
    key.clone()
}

/// A janitor that has written a record of each kind, a while ago.
async fn used() -> Rig {
    let mut rig = Rig::new("owner_tags = { team = \"ci\" }");
    rig.provoke(failing("pool").times(1).tagged("team", "ci")).await;
    rig.engine.control.resume(None).await.unwrap();
    rig.sweep_for(minutes(30)).await;
    rig.restart("owner_tags = { team = \"ci\" }");
    rig
}

#[tokio::test(start_paused = true)]
async fn work_goes_on_beside_an_unreadable_record_which_is_named_and_left_as_it_is() {
    for prefix in ["backoffs/", "budgets/", "sweep", "tally", "unattached/", "cases/"] {
        for text in DAMAGE {
            let rig = used().await;
            let key = damage(&rig, prefix, text);
            rig.order(failing("pool").times(1));
            rig.order(failing("lost").tagged("team", "ci"));
            rig.sweep_for(minutes(5)).await;
            assert!(rig.deleted().contains(&"lost-os".into()), "{key}");
            let [first, second] = &rig.signals()[..] else { panic!("{key}: {:?}", rig.said()) };
            assert!(first.backoff.sequence < second.backoff.sequence);
            assert!(!rig.engine.tally.counts().await.unwrap().hours.is_empty());
            assert!(rig.engine.sweeper.last_finished().await.unwrap() > Some(rig.now() - minutes(6)));
            let unreadable = rig.engine.inspector.unreadable().await.unwrap();
            assert!(matches!(&unreadable[..], [error] if error.to_string().contains(&key)), "{key}: {unreadable:?}");
            assert_eq!(rig.memory.stored.lock().unwrap().records[&key].0, text.as_bytes());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_backoff_in_a_spare_record_is_in_force_and_outlasts_the_mending() {
    let rig = used().await;
    damage(&rig, "backoffs/", DAMAGE[0]);
    rig.provoke(failing("vm").tagged("team", "ci")).await;
    rig.run(seconds(5)).await;
    let held = rig.engine.in_force.list().await.unwrap()[0].clone();
    rig.memory.stored.lock().unwrap().records.retain(|key, _| !key.starts_with("backoffs/"));
    rig.engine.sweeper.sweep().await.unwrap();
    let [now_held] = &rig.engine.in_force.list().await.unwrap()[..] else { panic!() };
    assert_eq!((now_held.sequence, now_held.until), (held.sequence + 1, held.until));
    assert_eq!((&rig.signals()[2].backoff, keys(&rig, "spare/").len()), (now_held, 0));
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_pause_stops_deletes_and_no_signal() {
    let rig = used().await;
    damage(&rig, "control", DAMAGE[0]);
    let vm = rig.provoke(failing("vm").tagged("team", "ci")).await;
    rig.run(minutes(1)).await;
    assert_eq!((rig.signals().len(), rig.last_word(&vm).await), (2, "wait paused".into()));
    assert_eq!(rig.engine.inspector.unreadable().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_case_does_not_sink_its_batch() {
    for text in DAMAGE {
        let rig = used().await;
        damage(&rig, "cases/", text);
        let orders = [failing("pool").times(1), failing("z").tagged("team", "ci")];
        let hints = orders.map(|order| events::read(&rig.order(order).to_json(), rig.now()).unwrap());
        match rig.engine.intake.receive(hints.into()).await {
            Ok(receipts) if text == DAMAGE[0] => {
                assert!(matches!(receipts[..], [Receipt::Unstored(_), Receipt::Accepted { .. }]));
            }
            other => assert!(matches!(other, Err(StoreError::Newer { .. })), "the newer release must get it"),
        }
        rig.run_to_rest().await;
        assert!(rig.deleted().contains(&"z".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn health_fails_while_events_cannot_be_stored() {
    for verb in ["put", "send"] {
        let rig = Rig::new("");
        rig.intercept(move |call| (seconds(0), if call.starts_with(verb) { Fate::FailBefore } else { Fate::Fine }));
        let hint = events::read(&rig.order(failing("vm")).to_json(), rig.now()).unwrap();
        assert!(rig.engine.intake.receive(vec![hint]).await.is_err());
        assert!(rig.engine.probe.can_store_events().await.is_err());
        rig.heal();
        rig.wait(seconds(1)).await;
        assert!(rig.engine.probe.can_store_events().await.is_ok());
        assert_eq!(keys(&rig, "probes/"), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn records_that_nothing_needs_are_dropped() {
    let mut rig = used().await;
    let pool = parsed(&id(SETS, "pool"));
    let stuck = rig.order(failing("pool").times(1));
    rig.edit(&format!("{pool}/virtualMachines/0"), |it| it.delete_errors = vec!["InternalExecutionError".into()]);
    rig.send(&stuck).await;
    rig.engine.pools.take_roster(&pool, &["0".into()].into()).await.unwrap();
    rig.sweep_for(minutes(10)).await;
    let left = |rig: &Rig| {
        ["budgets/", "departures/", "rosters/", "shared/", "unattached/"].map(|it| keys(rig, it).len().min(1))
    };
    assert_eq!(left(&rig), [1; 5]);
    rig.wait(TimeDelta::days(3)).await;
    rig.engine.sweeper.sweep().await.unwrap();
    let fresh = |key: &String| {
        String::from_utf8_lossy(&rig.memory.stored.lock().unwrap().records[key].0)
            .contains(&rig.now().format("%F").to_string())
    };
    assert!(keys(&rig, "shared/").iter().all(fresh));
    assert_eq!(left(&rig)[..3], [0; 3]);
    assert_eq!(keys(&rig, "unattached/").len(), 1);
    rig.engine = rig.another("elsewhere", policy_of_subscriptions(1));
    rig.wait(TimeDelta::days(1)).await;
    rig.engine.sweeper.sweep().await.unwrap();
    assert_eq!((keys(&rig, "unattached/").len(), keys(&rig, "backoffs/").len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_failed_start_is_remembered_for_as_long_as_its_machine_exists() {
    let rig = Rig::new("");
    let vm = rig.order(healthy("vm")).subject;
    rig.send(&rig.event("ResourceActionFailure", &vm, "start/action")).await;
    let after_a_fortnight = async || {
        rig.run(TimeDelta::days(15)).await;
        rig.sweep_for(minutes(5)).await;
        rig.cases(State::Closed).await.iter().map(|case| case.work.heard.start_failures.len()).collect::<Vec<_>>()
    };
    assert_eq!([after_a_fortnight().await, after_a_fortnight().await], [[1], [1]]);
    rig.world().remove(&vm);
    assert_eq!([after_a_fortnight().await, after_a_fortnight().await], [vec![0], vec![]]);
}
