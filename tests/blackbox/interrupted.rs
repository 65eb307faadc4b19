//! The deploy script finishes what an earlier run could not.

use std::fs;

use crate::{
    deploy::{BARE, azure, deploy, every_option, subscription},
    rig::*,
};

/// What a user would find in the subscription.
fn installed(desk: &Desk) -> Value {
    let state = azure(desk, json!({}));
    json!(["assignments", "deliveries", "roles", "settings"].map(|part| state[part].clone()))
}

fn restore(desk: &Desk, state: &Value) {
    fs::write(desk.path("azure.json"), state.to_string()).unwrap();
}

/// Kills this run after each change in turn. After a read, Azure is as it was after the change before.
fn finishes_wherever_it_is_cut(desk: &Desk, arguments: &[impl AsRef<str>]) {
    let start = azure(desk, json!({ "changes": [], "not_yet": {} }));
    deploy(desk, arguments).0.ok();
    let (whole, changes) = (installed(desk), azure(desk, json!({}))["changes"].as_array().unwrap().len());
    assert!(changes > 8);
    for change in 1..=changes {
        restore(desk, &start);
        azure(desk, json!({ "interrupt_at": change }));
        assert_ne!(deploy(desk, arguments).0.code, 0, "{change}");
        let cut = azure(desk, json!({ "interrupt_at": null }));

        deploy(desk, arguments).0.ok();
        assert_eq!(installed(desk), whole, "after change {change}");

        restore(desk, &cut);
        let (removed, _, assignments) = deploy(desk, &["--remove"]);
        removed.ok();
        let left = installed(desk);
        assert_eq!((json!(assignments), &left[1], &left[2]), (json!(["theirs"]), &json!({}), &json!([])), "{change}");
    }
}

#[test]
#[ignore = "needs Python"]
fn a_first_install_can_be_cut_off_anywhere() {
    finishes_wherever_it_is_cut(&subscription(), &every_option());
}

#[test]
#[ignore = "needs Python"]
fn a_change_that_takes_rights_away_can_be_cut_off_anywhere() {
    let desk = subscription();
    deploy(&desk, &every_option()).0.ok();
    fs::write(desk.path("janitor.toml"), format!("[[scope]]\npath = \"{GROUP}\"")).unwrap();
    finishes_wherever_it_is_cut(&desk, &["--policy", "janitor.toml", "--slack-secret", ""]);
}

#[test]
#[ignore = "needs Python"]
fn a_removal_can_be_cut_off_anywhere() {
    let desk = subscription();
    deploy(&desk, &every_option()).0.ok();
    finishes_wherever_it_is_cut(&desk, &["--remove"]);
}

#[test]
#[ignore = "needs Python"]
fn a_role_that_takes_ten_minutes_to_work_is_waited_for() {
    let desk = subscription();
    let tries_in_ten_minutes = 600 / 30;
    let slow = ["functionapp deployment source config-zip", "deployment group create"];
    azure(&desk, json!({ "not_yet": { slow[0]: tries_in_ten_minutes, slow[1]: tries_in_ten_minutes } }));
    deploy(&desk, BARE).0.ok();
    assert_eq!(installed(&desk)[1].as_object().unwrap().len(), 3);
}

#[test]
#[ignore = "needs Python"]
fn a_first_install_that_fails_says_how_to_try_another_region_and_that_works() {
    let desk = subscription();
    let (unserved, changes, _) = deploy(&desk, &["--location", "antarctica"]);
    assert!(unserved.err.contains("only in: eastus, northeurope, westus2") && changes.is_empty());

    azure(&desk, json!({ "full_region": "eastus" }));
    let (failed, changes, _) = deploy(&desk, BARE);
    assert!(failed.code == 1 && failed.err.contains("az group delete --name vm-janitor"));
    assert_eq!(changes.len(), 1, "no wait would mend it");
    assert!(deploy(&desk, &["--location", "westus2"]).0.err.contains("az group delete --name vm-janitor"));

    // The group is deleted, and the failed deployment is still bound to its region.
    azure(&desk, json!({ "resources": {} }));
    deploy(&desk, &["--location", "westus2"]).0.ok();
}
