//! Finding the cause where no machine shows it.

use crate::model::{case::State, signal::Evidence};
use crate::tests::support::rig::*;

const FAMILY: &str = "set quota: location eastus, family standardESv5Family, priority regular";

/// The family has room for 4 more vCPUs, so only the log can say that 8 were refused.
fn nearly_full(keys: &str) -> Rig {
    let rig = Rig::new(keys);
    rig.world().conditions.quotas.insert("standardESv5Family".into(), (60, 64));
    rig
}

async fn logged(rig: &Rig, subject: &str, error: Value) {
    let event = rig.event("ResourceWriteFailure", subject, "write");
    rig.world().log_refusal(&event, &error);
    rig.send(&event).await;
}

#[tokio::test(start_paused = true)]
async fn a_full_quota_is_signalled_at_once_and_the_log_still_names_the_cause() {
    let rig = Rig::new("");
    rig.world().conditions.quotas.insert("Standard NCASv3_T4 Family".into(), (0, 0));
    let vm = rig.provoke(rejected("vm")).await;
    rig.run(seconds(0)).await;
    assert_eq!((rig.said(), rig.signals()[0].backoff.evidence), (vec![FAMILY.into()], Evidence::Usages));
    assert_eq!(rig.case(&vm).await.work.signalling.cause, None);
    rig.run_to_rest().await;
    assert_eq!(
        (rig.signals().len(), rig.case(&vm).await.work.signalling.cause.unwrap().code.as_str()),
        (1, "OperationNotAllowed")
    );
}

#[tokio::test(start_paused = true)]
async fn a_scale_sets_size_picks_the_quota_that_has_no_room_for_it() {
    let rig = nearly_full("");
    rig.world().conditions.quotas.extend([("standardDSv5Family".into(), (9, 9)), ("lowPriorityCores".into(), (9, 9))]);
    rig.provoke(rejected("pool").times(2)).await;
    rig.run(seconds(0)).await;
    assert_eq!(rig.said(), [FAMILY]);
    assert_eq!(rig.signals()[0].backoff.sizes.clone().unwrap(), ["Standard_E8s_v5"]);
}

#[tokio::test(start_paused = true)]
async fn a_late_log_is_asked_again_and_cleanup_does_not_wait_for_it() {
    let rig = nearly_full("");
    rig.world().conditions.log_lag_ms = 900_000;
    rig.provoke(rejected("vm")).await;
    rig.run(minutes(10)).await;
    assert_eq!((rig.deleted(), rig.signals().len()), (vec!["vm-nic".into()], 0));
    rig.run(minutes(6)).await;
    let backoff = rig.signals().remove(0).backoff;
    assert_eq!(
        (backoff.evidence, backoff.min_vcpus, backoff.until - backoff.since),
        (Evidence::ActivityLog, Some(5), minutes(10))
    );
    assert_eq!(json!(backoff.quota), json!({ "limit": 64, "usage": 60, "requested": 8 }));
}

