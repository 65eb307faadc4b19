//! The Resource Manager client's traps, and the roles that it needs.

use std::collections::BTreeSet;

use reqwest::Method;

use crate::{
    azure::actions::{CALLS, Role, actions_of, allowed},
    doctor::{Asker, Doctor, Status},
    model::azure::{Operation, OperationStatus},
    ports::{Cloud, CloudError},
    tests::support::rig::*,
};

fn answer(rig: &Rig, fragment: &str, body: Value) {
    rig.add_fault(Fault { status: 200, body: Some(body), times: Some(1), ..matching_all(&[fragment]) });
}

pub fn doctor(rig: &Rig) -> Doctor {
    Doctor {
        engine: rig.engine.clone(),
        arm: rig.line.arm(rig.memory.clock).into(),
        credential: "test".into(),
        storage: "memory".into(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_is_read_past_an_empty_page_and_never_from_another_origin() {
    let rig = Rig::new("");
    let (arm, group) = (rig.line.arm(rig.memory.clock), group_id("fleet").parse().unwrap());
    rig.order(healthy("vm"));
    let link = |origin: &str| json!({ "value": [], "nextLink": format!("{origin}{}/providers/{VMS}?api-version=1&next", group_id("fleet")) });
    answer(&rig, "/virtualMachines?", link("http://127.0.0.1:1"));
    assert_eq!(arm.vms(&group).await.unwrap().len(), 1);
    for origin in ["http://127.0.0.1:2", "https://127.0.0.1:1", "//127.0.0.2:1"] {
        let before = rig.calls("").len();
        answer(&rig, "/virtualMachines?", link(origin));
        assert!(arm.vms(&group).await.unwrap_err().to_string().contains("another origin"));
        assert_eq!(rig.calls("").len(), before + 1);
    }
    answer(&rig, "/virtualMachines?", json!({ "items": [] }));
    assert!(arm.vms(&group).await.is_err(), "a body with no list is not an empty list");
}

#[tokio::test(start_paused = true)]
async fn an_operation_is_polled_by_either_header_and_only_at_home() {
    let rig = Rig::new("");
    let arm = rig.line.arm(rig.memory.clock);
    let event = rig.order(failing("vm"));
    rig.edit(&event.subject, |vm| vm.delete_errors = vec!["OperationPreempted".into()]);
    rig.send(&event).await;
    rig.run(seconds(1)).await;
    let mut direct = rig.case(&event.subject).await.work.operations.into_values().next().unwrap();
    let located = Operation { url: format!("{}&monitor=true", direct.url), by_location: true, not_before: None };
    assert!(!direct.by_location && !format!("{direct:?}").contains("signature"));
    for expected in [OperationStatus::Running, OperationStatus::Preempted] {
        assert_eq!(arm.poll(&direct).await.map(|it| it.status), Ok(expected.clone()));
        assert_eq!(arm.poll(&located).await.map(|it| it.status), Ok(expected));
        rig.run(seconds(9)).await;
    }
    direct.url = direct.url.replace("127.0.0.1", "127.0.0.2");
    assert!(!arm.poll(&direct).await.unwrap_err().to_string().contains("signature"));
}

#[tokio::test(start_paused = true)]
async fn a_polls_retry_after_is_obeyed() {
    let rig = Rig::new("");
    rig.world().conditions.delete_ms = 600_000;
    rig.add_fault(Fault {
        status: 200,
        body: Some(json!({ "status": "InProgress" })),
        retry_after: Some(120),
        ..matching_all(&["/operations/"])
    });
    rig.provoke(failing("vm")).await;
    rig.run(minutes(9)).await;
    let polls = rig.calls("/operations/");
    assert!(polls.len() > 1 && polls.windows(2).all(|pair| pair[1].at - pair[0].at >= minutes(2)));
}

#[tokio::test(start_paused = true)]
async fn a_busy_network_is_not_throttling() {
    let rig = Rig::new("");
    let (arm, nic) = (rig.line.arm(rig.memory.clock), parsed(&id(NICS, "nic")));
    rig.fault(&["GET"], 429, "RetryableError", Some(1));
    assert!(matches!(arm.part(&nic).await, Err(CloudError::Refused { status: 429, .. })));
    let bare = json!({ "code": "OperationNotAllowed" });
    rig.add_fault(Fault { status: 429, body: Some(bare), retry_after: Some(1200), ..matching_all(&["GET"]) });
    assert_eq!(arm.part(&nic).await.unwrap_err(), CloudError::Throttled { until: rig.now() + minutes(20) });
}

#[tokio::test(start_paused = true)]
async fn names_with_every_allowed_character_reach_their_resource() {
    let rig = Rig::new(&format!("path = \"{}\"", group_id("flotte_(é).1")));
    rig.provoke(Order { group: "Flotte_(É).1".into(), ..failing("a.b_c-d") }).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["a.b_c-d", "a.b_c-d-nic", "a.b_c-d-os"]);
}

#[test]
fn no_request_can_write_to_a_scale_set_or_delete_it() {
    let set = id(SETS, "pool");
    assert!(allowed(&Method::POST, &format!("{set}/delete")).is_some());
    for (method, path) in [
        (Method::DELETE, set.clone()),
        (Method::PUT, set.clone()),
        (Method::PATCH, set),
        (Method::DELETE, id(VMS, "")),
        (Method::DELETE, group_id("fleet")),
    ] {
        assert!(allowed(&method, &path).is_none(), "{method} {path}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_roles_grant_exactly_what_the_client_does() {
    let granted: Value = serde_json::from_str(include_str!("../../../infra/roles.json")).unwrap();
    let roles =
        [Role::Read, Role::Subscription, Role::Delete, Role::Deallocate, Role::Nsg, Role::AksRead, Role::AksDelete];
    assert_eq!(granted, roles.iter().map(|role| (role.to_string(), json!(actions_of(*role)))).collect::<Value>());

    // The transport refuses what is not in the table. This shows that each of its rows is used.
    let rig = Rig::with(policy_with_aks(&format!("delete_booted = true\ndeallocate_first = true\n{TRACING}"), ""));
    rig.deploy("main", &[portal("web")]).await;
    rig.provoke(node_pool(failing("nodes")).times(1)).await;
    rig.provoke(Order { public_ip: true, ..failing("vm").with_code("OSProvisioningTimedOut") }).await;
    rig.provoke(failing("pool").with_code("OSProvisioningTimedOut").times(1)).await;
    rig.provoke(rejected("other")).await;
    rig.sweep_for(minutes(30)).await;
    doctor(&rig).run_checks(Asker::Command).await;
    rig.engine.scanner.scan(&[group_id("fleet").parse().unwrap()], |_| true, |_, _| {}).await.unwrap();
    let arm = rig.line.arm(rig.memory.clock);
    arm.machine(&parsed(&id(SETS, "pool/virtualMachines/0"))).await.unwrap();
    for owner in ["pool", "pool/virtualMachines/0"] {
        assert!(arm.instance_nics(&parsed(&id(SETS, owner))).await.unwrap().is_empty());
    }
    for provider in ["Microsoft.Network", "Microsoft.ContainerService"] {
        let root = format!("http://127.0.0.1:1/subscriptions/{SUBSCRIPTION}/providers/{provider}");
        let url = format!("{root}/locations/eastus/operationResults/1?api-version=1");
        arm.poll(&Operation { url, by_location: true, not_before: None }).await.unwrap();
    }
    let used: BTreeSet<_> = rig
        .calls("")
        .iter()
        .map(|call| std::ptr::from_ref(allowed(&call.method.parse().unwrap(), &call.path).unwrap()))
        .collect();
    for call in &CALLS {
        assert!(used.contains(&std::ptr::from_ref(call)), "nothing needs {:?}", call.actions);
    }
}

#[tokio::test(start_paused = true)]
async fn the_doctor_names_the_principal_and_each_obstacle_with_a_remedy() {
    let rig = Rig::new("");
    let report = doctor(&rig).run_checks(Asker::Command).await;
    assert!(report.checks.iter().all(|check| check.status == Status::Ok));
    assert_eq!((report.ok, report.principal.as_deref()), (true, Some("sandbox-principal")));
    type Break = fn(&Rig);
    let obstacles: [(Break, &str, bool); 7] = [
        (
            |rig| rig.world().conditions.not_actions.push("Microsoft.Network/*/delete".into()),
            "networkInterfaces/delete",
            false,
        ),
        (|rig| rig.world().conditions.not_actions.push("*/skus/read".into()), "Microsoft.Compute/skus/read", false),
        (|rig| rig.world().conditions.locks.push(format!("/subscriptions/{SUBSCRIPTION}")), "locks/keep", false),
        (|rig| rig.world().conditions.locks.push(id(VMS, "one")), "one/providers", true),
        (|rig| rig.world().conditions.deny_assignments.push(group_id("fleet")), "lockdown", false),
        (
            |rig| {
                rig.intercept(|call| (seconds(0), if call.starts_with("put") { Fate::FailBefore } else { Fate::Fine }))
            },
            "put probes/",
            false,
        ),
        (
            |rig| rig.intercept(|call| (seconds(0), if call == "peek copies" { Fate::FailBefore } else { Fate::Fine })),
            "copies",
            false,
        ),
    ];
    for (obstruct, detail, ok) in obstacles {
        let rig = Rig::new("");
        obstruct(&rig);
        let report = doctor(&rig).run_checks(Asker::Command).await;
        let found: Vec<_> = report.checks.iter().filter(|check| check.status != Status::Ok).collect();
        assert!(found.len() == 1 && found[0].detail.contains(detail) && found[0].remedy.is_some(), "{detail}");
        assert_eq!((report.ok, rig.writes().len()), (ok, 0), "{detail}");
    }
    let reporting = Rig::new("mode = \"report\"");
    reporting.world().conditions.not_actions.push("*/delete".into());
    assert!(doctor(&reporting).run_checks(Asker::Command).await.ok, "report mode needs only reads");
}

#[tokio::test(start_paused = true)]
async fn the_doctor_needs_no_list_of_permissions_on_the_subscription_of_a_group() {
    let rig = Rig::with(policy(&format!("path = \"{}\"", group_id("fleet"))));
    rig.fault(&[&format!("{SUBSCRIPTION}/providers/Microsoft.Authorization")], 403, "AuthorizationFailed", None);
    assert!(doctor(&rig).run_checks(Asker::Command).await.ok);
}

#[tokio::test(start_paused = true)]
async fn the_doctor_notices_a_dead_worker_and_a_dead_timer_each_by_itself() {
    let rig = Rig::new("");
    let visit = async |asker| {
        let report = doctor(&rig).run_checks(asker).await;
        let unwell = report.checks.iter().filter(|check| check.status != Status::Ok);
        unwell.map(|check| format!("{} {}", check.name, check.status)).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(visit(Asker::RunningJanitor).await, "wake-ups warning, sweeps warning");
    rig.wait(minutes(3)).await;
    assert_eq!(visit(Asker::RunningJanitor).await, "wake-ups failed, sweeps warning");
    let worker = rig.serve(1);
    rig.wait(minutes(13)).await;
    assert_eq!(visit(Asker::RunningJanitor).await, "sweeps failed");
    rig.engine.sweeper.sweep().await.unwrap();
    assert_eq!(visit(Asker::RunningJanitor).await, "");
    drop(worker);
    rig.wait(minutes(16)).await;
    assert_eq!(visit(Asker::Command).await, "wake-ups warning, sweeps warning");
    rig.wait(minutes(3)).await;
    assert_eq!(visit(Asker::RunningJanitor).await, "wake-ups failed, sweeps failed");
}
