//! The policy document, and that each of its keys does something.

use std::collections::BTreeSet;

use super::fleet::{lone_stranger, report_for};
use crate::{
    model::{
        policy::{Policy, Scope, Timing, file::Switches},
        text::decode_text,
    },
    rules::warnings,
    tests::support::rig::*,
};

/// Everything that an observer could tell apart, after a while.
async fn outcome(keys: &str, scenario: &str) -> String {
    let rig = Rig::new(keys);
    let owned = |order: Order| order.tagged("team", "ci").tagged("pool", "blue");
    match scenario {
        "failed" => _ = rig.provoke(owned(failing("vm"))).await,
        "rejected" => _ = rig.provoke(rejected("vm")).await,
        "booted" => _ = rig.provoke(owned(failing("vm").with_code("OSProvisioningTimedOut"))).await,
        "aks" => _ = rig.provoke(failing("vm").tagged("aks-managed-x", "")).await,
        "template" => _ = rig.deploy("main", &[portal("vm")]).await,
        "node" => _ = rig.provoke(Order { node_pool: Some("pool".into()), ..failing("pool") }.times(1)).await,
        "set" => _ = rig.provoke(failing("pool").times(2)).await,
        "orphan" => _ = rig.order(owned(rejected("vm"))),
        "unregistered" => lone_stranger(&rig, healthy("pool")).await,
        "late log" => {
            rig.world().conditions.quotas.insert("standardESv5Family".into(), (60, 64));
            rig.provoke(rejected("vm")).await;
        }
        "stuck" => {
            rig.world().conditions.delete_ms = 9_000_000;
            rig.provoke(failing("pool").times(3)).await;
        }
        "deleted" => {
            let vm = rig.order_ago(owned(healthy("vm")), minutes(9000)).subject;
            rig.world().remove(&vm);
            rig.send(&rig.event("ResourceDeleteSuccess", &vm, "delete")).await;
        }
        other => panic!("no scenario {other}"),
    }
    let began = rig.now();
    report_for(&rig, &[], minutes(45)).await;
    let writes: Vec<_> =
        rig.writes().into_iter().map(|it| ((it.at - began).num_seconds(), it.path, it.query, it.body)).collect();
    let signals: Vec<_> =
        rig.signals().into_iter().map(|it| (it.backoff.key, (it.backoff.until - began).num_seconds())).collect();
    format!("{writes:?} {signals:?}")
}

#[tokio::test(start_paused = true)]
async fn changing_any_key_changes_an_outcome() {
    let (owned, elsewhere) = ("owner_tags = { team = \"ci\" }", format!("path = \"{}\"", group_id("other")));
    let changes = [
        ("", elsewhere.as_str(), "failed"),
        ("", "mode = \"report\"", "failed"),
        ("", "preset = \"gardener\"", "failed"),
        ("", "owner_tags = { team = \"db\" }", "failed"),
        ("", "nic_names = [\"nic-{vm}\"]", "rejected"),
        ("", "parts = [\"disk\"]", "failed"),
        ("", "trace_parts = true", "template"),
        ("", "delete_through = \"aks\"", "node"),
        ("", "pool_tag = \"pool\"", "booted"),
        ("", "nic_grace = \"10m\"", "rejected"),
        (owned, "orphan_grace = \"10m\"", "orphan"),
        ("", "fast_delete = false", "failed"),
        ("fast_delete = false", "failed_grace = \"5m\"", "failed"),
        ("delete_unregistered = true", "register_within = \"5m\"", "unregistered"),
        ("", "force_delete = true", "failed"),
        ("", "min_count = 1", "set"),
        ("min_count = 1", "ignore_min_count = [\"failed\"]", "set"),
        ("", "delete_booted = true", "booted"),
        ("", "delete_unregistered = true", "unregistered"),
        ("delete_booted = true", "deallocate_first = true", "booted"),
        (owned, "clean_after_delete = true", "deleted"),
        ("", "allow_aks_managed = true", "aks"),
        ("", "machines_per_hour = 1", "set"),
        ("", "parts_per_hour = 1", "failed"),
        ("", "max_stuck_deletes = 3", "stuck"),
        ("mode = \"report\"", "max_machines = 1", "set"),
        ("[timing]", "poll = \"20s\"", "failed"),
        ("nic_grace = \"0s\"\n[timing]", "nic_reservation = \"10m\"", "failed"),
        ("[timing]", "cause_timeout = \"1m\"", "late log"),
        ("[timing]", "stuck_after = \"5m\"", "stuck"),
        ("[timing]", "sweep_every = \"10m\"", "stuck"),
    ];
    for (base, change, scenario) in changes {
        assert_eq!(outcome(base, scenario).await, outcome(base, scenario).await, "{scenario} must be repeatable");
        assert_ne!(outcome(base, scenario).await, outcome(&format!("{base}\n{change}"), scenario).await, "{change}");
    }
    // `any_owner` decides whether delete mode starts at all, which the test of mistakes shows.
    let tested: BTreeSet<_> =
        changes.iter().map(|(_, change, _)| change.split(' ').next().unwrap()).chain(["any_owner"]).collect();
    for keys in [json!(Scope::default()), json!(Timing::default())] {
        keys.as_object().unwrap().keys().for_each(|key| assert!(tested.contains(key.as_str()), "{key} has no test"));
    }
}

