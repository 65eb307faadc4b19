//! The canary, with each link of the chain broken in turn.

use std::process::{Command, Stdio};

use crate::rig::*;

const GPUS: &str = "Standard NCASv3_T4 Family";

/// A janitor that gets the sandbox's events, in a subscription that has no quota for GPUs.
async fn watched(scope_keys: &str, changes: Value) -> (Desk, Server, Server) {
    let (mut desk, sandbox) = Desk::with_sandbox(scope_keys).await;
    let janitor = desk.serve(&[]).await;
    let mut all = json!({ "quotas": { GPUS: [0, 0] }, "eventUrl": format!("{}/api/events", janitor.url) });
    all.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    conditions(&sandbox, all).await;
    desk.set("JANITOR_URL", &janitor.url);
    (desk, sandbox, janitor)
}

/// The names of the findings that have this result.
fn those(report: &Value, result: &str) -> Vec<String> {
    let findings = report["findings"].as_array().unwrap().iter().filter(|it| it["result"] == result);
    findings.map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

/// Runs it, and checks that it has left nothing.
async fn refuted((desk, sandbox, janitor): &(Desk, Server, Server), timeout: &str) -> Vec<String> {
    let before = names(sandbox).await;
    let ran = desk.run(&["canary", "fleet", "--yes", "--json", "--timeout", timeout]);
    assert_eq!((names(sandbox).await, janitor.get("/api/backoffs").await), (before, json!({ "backoffs": [] })));
    assert!(!["00000000", "fleet", "vm-janitor-canary"].iter().any(|name| ran.out.contains(name)), "{}", ran.out);
    let refuted = those(&ran.json(), "refuted");
    assert_eq!(ran.code, i32::from(!refuted.is_empty()));
    refuted
}

#[test]
fn in_the_sandbox_it_needs_a_yes_and_then_confirms_the_whole_chain() {
    let desk = Desk::new();
    let unasked = desk.run(&["canary", "--sandbox"]);
    assert!(unasked.code == 2 && unasked.err.contains("has no quota in eastus") && unasked.err.contains("--yes"));
    let ran = desk.run(&["canary", "--sandbox", "--yes", "--json"]);
    let confirmed = those(&ran.json(), "confirmed");
    assert_eq!(
        confirmed[..11],
        [
            "rejection",
            "event",
            "cause",
            "signal",
            "nic",
            "new-nic",
            "nic-age",
            "log-filter",
            "log-refusal",
            "group",
            "doctor"
        ]
    );
    assert!(ran.json()["findings"][3]["seconds"].is_number() && ran.code == 0);
}

#[tokio::test]
async fn a_lost_event_is_named() {
    assert_eq!(refuted(&watched("", json!({ "eventUrl": null })).await, "1s").await, ["event"]);
}

#[tokio::test]
async fn a_log_that_never_shows_the_cause_is_named() {
    assert_eq!(refuted(&watched("", json!({ "logLagMs": 3_600_000 })).await, "4m").await, ["cause"]);
}

#[tokio::test]
async fn a_signal_queue_that_takes_nothing_is_named() {
    let rig = watched("", json!({})).await;
    let file = rig.0.path(".local/share/vm-janitor/janitor.sqlite");
    let refuse = "CREATE TRIGGER full BEFORE INSERT ON messages WHEN NEW.queue = 'backoff-signals'
                  BEGIN SELECT RAISE(ABORT, 'full'); END";
    rusqlite::Connection::open(file).unwrap().execute_batch(refuse).unwrap();
    assert_eq!(refuted(&rig, "15s").await, ["signal"]);
}

#[tokio::test]
async fn a_nic_that_no_name_leads_to_is_named() {
    assert_eq!(refuted(&watched("nic_names = [\"{vm}-if\"]", json!({})).await, "4m").await, ["nic"]);
}

#[tokio::test]
async fn assumptions_that_azure_does_not_bear_out_are_refuted() {
    let rig = watched("", json!({ "logRefusesStatus": true, "failureAssignsMac": true })).await;
    rig.1.post("/sandbox/orders", &json!([failing("earlier")])).await;
    assert_eq!(refuted(&rig, "4m").await, ["log-filter", "failed-nic"]);
}

#[tokio::test]
async fn a_vm_that_is_accepted_after_all_goes_at_once() {
    assert_eq!(refuted(&watched("", json!({ "waivesQuotas": true })).await, "4m").await, ["rejection"]);
}

#[tokio::test]
async fn it_tidies_up_after_ctrl_c_and_the_next_run_does_after_a_kill() {
    let rig = watched("", json!({ "eventUrl": null })).await;
    let (desk, sandbox, _) = &rig;
    sandbox.post("/sandbox/orders", &json!([{ "name": "vm-janitor-canary-untagged" }])).await;
    let others = names(sandbox).await;
    for (signal, left) in [("-INT", 0), ("-KILL", 2)] {
        let mut canary = Process(desk.command(&["canary", GROUP, "--yes"]).stderr(Stdio::null()).spawn().unwrap());
        until("the NIC", async || (names(sandbox).await.len() == others.len() + 2).then_some(())).await;
        Ran::of(Command::new("sh").args(["-c", &format!("kill {signal} {}", canary.0.id())]), b"").ok();
        assert!(!canary.0.wait().unwrap().success());
        assert_eq!(names(sandbox).await.len(), others.len() + left);
    }
    assert!(desk.run(&["canary", GROUP, "--yes", "--timeout", "1s"]).err.contains("which an earlier run left"));
    assert_eq!(names(sandbox).await, others);
}
