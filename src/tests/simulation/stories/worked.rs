//! Machines that have worked, and then look as much like failed creations as they can.

use crate::tests::{
    simulation::creator::{Creator, LOSS},
    support::rig::*,
};

pub async fn break_an_old_vm(it: &mut Creator) {
    let vm = it.order_ago(&it.ours(healthy(&it.name)), minutes(90_000)).await.subject;
    if it.run.chance(0.5) {
        it.switch_off(&vm, "deallocated").await;
        return fail_to_start(it, &vm, 0.3).await;
    }
    it.change_machine("fails to update", &vm, |vm| vm.enter("Failed", Some("AllocationFailed"), it.run.now()));
    it.announce(it.event("ResourceWriteFailure", &vm, "write"), 0.3);
}

async fn fail_to_start(it: &mut Creator, machine: &str, loss: f64) {
    if it.start(machine, Some("AllocationFailed")).await {
        it.announce(it.event("ResourceActionFailure", machine, "start/action"), loss);
    }
}

/// A VM, a Flexible member or an instance, with the id that it will have.
fn any_machine(it: &Creator, order: Order) -> (Order, String) {
    let order = it.ours(order);
    if it.run.chance(0.5) {
        return (order.clone(), order.id());
    }
    let order = Order { flexible: it.run.chance(0.3), ..order }.times(1);
    let member =
        if order.flexible { id(VMS, &format!("{}_0", it.name)) } else { format!("{}/virtualMachines/0", order.id()) };
    (order, member)
}

/// All within ten minutes, it is rejected, created, run and deallocated, and fails to start. That event may be lost.
pub async fn fail_to_start_a_young_machine(it: &mut Creator) {
    let (order, machine) = any_machine(it, healthy(&it.name));
    if it.run.chance(0.6) {
        it.order_and_announce(&Order { size: "Standard_E8s_v5".into(), ..order.clone() }).await;
        it.wait_up_to(seconds(30)).await;
    }
    let event = it.order(&order).await;
    it.announce(event, 0.7);
    it.switch_off(&machine, "deallocated").await;
    // With a new NIC, nothing but the event shows that it ran, so that has to come within the grace.
    let new_nic = order.instances.is_none() && !it.run.setup.opted_in && it.run.chance(0.4);
    if new_nic {
        it.change("gives it a new NIC", |world| {
            world.get_mut(&id(NICS, &format!("{}-nic", it.name))).map(|nic| nic.has_mac = false)
        });
    }
    if it.start(&machine, Some("AllocationFailed")).await {
        let event = it.event("ResourceActionFailure", &machine, "start/action");
        it.wait_up_to(minutes(if new_nic { 5 } else { 0 })).await;
        it.announce(event, if new_nic { 0.0 } else { 0.5 });
    }
}

/// Its owner starts it while our delete is at work, or after that has failed. It runs, and is switched off again.
pub async fn repair_a_machine_that_is_being_deleted(it: &mut Creator) {
    let (order, machine) = any_machine(it, failing(&it.name));
    let event = it.change("orders a failure that is hard to delete", |world| {
        let event = it.place(&order, seconds(0), world);
        let resource = world.get_mut(&machine).unwrap();
        resource.delete_ms = Some(it.run.up_to(minutes(6)).num_milliseconds());
        resource.delete_errors = vec!["OperationPreempted".into(); it.run.up_to(seconds(5)).num_seconds() as usize];
        event
    });
    it.announce(event, LOSS);
    if !it.watch(&machine, minutes(25), |it| it.is_none_or(|it| it.deleting)).await {
        return it.expect_gone();
    }
    it.wait_up_to(minutes(6)).await;
    if !it.start(&machine, None).await {
        return;
    }
    let deallocates = it.run.chance(0.5);
    it.switch_off(&machine, if deallocates { "deallocated" } else { "stopped" }).await;
    if deallocates && it.run.chance(0.5) {
        fail_to_start(it, &machine, 0.5).await;
    }
}