#[tokio::test(start_paused = true)]
async fn each_preset_cleans_up_after_its_controller_and_no_other() {
    let karpenter = |order: Order| {
        Order { nic: "{vm}".into(), ..order }
            .tagged("karpenter.azure.com_cluster", "c")
            .tagged("karpenter.sh_nodepool", "default")
    };
    let gardener =
        |order: Order| order.tagged("kubernetes.io-cluster-shoot--dev--a", "1").tagged("kubernetes.io-role-node", "1");
    for (preset, gone, first_delete) in
        [("karpenter", "aks-default-x", 5), ("gardener", "shoot-worker-x-nic", 20), ("cluster-autoscaler", "0", 20)]
    {
        for (group, allowed) in [("fleet", false), ("MC_rg_cluster_eastus", false), ("MC_rg_cluster_eastus", true)] {
            let keys = format!(
                "path = \"{}\"\nany_owner = false\npreset = \"{preset}\"\nallow_aks_managed = {allowed}",
                group_id(group)
            );
            let (rig, futile) = (Rig::new(&keys), group != "fleet" && !allowed);
            let began = rig.now();
            let autoscaled = failing("pool").times(1).tagged("cluster-autoscaler-enabled", "true");
            for order in [
                karpenter(rejected("aks-default-x")),
                gardener(rejected("shoot-worker-x")),
                autoscaled,
                failing("stranger"),
            ] {
                rig.provoke(Order { group: group.into(), ..order }).await;
            }
            rig.run_to_rest().await;
            assert_eq!(warnings::futile(&policy(&keys)).concat().contains("allow_aks_managed"), futile);
            assert_eq!(rig.deleted(), if futile { vec![] } else { vec![gone] }, "{preset} in {group}");
            assert!(rig.writes().iter().all(|call| (call.at - began).num_minutes() == first_delete), "{preset}");
        }
    }
}

#[test]
fn a_key_wins_over_its_preset_and_over_the_environment() {
    let switches = Switches { fast_delete: Some(false), force_delete: Some(true) };
    let scope = |keys: &str| {
        Policy::parse(&format!("[[scope]]\npath = \"{}\"\n{keys}", group_id("g")), switches).unwrap().scopes.remove(0)
    };
    let (plain, given) = (
        scope("preset = \"karpenter\""),
        scope("preset = \"karpenter\"\nnic_grace = \"1m\"\nfast_delete = true\nforce_delete = false"),
    );
    assert_eq!((plain.nic_grace, plain.fast_delete, plain.force_delete), (minutes(5), Some(false), true));
    assert_eq!((given.nic_grace, given.fast_delete, given.force_delete), (minutes(1), Some(true), false));
}

#[test]
fn a_mistake_names_its_line_and_its_cause() {
    let path = format!("path = \"{}\"", group_id("g"));
    for (lines, line, cause) in [
        ("nic_grase = \"3m\"", 3, "nic_grase"),
        ("mode = \"Delete\"", 3, "expected one of"),
        ("\nmode = \"delete\"", 4, "any_owner"),
        ("nic_grace = 180", 3, "nic_grace"),
        ("nic_grace = \"3M\"", 3, "30 days"),
        ("min_count = -1", 3, "min_count"),
        ("nic_names = [\"shared-nic\"]", 3, "{vm}"),
        ("nic_names = [\"{vm}*\"]", 3, "wildcard"),
        ("owner_tags = { \"*\" = \"*\" }", 3, "owner_tags"),
        ("ignore_min_count = [\"all\"]", 3, "unregistered"),
        ("[timing]\npoll = \"0s\"", 4, "1ms"),
        ("[timeing]", 3, "timeing"),
        ("[backoff.capacty]", 3, "capacty"),
        ("[backoff.quota]\nfirst = \"2h\"\nlongest = \"1h\"", 3, "longer than"),
        (&format!("[[scope]]\n{}", path.replace("/g", "/G/")), 3, "same `path`"),
        ("[[scope]]\npath = \"/subscriptions/<id>\"", 4, "GUID"),
    ] {
        let error = Policy::parse(&format!("[[scope]]\n{path}\n{lines}"), Switches::default()).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line {line}:")) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_policy_means_the_same_however_windows_saves_it() {
    let clean = format!("[[scope]]\npath = \"{}\"\nowner_tags = {{ \"équipe\" = \"ci\" }}\n", group_id("g"));
    let read = |bytes: &[u8]| Policy::parse(&decode_text(bytes), Switches::default()).unwrap().fingerprint();
    for saved in crate::tests::contracts::formats::as_saved(&clean) {
        assert_eq!(read(&saved), read(clean.as_bytes()));
    }
}
