//! A mistake never releases a brake, or passes for a clean bill.

use reqwest::Method;

use crate::rig::*;

#[tokio::test]
async fn only_an_empty_resume_lifts_every_pause() {
    let (desk, _sandbox) = Desk::with_sandbox("").await;
    let janitor = desk.serve(&[]).await;
    janitor.post("/api/pause", &json!({})).await;
    let resume = |query: &str, body: &str| {
        answer(janitor.request(Method::POST, &format!("/api/resume{query}")).body(body.to_owned()))
    };
    let cut = format!(r#"{{"scope": "{GROUP}""#);
    for body in [&cut, r#"{"scopes": ["a"]}"#, r#"{"scope": null}"#, r#"{"scope": ""}"#, "scope=a", "[]", "null"] {
        assert_eq!(resume("", body).await.0, 400, "{body}");
    }
    assert_eq!(resume("?scope=a", "").await.0, 400);
    assert_eq!(janitor.get("/api/health").await["paused"], true);
    assert_eq!(resume("?code=key", "\n").await, (200, json!({ "paused": false })));
}

#[tokio::test]
async fn a_group_that_does_not_exist_is_named() {
    let (mut desk, sandbox) = Desk::with_sandbox("").await;
    let (subscription, missing) = (GROUP.split("/resourceGroups").next().unwrap(), format!("{GROUP}x"));
    let policy = format!("[[scope]]\npath = {subscription:?}\n[[scope]]\npath = {missing:?}\nmode = \"ignore\"");
    desk.set("JANITOR_POLICY_TOML", &policy);
    conditions(&sandbox, json!({ "missingGroups": [missing] })).await;
    let janitor = desk.serve(&[]).await;
    desk.set("JANITOR_URL", &janitor.url);
    for command in [&["scan"][..], &["backtest"], &["clean", "--yes"]] {
        let ran = desk.run(&[command, &[&missing]].concat());
        assert!(ran.code == 2 && ran.err.contains("does not exist"), "{command:?}: {}", ran.err);
    }
    assert!(desk.run(&["doctor"]).out.contains("protects nothing"));

    conditions(&sandbox, json!({ "missingGroups": [GROUP] })).await;
    assert!(desk.run(&["pause", "--scope", GROUP]).err.contains("does not exist, so nothing was paused"));
    conditions(&sandbox, json!({ "faults": [{ "matching": ["GET"], "status": 500 }] })).await;
    let unchecked = desk.run(&["pause", "--scope", GROUP]);
    assert!(unchecked.code == 0 && unchecked.err.contains("could not be asked") && unchecked.out.contains("Paused"));
}
