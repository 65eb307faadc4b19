//! `serve`: starting, stopping, dying, and what it lets out.

use std::{fs, process::Command};

use crate::rig::*;

#[test]
fn a_bad_setting_stops_start_up_with_one_line_that_names_it() {
    for (name, value, cause) in [
        ("JANITOR_POLICY_TOML", "[timing]\npol = \"5s\"", "line 2: unknown field `pol`"),
        ("JANITOR_POLICY_FILE", "missing.toml", "missing.toml"),
        ("JANITOR_STATE_DIR", "/dev/null/state", "JANITOR_STATE_DIR"),
        ("JANITOR_LISTEN", "0.0.0.0:0", "JANITOR_API_KEY"),
        ("JANITOR_LISTEN", "7071", "JANITOR_LISTEN"),
        ("JANITOR_ARM_ENDPOINT", "http://arm.invalid", "only on loopback"),
        ("JANITOR_SIGNAL_QUEUES", "good,Bad_Name", "Bad_Name"),
        ("JANITOR_CREDENTIAL", "imds", "azure-cli"),
        ("AZURE_ENABLE_FORCE_DELETE", "maybe", "AZURE_ENABLE_FORCE_DELETE"),
        ("FUNCTIONS_CUSTOMHANDLER_PORT", "0", "AzureWebJobsStorage"),
        ("AzureWebJobsStorage", "AccountName=acme;AccountKey=hunter2!", "AzureWebJobsStorage is malformed"),
    ] {
        let ran = Desk::new().set(name, value).run(&["serve"]);
        assert!(ran.code == 2 && ran.err.lines().count() == 1 && ran.err.contains(cause), "{name}: {}", ran.err);
        assert!(!ran.err.contains("hunter2"));
    }
}

#[tokio::test]
async fn after_kill_9_a_restart_finishes_the_work_and_sigterm_ends_cleanly() {
    let (desk, sandbox) = Desk::with_sandbox("").await;
    conditions(&sandbox, json!({ "deleteMs": 1500 })).await;
    let first = desk.serve(&[]).await;
    let order = json!([{ "name": "vm", "nic": "unguessable", "publicIp": true, "failsWith": "AllocationFailed" }]);
    first.post("/api/events", &sandbox.post("/sandbox/orders", &order).await).await;
    until("the VM's delete", async || (sandbox.get("/sandbox/report").await["writes"] != 0).then_some(())).await;
    drop(first);
    let mut second = desk.serve(&[]).await;
    until_empty(&sandbox).await;
    Command::new("sh").args(["-c", &format!("kill -TERM {}", second.process.0.id())]).status().unwrap();
    assert_eq!(second.process.0.wait().unwrap().code(), Some(0));
    assert_eq!(desk.log().last().unwrap()["message"], "stopped");
}

#[tokio::test]
async fn every_delete_is_audited_and_no_secret_is_logged_at_any_level() {
    let (mut desk, sandbox) = Desk::with_sandbox("").await;
    let janitor =
        desk.set("RUST_LOG", "trace,azure_core=trace").set("IDENTITY_HEADER", "identity-secret").serve(&[]).await;
    let mut events = sandbox.post("/sandbox/orders", &json!([failing("vm")])).await;
    events[0]["data"]["claims"] = json!({ "name": "private-claim" });
    let case = janitor.post("/api/events", &events).await["cases"][0].clone();
    let path = format!("/api/cases/{}", case.as_str().unwrap());
    let in_flight = until("a delete", async || {
        Some(janitor.get(&path).await.to_string()).filter(|case| case.contains("\"delete\""))
    })
    .await;
    janitor.settle().await;

    let said = format!("{}{in_flight}{:?}", fs::read_to_string(desk.path("log")).unwrap(), desk.signals(&[]));
    for secret in ["sandbox-token", "identity-secret", "sandbox-signature", "private-claim"] {
        assert!(!said.contains(secret), "{secret}");
    }
    let audit: Vec<_> = desk
        .log()
        .into_iter()
        .filter(|line| line["target"] == "vm_janitor::audit" && line["answer"] == "accepted")
        .collect();
    assert_eq!(
        (audit.len(), &audit[0]["resource"], &audit[0]["reason"]),
        (3, &json!(vm("vm")), &json!("failed-creation"))
    );
    assert!(audit[0]["facts"].as_str().unwrap().contains("ZonalAllocationFailed"));
    assert!(audit.iter().all(|line| line["case"] == case && line["span"]["id"] == case));
    let metrics = janitor.get("/api/metrics").await;
    assert!(
        metrics.as_str().unwrap().contains("janitor_decisions_total{outcome=\"gone\",reason=\"deleted\"} 3"),
        "{metrics}"
    );
}

