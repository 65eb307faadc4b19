//! Scale sets grow, and their members are treated as any machine is.

use super::machines;
use crate::tests::{simulation::creator::Creator, support::rig::*};

pub async fn call(it: &mut Creator) {
    let order = Order { flexible: it.name == "flexible", ..it.ours(healthy(&it.name)) }.times(1);
    let member = it.find(|member| member.machine().is_some_and(|it| it.set == Some(order.id())));
    match member.filter(|_| it.run.chance(0.8)) {
        Some(member) => machines::call(it, &member).await,
        None => scale_out(it, order).await,
    }
}

/// Some members may work, and sooner, although the operation fails.
async fn scale_out(it: &mut Creator, order: Order) {
    let is_large = it.run.setup.budget > 100 && it.run.chance(0.002);
    let count = if is_large { 200 } else { it.pick(&[1, 2, 3]).unwrap() };
    let order = Order { fails_with: it.outcome().map(String::from), ..order.times(count) };
    let event = it.change(&format!("scales out by {count}: {:?}", order.fails_with), |world| {
        world.conditions.page_size = world.conditions.page_size.max(count / 2);
        it.set_duration(world);
        let takes = world.conditions.create_ms;
        let event = world.order(&order, it.run.now());
        let set = order.id();
        let new: Vec<_> =
            world.members(&set).filter(|new| new.created == it.run.now()).map(|new| new.id.clone()).collect();
        for lucky in new.iter().skip(1).filter(|_| is_large && it.run.chance(0.95) || it.run.chance(0.4)) {
            world.conditions.create_ms = takes.min(it.takes(7, 60).num_milliseconds());
            world.provision(lucky, "Creating", None, it.run.now());
        }
        event
    });
    it.see_through(event).await;
}
