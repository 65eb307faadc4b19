//! The deploy script against a fake `az`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use crate::rig::*;

pub const BARE: &[&str] = &[];

pub fn script(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A subscription in which someone else already has the system topic for operations, and a role.
pub fn subscription() -> Desk {
    let mut desk = Desk::new();
    script(&desk.path("az"), include_str!("fake_az.py"));
    // A version manager's stand-in for Python takes longer to start than the fake takes to run.
    let python = Ran::of(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]), b"").ok();
    std::os::unix::fs::symlink(python.trim(), desk.path("python3")).unwrap();
    fs::write(desk.path("package.zip"), "").unwrap();
    let topic = json!({
        "id": "theirs", "name": "theirs", "resourceGroup": "shared", "source": format!("/subscriptions/{SUBSCRIPTION}"),
        "topicType": "microsoft.resources.subscriptions", "identity": { "userAssignedIdentities": { "its-own": {} } },
    });
    let state = json!({
        "topics": { "theirs": topic },
        "assignments": { "theirs": { "id": "theirs", "roleDefinitionName": "Contributor", "scope": GROUP } },
        "resources": {}, "settings": {}, "deliveries": {}, "roles": [], "deployments": [], "changes": [],
        "not_yet": { "functionapp deployment source config-zip": 1 },
    });
    fs::write(desk.path("azure.json"), state.to_string()).unwrap();
    let path = format!("{}:{}", desk.env["HOME"], std::env::var("PATH").unwrap());
    desk.set("PATH", &path).set("JANITOR_BIN", BINARY);
    desk
}

/// Replaces these parts of the subscription's state, and returns all of it.
pub fn azure(desk: &Desk, changes: Value) -> Value {
    let mut state = read_json(desk.path("azure.json"));
    state.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    fs::write(desk.path("azure.json"), state.to_string()).unwrap();
    state
}

/// Every option, as `infra/terraform/tests` has them too.
pub fn every_option() -> Vec<String> {
    let options = "--set JANITOR_ARM_SHARE=40 --tag owner=platform --always-ready --reused-topic add-identity
        --slack-secret @keys/providers/Microsoft.KeyVault/vaults/vault/secrets/slack
        --action-group @watch/providers/Microsoft.Insights/actionGroups/on-call
        --workspace @watch/providers/Microsoft.OperationalInsights/workspaces/all
        --subnet @net/providers/Microsoft.Network/virtualNetworks/hub/subnets/apps --dns-zones @dns
        --endpoint-subnet @net/providers/Microsoft.Network/virtualNetworks/hub/subnets/endpoints";
    options.split_whitespace().map(|word| word.replace('@', GROUP.trim_end_matches("fleet"))).collect()
}

/// Returns the run, the changes that it made, and the role assignments that it left.
pub fn deploy(desk: &Desk, arguments: &[impl AsRef<str>]) -> (Ran, Vec<Value>, Vec<String>) {
    let before = read_json(desk.path("azure.json"))["changes"].as_array().unwrap().len();
    let mut command = Command::new(repository("infra/deploy"));
    command
        .args(["--package", "package.zip", "--retry-after", "0"])
        .args(arguments.iter().map(AsRef::as_ref))
        .envs(&desk.env)
        .env("TMPDIR", desk.folder.path())
        .current_dir(desk.folder.path());
    let (ran, state) = (Ran::of(&mut command, b""), read_json(desk.path("azure.json")));
    let changes =
        state["changes"].as_array().unwrap()[before..].iter().filter(|it| it["command"] != "provider register");
    (ran, changes.cloned().collect(), state["assignments"].as_object().unwrap().keys().cloned().collect())
}