#[tokio::test(start_paused = true)]
async fn a_cause_that_is_never_found_signals_nothing() {
    let rig = nearly_full("");
    rig.fault(&["/values"], 403, "AuthorizationFailed", None);
    let vm = rig.provoke(rejected("vm")).await;
    rig.run(minutes(26)).await;
    assert_eq!((rig.case(&vm).await.state, rig.signals().len(), rig.deleted().len()), (State::Closed, 0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_storm_shares_its_reads_and_stays_inside_the_limits() {
    let rig = nearly_full("");
    for number in 0..300 {
        rig.provoke(rejected(&format!("vm{number}"))).await;
    }
    rig.run(minutes(6)).await;
    assert_eq!((rig.deleted().len(), rig.said()), (300, vec![FAMILY.into()]));
    assert!(rig.calls("").iter().all(|call| call.status != 429));
    assert_eq!((rig.calls("/skus").len(), rig.calls("/usages").len()), (1, 1));
    let first_pages: Vec<_> =
        rig.calls("/values").into_iter().filter(|call| !call.query.contains("skiptoken")).collect();
    assert!(first_pages.windows(2).all(|pair| pair[1].at - pair[0].at >= seconds(30)));
}

#[tokio::test(start_paused = true)]
async fn an_entry_counts_only_for_its_own_resource_and_correlation() {
    let rig = nearly_full("");
    let event = rig.event("ResourceWriteFailure", &id(VMS, "vm"), "write");
    let others = [
        Event { subject: id(VMS, "sibling"), ..event.clone() },
        Event { correlation: "another".into(), ..event.clone() },
        Event { verb: "delete", ..event.clone() },
    ];
    others.iter().for_each(|other| rig.world().log_refusal(other, &json!({ "code": "AllocationFailed" })));
    let now = rig.now();
    rig.world()
        .log
        .push((now, json!({ "resourceGroupName": "fleet", "status": { "value": "Failed" }, "resourceId": 1 })));
    rig.world().log_refusal(&event, &json!({ "code": "PlatformImageNotFound" }));
    rig.send(&event).await;
    rig.run_to_rest().await;
    assert_eq!(rig.said(), ["set config: pool fleet"]);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_vms_pool_comes_from_its_nics_tag() {
    let rig = nearly_full("pool_tag = \"Pool\"");
    rig.order(rejected("vm").tagged("pool", "blue"));
    logged(&rig, &id(VMS, "vm"), json!({ "code": "PlatformImageNotFound" })).await;
    rig.run_to_rest().await;
    assert_eq!(rig.said(), ["set config: pool fleet#blue"]);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_update_signals_only_a_shortage_and_never_the_old_size() {
    let rig = nearly_full("");
    let vm = rig.order_ago(healthy("vm"), minutes(9000)).subject;
    logged(&rig, &vm, json!({ "code": "InvalidParameter" })).await;
    rig.run_to_rest().await;
    assert_eq!(rig.said(), NOTHING);
    logged(&rig, &vm, json!({ "code": "AllocationFailed" })).await;
    rig.run_to_rest().await;
    assert_eq!(rig.said(), ["set capacity: pool fleet"]);
}

#[tokio::test(start_paused = true)]
async fn an_old_failed_instance_does_not_explain_a_new_rejection() {
    let rig = nearly_full("mode = \"report\"");
    rig.provoke(failing("pool").times(1)).await;
    rig.run(minutes(3)).await;
    logged(&rig, &id(SETS, "pool"), json!({ "code": "RequestDisallowedByPolicy" })).await;
    rig.run_to_rest().await;
    assert_eq!(rig.said()[1..], ["set permission: pool pool"]);
}

#[tokio::test(start_paused = true)]
async fn a_late_event_for_deleted_instances_does_not_widen_their_signal() {
    let rig = nearly_full("");
    rig.order(failing("pool").times(1));
    rig.sweep_for(minutes(5)).await;
    logged(&rig, &id(SETS, "pool"), json!({ "code": "ZonalAllocationFailed" })).await;
    rig.run_to_rest().await;
    assert_eq!(rig.said(), ["set capacity: location eastus, size Standard_D8s_v5, zone 1"]);
}

#[tokio::test(start_paused = true)]
async fn without_sizes_or_usages_the_signal_still_goes_no_wider_than_the_facts() {
    let rig = Rig::new("");
    rig.fault(&["/skus"], 403, "AuthorizationFailed", None);
    rig.fault(&["/usages"], 403, "AuthorizationFailed", None);
    rig.provoke(failing("a")).await;
    rig.provoke(rejected("b")).await;
    rig.run_to_rest().await;
    let sizes: Vec<_> = rig.signals().into_iter().map(|signal| signal.backoff.sizes.unwrap()).collect();
    assert_eq!(sizes, [vec!["Standard_D8s_v5"], vec![]]);
}

#[tokio::test(start_paused = true)]
async fn a_cold_instance_takes_sizes_from_the_store() {
    let mut rig = Rig::new("");
    rig.provoke(failing("a")).await;
    rig.run_to_rest().await;
    rig.restart("");
    rig.provoke(failing("b")).await;
    rig.run_to_rest().await;
    assert_eq!(rig.signals()[1].backoff.sizes.clone().unwrap(), ["Standard_D8s_v5", "Standard_D16s_v5"]);
    assert_eq!(rig.calls("/skus").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn azures_words_reach_no_signal_case_or_cache() {
    let rig = nearly_full("");
    let event = rig.order(failing("vm").with_code("VMExtensionProvisioningError"));
    rig.edit_machine(&event.subject, |it| it.error.as_mut().unwrap().1 = "stdout: password PRIVATE".into());
    rig.send(&event).await;
    logged(
        &rig,
        &id(VMS, "other"),
        json!({ "code": "AuthorizationFailed", "message": "The client 'PRIVATE@example.com' may not." }),
    )
    .await;
    rig.run_to_rest().await;
    assert_eq!(rig.said(), ["set provisioning: pool fleet"]);
    assert!(!json!(rig.signals()).to_string().contains("PRIVATE"));
    assert!(
        rig.memory
            .stored
            .lock()
            .unwrap()
            .records
            .values()
            .all(|(bytes, _)| !String::from_utf8_lossy(bytes).contains("PRIVATE"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_rejected_update_of_a_flexible_member_holds_no_pool() {
    let rig = nearly_full("");
    rig.order_ago(Order { flexible: true, ..healthy("pool") }.times(1), minutes(9000));
    logged(&rig, &id(VMS, "pool_0"), json!({ "code": "RequestDisallowedByPolicy" })).await;
    rig.run_to_rest().await;
    assert_eq!(
        (rig.said().len(), rig.case(&id(VMS, "pool_0")).await.work.signalling.cause.unwrap().code.as_str()),
        (0, "RequestDisallowedByPolicy")
    );
}

#[tokio::test(start_paused = true)]
async fn an_old_members_failed_update_neither_signals_nor_hides_an_earlier_rejection() {
    let rig = nearly_full("");
    let set = rig.order_ago(healthy("pool").times(1), minutes(9000)).subject;
    logged(&rig, &set, json!({ "code": "SkuNotAvailable" })).await;
    rig.run(minutes(1)).await;
    rig.edit_machine(&format!("{set}/virtualMachines/0"), |it| {
        it.enter("Failed", Some("VMExtensionProvisioningError"), rig.now())
    });
    logged(&rig, &set, json!({ "code": "VMExtensionProvisioningError" })).await;
    rig.run_to_rest().await;
    assert_eq!(rig.said(), ["set sku_unavailable: location eastus, size Standard_D8s_v5, priority regular"]);
}
