//! The janitor as schedulers and people meet it: questions, reports, lesser keys, pauses, webhooks and chats.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Path, response::Redirect, routing::post};

use crate::rig::*;

fn candidate(zone: u8) -> Value {
    json!({ "subscription": SUBSCRIPTION, "location": "East US", "size": "d8s_v5", "zone": zone })
}

fn stock_out(zone: &str) -> Value {
    let error = json!({ "error": { "code": "ZonalAllocationFailed", "message": "PRIVATE" } });
    json!({ "resource": vm("vm"), "location": "eastus", "size": "D8s_v5", "zone": zone, "priority": "regular", "error": error })
}

#[tokio::test]
async fn a_person_chooses_clears_and_pauses_from_the_command_line() {
    let (mut desk, _sandbox) = Desk::with_sandbox("").await;
    let janitor = desk.serve(&[]).await;
    desk.set("JANITOR_URL", &janitor.url);
    let key = janitor.post("/api/failures", &stock_out("eastus-1")).await["backoffs"][0]["key"].clone();
    fs::write(desk.path("both.json"), format!("\u{feff}{}", json!([candidate(1), candidate(2)]))).unwrap();
    let chosen = desk.run(&["choose", "both.json"]).ok();
    assert!(chosen.contains("held") && chosen.ends_with("Best: 1\n"), "{chosen}");
    let only_the_held = json!({ "candidates": [candidate(1)] }).to_string();
    assert_eq!(Ran::of(&mut desk.command(&["choose"]), only_the_held.as_bytes()).code, 1);
    let vague = desk.run(&["check", "--subscription", SUBSCRIPTION, "--size", "D8s_v5"]);
    assert!(vague.code == 0 && vague.err.contains("warning: It has no location"));

    let key = key.as_str().unwrap();
    assert!(desk.run(&["backoffs", "--json"]).ok().contains(key));
    desk.run(&["backoffs", "clear", key]).ok();
    assert!(desk.run(&["backoffs", "clear", key]).err.contains("no backoff of that key"));
    assert_eq!(desk.run(&["choose", "both.json", "--json"]).json()["best"], 0);

    assert!(desk.run(&["pause", "--scope", &format!("{GROUP}-typo")]).err.contains("nothing was paused"));
    desk.run(&["pause", "--scope", GROUP, "--why", "<b>audit</b>"]).ok();
    let page = janitor.get("/api/status").await.to_string();
    assert!(page.contains("audit") && !page.contains("<b>audit"));
    for shown in
        [desk.run(&["doctor"]).out, desk.run(&["explain", &vm("vm")]).out, janitor.get("/api/health").await.to_string()]
    {
        assert!(shown.contains("audit"), "{shown}");
    }
    assert_eq!(desk.run(&["resume", "--json"]).json(), json!({ "paused": false }));
    assert!(!json!(desk.log()).to_string().contains("PRIVATE"));
}

#[tokio::test]
async fn a_mistake_in_a_question_or_a_report_is_named() {
    let (desk, _sandbox) = Desk::with_sandbox("").await;
    let janitor = desk.serve(&[]).await;
    let with = |mut body: Value, name: &str, value: Value| {
        body[name] = value;
        body
    };
    let choosing = |second: Value| json!({ "candidates": [candidate(1), second] });
    for (route, body, cause) in [
        ("choose", choosing(with(candidate(2), "count", json!(0))), "candidate 1: count"),
        ("choose", choosing(with(candidate(2), "sise", json!("x"))), "candidate 1: unknown field `sise`"),
        ("choose", choosing(with(candidate(2), "reserved", json!("maybe"))), "true or false"),
        ("choose", json!({ "candidates": vec![candidate(1); 201] }), "the limit is 200"),
        ("failures", with(stock_out("1"), "error", Value::Null), "error is missing"),
        ("failures", with(stock_out("1"), "resource", json!("vm")), "resource id"),
        ("failures", with(stock_out("1"), "pool", json!(format!("{GROUP}2"))), "those of the resource"),
        ("backoffs/clear", json!({}), "missing field `key`"),
    ] {
        let (status, reply) = janitor.call(Method::POST, &format!("/api/{route}"), &body).await;
        assert!(status == 400 && reply["error"].as_str().unwrap().contains(cause), "{cause}: {reply}");
    }
    assert_eq!(
        janitor.post("/api/choose", &json!({ "candidates": [] })).await,
        json!({ "candidates": [], "best": null })
    );
    assert_eq!(janitor.get("/api/backoffs").await["backoffs"], json!([]));
}

