//! Finding and summing up cases afterwards, and replaying the log beforehand.

use crate::{
    backtest::Backtester,
    model::{
        case::{Outcome, State},
        policy::Policy,
    },
    rules::review::{Filter, Search},
    tests::support::rig::*,
};

async fn found(rig: &Rig, text: &str) -> Vec<String> {
    let page = rig.engine.reviewer.search(&Search::parse(text).unwrap(), 0, 10).await.unwrap().page;
    page.cases.iter().map(|case| format!("{}/{}", case.resource.group(), case.resource.name())).collect()
}

fn index_size(rig: &Rig) -> usize {
    rig.memory.stored.lock().unwrap().records.keys().filter(|key| key.starts_with("index/")).count()
}

#[tokio::test(start_paused = true)]
async fn a_case_is_found_by_any_name_in_it_among_many_newer_ones_and_after_an_upgrade() {
    let rig = Rig::with(policy_of_subscriptions(1));
    rig.provoke(Order { nic: "Ünguessable".into(), ..failing("api") }).await;
    rig.provoke(Order { group: "other".into(), ..failing("api") }).await;
    rig.provoke(failing("api-2")).await;
    rig.provoke(failing("workers").times(2)).await;
    rig.run_to_rest().await;
    for number in 0..110 {
        rig.send(&rig.event("ResourceWriteFailure", &id(VMS, &format!("newer{number}")), "write")).await;
    }
    assert_eq!(found(&rig, "newer109").await.len() + found(&rig, "newer108").await.len(), 2, "before any step");
    rig.run_to_rest().await;
    for is_upgraded in [false, true] {
        assert_eq!(found(&rig, " üNGUESS").await, ["fleet/api"]);
        assert_eq!(found(&rig, &id(NICS, "api-2-nic")).await, ["fleet/api-2"]);
        assert_eq!(found(&rig, &id(NICS, "api-nic")).await, NOTHING, "that one is in another group");
        assert_eq!(found(&rig, &parsed(&id(VMS, "api")).fingerprint().to_uppercase()).await, ["fleet/api"]);
        assert_eq!([found(&rig, "Workers/1").await, found(&rig, "workers/2").await], [vec!["fleet/workers"], vec![]]);
        assert_eq!(found(&rig, "api").await.last().unwrap(), "fleet/api-2");
        if !is_upgraded {
            rig.memory.stored.lock().unwrap().records.retain(|key, _| !key.starts_with("index/names/"));
            rig.sweep_for(minutes(5)).await;
        }
    }
    rig.wait(TimeDelta::days(15)).await;
    rig.sweep_for(minutes(10)).await;
    assert_eq!(index_size(&rig), 0);
}

#[tokio::test(start_paused = true)]
async fn the_total_of_what_would_go_is_true_and_its_pages_have_all_of_it() {
    let mut rig = Rig::new("mode = \"report\"");
    for number in 0..7 {
        rig.provoke(failing(&format!("vm{number}"))).await;
    }
    rig.provoke(failing("pool").times(12)).await;
    rig.run_to_rest().await;
    let (mut after, mut cases) = (Some(String::new()), 0);
    while let Some(position) = after {
        let page = rig.engine.cases.reported(&position, 3, rig.now()).await.unwrap();
        cases += page.cases.len();
        after = page.next;
    }
    assert_eq!((rig.engine.reviewer.count_reported().await.unwrap(), cases), (7 * 3 + 12, 8));
    rig.restart("");
    rig.sweep_for(minutes(30)).await;
    assert_eq!((rig.engine.reviewer.count_reported().await.unwrap(), rig.deleted().len()), (0, 33));
}

#[tokio::test(start_paused = true)]
async fn a_long_index_is_counted_once_and_then_only_at_its_new_end() {
    let rig = Rig::new("");
    for number in 0..1500 {
        let entry = format!("index/closed/99{number:012}-1-{number:024}");
        rig.memory.stored.lock().unwrap().records.insert(entry, (Vec::new(), crate::ports::Etag("old".into())));
    }
    let count = async || rig.engine.reviewer.count_in(State::Closed).await.unwrap();
    assert_eq!(count().await, 1500);
    rig.memory
        .stored
        .lock()
        .unwrap()
        .records
        .insert("index/closed/00-1-a".into(), (Vec::new(), crate::ports::Etag("new".into())));
    rig.memory.stored.lock().unwrap().records.retain(|key, _| !key.ends_with("1499"));
    assert_eq!(count().await, 1501, "the old end is not listed again");
    rig.wait(minutes(5)).await;
    assert_eq!(count().await, 1500);
}

