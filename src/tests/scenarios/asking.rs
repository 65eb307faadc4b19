//! What a scheduler is told, what it can tell, and when a hold ends.

use crate::{
    model::signal::Change,
    rules::signals::{
        advice::{Choice, Obstacle},
        question::Asked,
    },
    tests::support::rig::*,
};

const E_FAMILY: &str = "standardESv5Family";

fn sized(size: &str, zone: &str) -> Order {
    Order { size: format!("Standard_{size}"), zone: Some(zone.into()), ..healthy("vm") }
}

async fn goes(rig: &Rig, asked: &Asked) -> bool {
    rig.engine.advisor.check(asked).await.unwrap().go
}

async fn choose(rig: &Rig, asked: Asked, count: u64) -> Choice {
    rig.engine.advisor.choose(&[(asked, count)]).await.unwrap().remove(0)
}

fn reserve(rig: &Rig, id: &str, pointer: &str) {
    rig.set(id, pointer, json!({ "id": "paid-for", "capacityReservationGroup": { "id": "paid-for" } }));
}

#[tokio::test(start_paused = true)]
async fn capacity_of_its_own_is_not_held_by_others_and_neither_holds_nor_clears_for_them() {
    for pointer in ["/properties/capacityReservation", "/properties/host", "/properties/hostGroup"] {
        let rig = Rig::new("");
        let vm = rig.provoke(failing("own")).await;
        reserve(&rig, &vm, pointer);
        rig.run(seconds(5)).await;
        assert_eq!(rig.said(), ["set capacity: pool fleet"]);

        rig.provoke(failing("plain")).await;
        rig.run(seconds(5)).await;
        let proof = rig.provoke(healthy("proof")).await;
        reserve(&rig, &proof, pointer);
        rig.run(seconds(5)).await;
        let plain = about(&healthy("vm"));
        assert!(!goes(&rig, &plain).await && goes(&rig, &Asked { reserved: Some(true), ..plain }).await);
        assert!(rig.signals().iter().all(|signal| signal.change == Change::Set));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unavailable_size_is_held_alone_and_only_in_the_zones_that_the_error_names() {
    let rig = Rig::new("");
    let message = "The requested size Standard_D8s_v5 is not available in location 'eastus' zones '1,3'.";
    let report = report_of(&sized("D8s_v5", "1"), &json!({ "code": "SkuNotAvailable", "message": message }));
    assert_eq!(rig.engine.holds.report(&report).await.unwrap().unwrap().len(), 2);
    for (size, zone, go) in
        [("D8s_v5", "1", false), ("D8s_v5", "3", false), ("D8s_v5", "2", true), ("D16s_v5", "1", true)]
    {
        assert_eq!(goes(&rig, &about(&sized(size, zone))).await, go, "{size} {zone}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unavailable_size_that_nothing_names_holds_its_pool_as_any_failure_would() {
    let rig = Rig::new("");
    rig.world().conditions.restrictions.insert(("Standard_D8s_v5".into(), String::new()));
    rig.world().conditions.quotas.clear();
    for number in 0..5 {
        rig.provoke(healthy(&format!("vm{number}"))).await;
        rig.run(minutes(40)).await;
    }
    let holds: Vec<_> = rig.signals().iter().map(|it| (it.backoff.until - it.backoff.since).num_minutes()).collect();
    assert_eq!((holds, &rig.said()[0]), (vec![5, 10, 20, 30, 30], &"set sku_unavailable: pool fleet".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_sweep_ends_a_quotas_hold_once_what_was_refused_would_fit() {
    let rig = Rig::new("[backoff.quota]\nfirst = \"1h\"");
    rig.world().conditions.quotas.insert(E_FAMILY.into(), (60, 64));
    rig.provoke(rejected("vm")).await;
    for (limit, go) in [(64, false), (67, false), (68, true)] {
        rig.run(minutes(5)).await;
        rig.world().conditions.quotas.insert(E_FAMILY.into(), (60, limit));
        rig.sweep_for(minutes(5)).await;
        assert_eq!(goes(&rig, &about(&rejected("vm"))).await, go, "{limit}");
    }
    assert_eq!(rig.signals().iter().map(|it| it.change).collect::<Vec<_>>(), [Change::Set, Change::Cleared]);
}

#[tokio::test(start_paused = true)]
async fn usages_from_before_the_failure_or_none_at_all_end_no_hold() {
    let rig = Rig::new("");
    rig.world().conditions.quotas.insert(E_FAMILY.into(), (0, 64));
    assert!(choose(&rig, about(&rejected("vm")), 1).await.go);
    rig.wait(seconds(1)).await;
    rig.world().conditions.quotas.insert(E_FAMILY.into(), (64, 64));
    let error = rig.world().order_as(&rejected("vm"), "id".into(), rig.now()).1.unwrap();
    rig.engine.holds.report(&report_of(&rejected("vm"), &error)).await.unwrap();
    rig.engine.sweeper.sweep().await.unwrap();
    rig.fault(&["usages"], 500, "InternalServerError", None);
    rig.sweep_for(minutes(5)).await;
    assert!(!goes(&rig, &about(&rejected("vm"))).await);
}

#[tokio::test(start_paused = true)]
async fn a_request_larger_than_the_whole_limit_needs_a_person_even_if_the_usages_signalled_first() {
    let rig = Rig::new("");
    rig.world().conditions.quotas.insert(E_FAMILY.into(), (4, 4));
    rig.provoke(rejected("vm")).await;
    rig.run(minutes(9)).await;
    let told = |it: &crate::Signal| (it.backoff.code.clone(), it.backoff.needs_person, it.backoff.strikes);
    let expected = [false, true].map(|needs_person| ("QuotaExceeded".to_owned(), needs_person, 1));
    assert_eq!(rig.signals().iter().map(told).collect::<Vec<_>>(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_question_gets_a_warning_for_each_thing_that_could_not_be_checked() {
    let rig = Rig::new("");
    let warnings = async |asked: Asked| rig.engine.advisor.check(&asked).await.unwrap().warnings.concat();
    let whole = about(&healthy("vm"));
    assert_eq!(warnings(whole.clone()).await, "");
    for (asked, words) in [
        (Asked { subscription: subscription(2), ..whole.clone() }, "No scope watches the subscription"),
        (Asked { pool: Some(group_id("other")), ..whole.clone() }, "No scope watches its pool's group"),
        (Asked { location: None, ..whole.clone() }, "no location"),
        (Asked { size: None, ..whole.clone() }, "no size"),
        (Asked { location: Some("eastuss".into()), ..whole.clone() }, "or it is no location"),
        (Asked { size: Some("Standard_D9".into()), ..whole.clone() }, "does not list Standard_D9"),
        (Asked { zone: Some("westus-2".into()), ..whole.clone() }, "not a zone's number"),
        (about_pool(&id(SETS, "absent")), "does not exist"),
    ] {
        assert!(warnings(asked).await.contains(words), "{words}");
    }
    assert!(rig.calls(&subscription(2)).is_empty());
    rig.provoke(failing("vm").with_code("InvalidParameter")).await;
    rig.run(seconds(5)).await;
    assert!(warnings(whole.clone()).await.contains("names no pool, and a config hold may apply"));
    let of_a_tag = warnings(Asked { pool: Some(format!("{}#blue", group_id("fleet"))), ..whole }).await;
    assert_eq!(of_a_tag, "Its group has a config hold, whose pool is not known and may be this one.");
}

#[tokio::test(start_paused = true)]
async fn choose_knows_quotas_and_restrictions_before_anyone_fails() {
    use Obstacle::{NoQuota, NotOffered, NotWatched};
    let rig = Rig::new("");
    let quotas = [(E_FAMILY, (40, 64)), ("cores", (0, 40)), ("lowPriorityCores", (0, 8))];
    rig.world().conditions.quotas.extend(quotas.map(|(name, figures)| (name.to_owned(), figures)));
    let restrictions = [("Standard_D4s_v5", "2"), ("Standard_D2s_v5", "")];
    rig.world().conditions.restrictions.extend(restrictions.map(|(size, zone)| (size.to_owned(), zone.to_owned())));
    let ask = |size, zone| about(&sized(size, zone));
    for (asked, count, reason, room) in [
        (ask("E8s_v5", "1"), 3, None, Some(3)),
        (ask("E8s_v5", "1"), 4, Some(NoQuota), Some(3)),
        (ask("D16s_v5", "1"), 3, Some(NoQuota), Some(2)),
        (about(&Order { spot: true, ..sized("E8s_v5", "1") }), 2, Some(NoQuota), Some(1)),
        (Asked { reserved: Some(true), ..ask("E8s_v5", "1") }, 99, None, None),
        (ask("D4s_v5", "1"), 1, None, Some(10)),
        (ask("D4s_v5", "2"), 1, Some(NotOffered), Some(10)),
        (ask("D4s_v5", "4"), 1, Some(NotOffered), Some(10)),
        (ask("D2s_v5", "1"), 1, Some(NotOffered), Some(20)),
        (ask("D9", "1"), 1, Some(NotOffered), None),
        (Asked { subscription: subscription(2), ..ask("D8s_v5", "1") }, 1, Some(NotWatched), None),
    ] {
        let choice = choose(&rig, asked.clone(), count).await;
        assert_eq!((choice.go, choice.reason, choice.room), (reason.is_none(), reason, room), "{asked:?}");
    }
    assert_eq!(rig.calls("").len(), 2, "the sizes and the usages, once each");
}

#[tokio::test(start_paused = true)]
async fn choose_answers_from_the_holds_and_warns_while_azure_does_not_answer() {
    for hanging in ["usages", "skus"] {
        let rig = Rig::new("");
        rig.add_latency(move |call| call.contains(hanging).then_some(HANGS));
        rig.provoke(failing("vm")).await;
        rig.run(seconds(10)).await;
        for (zone, reason) in [("1", Some(Obstacle::Held)), ("2", None)] {
            let (began, choice) = (rig.now(), choose(&rig, about(&sized("D8s_v5", zone)), 1).await);
            assert!(choice.reason == reason && choice.warnings.concat().contains("could not be read"));
            assert!(rig.now() - began <= seconds(3));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reported_failure_is_one_signal_however_its_event_comes_later() {
    // The first two leave a machine, and the last only an entry in the log, which has no size or zone.
    for (order, cleared) in [(failing("vm"), false), (failing("vm"), true), (sized("D4s_v5", "2"), false)] {
        let rig = Rig::new("");
        rig.world().conditions.quotas.clear();
        rig.world().conditions.restrictions.insert(("Standard_D4s_v5".into(), "2".into()));
        let (event, error) = rig.world().order_as(&order, "id".into(), rig.now() + seconds(1));
        let held = rig.engine.holds.report(&report_of(&order, &error.unwrap())).await.unwrap().unwrap();
        assert!(held.len() == 1 && held[0].evidence == crate::Evidence::Report && !goes(&rig, &about(&order)).await);
        if cleared {
            assert!(rig.engine.holds.clear(&held[0].key).await.unwrap().is_some());
        }
        rig.run(seconds(20)).await;
        rig.send(&event).await;
        rig.run_to_rest().await;
        assert_eq!(rig.signals().iter().filter(|it| it.change == Change::Set).count(), 1);
        assert!(rig.deleted().contains(&"vm-nic".to_owned()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_report_shortens_no_grace_and_does_nothing_outside_the_scopes() {
    let (rig, stock_out) = (Rig::new(""), json!({ "code": "ZonalAllocationFailed" }));
    rig.world().conditions.failure_deallocates = true;
    rig.order(failing("vm"));
    rig.engine.holds.report(&report_of(&failing("vm"), &stock_out)).await.unwrap();
    rig.run(minutes(19)).await;
    assert!(rig.writes().is_empty());
    let elsewhere = Order { group: "other".into(), ..sized("D8s_v5", "3") };
    assert!(rig.engine.holds.report(&report_of(&elsewhere, &stock_out)).await.unwrap().is_none());
    assert_eq!(rig.signals().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_pause_of_one_scope_leaves_the_others_and_says_since_when_and_why() {
    let rig = Rig::with(policy_of_subscriptions(1));
    let fleet = group_id("FLEET").parse().unwrap();
    rig.engine.control.pause(Some(fleet), Some("support is looking".into())).await.unwrap();
    let held = rig.provoke(failing("held").times(1)).await;
    rig.provoke(Order { group: "other".into(), ..failing("free") }).await;
    rig.run(minutes(10)).await;
    assert_eq!(rig.deleted(), ["free", "free-nic", "free-os"]);
    let sentence = rig.case(&held).await.work.decisions.pop().unwrap().sentence;
    assert!(sentence.ends_with("since 2027-01-15T08:00:00Z: support is looking."), "{sentence}");

    rig.engine.sweeper.resume(group_id("other").parse().ok().as_ref()).await.unwrap();
    assert_eq!(rig.engine.control.pauses().await.unwrap().len(), 1);
    rig.engine.sweeper.resume(None).await.unwrap();
    rig.run(minutes(1)).await;
    assert_eq!(rig.deleted().len(), 4);
}
