//! Templates, creators with names of their own, and AKS: the stories that turn on `trace_parts` and `delete_through`.

use std::collections::BTreeMap;

use crate::tests::{
    simulation::creator::{Creator, LOSS},
    support::rig::*,
};

/// Carries out a run and waits for its end. Says whether the deployment's event will arrive.
async fn run_template(it: &mut Creator, deployment: &str, orders: &[Order]) -> bool {
    let mut events = it.change(&format!("runs a template of {}", orders.len()), |world| {
        world.conditions.create_ms = it.takes(5, 60).num_milliseconds();
        world.deploy(deployment, orders, it.run.now())
    });
    let own = events.pop().unwrap();
    events.into_iter().for_each(|event| _ = it.announce(event, 0.5));
    it.run.memory.clock.sleep_until(own.at).await;
    own.kind.ends_with("Failure") && it.announce(own, LOSS)
}

/// The template may have modules, only update an address that is a little older, share its NSG with a VM that works, or run again.
pub async fn deploy_a_template(it: &mut Creator) {
    let (deployment, nsg) = (id(DEPLOYMENTS, &it.name), Some(format!("{}-nsg", it.name)));
    let order =
        Order { public_ip: true, cascade: false, nsg, in_module: it.run.chance(0.3), ..it.ours(portal(&it.name)) };
    let working = Order { size: "Standard_D2s_v5".into(), ..order.clone() };
    if it.run.chance(0.3) {
        let made = it.run.now() - minutes(11) - it.run.up_to(minutes(40));
        it.change("has an address", |world| {
            world.ensure(id(IPS, &format!("{}-ip", it.name)), Body::PublicIp, &order.tags, made)
        });
        it.treasure(|_| true);
    }
    let neighbour = it.run.chance(0.3).then(|| Order { name: format!("{}-b", it.name), ..working.clone() });
    let orders: Vec<_> = std::iter::once(order).chain(neighbour).collect();
    let heard = run_template(it, &deployment, &orders).await;
    if !it.run.setup.trace_parts {
        it.treasure(|_| true);
    }
    if it.run.chance(0.5) {
        if heard {
            it.expect_gone();
            it.expect_signal("family=standardesv5family".into());
        }
        return;
    }
    it.wait_up_to(seconds(260)).await;
    it.change("runs it again", |world| _ = world.begin_run(&deployment, it.run.now()));
    // A request rests on a read of the deployment that is a few seconds old.
    it.run.wait(seconds(20)).await;
    let wanted: Vec<_> =
        it.made().into_iter().filter(|(_, uid)| it.referee().truth.precious.insert(uid.clone())).collect();
    it.wait_up_to(minutes(6)).await;
    // This run fails too if its NIC was already being deleted. If not, its parts are those of a VM that works.
    wanted.iter().for_each(|(_, uid)| _ = it.referee().truth.precious.remove(uid));
    run_template(it, &deployment, &[working]).await;
}

/// No name or template ties the NIC to its VM. An older NIC with an address is being kept for later.
pub async fn leave_a_stray_nic(it: &mut Creator) {
    let order = Order { nic: "{vm}-63118f8d".into(), public_ip: true, ..it.ours(rejected(&it.name)) };
    let make_nic = |name: &str, address: &str, ago: TimeDelta| {
        it.change(&format!("has made {name}"), |world| {
            let mut make = |id, body| world.ensure(id, body, &order.tags, it.run.now() - ago);
            let nic = make(id(NICS, &format!("{}-{name}", it.name)), Body::Nic { static_address: false });
            let address = make(id(IPS, &format!("{}-{address}", it.name)), Body::PublicIp);
            world.link(&nic, Link { id: address, cascade: false, attach: false });
        });
    };
    make_nic("spare", "spare", minutes(16) + it.run.up_to(minutes(40)));
    it.treasure(|_| true);
    make_nic("63118f8d", "ip", seconds(3) + it.run.up_to(minutes(9)));
    let heard = it.order_and_announce(&order).await;
    if !it.run.setup.trace_parts {
        it.treasure(|_| true);
    } else if it.run.chance(0.3) {
        it.wait_up_to(minutes(40)).await;
        it.order_and_announce(&Order { size: "Standard_D2s_v5".into(), ..order }).await;
    } else if heard {
        it.expect_gone();
    }
}

/// The creator deletes its failed VM before its grace is over. It may have repaired and used it first, unheard.
pub async fn delete_a_failed_vm_first(it: &mut Creator) {
    let order = Order { cascade: false, ..it.ours(failing(&it.name).with_code("InternalExecutionError")) };
    let vm = order.id();
    let is_calm = super::may_wait_for_calm(it).await;
    let was_seen = it.order_and_announce(&order).await && is_calm;
    it.run.wait(if is_calm { minutes(5) } else { seconds(30) + it.run.up_to(minutes(4)) }).await;
    let disk = it.made().into_iter().map(|(id, _)| id).find(|id| id.contains(DISKS)).unwrap_or_default();
    if !it.run.setup.trace_parts {
        it.treasure(|id| id == disk);
    }
    if it.run.chance(0.5) {
        it.start(&vm, None).await;
    }
    it.delete(&vm).await;
    if it.run.setup.opted_in && !order.public_ip {
        let nic = it.read(&order.nic_id(), |nic| nic.uid.clone()).unwrap_or_default();
        it.referee().truth.precious.remove(&nic);
    }
    it.announce(it.event("ResourceDeleteSuccess", &vm, "delete"), 0.5);
    it.expect_gone_except(|id| !was_seen || id != disk);
}

/// One node may be repaired. A failed VM in the node group is not AKS's to delete.
pub async fn grow_a_node_pool(it: &mut Creator) {
    let order = Order { tags: BTreeMap::new(), ..node_pool(it.ours(healthy(&it.name))) };
    it.order_ago(&order.clone().times(2), minutes(9000)).await;
    let failing = order.with_code("ZonalAllocationFailed");
    let other = Order { name: format!("{}-jump", it.name), ..failing.clone() }.tagged("aks-managed-poolName", &it.name);
    it.order_and_announce(&other).await;
    it.treasure(|_| true);
    it.order_and_announce(&failing.clone().times(3)).await;
    it.expect_gone();
    if it.run.chance(0.5) {
        it.wait_up_to(minutes(8)).await;
        it.start(&format!("{}/virtualMachines/3", failing.times(0).id()), None).await;
        it.change("sees it work", |_| {});
    }
}