#[tokio::test(start_paused = true)]
async fn a_summary_and_the_filters_keep_to_their_period_and_scope() {
    let rig = Rig::with(policy_of_subscriptions(1));
    rig.provoke(failing("earlier")).await;
    rig.run(TimeDelta::hours(5)).await;
    let since = Some(rig.now());
    rig.provoke(Order { public_ip: true, ..failing("vm") }).await;
    rig.provoke(Order { cascade: true, group: "other".into(), size: "Standard_D2s_v5".into(), ..failing("whole") })
        .await;
    rig.provoke(failing("pool").times(3)).await;
    rig.provoke(rejected("refused")).await;
    rig.provoke(failing("booted").with_code("OSProvisioningTimedOut")).await;
    rig.run_to_rest().await;

    let summary = rig.engine.reviewer.summary(&Filter { since, ..Filter::default() }, "").await.unwrap();
    let went = json!({
        "VM": { "failed-creation": 2 }, "instance": { "failed-creation": 3 }, "public IP": { "left-by-machine": 1 },
        "NIC": { "left-by-machine": 1, "left-by-rejection": 1, "taken-along": 1 }, "disk": { "left-by-machine": 1, "taken-along": 1 },
    });
    let holds = json!({ "capacity": 2, "quota": 1, "provisioning": 1 });
    let expected = json!({
        "went": went, "wouldGo": {}, "vcpus": 8 + 2 + 3 * 8, "machinesOfUnknownSize": 0, "privateAddresses": 3,
        "publicIps": 1, "gib": 60, "holds": holds, "next": null,
    });
    assert_eq!(json!(summary), expected);
    let count = async |outcome, scope: Option<&str>| {
        let filter = Filter { since, outcome, scope: scope.map(|group| group_id(group).parse().unwrap()) };
        rig.engine.reviewer.filter(&State::ALL, &filter, "").await.unwrap().cases.len()
    };
    assert_eq!(
        [count(None, None).await, count(Some(Outcome::Delete), None).await, count(None, Some("oth*")).await],
        [5, 4, 1]
    );
}

