//! Scale sets that grow into failures.

use crate::tests::{simulation::creator::Creator, support::rig::*};

/// A set with two old members that work.
async fn established(it: &Creator, flexible: bool) -> Order {
    let order = Order { flexible, ..it.ours(healthy(&it.name)) };
    it.order_ago(&order.clone().times(2), minutes(9000)).await;
    order
}

fn failed_members(it: &Creator, order: &Order) -> Vec<String> {
    let (mut world, set) = (it.run.memory.world.lock().unwrap(), order.clone().times(0).id());
    world.advance(it.run.now());
    world.members(&set).filter(|it| it.machine().unwrap().state == "Failed").map(|it| it.id.clone()).collect()
}

/// Members fail at different times, and their deletes may all be pre-empted. Now and then there are so many that
/// their last look is a list.
pub async fn grow_a_set(it: &mut Creator, flexible: bool) {
    let order = established(it, flexible).await;
    let many = !flexible && it.run.setup.budget > 100 && it.run.chance(0.05);
    let event = it.order(&order.clone().with_code("ZonalAllocationFailed").times(if many { 36 } else { 3 })).await;
    if it.run.chance(0.3) {
        let members = failed_members(it, &order);
        it.change("will pre-empt their deletes", |world| {
            members.iter().for_each(|id| world.get_mut(id).unwrap().delete_errors = vec!["OperationPreempted".into()]);
        });
    }
    if it.announce(event, 0.15) {
        it.expect_signal(format!("zone={}", it.zone));
    }
    if it.run.chance(0.5) {
        // A new member that took a deleted one's name would take its NIC too.
        let late = Order { nic: "{vm}-late".into(), public_ip: false, ..order.clone() };
        it.wait_up_to(seconds(120)).await;
        it.order_and_announce(&late.with_code("InternalExecutionError").times(2)).await;
        return it.expect_gone_except(|id| flexible && id.contains("/Microsoft.Network/") && !id.ends_with("-late"));
    }
    let reused = it.run.chance(0.5);
    if reused {
        it.wait_up_to(seconds(120)).await;
        if let Some(member) = failed_members(it, &order).first() {
            it.delete(member).await;
        }
        it.order_and_announce(&order.times(1)).await;
    }
    // The parts of a member that its creator deleted are the creator's to clean up.
    it.expect_gone_except(|id| reused && !id.contains("/virtualMachines/"));
}

/// A list of the members shows neither one's protection nor, perhaps, another's tag or the third's parts.
pub async fn keep_some_flexible_members(it: &mut Creator) {
    let order = established(it, true).await.with_code("ZonalAllocationFailed").times(3);
    let member = |number| id(VMS, &format!("{}_{number}", it.name));
    let mut event = it.change("orders three failures, and wants two kept", |world| {
        let event = it.place(&order, seconds(0), world);
        world.get_mut(&member(2)).unwrap().machine_mut().unwrap().protected = true;
        world.get_mut(&member(3)).unwrap().tags.insert("vm-janitor-keep".into(), String::new());
        event
    });
    it.treasure(|id| !id.contains(&format!("/{}_4", it.name)));
    it.expect_gone();
    if it.run.chance(0.5) {
        event.subject = format!("{}/virtualMachines/{}_2", order.id(), it.name);
    }
    if it.announce(event, 0.15) {
        it.expect_signal(format!("zone={}", it.zone));
    }
}

/// The later instance cannot go yet, but its case must say so.
pub async fn fail_behind_a_stuck_delete(it: &mut Creator) {
    let order = established(it, false).await.with_code("ZonalAllocationFailed").times(1);
    let instance = |number| format!("{}/virtualMachines/{number}", order.id());
    let event = it.change("orders a failure whose delete will hang", |world| {
        let event = it.place(&order, seconds(0), world);
        world.get_mut(&instance(2)).unwrap().delete_ms = Some(minutes(50).num_milliseconds());
        event
    });
    it.announce(event, 0.15);
    it.run.wait(minutes(8)).await;
    it.order_and_announce(&order).await;
    it.expect_gone();
    it.run.wait(minutes(25)).await;
    let case = it.run.insist(async |engine| engine.cases.get(&parsed(&order.id()).fingerprint()).await).await;
    // `clean` can have sent its delete before any janitor looked, in the batch that hangs.
    let state = it.read(&instance(3), |it| it.machine().unwrap().state.clone());
    let needs_decision = state.is_some_and(|state| state != "Deleting" || !it.run.setup.has_clean);
    if needs_decision && case.is_none_or(|case| case.work.last_word(&parsed(&instance(3))).is_none()) {
        it.referee().faults.push(format!("{} has no decision", instance(3)));
    }
}
