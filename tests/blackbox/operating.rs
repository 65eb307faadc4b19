//! The commands with which an operator looks first, cleans once, and reviews afterwards.

use std::fs;

use crate::rig::*;

const TRICKY: &str = "a\nb\u{1b}[31m\u{9b}\u{202e}c";

fn is_inert(text: &str) -> bool {
    !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !text.contains("a\nb")
}

#[tokio::test]
async fn clean_shows_a_plan_needs_a_yes_and_obeys_the_janitor_that_it_is_told_of() {
    let (mut desk, sandbox) = Desk::with_sandbox("").await;
    sandbox.post("/sandbox/orders", &json!([failing("vm"), { "name": "works" }])).await;
    let unasked = desk.run(&["clean"]);
    assert!(unasked.code == 2 && unasked.err.contains("--yes") && unasked.out.contains("cannot know of a pause"));
    assert!(unasked.out.contains("NIC vm-nic") && !unasked.out.contains("works"));

    let elsewhere = Desk::new();
    let janitor = elsewhere.serve(&[]).await;
    janitor.post("/api/pause", &json!({ "why": "audit" })).await;
    let paused = desk.set("JANITOR_URL", &janitor.url).run(&["clean", "--yes"]);
    assert!(paused.code == 1 && paused.out.contains("audit"));
    assert!(
        desk.set("JANITOR_URL", NOWHERE)
            .run(&["clean", "--yes"])
            .err
            .contains("cannot tell whether deleting is paused")
    );
    assert_eq!(sandbox.get("/sandbox/report").await["writes"], 0);

    janitor.post("/api/resume", &json!({})).await;
    let cleaned = desk.set("JANITOR_URL", &janitor.url).run(&["clean", "--yes", "--json"]);
    assert_eq!((cleaned.code, cleaned.json()["endings"].as_array().unwrap().len()), (0, 3));
    assert!(
        cleaned.err.contains("vm_janitor::audit") && names(&sandbox).await.iter().all(|name| name.starts_with("works"))
    );

    sandbox.post("/sandbox/orders", &json!([{ "name": "slow", "failsWith": "InternalExecutionError" }])).await;
    let cut_short = desk.run(&["clean", "--yes", "--timeout", "1s"]);
    assert!(cut_short.err.contains("--timeout of 1s"));
    assert!(cut_short.code == 1 && cut_short.out.contains("Gone: 0 of 3") && cut_short.out.contains(&vm("slow")));
}

#[tokio::test]
async fn what_went_is_found_and_summed_up_and_its_tags_stay_text_everywhere() {
    let (mut desk, sandbox) = Desk::with_sandbox("pool_tag = \"pool\"").await;
    let order = |name, code| json!({ "name": name, "failsWith": code, "publicIp": true, "tags": { "pool": TRICKY } });
    let events = sandbox
        .post(
            "/sandbox/orders",
            &json!([order("api", "ZonalAllocationFailed"), order("late", "OSProvisioningTimedOut")]),
        )
        .await;
    let mut said = vec![desk.run(&["scan"]).ok(), desk.run(&["scan", "--json"]).ok()];
    assert!(
        said[0].contains("failed-machine, RUNNING")
            && said[0].contains("fleet/net/workers: 2")
            && said[0].contains("Next: ")
    );
    let janitor = desk.serve(&[]).await;
    janitor.post("/api/events", &events).await;
    janitor.settle().await;

    desk.set("JANITOR_URL", &janitor.url);
    let address = format!("{GROUP}/providers/Microsoft.Network/publicIPAddresses/api-ip");
    assert_eq!(desk.run(&["cases", &address, "--json"]).json()["resource"], vm("api"));
    assert!(desk.run(&["cases", "API-os"]).ok().starts_with(&vm("api")));
    let case = desk.run(&["cases", &address, "--json"]).json()["id"].as_str().unwrap().to_owned();
    assert_eq!(janitor.get(&format!("/api/cases?q={case}")).await["cases"][0]["id"], case);
    assert!(desk.run(&["cases", "--outcome", "deleted"]).err.contains("would-delete"));
    assert!(desk.run(&["scan", "fleet"]).err.contains("az group show"));
    let listed = |filters: &[&str]| {
        desk.run(&[&["cases", "--json"], filters].concat()).json()["cases"].as_array().unwrap().len()
    };
    assert_eq!(
        [
            listed(&["--since", "1h", "--outcome", "delete"]),
            listed(&["--scope", GROUP]),
            listed(&["--since", "2999-01-01"])
        ],
        [1, 2, 0]
    );
    assert!(desk.run(&["cases", "--since", "lately"]).err.contains("since must be like"));
    assert!(desk.run(&["summary"]).ok().contains("Freed: 8 vCPUs, 1 private address, 1 public IP, 30 GiB"));

    let audit: Vec<_> = desk.log().into_iter().filter(|line| line["target"] == "vm_janitor::audit").collect();
    let tags: Value = serde_json::from_str(audit[0]["tags"].as_str().unwrap()).unwrap();
    assert_eq!((&audit[0]["size"], tags), (&json!("Standard_D8s_v5"), json!({ "pool": TRICKY })));
    assert!(audit.iter().any(|line| line["address"].as_str().is_some_and(|address| address.starts_with("203.0.113."))));
    let commands = [&["backoffs"][..], &["backoffs", "--json"], &["cases", "late"], &["signals"]];
    said.extend(commands.map(|command| desk.run(command).ok()));
    said.extend([
        fs::read_to_string(desk.path("log")).unwrap(),
        janitor.get("/api/status").await.as_str().unwrap().into(),
    ]);
    assert_eq!(said.iter().find(|text| !is_inert(text)), None);
}

