//! The commands, as an operator types them.

use std::{fs, path::Path, process::Command};

use crate::rig::*;

#[test]
fn the_demo_tells_every_story_whatever_the_settings() {
    let out =
        Desk::new().set("JANITOR_POLICY_TOML", "nonsense").set("AzureWebJobsStorage", "nonsense").run(&["demo"]).ok();
    let has = |words: &[&str]| {
        assert!(out.lines().any(|line| words.iter().all(|word| line.contains(word))), "{words:?} in {out}")
    };
    has(&["gone", "instance workers/3"]);
    has(&["wait", "batch-7-nic", "nic-reserved"]);
    has(&["gone", "batch-7-nic"]);
    has(&["keep", "VM ledger", "failed-later"]);
    has(&["quota", "10m", "usages", "standardESv5Family"]);
    has(&["gone", "trainer548_z1"]);
    has(&["gone", "trainer-nsg"]);
    has(&["gone", "instance aks-general-vmss/3"]);
    let firsts: Vec<_> = out.split("WHY\n").skip(1).map(|story| story.split_whitespace().nth(1).unwrap()).collect();
    assert_eq!(firsts, ["signal"; 5]);
    assert!(!out.contains("no-signal") && !out.lines().any(|line| line.contains("keep") && line.contains("not exist")));
    has(&["zone 2? hold"]);
    has(&["zone 1? go"]);
}

#[tokio::test]
async fn a_newcomer_scans_reports_and_then_deletes() {
    let desk = Desk::new();
    let scan = desk.run(&["scan", "--sandbox", "--write-policy", "janitor.toml"]).ok();
    assert!(
        scan.contains("vCPUs of eastus standardDSv5Family: 32")
            && scan.ends_with(&fs::read_to_string(desk.path("janitor.toml")).unwrap())
    );
    assert_eq!(
        desk.run(&["scan", "--sandbox", "--write-policy", "janitor.toml"]).code,
        2,
        "a policy is never overwritten"
    );

    let janitor = desk.serve(&["--sandbox", "--policy-file", "janitor.toml"]).await;
    desk.run(&["replay", "--sandbox", "--wait", repository("examples/events").to_str().unwrap()]).ok();
    let page = janitor.get("/api/status").await.to_string();
    assert!(page.contains(env!("CARGO_PKG_VERSION")));
    assert!(desk.run(&["doctor", "--sandbox"]).out.contains(env!("CARGO_PKG_VERSION")));
    assert!(page.find("Would have been deleted").unwrap() < page.find("NIC batch-7-nic").unwrap());
    assert!(page.contains("so this was not its creation"));
    let explained = desk.run(&["explain", "--sandbox", "--json", &format!("{}/", vm("ledger").to_uppercase())]).json();
    assert_eq!(
        (&explained["verdicts"][0]["verdict"], &explained["verdicts"][0]["reason"]),
        (&json!("keep"), &json!("failed-later"))
    );
    drop(janitor);

    let policy =
        fs::read_to_string(desk.path("janitor.toml")).unwrap().replace("mode = \"report\"", "mode = \"delete\"");
    fs::write(desk.path("janitor.toml"), policy).unwrap();
    let janitor = desk.serve(&["--sandbox", "--policy-file", "janitor.toml"]).await;
    janitor.post("/api/sweep", &json!({})).await;
    janitor.settle().await;
    let left = desk.run(&["scan", "--sandbox", "--json"]).json()["findings"].clone();
    let names = left.as_array().unwrap().iter().map(|it| it["resource"].as_str().unwrap().rsplit('/').next().unwrap());
    assert_eq!(names.collect::<Vec<_>>(), ["ledger", "trainer-nsg"], "a starter policy deletes no NSG");
}

#[tokio::test]
async fn check_exits_0_for_go_1_for_hold_and_2_for_an_error_and_the_consumer_agrees() {
    let (mut desk, sandbox) = Desk::with_sandbox("").await;
    let janitor = desk.set("JANITOR_API_KEY", "key").serve(&[]).await;
    desk.set("JANITOR_URL", &janitor.url);
    let events = sandbox.post("/sandbox/orders", &json!([failing("vm")])).await;
    Ran::of(&mut desk.command(&["replay", "--wait", "-"]), events.to_string().as_bytes()).ok();
    let check = |desk: &Desk, zone| {
        desk.run(&[
            "check",
            "--subscription",
            SUBSCRIPTION,
            "--location",
            "East US",
            "--size",
            "STANDARD_d16s_v5",
            "--zone",
            zone,
        ])
    };
    assert_eq!(["1", "2", "1 2"].map(|zone| check(&desk, zone).code), [1, 0, 2]);
    assert!(desk.run(&["backoffs"]).ok().contains("size Standard_D8s_v5, zone 1"));
    assert!(desk.run(&["cases", &vm("VM")]).ok().contains("[failed-creation]"));
    assert_eq!(
        [["pause", "--json"], ["resume", "--json"]].map(|it| desk.run(&it).json()["paused"].clone()),
        [true, false]
    );
    assert_eq!(desk.run(&["doctor", "--remote", "--json"]).json()["principal"], "sandbox-principal");

    let consumer = Path::new(BINARY).with_file_name("examples").join("consumer");
    let twice = format!("{0}junk\n{0}", desk.run(&["signals"]).ok());
    assert_eq!(
        Ran::of(&mut Command::new(consumer), twice.as_bytes()).ok(),
        "hold Standard_D8s_v5 Standard_D16s_v5 (zone 1, capacity)\n"
    );

    for (name, value, remedy) in
        [("JANITOR_API_KEY", "wrong", "JANITOR_API_KEY"), ("JANITOR_URL", NOWHERE, "vm-janitor serve")]
    {
        let ran = check(desk.set(name, value), "2");
        assert!(
            ran.code == 2 && ran.out.is_empty() && ran.err.lines().count() == 1 && ran.err.contains(remedy),
            "{}",
            ran.err
        );
    }
}