#[tokio::test]
async fn the_sandbox_takes_an_old_sample_as_happening_now_and_keeps_its_state() {
    let desk = Desk::new();
    let janitor = desk.serve(&["--sandbox"]).await;
    let case =
        janitor.post("/api/events", &read_json(repository("examples/events/quota.json"))).await["cases"][0].clone();
    janitor.settle().await;
    drop(janitor);
    assert!(
        desk.log()
            .iter()
            .any(|line| line["outcome"] == "gone" && line["message"].as_str().unwrap().starts_with("NIC batch-7-nic"))
    );

    let _restarted = desk.serve(&["--sandbox"]).await;
    assert_eq!(desk.run(&["cases", "--sandbox", "--json"]).json()["cases"][0]["id"], case);
    assert_eq!(
        desk.run(&[
            "explain",
            "--sandbox",
            &format!("{GROUP}/providers/Microsoft.Network/networkInterfaces/batch-7-nic")
        ])
        .code,
        1
    );
    assert!(desk.signals(&[]).is_empty(), "the sandbox's state is its own");
    assert_eq!(desk.signals(&["--sandbox", "--peek"])[0]["data"]["class"], "quota");
    assert_eq!((desk.signals(&["--sandbox"]).len(), desk.signals(&["--sandbox"]).len()), (1, 0));
}

#[tokio::test]
#[ignore = "needs curl"]
async fn the_printed_curl_lines_work_as_printed() {
    let desk = Desk::new();
    let janitor = desk.serve(&["--sandbox"]).await;
    let out = Ran::of(Command::new("sh").args(["-e", "out"]).current_dir(desk.folder.path()), b"").ok();
    assert_eq!(out.matches("\"accepted\":1").count(), 5);
    janitor.settle().await;
    assert_eq!(desk.signals(&["--sandbox"]).len(), 5);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn bodies_made_to_swell_are_refused_under_a_memory_cap() {
    let mut desk = Desk::new();
    crate::deploy::script(&desk.path("capped"), &format!("#!/bin/sh\nulimit -d 131072 && exec '{BINARY}' \"$@\"\n"));
    desk.binary = desk.path("capped");
    let janitor = desk.set("TOKIO_WORKER_THREADS", "2").serve(&[]).await;
    let many = |item: &str| format!("[{}0]", format!("{item},").repeat(2_000_000 / (item.len() + 1)));
    for body in [many("{\"\":0}"), many("[0]"), many("0"), "[".repeat(2_000_000), " ".repeat(2_100_000)] {
        assert_eq!(answer(janitor.request(Method::POST, "/api/events").body(body.clone())).await.0, 413);
        assert_eq!(
            answer(janitor.request(Method::POST, "/intake").body(format!("{{\"Data\":{{\"event\":{body}}}}}"))).await.0,
            200
        );
    }
    assert_eq!(janitor.get("/api/health").await["status"], "ok");
}

#[tokio::test]
async fn stalled_uploads_end_with_408_and_hold_up_no_event() {
    use std::io::{Read, Write};

    let (desk, sandbox) = Desk::with_sandbox("").await;
    let janitor = desk.serve(&[]).await;
    let stall = |_| {
        let mut connection = std::net::TcpStream::connect(janitor.url.trim_start_matches("http://")).unwrap();
        connection.write_all(b"POST /api/events HTTP/1.1\r\nHost: a\r\nContent-Length: 2000000\r\n\r\n").unwrap();
        connection.write_all(&[b' '; 70_000]).unwrap();
        connection
    };
    let stalled: Vec<_> = (0..20).map(stall).collect();
    janitor.post("/api/events", &sandbox.post("/sandbox/orders", &json!([failing("vm")])).await).await;
    stalled[19].set_nonblocking(true).unwrap();
    assert!(stalled[19].peek(&mut [0]).is_err(), "the event was answered first");
    stalled[19].set_nonblocking(false).unwrap();
    for mut connection in stalled {
        let mut answer = [0; 12];
        connection.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"HTTP/1.1 408");
    }
}