#[tokio::test]
async fn replay_takes_each_export_and_says_what_to_do_about_the_rest() {
    let mut desk = Desk::new();
    let janitor = desk.serve(&[]).await;
    desk.set("JANITOR_URL", &janitor.url);
    let (write, time) = ("Microsoft.Compute/virtualMachines/write", "2026-01-15T10:00:30.1234567Z");
    let record = json!({ "time": time, "resourceId": vm("a").to_uppercase(), "operationName": write.to_uppercase(), "resultType": "Failure" });
    let of_powershell = json!({
        "EventTimestamp": "/Date(1768471230123)/", "ResourceId": vm("b"), "Status": "Failed",
        "OperationName": "Create or Update Virtual Machine", "Authorization": { "Action": write },
    });
    let row = json!({ "TimeGenerated": "2026-01-15T10:00:30", "_ResourceId": vm("c"), "ResourceId": "", "OperationNameValue": write, "ActivityStatusValue": "Failure" });
    let columns: Vec<_> = row.as_object().unwrap().keys().map(|name| json!({ "name": name })).collect();
    let table =
        json!({ "tables": [{ "columns": columns, "rows": [row.as_object().unwrap().values().collect::<Vec<_>>()] }] });
    let dense = json!({ "eventType": "Microsoft.Resources.ResourceWriteFailure", "subject": vm("d"), "data": { "more": vec![json!([]); 400] } });
    let cut = &record.to_string()[..40];
    let utf16 = |text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let files: [(Vec<u8>, usize, &str); 15] = [
        (json!({ "records": [record, record] }).to_string().into(), 2, ""),
        (format!("{record}\r\n{cut}\r\n{record}\r\n{cut}").into(), 2, "from line 4"),
        (format!("[\n  {record},\n  {cut}").into(), 1, "cut short, from line 3"),
        (format!("{{ \"records\": [{record}, {cut}").into(), 1, "cut short"),
        (format!("WARNING: old, and to be removed\n[\n  {record}\n]").into(), 1, "from line 1"),
        (format!("\u{feff}[{record}]\r\n\u{feff}[{record}]").into(), 2, ""),
        ("TimeGenerated [UTC]\tOperationNameValue\n1\t2".into(), 0, "not JSON or JSON Lines"),
        (b"\x1f\x8b\x08".into(), 0, "not JSON or JSON Lines"),
        ("\n".into(), 0, "it is empty"),
        (utf16(format!("{of_powershell:#}")), 1, ""),
        (json!([row]).to_string().into(), 1, ""),
        (table.to_string().into(), 1, ""),
        (json!(vec![dense; 300]).to_string().into(), 300, ""),
        ("Correlation id,Operation name,Status\n1,\"{}\",Failed".into(), 0, "not JSON or JSON Lines"),
        (b"Obj\x01\x04".into(), 0, "not JSON or JSON Lines"),
    ];
    for (bytes, accepted, complaint) in files {
        fs::write(desk.path("export"), bytes).unwrap();
        let ran = desk.run(&["replay", "export", "--json"]);
        assert_eq!(
            (&ran.json()["accepted"], ran.code),
            (&json!(accepted), i32::from(!complaint.is_empty())),
            "{}",
            ran.out
        );
        assert!(ran.out.contains(complaint), "{}", ran.out);
    }
}

#[test]
fn backtest_and_clean_have_something_to_show_in_the_sandbox() {
    let desk = Desk::new();
    assert!(
        desk.run(&["backtest", "--sandbox"])
            .ok()
            .contains("Failed creations: 12. Inside a hold, and so avoidable: 10.")
    );
    assert_eq!(desk.run(&["backtest", "--sandbox", "--days", "91"]).code, 2);
    assert!(desk.run(&["clean", "--sandbox", "--yes"]).ok().contains("Gone: 2 of 2."));
    assert!(desk.run(&["clean", "--sandbox", "--yes"]).ok().contains("Nothing goes."));
}
