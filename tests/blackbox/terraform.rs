//! The Terraform module against the real provider's schema, and beside the Bicep.

use std::{collections::BTreeSet, fs, process::Command};

use crate::{
    deploy::{azure, commands, deploy, every_option, subscription},
    rig::*,
    templates::bicep,
};

/// Runs in a copy of `infra`, and only with providers that are already on this machine.
fn tofu(desk: &Desk, folder: &str, arguments: &[&str]) -> String {
    let run = |arguments: &[&str]| {
        let mut command = offline("tofu");
        command.args(arguments).current_dir(desk.path(folder)).envs(&desk.env).env("CHECKPOINT_DISABLE", "1");
        Ran::of(command.env("TF_CLI_CONFIG_FILE", "/dev/null"), b"").ok()
    };
    run(&["init", &format!("-plugin-dir={}", std::env::var("TOFU_PLUGINS").unwrap())]);
    run(arguments)
}

fn resources(module: &Value) -> Vec<Value> {
    let list = |name: &str| module[name].as_array().cloned().unwrap_or_default();
    list("resources").into_iter().chain(list("child_modules").iter().flat_map(resources)).collect()
}

/// What the Bicep's own functions give for these calls.
fn evaluate(desk: &Desk, calls: &str, inputs: &Value) -> Value {
    fs::write(desk.path("infra/inputs.json"), inputs.to_string()).unwrap();
    fs::write(desk.path("infra/result.bicep"), "param result object\noutput same object = result\n").unwrap();
    let text = format!(
        "using 'result.bicep'\nimport * as values from 'modules/values.bicep'\n\
         var inputs = loadJsonContent('inputs.json')\nparam result = {calls}\n"
    );
    fs::write(desk.path("infra/result.bicepparam"), text).unwrap();
    bicep(&["build-params", "--no-restore"], &desk.path("infra/result.bicepparam"));
    read_json(desk.path("infra/result.json"))["parameters"]["result"]["value"].take()
}

