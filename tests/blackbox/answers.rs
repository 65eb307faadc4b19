//! What the on-call engineer and the manager ask, with names as they have them.

use std::sync::{Arc, Mutex};

use axum::extract::RawQuery;

use crate::rig::*;

#[tokio::test]
async fn explain_says_why_a_pool_does_not_grow_and_a_short_id_ends_its_hold() {
    let (mut desk, sandbox) = Desk::with_sandbox("").await;
    let order = json!({ "name": "pool", "instances": 2, "zone": "2", "failsWith": "ZonalAllocationFailed" });
    let events = sandbox.post("/sandbox/orders", &json!([order])).await;
    let janitor = desk.serve(&[]).await;
    janitor.post("/api/events", &events).await;
    janitor.settle().await;

    desk.set("JANITOR_URL", &janitor.url).set("JANITOR_POLICY_TOML", "");
    let said = desk.run(&["explain", "pool"]).ok();
    let correlation = events[0]["data"]["correlationId"].as_str().unwrap();
    for words in ["zone 2", "ZonalAllocationFailed", correlation, "az monitor activity-log list", "Verdict on"] {
        assert!(said.contains(words), "{words}: {said}");
    }
    assert_eq!(desk.run(&["check", "--pool", "pool", "--zone", "2"]).code, 1);

    let listed = desk.run(&["backoffs"]).ok();
    let short_id = listed.lines().nth(1).unwrap().split_whitespace().next().unwrap();
    desk.run(&["backoffs", "clear", short_id]).ok();
    assert_eq!(desk.run(&["check", "--pool", "pool", "--zone", "2"]).code, 0);
}

#[tokio::test]
async fn a_name_or_an_address_will_do_and_one_that_fits_several_lists_them() {
    let (mut desk, sandbox) = Desk::with_sandbox("").await;
    desk.set("JANITOR_POLICY_TOML", &format!("[[scope]]\npath = \"/subscriptions/{SUBSCRIPTION}\""));
    let orders = json!([failing("api"), { "name": "twin" }, { "name": "twin", "group": "staging" }]);
    sandbox.post("/sandbox/orders", &orders).await;
    let address = format!("https://portal.azure.com/#@example.com/resource{}/overview", vm("api"));
    for typed in ["API", &address] {
        assert_eq!(desk.run(&["explain", typed, "--json"]).json()["resource"], vm("api"));
    }
    let twins = desk.run(&["explain", "twin"]);
    assert!(twins.code == 2 && twins.err.contains(&vm("twin")) && twins.err.contains("/staging/"), "{}", twins.err);
    assert_eq!(desk.run(&["scan", SUBSCRIPTION, "--json"]).json()["findings"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn clean_plans_around_a_lock_and_a_blocked_case_is_tried_again_at_once() {
    let (mut desk, sandbox) = Desk::with_sandbox("").await;
    conditions(&sandbox, json!({ "locks": [vm("locked")] })).await;
    let events = sandbox.post("/sandbox/orders", &json!([failing("locked"), failing("free")])).await;
    let plan = desk.run(&["clean", "--dry-run"]).ok();
    let (stays, goes) = plan.split_once("GOES").unwrap();
    assert!(
        stays.contains("[locked]") && !goes.contains("locked") && goes.contains("It would free: 8 vCPUs"),
        "{plan}"
    );
    assert_eq!(sandbox.get("/sandbox/report").await["writes"], 0);

    let janitor = desk.serve(&[]).await;
    janitor.post("/api/events", &events).await;
    janitor.settle().await;
    assert_eq!(janitor.get("/api/cases?state=blocked").await["cases"][0]["resource"], vm("locked"));
    conditions(&sandbox, json!({ "locks": [] })).await;
    desk.set("JANITOR_URL", &janitor.url).run(&["cases", "locked", "--retry"]).ok();
    until_empty(&sandbox).await;
}

/// It has one price, of an address. Gives its URL, and the queries that it has had.
async fn price_list() -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, asked) =
        (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let (url, queries) = (format!("http://{}", listener.local_addr().unwrap()), asked.clone());
    let answer = axum::routing::get(async move |RawQuery(query): RawQuery| {
        queries.lock().unwrap().extend(query);
        let line = |meter| json!({ "retailPrice": 0.005, "unitOfMeasure": "1 Hour", "armRegionName": "eastus", "meterName": meter, "type": "Consumption" });
        axum::Json(json!({ "Items": [line("Standard IPv4 Static Public IP")], "NextPageLink": null }))
    });
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/api/retail/prices", answer)).into_future());
    (url, asked)
}

#[tokio::test(flavor = "multi_thread")]
async fn prices_are_asked_for_only_with_the_flag_and_an_unknown_one_is_never_zero() {
    let ((mut desk, sandbox), (url, asked)) = (Desk::with_sandbox("").await, price_list().await);
    let order = |n| json!({ "name": format!("vm{n}"), "failsWith": "ZonalAllocationFailed", "publicIp": true });
    let events = sandbox.post("/sandbox/orders", &(0..20).map(order).collect()).await;
    let plain = desk.set("JANITOR_PRICES_ENDPOINT", &url).run(&["scan"]).ok();
    assert!(asked.lock().unwrap().is_empty() && !plain.contains('$'));
    assert!(plain.lines().count() < 40 && plain.lines().all(|line| line.chars().count() <= 100), "{plain}");

    let bill = json!({ "usdPerMonth": 73.0, "unknown": 20 });
    assert_eq!(desk.run(&["scan", "--prices", "--json"]).json()["price"], bill);
    assert_eq!(asked.lock().unwrap().len(), 2, "one for the disks, and one for the addresses");
    let janitor = desk.serve(&[]).await;
    janitor.post("/api/events", &events).await;
    janitor.settle().await;
    for command in ["summary", "ledger"] {
        let said = desk.set("JANITOR_URL", &janitor.url).run(&[command, "--prices"]).ok();
        assert!(said.contains("$73.00 a month, and 20 unknown"), "{said}");
    }
    let unread = desk.set("JANITOR_PRICES_ENDPOINT", NOWHERE).run(&["summary", "--prices"]);
    assert!(unread.out.contains("unknown") && !unread.out.contains('$') && unread.err.contains("could not be read"));
}

#[test]
fn a_commands_help_has_only_the_settings_that_it_uses() {
    let has = |words: &[&str], flag| Desk::new().run(&[words, &["--help"]].concat()).ok().contains(flag);
    assert!(has(&[], "--signal-queues") && has(&["serve"], "--signal-queues") && !has(&["pause"], "--signal-queues"));
    assert!(has(&["scan"], "--policy-file") && !has(&["backoffs", "clear"], "--policy-file"));
}
