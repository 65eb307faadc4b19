//! Each brake reaches all that it is meant to hold.

use crate::tests::support::rig::*;

#[tokio::test(start_paused = true)]
async fn a_deployment_that_runs_again_holds_the_parts_of_a_vm_that_came_to_exist() {
    let rig = Rig::new("");
    rig.deploy("main", &[Order { public_ip: true, ..failing("vm") }]).await;
    rig.run(minutes(2)).await;
    rig.world().begin_run(&id(DEPLOYMENTS, "main"), rig.now());
    rig.run(minutes(20)).await;
    assert_eq!(rig.deleted(), ["vm", "vm-os"]);
    rig.world().deployments.clear();
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm", "vm-ip", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_a_machine_that_would_take_along_something_of_the_paused_group() {
    let rig = Rig::with(policy_of_subscriptions(1));
    let (event, disk) = (rig.order(failing("vm")), format!("{}/providers/{DISKS}/data", group_id("disks")));
    rig.world().ensure(disk.clone(), Body::Disk, &Default::default(), rig.now());
    rig.world().link(&event.subject, Link { id: disk, cascade: true, attach: false });
    rig.engine.control.pause(Some(group_id("disks").parse().unwrap()), None).await.unwrap();
    rig.send(&event).await;
    rig.run(minutes(10)).await;
    assert_eq!(rig.last_word(&event.subject).await, "wait paused");
    rig.engine.sweeper.resume(None).await.unwrap();
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["data", "vm", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn a_group_keeps_what_is_in_it_if_it_is_tagged_managed_by_aks_or_unreadable() {
    type Change = fn(&Rig);
    let changes: [(Change, &str); 3] = [
        (|rig| _ = rig.world().manage(&group_id("fleet")), "keep aks-managed"),
        (
            |rig| {
                _ = rig
                    .world()
                    .group_tags
                    .insert(group_id("fleet").to_lowercase(), [("vm-janitor-keep".into(), String::new())].into())
            },
            "keep keep-tag",
        ),
        (|rig| rig.fault(&["/fleet?"], 403, "AuthorizationFailed", None), "blocked no-permission"),
    ];
    for (change, word) in changes {
        let rig = Rig::new("");
        change(&rig);
        let vm = rig.provoke(failing("vm")).await;
        rig.provoke(rejected("other")).await;
        rig.run_to_rest().await;
        assert_eq!([rig.last_word(&vm).await, rig.last_word(&id(NICS, "other-nic")).await], [word; 2]);
        assert!(rig.writes().is_empty() && rig.signals().len() == 2);
    }
}

#[tokio::test(start_paused = true)]
async fn the_minimum_is_counted_again_just_before_the_delete() {
    for (flexible, first) in [(false, id(SETS, "pool/virtualMachines/0")), (true, id(VMS, "pool_0"))] {
        let rig = Rig::new("min_count = 2");
        rig.order(Order { flexible, ..healthy("pool") }.times(2));
        rig.provoke(Order { flexible, ..failing("pool") }.times(1)).await;
        let memory = rig.memory.clone();
        rig.intercept(move |call| {
            if call.starts_with("put budgets/") {
                memory.world.lock().unwrap().remove(&first);
            }
            (TimeDelta::zero(), Fate::Fine)
        });
        rig.run_to_rest().await;
        assert_eq!((rig.deleted().len(), rig.world().members(&id(SETS, "pool")).count()), (0, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_set_that_overprovisions_is_left_alone_while_it_changes() {
    let (rig, set) = (Rig::new(""), id(SETS, "pool"));
    rig.provoke(failing("pool").times(1)).await;
    rig.set(&set, "/properties/overprovision", json!(true));
    rig.set(&set, "/properties/provisioningState", json!("Updating"));
    rig.run(minutes(10)).await;
    assert_eq!(rig.last_word(&format!("{set}/virtualMachines/0")).await, "wait in-transition");
    rig.set(&set, "/properties/provisioningState", json!("Failed"));
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["0"]);
}

#[tokio::test(start_paused = true)]
async fn a_standby_pools_vm_is_no_part_of_the_minimum() {
    for (standby, word) in [(false, "gone deleted"), (true, "keep min-count")] {
        let rig = Rig::new("min_count = 1");
        rig.order(Order { flexible: true, ..healthy("pool") }.times(1));
        rig.edit_machine(&id(VMS, "pool_0"), |vm| vm.standby = standby);
        rig.provoke(Order { flexible: true, ..failing("pool") }.times(1)).await;
        rig.run_to_rest().await;
        assert_eq!(rig.last_word(&id(VMS, "pool_1")).await, word);
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_pools_vm_is_never_unregistered() {
    for standby in [false, true] {
        let rig = Rig::new("delete_unregistered = true");
        super::fleet::lone_stranger(&rig, Order { flexible: true, ..healthy("pool") }).await;
        rig.edit_machine(&id(VMS, "pool_0"), |vm| vm.standby = standby);
        super::fleet::report_for(&rig, &[], minutes(45)).await;
        assert_eq!(rig.deleted().is_empty(), standby);
    }
}