#[tokio::test(start_paused = true)]
async fn a_groups_own_scope_beats_a_pattern_and_a_longer_pattern_a_shorter() {
    let scope = |path: String, keys: &str| format!("[[scope]]\npath = \"{path}\"\n{keys}\n");
    let deleting = "mode = \"delete\"\nowner_tags = { team = [\"build\", \"ci-*\"] }";
    let scopes = [
        scope(group_id("pkr-keep-not"), deleting),
        scope(group_id("pkr-keep*"), "mode = \"ignore\""),
        scope(group_id("PKR-*"), deleting),
    ];
    let rig = Rig::with(Policy::parse(&scopes.concat(), Default::default()).unwrap());
    let orders = [
        ("pkr-1", "ci-linux"),
        ("pkr-2", "build"),
        ("pkr-3", "builder"),
        ("pkr-keep-1", "build"),
        ("pkr-keep-not", "ci-"),
        ("pk", "build"),
    ];
    for (group, team) in orders {
        rig.order(Order { group: group.into(), cascade: true, ..failing(group) }.tagged("team", team));
    }
    rig.sweep_for(minutes(10)).await;
    assert_eq!(
        rig.deleted().iter().filter(|name| !name.ends_with("-nic") && !name.ends_with("-os")).collect::<Vec<_>>(),
        ["pkr-1", "pkr-2", "pkr-keep-not"]
    );
    assert!(rig.calls("*").is_empty());
    let refusal = |keys: &str| Policy::parse(&scope(group_id("a"), keys), Default::default()).unwrap_err().to_string();
    assert!(refusal("owner_tags = { team = \"ci-*\" }").contains("write [\"ci-*\"]"));
    assert!(refusal(&crate::model::text::decode_text(b"owner_tags = { team = \"b\xfcro\" }")).contains("UTF-8"));
    for bad in [
        scope(group_id("*"), ""),
        scope(group_id("a*b*"), ""),
        scope("/subscriptions/0*".into(), ""),
        scope(group_id("a"), "owner_tags = { a = [] }"),
    ] {
        assert!(Policy::parse(&bad, Default::default()).is_err(), "{bad}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_scan_lists_what_is_billed_although_it_stays_and_a_running_failure_first() {
    let rig = Rig::new("");
    rig.order(failing("dead"));
    rig.order(failing("running").with_code("OSProvisioningTimedOut"));
    rig.order_ago(Order { public_ip: true, ..healthy("gone") }, TimeDelta::days(90));
    for id in [id(VMS, "gone"), id(NICS, "gone-nic")] {
        rig.world().remove(&id);
    }
    rig.world().conditions.create_ms = 1 << 30;
    rig.order_ago(healthy("stuck"), TimeDelta::hours(2));
    rig.order(healthy("under-way"));
    let scan = rig.engine.scanner.scan(&[group_id("fleet").parse().unwrap()], |_| true, |_, _| {}).await.unwrap();
    let seen = scan.findings.iter().map(|it| {
        format!("{} {} {}d {}", it.what, it.judged.verdict, (rig.now() - it.created.unwrap()).num_days(), it.running)
    });
    let expected = [
        "failed-machine keep 0d true",
        "failed-machine delete 0d false",
        "stuck-creation keep 0d false",
        "unattached-disk keep 90d false",
        "unattached-public-ip keep 90d false",
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
    assert_eq!((scan.totals.disks, scan.totals.disk_gib, scan.totals.public_ips), (4, 120, 1));
}

#[tokio::test(start_paused = true)]
async fn a_backtest_counts_what_holds_would_have_spared_and_delayed_inside_the_logs_limit() {
    let rig = Rig::new("");
    let at = |minute| TimeDelta::days(3) - minutes(minute);
    let elsewhere = Order { zone: Some("2".into()), ..healthy("elsewhere") };
    let orders = [
        (0, failing("a")),
        (1, failing("b")),
        (2, elsewhere),
        (3, healthy("lucky")),
        (4, failing("c")),
        (30, healthy("later")),
    ];
    for (minute, order) in orders.into_iter().chain([
        (40, rejected("q1")),
        (41, rejected("q2")),
        (90, failing("odd").with_code("Gremlins")),
    ]) {
        rig.order_ago(order, at(minute));
    }
    rig.order_ago(healthy("veteran"), TimeDelta::days(200));
    let update = rig.world().event("", &id(VMS, "veteran"), "write", rig.now() - at(5));
    rig.world().log_refusal(&update, &json!({ "code": "ZonalAllocationFailed" }));
    rig.add_fault(Fault { status: 429, retry_after: Some(40), times: Some(1), ..matching_all(&["eventtypes"]) });

    let (arm, scopes) = (rig.line.arm(rig.memory.clock), [format!("/subscriptions/{SUBSCRIPTION}").parse().unwrap()]);
    let tester = Backtester { arm: &arm, policy: &rig.engine.policy, days: 90 };
    let mut report = json!(tester.run(&scopes, |_| true, |_, _| {}).await.unwrap());
    let commonest = json!({ "class": "capacity", "code": "ZonalAllocationFailed", "location": "eastus", "size": "Standard_D8s_v5", "zone": "1", "failures": 3, "insideAHold": 1 });
    assert_eq!(report["byCause"].take()[0], commonest);
    let expected = json!({
        "days": 90, "failures": 6, "failuresInsideAHold": 2, "holds": 4, "successes": 3, "successesDelayed": 1, "otherWrites": 0,
        "otherWritesDelayed": 0, "failuresOfUnknownSize": 2, "byCause": null, "unclassified": { "Gremlins": 1 }, "unread": [],
    });
    assert_eq!((report, rig.throttled(), rig.writes().len()), (expected, 1, 0));

    rig.fault(&["eventtypes"], 403, "AuthorizationFailed", None);
    assert_eq!(Backtester { days: 2, ..tester }.run(&scopes, |_| true, |_, _| {}).await.unwrap().unread.len(), 2);
}
