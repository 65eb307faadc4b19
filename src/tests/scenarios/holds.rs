//! A hold says what its failure showed, no more and no less, and the answers agree with it.

use crate::{
    model::azure::Priority,
    rules::signals::{advice::Obstacle, question::Asked},
    tests::support::rig::*,
};

const ZONE_1: &str = "set capacity: location eastus, size Standard_D8s_v5, zone 1";

fn no_room() -> Value {
    json!({ "code": "ZonalAllocationFailed" })
}

async fn report(rig: &Rig, order: &Order, error: &Value) -> Vec<crate::Backoff> {
    rig.engine.holds.report(&report_of(order, error)).await.unwrap().unwrap()
}

async fn goes(rig: &Rig, asked: &Asked) -> bool {
    rig.engine.advisor.check(asked).await.unwrap().go
}

async fn obstacle(rig: &Rig, asked: Asked) -> Option<Obstacle> {
    rig.engine.advisor.choose(&[(asked, 1)]).await.unwrap()[0].reason
}

async fn refuse(rig: &Rig, id: &str, error: Value) {
    let event = rig.event("ResourceWriteFailure", id, "write");
    rig.world().log_refusal(&event, &error);
    rig.send(&event).await;
}

#[tokio::test(start_paused = true)]
async fn a_vm_that_its_creator_deletes_at_once_still_holds_its_size_and_names_its_pool() {
    for (is_read_while_deleting, log_has_bodies) in [(true, false), (false, true)] {
        let rig = Rig::new("pool_tag = \"pool\"");
        rig.world().conditions.log_has_bodies = log_has_bodies;
        let event = rig.order(Order { cascade: true, ..failing("vm") }.tagged("pool", "blue"));
        rig.edit_machine(&event.subject, |vm| vm.enter("Deleting", None, event.at));
        if is_read_while_deleting {
            rig.send(&event).await;
            rig.run(seconds(1)).await;
        }
        rig.world().remove(&event.subject);
        rig.send(&event).await;
        rig.run_to_rest().await;
        assert_eq!((rig.said(), rig.signals()[0].backoff.pool.ends_with("#blue")), (vec![ZONE_1.into()], true));
        let stored = rig.memory.stored.lock().unwrap();
        assert!(stored.records.values().all(|(bytes, _)| !String::from_utf8_lossy(bytes).contains("sandbox-user")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_on_a_whole_group_warns_its_pools_and_holds_them_only_for_a_size() {
    let rig = Rig::new("pool_tag = \"pool\"");
    let of_a_pool = Asked { pool: Some(format!("{}#blue", group_id("fleet"))), ..about(&healthy("vm")) };
    refuse(&rig, &id(VMS, "a"), json!({ "code": "ImageNotFound" })).await;
    rig.run(minutes(3)).await;
    let answer = rig.engine.advisor.check(&of_a_pool).await.unwrap();
    assert!(answer.go && answer.warnings.concat().contains("Its group has a config hold"));
    let message = "Capacity Restrictions: Standard_D8s_v5 is currently not available in location 'eastus'.";
    refuse(&rig, &id(VMS, "b"), json!({ "code": "SkuNotAvailable", "message": message })).await;
    rig.run(minutes(3)).await;
    assert!(!goes(&rig, &of_a_pool).await);
}

#[tokio::test(start_paused = true)]
async fn a_quotas_newer_figures_replace_the_older_with_no_new_strike() {
    let rig = Rig::new("");
    let mut seen = Vec::new();
    for usage in [40, 100, 96, 96] {
        let message =
            format!("exceeding approved standardDSv5Family Cores quota. Current Limit: 100, Current Usage: {usage}");
        let held = report(&rig, &healthy("vm"), &json!({ "code": "OperationNotAllowed", "message": message })).await;
        seen.push((held[0].min_vcpus.unwrap(), held[0].sequence, held[0].strikes));
        rig.wait(seconds(1)).await;
    }
    assert_eq!(seen, [(61, 1, 1), (1, 2, 1), (5, 3, 1), (5, 3, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_is_newer_than_a_success_holds_whichever_is_heard_first() {
    for success_is_heard_first in [false, true] {
        let rig = Rig::new("mode = \"report\"");
        rig.provoke(failing("first")).await;
        rig.run(seconds(20)).await;
        let success = rig.order(healthy("lucky"));
        rig.wait(seconds(20)).await;
        let mut events = [rig.order(failing("later")), success];
        rig.wait(seconds(20)).await;
        events.rotate_left(success_is_heard_first.into());
        for event in events {
            rig.send(&event).await;
            rig.run(seconds(5)).await;
        }
        assert!(!goes(&rig, &about(&healthy("next"))).await, "{:?}", rig.said());
    }
}

#[tokio::test(start_paused = true)]
async fn a_mixed_set_needs_one_open_size_and_a_balanced_one_all_its_zones() {
    let rig = Rig::new("");
    let [mixed, balanced] = ["mixed", "balanced"].map(|name| rig.order(healthy(name).times(0)).subject);
    rig.set(&mixed, "/sku/name", json!("Mix"));
    rig.set(&mixed, "/zones", json!(["1"]));
    rig.set(
        &mixed,
        "/properties/skuProfile",
        json!({ "vmSizes": [{ "name": "Standard_D8s_v5" }, { "name": "Standard_E8s_v5" }] }),
    );
    rig.set(&balanced, "/properties/zoneBalance", json!(true));
    report(&rig, &healthy("vm"), &no_room()).await;
    assert_eq!([goes(&rig, &about_pool(&mixed)).await, goes(&rig, &about_pool(&balanced)).await], [true, false]);
    assert_eq!(obstacle(&rig, about_pool(&mixed)).await, Some(Obstacle::Held), "its other size has no quota");
    report(&rig, &rejected("vm"), &no_room()).await;
    assert!(rig.engine.advisor.pools(None).await.unwrap().pools.iter().all(|(_, answer)| !answer.go));
}

#[tokio::test(start_paused = true)]
async fn a_size_is_not_offered_in_a_zone_or_as_spot_unless_azure_says_that_it_can_be() {
    let rig = Rig::new("");
    let plain = about(&Order { size: "Standard_B2s".into(), zone: None, ..healthy("vm") });
    assert_eq!(obstacle(&rig, plain.clone()).await, None);
    for asked in [Asked { zone: Some("1".into()), ..plain.clone() }, Asked { priority: Some(Priority::Spot), ..plain }]
    {
        assert_eq!(obstacle(&rig, asked).await, Some(Obstacle::NotOffered));
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_list_of_sizes_refuses_nothing_and_is_read_again() {
    let rig = Rig::new("");
    rig.add_fault(Fault {
        status: 200,
        body: Some(json!({ "value": [] })),
        times: Some(1),
        ..matching_all(&["/skus"])
    });
    assert_eq!(obstacle(&rig, about(&rejected("vm"))).await, None);
    rig.wait(minutes(1)).await;
    assert_eq!(obstacle(&rig, about(&rejected("vm"))).await, Some(Obstacle::NoQuota));
}

#[tokio::test(start_paused = true)]
async fn only_a_young_vms_failed_extension_holds_its_pool() {
    let (guest, held) = ("VMExtensionProvisioningError", ["set provisioning: pool fleet"]);
    for (age, code, said) in [(15, guest, &held[..]), (900, guest, &[]), (15, "InvalidParameter", &[])] {
        let rig = Rig::new("");
        let vm = rig.order_ago(healthy("vm"), minutes(age)).subject;
        refuse(&rig, &format!("{vm}/extensions/setup"), json!({ "code": code })).await;
        rig.run_to_rest().await;
        assert_eq!(
            (rig.said(), rig.deleted().len()),
            (said.iter().map(|it| it.to_string()).collect(), 0),
            "{age} {code}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_update_a_write_to_what_is_gone_and_a_lost_race_hold_nothing() {
    let rig = Rig::new("");
    let old = Order { public_ip: true, ..healthy("old") };
    rig.order_ago(old.clone(), minutes(9000));
    let set = rig.order(healthy("pool").times(0)).subject;
    let gone = "The Resource 'Microsoft.Compute/virtualMachines/gone' under resource group 'fleet' was not found.";
    for (id, code, message) in [
        (id(NICS, "old-nic"), "InvalidResourceReference", ""),
        (id(IPS, "old-ip"), "InvalidDomainNameLabel", ""),
        (id(VMS, "gone"), "ResourceNotFound", gone),
        (set.clone(), "PreconditionFailed", ""),
        (set, "AnotherOperationInProgress", ""),
    ] {
        refuse(&rig, &id, json!({ "code": code, "message": message })).await;
    }
    assert_eq!(report(&rig, &old, &json!({ "code": "InvalidParameter" })).await, []);
    rig.run_to_rest().await;
    assert_eq!(rig.said().iter().filter(|it| !it.contains("quota")).count(), 0, "{:?}", rig.said());
}

#[tokio::test(start_paused = true)]
async fn a_running_vms_failed_resize_holds_its_pool_alone() {
    for is_reported in [false, true] {
        let rig = Rig::new("");
        let vm = rig.order_ago(healthy("old"), minutes(9000)).subject;
        if is_reported {
            report(&rig, &healthy("old"), &no_room()).await;
        } else {
            rig.edit_machine(&vm, |vm| vm.enter("Failed", Some("ZonalAllocationFailed"), rig.now()));
            rig.edit_machine(&vm, |vm| vm.power = Some("running".into()));
            rig.send(&rig.event("ResourceWriteFailure", &vm, "write")).await;
        }
        rig.run(minutes(1)).await;
        assert_eq!(rig.said(), ["set capacity: pool fleet"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_third_strike_needs_a_person_unless_a_machine_of_the_pool_has_worked_between() {
    for (instances, one_works) in [(None, false), (None, true), (Some(1), false), (Some(1), true)] {
        let rig = Rig::new("mode = \"report\"");
        let order = |name: &str| Order { instances, ..healthy(if instances.is_some() { "pool" } else { name }) };
        for name in ["a", "b", "c"] {
            assert!(rig.signals().iter().all(|it| !it.backoff.needs_person));
            rig.provoke(order(name).with_code("OSProvisioningClientError")).await;
            rig.run(minutes(30)).await;
            if one_works && name == "a" {
                rig.order(order("works"));
            }
        }
        let last = rig.signals().pop().unwrap().backoff;
        assert_eq!((last.strikes, last.needs_person), (3, !one_works));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_set_whose_creation_left_no_working_member_needs_a_person_at_once() {
    for (working, age, needs_person) in [(0, 1, true), (1, 1, false), (0, 900, false)] {
        let rig = Rig::new("");
        let set = rig.order(healthy("pool").times(working)).subject;
        rig.set(&set, "/properties/provisioningState", json!("Failed"));
        rig.set(&set, "/properties/timeCreated", json!(rig.now() - minutes(age)));
        rig.provoke(failing("pool").with_code("InternalExecutionError").times(1)).await;
        rig.run(minutes(1)).await;
        assert_eq!(rig.signals()[0].backoff.needs_person, needs_person);
    }
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_subscription_is_named_and_hides_no_other_pool() {
    let rig = Rig::with(policy_of_subscriptions(2));
    rig.order(healthy("pool").times(0));
    rig.fault(&[&subscription(2)], 403, "AuthorizationFailed", None);
    let list = rig.engine.advisor.pools(None).await.unwrap();
    assert!(list.pools.len() == 1 && list.unread.concat().contains(&subscription(2)));
}