pub fn commands(changes: &[Value]) -> Vec<&str> {
    changes.iter().map(|change| change["command"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs Python"]
fn one_command_deploys_report_mode_in_order_and_can_be_run_again() {
    let desk = subscription();
    let (dry, changes, _) = deploy(&desk, &["--dry-run"]);
    assert!(dry.ok().contains("az deployment sub create") && changes.is_empty());

    let (ran, first, roles) = deploy(&desk, &["--set", "JANITOR_ARM_SHARE=40"]);
    assert!(ran.ok().contains("export JANITOR_URL=the-url"));
    let events = ["deployment group create"; 3];
    assert_eq!(
        commands(&first),
        [&["deployment sub create", "functionapp deployment source config-zip"][..], &events].concat()
    );
    assert_eq!(roles, ["read ", "subscription ", "theirs"]);
    assert_eq!([2, 3, 4].map(|step| first[step]["values"]["existingTopic"].clone()), ["theirs", "theirs", ""]);
    assert!(first[2]["arguments"].as_array().unwrap().contains(&json!("shared")));

    let values = |changes: &[Value]| changes.iter().map(|change| change["values"].clone()).collect::<Vec<_>>();
    assert_eq!(values(&deploy(&desk, BARE).1), values(&first));
}

#[test]
#[ignore = "needs Python"]
fn only_a_scope_in_delete_mode_has_the_delete_role() {
    let desk = subscription();
    let with_mode = |mode: &str| {
        let policy = format!(
            "\u{feff}[[scope]]\r\npath = \"{GROUP}\"\r\nmode = \"{mode}\"\r\nany_owner = true\r\n[[scope]]\r\npath = \"{GROUP}2\""
        );
        fs::write(desk.path("janitor.toml"), policy).unwrap();
        deploy(&desk, &["--policy", "janitor.toml"])
    };
    let (mistyped, changes, _) = with_mode("delet");
    assert!(mistyped.code == 1 && mistyped.err.contains("line 3") && changes.is_empty());
    let (_, changes, roles) = with_mode("delete");
    assert_eq!(roles, ["delete fleet", "read fleet", "read fleet2", "subscription ", "theirs"]);
    assert_eq!(changes[2]["values"]["groups"], json!([GROUP, format!("{GROUP}2")]));
    assert_eq!(deploy(&desk, BARE).2, roles, "a bare run keeps the deployed policy");
    assert_eq!(with_mode("report").2, roles[1..]);

    let (_, changes, roles) = deploy(&desk, &["--remove"]);
    assert_eq!(roles, ["theirs"]);
    let count = |command| commands(&changes).iter().filter(|it| **it == command).count();
    assert_eq!([count("eventgrid system-topic event-subscription delete"), count("role definition delete")], [3, 1]);
    assert!(deploy(&desk, &["--location", "westus2"]).0.err.contains("cannot move"));
    assert_eq!(deploy(&desk, BARE).2, ["read ", "subscription ", "theirs"], "it starts afresh");

    azure(&desk, json!({ "resources": {} }));
    let moved = deploy(&desk, &["--location", "West US 2"]).1;
    assert_eq!(moved[2]["values"]["workspaceName"], "vm-janitor-logs-westus2", "the deleted one still has its name");
}

#[test]
#[ignore = "needs Python"]
fn a_scope_that_deletes_through_aks_gets_only_akss_actions_on_its_own_cluster() {
    let desk = subscription();
    let with_scopes = |scopes: &[(&str, &str)]| {
        let scope = |(group, keys): &(&str, &str)| {
            format!("[[scope]]\npath = \"/subscriptions/{SUBSCRIPTION}{group}\"\n{keys}\n")
        };
        fs::write(desk.path("janitor.toml"), scopes.iter().map(scope).collect::<String>()).unwrap();
        let (ran, _, mut roles) = deploy(&desk, &["--policy", "janitor.toml"]);
        roles.retain(|role| !role.starts_with("read ") && role != "subscription " && role != "theirs");
        (roles, ran.err)
    };
    let (deleting, reporting) = ("mode = \"delete\"\npreset = \"aks\"", "preset = \"aks\"");
    assert_eq!(with_scopes(&[("/resourceGroups/mc_PROD", deleting)]).0, ["aks-delete prod", "aks-read prod"]);
    assert_eq!(with_scopes(&[("/resourceGroups/MC_prod", reporting)]).0, ["aks-read prod"]);
    let all_but_one = [("", deleting), ("/resourceGroups/MC_prod", "mode = \"ignore\"")];
    assert_eq!(with_scopes(&all_but_one).0, ["aks-delete test", "aks-read test"]);
    let (roles, warnings) = with_scopes(&[("/resourceGroups/fleet", deleting)]);
    assert!(roles.is_empty() && warnings.contains("no AKS cluster has its nodes in"));
    let with_nsgs = "mode = \"delete\"\nany_owner = true\nparts = [\"nic\", \"nsg\"]";
    assert_eq!(with_scopes(&[("/resourceGroups/fleet", with_nsgs)]).0, ["delete fleet", "nsg fleet"]);
}

#[test]
#[ignore = "needs Python"]
fn a_dry_run_says_which_rights_go_where_and_a_pattern_gets_them_on_the_subscription() {
    let desk = subscription();
    let scope =
        |path: &str| format!("[[scope]]\npath = \"{path}\"\nmode = \"delete\"\nany_owner = true\nparts = [\"nic\"]");
    fs::write(desk.path("janitor.toml"), scope(GROUP)).unwrap();
    let said = deploy(&desk, &["--dry-run", "--policy", "janitor.toml"]).0.ok();
    assert!(said.contains(&format!("DELETE VMs, scale set instances, disks, NICs and public IPs, in {GROUP}\n")));

    fs::write(desk.path("janitor.toml"), scope(&format!("{GROUP}-*"))).unwrap();
    let (ran, changes, roles) = deploy(&desk, &["--policy", "janitor.toml"]);
    assert!(ran.err.contains("those for fleet-* are on the whole subscription"));
    assert_eq!(roles, ["delete ", "read ", "subscription ", "theirs"]);
    assert!(changes[0]["values"]["policy"].as_str().unwrap().starts_with('#'), "or it would be an expression");
}

#[test]
#[ignore = "needs Python"]
fn a_first_install_upgrades_in_place_with_no_history_and_keeps_its_dead_letters() {
    let desk = subscription();
    azure(&desk, read_json(repository("tests/fixtures/first-install.json")));
    let (ran, changes, roles) = deploy(&desk, BARE);
    assert!(ran.ok().contains("Any that the janitor's own account has stay there"));
    assert_eq!(roles, ["delete fleet", "read fleet", "subscription "]);
    let given = &changes[0]["values"];
    let kept = ["location", "alertEmail", "workspaceName", "sharedKeyDeadLetters"].map(|name| given[name].clone());
    assert_eq!(json!(kept), json!(["westus2", "ops@example.com", "", false]));
    assert_eq!(
        given["settings"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["JANITOR_ARM_SHARE", "JANITOR_DEPLOYED_WITH"]
    );
    assert!(!commands(&changes).iter().any(|command| command.ends_with("delete")));
    let by_identity = json!({
        "vm-janitor-health/vm-janitor": "identity",
        "vm-janitor-operations/vm-janitor": "identity",
        "vm-janitor-operations/vm-janitor-failures": "identity",
    });
    let mut deliveries = azure(&desk, json!({ "deployments": [] }))["deliveries"].take();
    let retired = deliveries.as_object_mut().unwrap().remove("vm-janitor-states/vm-janitor");
    assert_eq!((deliveries, retired.is_some()), (by_identity, true));
    assert_eq!(deploy(&desk, BARE).1[0]["values"], *given);
}

#[test]
#[ignore = "needs Python"]
fn anothers_topic_gets_an_identity_only_when_asked_and_keeps_those_that_it_had() {
    let desk = subscription();
    let (stopped, changes, _) = deploy(&desk, &["--intake", "queue"]);
    assert!(stopped.code == 1 && stopped.err.contains("--reused-topic add-identity") && changes.is_empty());
    let (warned, changes, _) = deploy(&desk, BARE);
    assert!(warned.err.contains("Going on with shared-key") && !commands(&changes).contains(&"rest"));
    assert_eq!(changes[0]["values"]["sharedKeyDeadLetters"], true);
    assert_eq!([2, 4].map(|step| changes[step]["values"]["topicHasIdentity"].clone()), [false, true]);
    assert!(changes[2..].iter().all(|change| change["values"]["intakeAccountId"] == "the-intakeAccountId"));

    deploy(&desk, &every_option()).0.ok();
    let state = azure(&desk, json!({ "deployments": [] }));
    assert_eq!(state["topics"]["theirs"]["identity"]["userAssignedIdentities"], json!({ "its-own": {} }));
    assert!(state["deliveries"].as_object().unwrap().values().all(|way| way == "identity"));
    let given = deploy(&desk, BARE).1.remove(0)["values"].take();
    let kept = ["intake", "alwaysReady", "tags", "sharedKeyDeadLetters"].map(|name| given[name].clone());
    assert_eq!(json!(kept), json!(["queue", true, { "owner": "platform" }, false]));
    assert_eq!(commands(&deploy(&desk, &["--slack-secret", ""]).1)[0], "role assignment delete");
    deploy(&desk, &["--slack-secret", ""]).0.ok();
    assert!(deploy(&desk, &["--intake", "function"]).0.err.contains("cannot call a private app"));
}

#[test]
#[ignore = "needs Python"]
fn a_refused_preview_does_not_stop_a_deploy_and_an_upload_that_hangs_does() {
    let desk = subscription();
    azure(&desk, json!({ "refused": "vm-janitor-health" }));
    let ran = deploy(&desk, BARE).0;
    assert!(ran.err.contains("which is a preview") && ran.ok().contains("vm-janitor canary"));
    azure(&desk, json!({ "refused": "vm-janitor-failures" }));
    assert_eq!(deploy(&desk, BARE).0.code, 1);
    azure(&desk, json!({ "hangs": "functionapp deployment source config-zip" }));
    assert!(deploy(&desk, &["--code-only", "--upload-timeout", "1"]).0.err.contains("did not end in 1 s"));
}

#[test]
#[ignore = "needs the Azure CLI's parser, in the Python that AZURE_CLI_PYTHON names"]
fn the_real_azure_cli_takes_every_command_line() {
    let desk = subscription();
    azure(&desk, read_json(repository("tests/fixtures/first-install.json")));
    deploy(&desk, &every_option()).0.ok();
    deploy(&desk, &["--remove"]).0.ok();
    let fresh = subscription();
    azure(&fresh, json!({ "hides_groups": true }));
    deploy(&fresh, &every_option()).0.ok();
    azure(
        &fresh,
        json!({ "resources": { "a": { "id": "a", "name": "Application Insights Smart Detection", "location": "" } } }),
    );
    for gap in
        [&["mend-app", &format!("{GROUP}/providers/Microsoft.Web/sites/app"), "identity"][..], &["clear-group", GROUP]]
    {
        Ran::of(Command::new(repository("infra/provider-gaps")).args(gap).envs(&fresh.env), b"").ok();
    }
    let mut lines: Vec<_> = [&desk, &fresh]
        .map(|it| fs::read_to_string(it.path("az.jsonl")).unwrap())
        .concat()
        .lines()
        .map(String::from)
        .collect();
    let shape = |line: &String| {
        line.split(", ")
            .enumerate()
            .filter(|(index, word)| *index < 3 || word.starts_with("\"--"))
            .map(|it| it.1)
            .collect::<String>()
    };
    lines.sort_by_key(shape);
    lines.dedup_by_key(|line| shape(line));
    assert!(lines.len() > 20, "{lines:?}");
    lines.push(r#"["group", "exists", "--name", "a", "--no-such-flag"]"#.into());

    let mut python = offline(&std::env::var("AZURE_CLI_PYTHON").unwrap());
    python.arg(repository("tests/blackbox/parse_az.py")).env("AZURE_CONFIG_DIR", desk.path("config"));
    let refused = Ran::of(python.env("AZURE_CORE_COLLECT_TELEMETRY", "no"), lines.join("\n").as_bytes()).ok();
    assert!(refused.lines().count() == 1 && refused.contains("--no-such-flag"), "{refused}");
}

#[tokio::test]
async fn the_janitor_acts_on_every_operation_that_is_subscribed_to() {
    let desk = Desk::new();
    let janitor = desk.serve(&[]).await;
    for name in ["operations", "failures"] {
        let source = read_json(repository("infra/events.json"))[name].clone();
        let operations = source["filters"]["data.operationName"].as_array().unwrap();
        assert!(operations.len() + 10 <= 25, "with ten groups, the filter must fit Azure's 25 values");
        for operation in operations.iter().filter_map(Value::as_str).filter(|it| !it.ends_with("/delete")) {
            let (is_action, segments) = (operation.ends_with("/action"), operation.split('/').collect::<Vec<_>>());
            let types = &segments[1..segments.len() - if is_action { 2 } else { 1 }];
            let subject = format!("{GROUP}/providers/{}/{}/1", segments[0], types.join("/1/"));
            let kind = &source["eventTypes"][usize::from(is_action)];
            let event = json!({ "eventType": kind, "subject": subject, "data": { "operationName": operation } });
            assert_eq!(janitor.post("/api/events", &event).await["accepted"], 1, "{operation}");
        }
    }
}
