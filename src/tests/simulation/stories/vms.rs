//! Single VMs that are rejected or fail, and the creators who try again.

use std::collections::BTreeMap;

use crate::tests::{
    simulation::creator::{Creator, LOSS},
    support::rig::*,
};

pub async fn retry_a_rejected_vm(it: &mut Creator) {
    let order = it.ours(rejected(&it.name));
    let mut heard = it.order_and_announce(&order).await;
    for _ in 0..it.run.up_to(seconds(3)).num_seconds() {
        it.wait_up_to(seconds(260)).await;
        heard = it.order_and_announce(&order).await;
    }
    if it.run.chance(0.4) {
        it.wait_up_to(seconds(260)).await;
        it.order_and_announce(&Order { size: "Standard_D2s_v5".into(), ..order }).await;
    } else if heard || !order.public_ip {
        // With no event, only the sweep can find the NIC, and it spares one that has an address.
        it.expect_gone();
        if heard {
            it.expect_signal("family=standardesv5family".into());
        }
    }
}

/// A failure for a shortage, which may go at once, or one that gets its grace.
fn failure(it: &Creator, shortage: bool) -> Order {
    it.ours(if shortage { failing(&it.name) } else { failing(&it.name).with_code("InternalExecutionError") })
}

pub async fn fail_a_vm(it: &mut Creator) {
    let shortage = it.run.chance(0.7);
    let order = failure(it, shortage);
    let (vm, volume) = (order.id(), it.run.chance(0.3).then(|| it.run.chance(0.5)));
    let event = it.change(&format!("orders a failure with a volume: {volume:?}"), |world| {
        let event = it.place(&order, seconds(0), world);
        if let Some(cascade) = volume {
            let disk =
                world.ensure(id(DISKS, &format!("{}-volume", it.name)), Body::Disk, &BTreeMap::new(), it.run.now());
            world.link(&vm, Link { id: disk, cascade, attach: true });
        }
        world.get_mut(&vm).unwrap().delete_errors = vec!["OperationPreempted".into(); usize::from(it.run.chance(0.2))];
        event
    });
    it.treasure(|id| id.ends_with("-volume"));
    it.run.memory.clock.sleep_until(event.at).await;
    let heard = it.announce(event, LOSS);
    if volume == Some(true) {
        return;
    }
    if it.run.chance(0.3) {
        it.wait_up_to(seconds(240)).await;
        it.delete(&vm).await;
        it.wait_up_to(seconds(if it.run.chance(0.5) { 30 } else { 0 })).await;
        it.order_and_announce(&Order { fails_with: None, ..order }).await;
    } else {
        it.expect_gone();
        if heard && shortage {
            it.expect_signal(format!("zone={}", it.zone));
        }
    }
}

/// The successor takes the old NIC if that is still there, and makes a new disk. The old disk must go.
pub async fn take_the_name_as_soon_as_it_is_free(it: &mut Creator) {
    let order = failure(it, true);
    it.order_and_announce(&order).await;
    it.expect_gone_except(|id| id.contains("/Microsoft.Network/"));
    if it.watch(&order.id(), minutes(25), |vm| vm.is_none()).await {
        it.order_and_announce(&Order { fails_with: None, ..order }).await;
    }
}

/// The worker dies as it saves its intent, and at that moment the owner deletes the machine, and wants its disk.
pub async fn delete_a_vm_as_its_intent_is_saved(it: &mut Creator) {
    let order = Order { cascade: false, ..failure(it, true) };
    let (vm, event) = (order.id(), it.order(&order).await);
    let (sender, intent) = tokio::sync::oneshot::channel();
    let uid = it.read(&vm, |vm| vm.uid.clone()).unwrap_or_default();
    it.referee().waiting_for_intent.insert(uid, sender);
    it.announce(event, LOSS);
    let storm_lasts = (it.run.calm_from - it.run.now()).to_std().unwrap_or_default();
    if tokio::time::timeout(storm_lasts, intent).await.is_err() {
        return it.expect_gone();
    }
    it.treasure(|id| id.contains(DISKS) && !it.run.setup.trace_parts);
    it.remove(&vm);
}

/// The second failure comes more than ten minutes after the creation, and before the first one's grace is over.
pub async fn retry_a_failed_creation(it: &mut Creator) {
    let order = failure(it, false);
    let vm = order.id();
    let is_calm = super::may_wait_for_calm(it).await;
    let seen_to_fail = it.order_and_announce(&order).await && is_calm;
    it.run.wait(minutes(10) + it.run.up_to(minutes(5))).await;
    if it.run.setup.opted_in || !it.operate(&vm, "write", Some("InternalExecutionError")).await {
        return;
    }
    let heard = it.announce(it.event("ResourceWriteFailure", &vm, "write"), LOSS);
    let nic_has_mac = it.run.memory.world.lock().unwrap().conditions.failure_assigns_mac;
    if seen_to_fail && heard && !nic_has_mac && it.run.setup.deletes_promptly() {
        it.expect_gone();
    }
}

/// Another team has made the address, and perhaps the NIC, a while before.
pub async fn fail_with_anothers_parts(it: &mut Creator) {
    let order = Order { public_ip: true, cascade: false, ..failure(it, true) };
    let theirs = BTreeMap::from([("team".to_owned(), "network".to_owned())]);
    it.change("is given another team's parts", |world| {
        let made = it.run.now() - it.run.up_to(minutes(55)) - seconds(1);
        world.ensure(id(IPS, &format!("{}-ip", it.name)), Body::PublicIp, &theirs, made);
        if it.run.chance(0.5) {
            world.ensure(id(NICS, &format!("{}-nic", it.name)), Body::Nic { static_address: true }, &theirs, made);
        }
    });
    it.treasure(|_| true);
    let heard = it.order_and_announce(&order).await;
    it.expect_gone();
    if heard {
        it.expect_signal(format!("zone={}", it.zone));
    }
}