#[tokio::test]
async fn each_key_and_each_functions_routes_can_do_only_their_own() {
    let (mut desk, _sandbox) = Desk::with_sandbox("").await;
    assert!(desk.set("JANITOR_READ_KEY", "read").run(&["serve"]).err.contains("need JANITOR_API_KEY"));
    assert!(desk.set("JANITOR_API_KEY", "read").run(&["serve"]).err.contains("must all differ"));
    let janitor = desk.set("JANITOR_API_KEY", "all").set("JANITOR_AGENT_KEY", "agent").serve(&[]).await;
    let reads = "backoffs cases cases/{id} check choose explain health ledger metrics names pools status summary";
    for (key, prefix, expected) in [
        ("read", "/api/", reads.to_owned()),
        ("all", "/api/answers/", reads.to_owned()),
        ("agent", "/api/", reads.replace("status", "roster status")),
        ("all", "/api/agent/", reads.replace("status", "roster status")),
    ] {
        let mut allowed = Vec::new();
        for path in read_json(repository("docs/openapi.json"))["paths"].as_object().unwrap().keys() {
            // No route takes this method, so 405 says that the request got as far as one.
            let request =
                janitor.request(Method::DELETE, &path.replace("/api/", prefix)).header("x-functions-key", key);
            allowed.extend((answer(request).await.0 == 405).then(|| path.replace("/api/", "")));
        }
        allowed.sort();
        assert_eq!(allowed.join(" "), expected, "{key} {prefix}");
    }
    desk.run(&["pause", "--url", &janitor.url, "--why", "a secret plan"]).ok();
    assert_eq!(janitor.get("/api/health").await.get("pauses"), None);
    desk.set("JANITOR_API_KEY", "").set("JANITOR_URL", &format!("{}/api/agent", janitor.url));
    desk.run(&["backoffs"]).ok();
    assert!(desk.run(&["resume"]).err.contains("may not"));
}

#[tokio::test]
async fn chats_get_text_as_text_and_no_url_is_logged_or_followed_elsewhere() {
    let taken = Arc::new(Mutex::new(Vec::<(String, Value)>::new()));
    let (listener, keep) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), taken.clone());
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let take =
        async move |Path(name), body: String| keep.lock().unwrap().push((name, serde_json::from_str(&body).unwrap()));
    let routes =
        Router::new().route("/moved", post(async || Redirect::temporary("/elsewhere"))).route("/{name}", post(take));
    tokio::spawn(axum::serve(listener, routes).into_future());

    let (mut desk, sandbox) = Desk::with_sandbox("pool_tag = \"pool\"").await;
    let refused = desk.set("JANITOR_SLACK_URL", "http://hooks.example/SECRET").run(&["serve"]).err;
    assert!(refused.contains("JANITOR_SLACK_URL: expected https") && !refused.contains("SECRET"));
    for (setting, name) in [("SLACK", "slack"), ("TEAMS", "teams"), ("WEBHOOK", "moved")] {
        desk.set(&format!("JANITOR_{setting}_URL"), &format!("{origin}/{name}?sig=SECRET"));
    }
    let janitor = desk.serve(&[]).await;
    let order = json!([{ "name": "vm", "failsWith": "ImageNotFound", "tags": { "pool": "<!channel> [a](b)" } }]);
    janitor.post("/api/events", &sandbox.post("/sandbox/orders", &order).await).await;
    until("both messages", async || (taken.lock().unwrap().len() == 2).then_some(())).await;
    let body = |wanted: &str| taken.lock().unwrap().iter().find(|(name, _)| name == wanted).unwrap().1.clone();
    assert!(body("slack")["mrkdwn"] == false && body("slack")["text"].as_str().unwrap().contains("&lt;!channel&gt;"));
    let run = &body("teams")["attachments"][0]["content"]["body"][1]["inlines"][0];
    assert!(run["type"] == "TextRun" && run["text"].as_str().unwrap().contains("<!channel> [a](b)"));

    let (metrics, doctor) = (janitor.get("/api/metrics").await, janitor.get("/api/doctor").await);
    for line in ["sink_up{sink=\"JANITOR_WEBHOOK_URL\"} 0", "sink_up{sink=\"JANITOR_SLACK_URL\"} 1", "needing_person 1"]
    {
        assert!(metrics.as_str().unwrap().contains(line), "{line}");
    }
    assert!(doctor["ok"] == false && doctor.to_string().contains("307"));
    assert!(desk.log().iter().any(|line| line["needsPerson"] == true));
    assert!(!json!([doctor, desk.log()]).to_string().contains("SECRET") && taken.lock().unwrap().len() == 2);
}
