//! The deploy script against a fake `az`, and the templates against the real compiler.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use crate::rig::*;

pub fn script(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A subscription in which someone else already has the system topic for operations, and a role.
fn subscription() -> Desk {
    let mut desk = Desk::new();
    script(&desk.path("az"), include_str!("fake_az.py"));
    fs::write(desk.path("package.zip"), "").unwrap();
    let topic = json!({ "name": "theirs", "resourceGroup": "shared", "source": format!("/subscriptions/{SUBSCRIPTION}"), "topicType": "microsoft.resources.subscriptions" });
    let assignments = json!({ "theirs": { "id": "theirs", "roleDefinitionName": "Contributor", "scope": GROUP } });
    let state = json!({ "topics": [topic], "assignments": assignments, "deployments": [], "changes": [], "flaky": "functionapp deployment source config-zip" });
    fs::write(desk.path("azure.json"), state.to_string()).unwrap();
    let path = format!("{}:{}", desk.env["HOME"], std::env::var("PATH").unwrap());
    desk.set("PATH", &path).set("JANITOR_BIN", BINARY);
    desk
}

/// Returns the run, the changes that it made, and the role assignments that it left.
fn deploy(desk: &Desk, arguments: &[&str]) -> (Ran, Vec<Value>, Vec<String>) {
    let before = read_json(desk.path("azure.json"))["changes"].as_array().unwrap().len();
    let mut command = Command::new(repository("infra/deploy"));
    command
        .args(["--package", "package.zip", "--retry-after", "0"])
        .args(arguments)
        .envs(&desk.env)
        .current_dir(desk.folder.path());
    let (ran, state) = (Ran::of(&mut command, b""), read_json(desk.path("azure.json")));
    let changes =
        state["changes"].as_array().unwrap()[before..].iter().filter(|it| it["command"] != "provider register");
    (ran, changes.cloned().collect(), state["assignments"].as_object().unwrap().keys().cloned().collect())
}

fn commands(changes: &[Value]) -> Vec<&str> {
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
    let events = ["deployment group create"; 4];
    assert_eq!(
        commands(&first),
        [&["deployment sub create", "functionapp deployment source config-zip"][..], &events].concat()
    );
    assert_eq!(roles, ["read ", "subscription ", "theirs"]);
    assert_eq!([2, 3, 4].map(|step| first[step]["values"]["existingTopic"].clone()), ["theirs", "theirs", ""]);
    assert!(first[2]["arguments"].as_array().unwrap().contains(&json!("shared")));

    let values = |changes: &[Value]| changes.iter().map(|change| change["values"].clone()).collect::<Vec<_>>();
    assert_eq!(values(&deploy(&desk, &[]).1), values(&first));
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
    assert_eq!(deploy(&desk, &[]).2, roles, "a bare run keeps the deployed policy");
    assert_eq!(with_mode("report").2, roles[1..]);

    let (_, changes, roles) = deploy(&desk, &["--remove"]);
    assert_eq!(roles, ["theirs"]);
    let count = |command| commands(&changes).iter().filter(|it| **it == command).count();
    assert_eq!([count("eventgrid system-topic event-subscription delete"), count("role definition delete")], [2, 1]);
    assert_eq!(deploy(&desk, &["--location", "westus2"]).2, ["read ", "subscription ", "theirs"], "it starts afresh");
    assert!(deploy(&desk, &["--location", "eastus"]).0.err.contains("cannot move"));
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
#[ignore = "needs Bicep and Python"]
fn the_templates_compile_without_a_warning_and_take_what_the_script_gives() {
    let (_, changes, _) = deploy(&subscription(), &[]);
    for (template, given) in [("main", &changes[0]["values"]), ("events", &changes[2]["values"])] {
        let bicep = |arguments: &[&str]| {
            let mut command = Command::new("bicep");
            let ran = Ran::of(
                command
                    .args(arguments)
                    .arg(repository(&format!("infra/{template}.bicep")))
                    .env("DOTNET_ROLL_FORWARD", "Major"),
                b"",
            );
            assert_eq!((ran.code, ran.err.as_str()), (0, ""));
            ran
        };
        assert_eq!(bicep(&["lint", "--no-restore"]).out, "");
        let compiled = bicep(&["build", "--no-restore", "--stdout"]).json();
        assert!(compiled["parameters"].as_object().unwrap().keys().eq(given.as_object().unwrap().keys()));
    }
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