#[test]
#[ignore = "needs OpenTofu with the azurerm provider in TOFU_PLUGINS, Bicep and Python"]
fn the_module_passes_its_tests_and_has_the_biceps_roles_filters_and_settings() {
    let desk = subscription();
    Ran::of(Command::new("cp").arg("-R").arg(repository("infra")).arg(desk.path("infra")), b"").ok();
    tofu(&desk, "infra/terraform/example", &["validate"]);
    let added = json!({ "id": "added", "name": "Failure Anomalies - vm-janitor", "location": "global" });
    azure(&desk, json!({ "resources": { "added": added } }));
    let tested = tofu(&desk, "infra/terraform", &["test", "-verbose", "-json"]);
    let by_the_module = azure(&desk, json!({}));
    assert_eq!(by_the_module["resources"], json!({}), "it would stop the group's deletion");
    assert!(commands(by_the_module["changes"].as_array().unwrap()).contains(&"functionapp config appsettings delete"));
    let mut messages = tested.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let state =
        messages.find(|it| it["type"] == "test_state" && it["@testrun"] == "private_with_every_option").unwrap();
    let made = resources(&state["test_state"]["values"]["root_module"]);
    let all = |kind: &'static str| made.iter().filter(move |it| it["address"].as_str().unwrap().contains(kind));
    let app = &all("flex_consumption.janitor").next().unwrap()["values"];

    fs::write(desk.path("janitor.toml"), app["app_settings"]["JANITOR_POLICY_TOML"].as_str().unwrap()).unwrap();
    let (ran, mut changes, _) =
        deploy(&desk, &[every_option(), vec!["--policy".into(), "janitor.toml".into()]].concat());
    ran.ok();
    changes.retain(|change| change["values"] != json!({}));

    let assignments = read_json(desk.path("azure.json"))["assignments"].take();
    let ours = assignments
        .as_object()
        .unwrap()
        .values()
        .filter(|it| it["roleDefinitionName"].as_str().unwrap().starts_with("vm-janitor "));
    let role_and_place = |it: &Value| {
        format!("{} {}", it["id"].as_str().unwrap().split(' ').next().unwrap(), it["scope"].as_str().unwrap())
    };
    let granted: BTreeSet<_> =
        all("role_assignment.custom").map(|it| it["index"].as_str().unwrap().to_lowercase()).collect();
    assert_eq!(granted, ours.map(|it| role_and_place(it).to_lowercase()).collect());
    assert_eq!(granted.len(), 11);
    let actions = all("role_definition.custom").map(|it| {
        (
            it["values"]["name"].as_str().unwrap().split(' ').nth(1).unwrap(),
            it["values"]["permissions"][0]["actions"].clone(),
        )
    });
    assert_eq!(actions.collect::<Value>(), read_json(repository("infra/roles.json")));
    let built_in =
        |it: &Value| it["values"]["role_definition_id"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    let used: BTreeSet<_> = all("role_assignment.").filter(|it| it["name"] != "custom").map(built_in).collect();
    let fixed = read_json(repository("infra/app.json"));
    assert_eq!(
        used,
        fixed["builtInRoles"].as_object().unwrap().values().map(|id| id.as_str().unwrap().to_owned()).collect()
    );

    // Terraform's provider writes this from `site_config`. Only the script needs a memory.
    let mut settings = app["app_settings"].as_object().unwrap().clone();
    settings.insert("APPLICATIONINSIGHTS_CONNECTION_STRING".into(), json!("insights"));
    let mut given = changes[0]["values"].clone();
    given["settings"].as_object_mut().unwrap().remove("JANITOR_DEPLOYED_WITH");
    let own = json!({
        "insights": "insights", "clientId": "00000000-0000-0000-0000-00000000000c", "resourceManager": settings["JANITOR_ARM_ENDPOINT"],
        "blobs": "https://janitor.blob.storage.test/", "queues": "https://janitor.queue.storage.test/",
        "intakeBlobs": "https://janitor.blob.storage.test/", "intakeQueues": "https://janitor.queue.storage.test/",
    });
    let sources = read_json(repository("infra/events.json"));
    let inputs = json!({ "given": given, "own": own, "sources": sources, "groups": changes[1]["values"]["groups"] });
    let calls = "{
        settings: values.appSettings(inputs.given, inputs.own)
        ready: values.readyFunctions(inputs.given.alwaysReady, inputs.given.intake)
        filters: toObject(items(inputs.sources), it => it.key, it => values.advancedFilters(it.value.filters, inputs.groups))
    }";
    let of_bicep = evaluate(&desk, calls, &inputs);
    assert_eq!(json!(settings), of_bicep["settings"]);
    assert_eq!(
        app["always_ready"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect::<Value>(),
        of_bicep["ready"]
    );

    let filters = all("event_subscription.janitor").map(|it| {
        let (source, delivery) = (it["index"].as_str().unwrap(), &it["values"]);
        assert_eq!(delivery["included_event_types"], sources[source]["eventTypes"]);
        let of_kind = |(block, operator): (&str, &'static str)| {
            let listed = delivery["advanced_filter"][0][block].as_array().unwrap().iter();
            listed.map(move |it| json!({ "key": it["key"], "operatorType": operator, "values": it["values"] }))
        };
        (
            source,
            [("string_in", "StringIn"), ("string_begins_with", "StringBeginsWith")]
                .into_iter()
                .flat_map(of_kind)
                .collect::<Value>(),
        )
    });
    assert_eq!(filters.collect::<Value>(), of_bicep["filters"]);
}

/// Every mix of the keys that bear on roles, each in a group of its own.
fn every_kind_of_scope() -> Vec<Value> {
    let cluster = format!("{GROUP}/providers/Microsoft.ContainerService/managedClusters/prod");
    let choices = [
        vec![json!({}), json!({ "mode": "delete" }), json!({ "mode": "ignore" })],
        vec![
            json!({}),
            json!({ "preset": "aks" }),
            json!({ "preset": "aks", "delete_through": "compute" }),
            json!({ "delete_through": "aks" }),
            json!({ "delete_through": "aks", "allow_aks_managed": true }),
        ],
        vec![json!({}), json!({ "deallocate_first": true }), json!({ "parts": ["nic", "nsg"] })],
    ];
    let mut scopes = vec![json!({ "any_owner": true })];
    for choice in choices {
        let with = |scope: &Value, keys: &Value| -> Value {
            [scope, keys].iter().flat_map(|it| it.as_object().unwrap().clone()).collect()
        };
        scopes = scopes.iter().flat_map(|scope| choice.iter().map(|keys| with(scope, keys))).collect();
    }
    let route = |scope: &Value| scope.get("delete_through").unwrap_or(&scope["preset"]).clone();
    scopes.retain(|scope| route(scope) != "aks" || scope["deallocate_first"].is_null());
    for (number, scope) in scopes.iter_mut().enumerate() {
        scope["path"] = json!(format!("{GROUP}{number}"));
        scope["aks_clusters"] = json!([format!("{cluster}{number}")]);
    }
    scopes
}

#[test]
#[ignore = "needs OpenTofu"]
fn the_module_knows_the_janitors_keys_and_gives_the_roles_that_it_asks_for() {
    let desk = subscription();
    fs::create_dir(desk.path("policy")).unwrap();
    for file in ["policy.tf", "scope-keys.tf", "variables.tf"] {
        fs::copy(repository("infra/terraform").join(file), desk.path("policy").join(file)).unwrap();
    }
    let inputs = json!({ "location": "eastus", "package": null, "scopes": every_kind_of_scope() });
    fs::write(desk.path("policy/terraform.tfvars.json"), inputs.to_string()).unwrap();
    let output = "output \"all\" { value = [local.policy, local.grants, keys(local.scope_keys)] }";
    fs::write(desk.path("policy/output.tf"), output).unwrap();
    tofu(&desk, "policy", &["apply", "-auto-approve"]);
    let (policy, grants, mut keys): (String, Vec<Value>, BTreeSet<String>) =
        serde_json::from_str(&tofu(&desk, "policy", &["output", "-json", "all"])).unwrap();

    fs::write(desk.path("janitor.toml"), policy).unwrap();
    let checked = desk.run(&["policy", "check", "--json", "janitor.toml"]).json();
    let of_cluster = "/providers/Microsoft.ContainerService/managedClusters/prod";
    let grant = |it: &Value| format!("{} {}", it["role"], it["on"]).replace(of_cluster, "").to_lowercase();
    let asked: BTreeSet<_> = checked["roles"].as_array().unwrap().iter().map(grant).collect();
    assert_eq!(grants.iter().map(grant).collect::<BTreeSet<_>>(), asked);

    // The one is the module's own, and the other is resolved into the rest.
    keys.retain(|key| key != "aks_clusters" && key != "preset");
    assert_eq!(keys, checked["scope"][0].as_object().unwrap().keys().cloned().collect());
}