#[tokio::test]
async fn replay_splits_large_files_and_names_what_it_rejects() {
    let mut desk = Desk::new();
    let janitor = desk.serve(&[]).await;
    let line = json!({ "eventType": "Other", "padding": "x".repeat(5000) }).to_string();
    fs::create_dir_all(desk.path("saved/inner")).unwrap();
    fs::write(desk.path("saved/big.jsonl"), format!("{}42\n", format!("{line}\r\n\r\n").repeat(1200))).unwrap();
    fs::write(desk.path("saved/inner/broken.json"), "{").unwrap();
    fs::write(desk.path("saved/notes.txt"), "not events").unwrap();
    let ran = desk.set("JANITOR_LISTEN", &janitor.url[7..]).run(&["replay", "--json", "saved"]);
    let rejected: Vec<_> =
        ran.json()["rejected"].as_array().unwrap().iter().map(|it| json!([it["file"], it["index"]])).collect();
    assert_eq!(
        (ran.code, &ran.json()["ignored"], json!(rejected)),
        (1, &json!(1200), json!([["saved/big.jsonl", 1200], ["saved/inner/broken.json", null]]))
    );
}

#[tokio::test]
async fn a_partial_scan_and_a_failed_doctor_say_so_and_exit_1() {
    let (desk, sandbox) = Desk::with_sandbox("").await;
    let order = json!({ "name": "vm", "failsWith": "AllocationFailed", "tags": { "karpenter.azure.com_cluster": "c", "karpenter.sh_nodepool": "p" } });
    sandbox.post("/sandbox/orders", &json!([order])).await;
    desk.run(&["doctor"]).ok();
    let refusal = json!([{ "matching": ["/networkInterfaces?"], "status": 403, "code": "AuthorizationFailed" }]);
    conditions(&sandbox, json!({ "faults": refusal, "locks": [GROUP] })).await;
    let (scan, doctor) = (desk.run(&["scan", SUBSCRIPTION]), desk.run(&["doctor"]));
    assert!(
        scan.code == 1 && scan.err.contains("partial") && scan.out.contains("preset = \"karpenter\""),
        "{}{}",
        scan.out,
        scan.err
    );
    assert!(doctor.code == 1 && doctor.out.contains("az lock delete"));
    assert_eq!(sandbox.get("/sandbox/report").await["writes"], 0);
}

#[test]
fn an_expired_login_is_one_line_with_its_remedy() {
    let mut desk = Desk::new();
    crate::deploy::script(&desk.path("az"), "#!/bin/sh\necho 'ERROR: The refresh token has expired.' >&2\nexit 1\n");
    let only_the_fake = desk.env["HOME"].clone();
    let ran = desk.set("JANITOR_CREDENTIAL", "azure-cli").set("PATH", &only_the_fake).run(&["scan", GROUP]);
    assert!(ran.code == 2 && ran.err.lines().count() == 1 && ran.err.contains("az login"), "{}", ran.err);
}

#[test]
fn policy_check_prints_a_policy_that_means_the_same_and_warns_on_standard_error() {
    let desk = Desk::new();
    let text = format!(
        "[[scope]]\npath = \"{GROUP}\"\nmode = \"delete\"\npreset = \"gardener\"\nforce_delete = true\n[backoff.quota]\nfirst = \"1m\""
    );
    fs::write(desk.path("given.toml"), text).unwrap();
    let ran = desk.run(&["policy", "check", "given.toml", "--scope", &vm("a")]);
    assert!(ran.out.contains("nic_grace = \"20m\"") && ran.err.contains("force_delete"), "{}{}", ran.out, ran.err);
    fs::write(desk.path("effective.toml"), &ran.out).unwrap();
    assert_eq!(desk.run(&["policy", "check", "effective.toml"]).ok(), ran.out);
    assert!(desk.run(&["completions", "bash"]).ok().contains("--write-policy"));
}
