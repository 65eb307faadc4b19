//! Instances that go through AKS.

use crate::{
    doctor::{Asker, Status},
    model::case::State,
    tests::{contracts::client::doctor, support::rig::*},
};

/// A pool of two old nodes and two that failed, whose event has come.
async fn pool(keys: &str) -> (Rig, String) {
    let rig = Rig::with(policy_with_aks("", keys));
    rig.order_ago(node_pool(healthy("general")).times(2), minutes(9000));
    let set = rig.provoke(node_pool(failing("general")).times(2)).await;
    (rig, set)
}

fn node(set: &str, number: usize) -> String {
    format!("{set}/virtualMachines/{number}")
}

fn only_aks_was_asked(rig: &Rig) -> bool {
    rig.writes().iter().all(|call| call.path.ends_with("/agentpools/general/deletemachines"))
}

#[tokio::test(start_paused = true)]
async fn failed_nodes_go_in_one_request_under_akss_names_and_nothing_else_in_the_group_does() {
    let (rig, set) = pool("").await;
    let vm = rig.provoke(node_pool(failing("jump")).tagged("aks-managed-poolName", "general")).await;
    rig.run(minutes(19)).await;
    assert!(rig.writes().is_empty(), "the autoscaler has to see the failure");
    rig.run_to_rest().await;
    let bodies: Vec<_> = rig.writes().into_iter().map(|call| call.body).collect();
    assert_eq!(bodies, [r#"{"machineNames":["general000002","general000003"]}"#]);
    assert_eq!([rig.last_word(&node(&set, 3)).await, rig.last_word(&vm).await], ["gone deleted", "keep aks-managed"]);
}

#[tokio::test(start_paused = true)]
async fn the_pools_min_count_is_its_minimum() {
    let (rig, set) = pool("").await;
    rig.world().manage(&group_id(NODE_GROUP)).min_count = Some(3);
    rig.run_to_rest().await;
    assert_eq!((rig.deleted(), rig.last_word(&node(&set, 3)).await.as_str()), (vec!["2".into()], "keep min-count"));
}

#[tokio::test(start_paused = true)]
async fn a_node_stays_unless_a_cluster_of_its_subscription_lists_its_very_id() {
    fn answer(rig: &Rig, fragment: &str, body: Value) {
        rig.add_fault(Fault { status: 200, body: Some(body), ..matching_all(&[fragment]) });
    }
    let changes: [fn(&Rig); 4] = [
        |rig| rig.world().clusters.clear(),
        |rig| answer(rig, "MC_prod?", json!({ "managedBy": id(VMS, "no-cluster") })),
        |rig| {
            let cluster = rig.world().manage(&group_id(NODE_GROUP)).id.replace(SUBSCRIPTION, &subscription(2));
            answer(rig, "MC_prod?", json!({ "managedBy": cluster }));
        },
        |rig| {
            let another =
                json!({ "name": "general000002", "properties": { "resourceId": node(&id(SETS, "general"), 2) } });
            answer(rig, "/machines?", json!({ "value": [another] }));
        },
    ];
    for change in changes {
        let (rig, set) = pool("").await;
        change(&rig);
        rig.run_to_rest().await;
        assert_eq!((rig.writes().len(), rig.last_word(&node(&set, 2)).await.as_str()), (0, "keep unknown-to-aks"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_blocks_the_case_and_compute_is_never_asked() {
    for (status, code, word) in [
        (400, "InvalidParameter", "blocked aks-refused"),
        (409, "OperationNotAllowed", "blocked aks-refused"),
        (403, "AuthorizationFailed", "blocked no-permission"),
    ] {
        let (rig, set) = pool("allow_aks_managed = true").await;
        rig.add_fault(Fault { status, code: code.into(), retry_after: Some(5), ..matching_all(&["deleteMachines"]) });
        rig.run_to_rest().await;
        assert_eq!((rig.case(&set).await.state, rig.last_word(&node(&set, 2)).await.as_str()), (State::Blocked, word));
        rig.heal();
        rig.sweep_for(minutes(90)).await;
        assert!(rig.deleted() == ["2", "3"] && only_aks_was_asked(&rig), "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_is_busy_for_a_moment_is_asked_again() {
    let (rig, _) = pool("").await;
    rig.fault(&["deleteMachines"], 409, "OperationNotAllowed", Some(2));
    rig.run(minutes(30)).await;
    assert!(rig.deleted() == ["2", "3"] && only_aks_was_asked(&rig));
}

#[tokio::test(start_paused = true)]
async fn the_doctor_checks_akss_actions_on_the_cluster_and_asks_for_no_others() {
    type Break = fn(&Rig);
    let obstacles: [(Break, &str, bool); 3] = [
        (
            |rig| rig.world().conditions.not_actions.push("*/deleteMachines/action".into()),
            "managedClusters/MC_prod",
            false,
        ),
        (|rig| rig.world().clusters.clear(), "the cluster of", false),
        (|rig| rig.world().conditions.deny_assignments.push(group_id(NODE_GROUP)), "deny assignments", true),
    ];
    for (obstruct, name, ok) in obstacles {
        let (rig, _) = pool("").await;
        obstruct(&rig);
        let report = doctor(&rig).run_checks(Asker::Command).await;
        let found: Vec<_> = report.checks.iter().filter(|check| check.status != Status::Ok).collect();
        assert!(found.len() == 1 && found[0].name.contains(name) && report.ok == ok, "{name}");
        assert!(!report.checks.iter().any(|it| it.name.starts_with("delete rights") && it.name.ends_with(NODE_GROUP)));
    }
}
