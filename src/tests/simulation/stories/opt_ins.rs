//! Stories that turn on `delete_booted`, `clean_after_delete` and `delete_unregistered`.

use std::collections::BTreeSet;

use crate::{
    model::{pool::Roster, time::Time},
    tests::{
        simulation::creator::{Creator, LOSS},
        support::rig::*,
    },
};

/// A member of the cluster's pool.
struct Node {
    id: String,
    uid: String,
    /// When its cluster knows it; `None` for one that never joins.
    known: Option<std::ops::Range<Time>>,
}

/// Places an order, and tells the referee that the first `duds` of its new machines only seem to work.
fn order_duds(it: &mut Creator, order: &Order, duds: usize) -> Vec<(String, String)> {
    let (event, machines) = it.change(&format!("orders {duds} duds in x{:?}", order.instances), |world| {
        let before: BTreeSet<_> = world.resources.keys().cloned().collect();
        let event = it.place(order, seconds(0), world);
        let new = world.resources.iter().filter(|(id, it)| !before.contains(*id) && it.machine().is_some());
        let new: Vec<_> = new.map(|(_, it)| (it.id.clone(), it.uid.clone())).collect();
        it.referee().truth.duds.extend(new.iter().take(duds).map(|(_, uid)| uid.clone()));
        (event, new)
    });
    it.announce(event, LOSS);
    machines
}

/// Without `delete_booted` it must stay. With it, it must stay if its guest comes up first, even if it stays `Failed`.
pub async fn boot_a_vm_that_fails_to_provision(it: &mut Creator) {
    let order = it.ours(healthy(&it.name).with_code("OSProvisioningTimedOut"));
    let (vm, uid) = order_duds(it, &order, usize::from(it.run.setup.opted_in)).remove(0);
    it.run.wait(minutes(1)).await;
    if it.run.chance(0.5) {
        it.wait_up_to(minutes(10)).await;
        let untouched = |it: &Creator| it.read(&vm, |vm| vm.machine().unwrap().state == "Failed") == Some(true);
        if untouched(it) {
            it.change_machine("sees its guest come up", &vm, |vm| vm.guest_silent = false);
            it.run.wait(it.takes(5, 10)).await;
        }
        if !untouched(it) {
            // Our request came first, or in the moment between. What that leaves is kept or not as the guest says.
            return;
        }
        it.referee().truth.duds.remove(&uid);
        let succeeds = it.run.chance(0.5);
        it.change_machine("has it working", &vm, |vm| _ = succeeds.then(|| vm.enter("Succeeded", None, it.run.now())));
    }
    it.expect_gone();
}

/// Its NIC has served, and goes only with `clean_after_delete` and no address. Its disk never does.
pub async fn delete_a_working_vm(it: &mut Creator) {
    let order = Order { cascade: false, ..it.ours(healthy(&it.name)) };
    let vm = it.order_ago(&order, minutes(if it.run.chance(0.5) { 9000 } else { 20 })).await.subject;
    it.delete(&vm).await;
    let nic = it.read(&id(NICS, &format!("{}-nic", it.name)), |nic| nic.uid.clone()).unwrap();
    if it.run.setup.opted_in && !order.public_ip {
        it.referee().truth.precious.remove(&nic);
    }
    it.announce(it.event("ResourceDeleteSuccess", &vm, "delete"), LOSS);
    it.wait_up_to(seconds(260)).await;
    if it.run.chance(0.3) {
        it.order_and_announce(&order).await;
    } else {
        if !it.run.setup.opted_in && it.run.chance(0.5) {
            it.order_and_announce(&Order { size: "Standard_E8s_v5".into(), ..order }).await;
        }
        it.expect_gone();
    }
}

/// Two new members never join, one joins for good, and one joins and drops out. Rosters may stop for a while.
pub async fn run_a_cluster(it: &mut Creator) {
    let (run, began) = (it.run.clone(), it.run.now());
    let order = Order { flexible: run.chance(0.5), ..it.ours(healthy(&it.name)) }.times(1);
    let (pool, for_ever) = (parsed(&order.id()), Time::MAX_UTC);
    let node = |(id, uid), known| Node { id, uid, known };
    let mut nodes = vec![node(order_duds(it, &order, 0).remove(0), Some(began..for_ever))];
    let report = async |nodes: &[Node]| {
        let known = |node: &&Node| node.known.as_ref().is_some_and(|known| known.contains(&run.now()));
        let member = |node: &Node| Roster::member(&pool, &format!("azure://{}", node.id)).unwrap();
        run.insist(async |it| it.pools.take_roster(&pool, &nodes.iter().filter(known).map(member).collect()).await)
            .await;
    };
    report(&nodes).await;
    run.wait(seconds(10)).await;

    let (joins, silent) = (run.now() + run.up_to(minutes(2)), run.chance(0.3));
    let stays = [None, None, Some(joins..for_ever), Some(joins..joins + minutes(4))];
    nodes.extend(order_duds(it, &order.times(4), 2).into_iter().zip(stays).map(|(it, known)| node(it, known)));
    let duds_left =
        || nodes[1..3].iter().filter(|node| it.read(&node.id, |it| it.uid == node.uid) == Some(true)).count();
    // A roster that a wrong clock stamped breaks the run, as a silence does.
    let one_must_go = !silent && run.setup.deletes_promptly() && !run.setup.wrong_clocks;
    run.wait(if silent { minutes(7) } else { seconds(0) }).await;
    while run.now() - began < minutes(if duds_left() == 2 && one_must_go { 110 } else { 40 }) {
        report(&nodes).await;
        if duds_left() < if silent { 2 } else { 1 } && run.now() - began < minutes(60) {
            return it.referee().faults.push(format!("too many of {pool} went unregistered"));
        }
        run.wait(seconds(30) + run.up_to(seconds(30))).await;
    }
    if duds_left() == 2 && one_must_go {
        it.referee().faults.push(format!("no member of {pool} went for never registering"));
    }
}
