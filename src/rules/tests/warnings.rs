//! Policies that are valid, but probably not meant.

use super::fixtures::*;
use crate::{
    model::policy::{Policy, file::Switches},
    rules::warnings::{futile, risky},
};

const OWNER: &str = "owner_tags = { a = \"b\" }";

fn assert_warns(warn: fn(&Policy) -> Vec<String>, keys: &str, words: &str) {
    let warnings = warn(&policy(keys));
    assert!(matches!(&warnings[..], [only] if only.contains(words)), "{keys}: {warnings:?}");
}

#[test]
fn a_sound_policy_gets_no_warning() {
    let at_the_limits = format!("{OWNER}\nclean_after_delete = true\nnic_grace = \"1m\"\norphan_grace = \"10m\"");
    let beside = format!("register_within = \"2h\"\norphan_grace = \"1m\"\n[[scope]]\npath = {:?}", group("other"));
    let reporting = "mode = \"report\"\nparts_per_hour = 0\nforce_delete = true";
    let none = Policy::report_only(Switches::default());
    for policy in [policy(""), policy(&at_the_limits), policy(&beside), policy(reporting), none] {
        assert_eq!([futile(&policy), risky(&policy)].concat(), [""; 0], "{}", policy.text);
    }
}

#[test]
fn a_futile_setting_is_named() {
    for keys in [
        "machines_per_hour = 0",
        "parts_per_hour = 0",
        "nic_names = []",
        "clean_after_delete = true",
        "register_within = \"2h\"\ndelete_unregistered = true",
    ] {
        assert_warns(futile, keys, keys.split(' ').next().unwrap());
    }
    assert_warns(futile, "mode = \"ignore\"", "every event is ignored");
    for aks in [format!("path = {:?}", group("MC_a")), "owner_tags = { aks-managed-poolName = \"*\" }".into()] {
        assert_warns(futile, &aks, "allow_aks_managed");
        assert_eq!(futile(&policy(&format!("{aks}\nallow_aks_managed = true"))), [""; 0]);
    }
}

#[test]
fn a_risky_setting_is_named() {
    let short_grace = format!("orphan_grace = \"9m\"\n{OWNER}");
    for keys in ["delete_booted = true", "force_delete = true", "nic_grace = \"59s\"", &short_grace] {
        assert_warns(risky, keys, keys.split(' ').next().unwrap());
    }
    let whole = format!("path = \"/subscriptions/{SUBSCRIPTION}\"");
    assert_warns(risky, &whole, "whole subscription");
    assert_warns(risky, &format!("{whole}\n{OWNER}\n[[scope]]\npath = {:?}", group("prod")), "delete role");
}
