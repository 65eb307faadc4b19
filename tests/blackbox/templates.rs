//! The Bicep templates against the real compiler, and against rules that only Resource Manager would enforce.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use crate::{
    deploy::{BARE, deploy, subscription},
    rig::*,
};

pub fn bicep(arguments: &[&str], file: &Path) -> Ran {
    let ran = Ran::of(Command::new("bicep").args(arguments).arg(file).env("DOTNET_ROLL_FORWARD", "Major"), b"");
    assert_eq!((ran.code, ran.err.as_str()), (0, ""));
    ran
}

fn compile(file: &Path) -> Value {
    bicep(&["build", "--no-restore", "--stdout"], file).json()
}

/// What Azure would refuse in this compiled template, or in one that it nests.
fn faults(template: &Value) -> Vec<String> {
    let resources: Vec<&Value> = match &template["resources"] {
        Value::Object(by_symbol) => by_symbol.values().collect(),
        listed => listed.as_array().unwrap().iter().collect(),
    };
    let text = |resource: &Value, field: &str| resource[field].as_str().unwrap_or_default().to_lowercase();
    let is_existing = |resource: &Value| resource["existing"] == true;
    let (mut found, mut named) = (Vec::new(), BTreeSet::new());
    for resource in &resources {
        let kind = text(resource, "type");
        // Two expressions can give one name, so a kind that is deployed may not also be `existing`.
        if is_existing(resource) && resources.iter().any(|it| !is_existing(it) && text(it, "type") == kind) {
            found.push(format!("{kind} is both deployed and existing"));
        }
        if !named.insert(["type", "name", "scope", "resourceGroup"].map(|field| text(resource, field))) {
            found.push(format!("{kind} is defined twice"));
        }
        let scope = text(resource, "scope");
        if kind.ends_with("/roleassignments") && ["/containers", "/queues"].iter().any(|it| scope.contains(it)) {
            found.push(format!("Event Grid does not accept a role on {scope}"));
        }
        if kind == "microsoft.resources/deployments" {
            found.extend(faults(&resource["properties"]["template"]));
        }
    }
    found
}

#[test]
#[ignore = "needs Bicep and Python"]
fn the_templates_compile_without_a_warning_or_a_fault_and_take_what_the_script_gives() {
    let (_, changes, _) = deploy(&subscription(), BARE);
    for (template, given) in [("main", &changes[0]["values"]), ("events", &changes[2]["values"])] {
        let file = repository(&format!("infra/{template}.bicep"));
        assert_eq!(bicep(&["lint", "--no-restore"], &file).out, "");
        let compiled = compile(&file);
        assert!(compiled["parameters"].as_object().unwrap().keys().eq(given.as_object().unwrap().keys()));
        assert_eq!(faults(&compiled), [""; 0]);
    }
}

#[test]
#[ignore = "needs Bicep"]
fn a_topic_that_is_both_made_and_looked_up_is_a_fault() {
    let desk = Desk::new();
    let text = "param names string[]
        resource made 'Microsoft.EventGrid/systemTopics@2022-06-15' = { name: names[0], location: 'global' }
        resource found 'Microsoft.EventGrid/systemTopics@2022-06-15' existing = { name: names[length(names) - 1] }
        output source string = found.properties.source";
    fs::write(desk.path("twice.bicep"), text).unwrap();
    assert_eq!(
        faults(&compile(&desk.path("twice.bicep"))),
        ["microsoft.eventgrid/systemtopics is both deployed and existing"]
    );
}
