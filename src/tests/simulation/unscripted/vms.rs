//! A VM's name: it is created in one of several ways, and its parts are used and deleted while it is free.

use super::{machines, parts};
use crate::tests::{
    simulation::{creator::Creator, run::STORM},
    support::rig::*,
};

pub async fn call(it: &mut Creator) {
    let (vm, nic) = (id(VMS, &it.name), id(NICS, &format!("{}-nic", it.name)));
    let exists = it.read(&vm, |_| ()).is_some();
    match it.pick(&["detach", "reserve", "tidy", "prepare", "", "", "", "", "", ""]).unwrap() {
        "detach" => parts::detach_address(it, &nic),
        _ if exists => machines::call(it, &vm).await,
        "reserve" => reserve_address(it),
        "tidy" if it.read(&nic, |nic| nic.holder.is_none()) == Some(true) => it.remove(&nic),
        "prepare" => prepare_and_misreport(it, &nic).await,
        _ => create(it).await,
    }
}

fn address_of(it: &Creator) -> String {
    id(IPS, &format!("{}-ip", it.name))
}

fn reserve_address(it: &Creator) {
    it.change("reserves an address", |world| {
        if world.get(&address_of(it)).is_none() {
            let address = parts::make(it, world, IPS, &format!("{}-ip", it.name), Body::PublicIp);
            if it.run.chance(0.5) {
                world.get_mut(&address).unwrap().created = it.run.calm_from - STORM - it.run.up_to(minutes(20));
            }
            parts::want(it, world, &address);
        }
    });
}

/// It makes a NIC for later, and may name the VM in a report by mistake.
async fn prepare_and_misreport(it: &Creator, nic: &str) {
    let is_new = it.change("prepares a NIC", |world| {
        let is_new = world.get(nic).is_none();
        if is_new {
            parts::make(it, world, NICS, &format!("{}-nic", it.name), Body::Nic { static_address: true });
            parts::want(it, world, nic);
        }
        is_new
    });
    if is_new && it.run.chance(0.5) {
        let report = report_of(&healthy(&it.name), &json!({ "code": "ZonalAllocationFailed" }));
        let _ = it.run.insist(async |engine| engine.holds.report(&report).await).await;
    }
}

async fn create(it: &mut Creator) {
    let mut order = Order { fails_with: it.outcome().map(String::from), ..it.ours(healthy(&it.name)) };
    match it.pick(&["rejected", "rejected", "guest", "", "", "", "", ""]).unwrap() {
        "rejected" => order.size = "Standard_E8s_v5".into(),
        "guest" => order.fails_with = Some("OSProvisioningTimedOut".into()),
        _ => {}
    }
    let is_taken = |part: &str, by: &str| {
        it.read(part, |it| it.deleting || it.holder.as_ref().is_some_and(|it| it != by)) == Some(true)
    };
    if is_taken(&order.nic_id(), "") {
        return;
    }
    order.public_ip &= !is_taken(&address_of(it), &order.nic_id());
    order.public_ip |= it.read(&address_of(it), |it| it.holder.is_none() && !it.deleting) == Some(true);
    let template =
        it.pick(&[None, None, None, Some(it.name.clone()), Some(format!("{}-{}", it.name, it.run.now().timestamp()))]);
    let (template, old_disk) = (template.unwrap().map(|name| id(DEPLOYMENTS, &name)), parts::free_disk(it));
    let what = format!(
        "creates {} {:?} by {template:?}, ip {}, cascade {}",
        order.size, order.fails_with, order.public_ip, order.cascade
    );
    let events = it.change(&what, |world| {
        it.set_duration(world);
        let events = match &template {
            Some(template) => deploy(it, world, template, &order),
            None => vec![world.order(&order, it.run.now())],
        };
        it.referee().truth.use_for_an_attempt(world, &order.nic_id(), template.is_some(), it.run.now());
        equip(it, world, &order, old_disk);
        events
    });
    for event in events {
        it.see_through(event).await;
    }
}

/// The template of `v0` also has a DNS record for its address.
fn deploy(it: &Creator, world: &mut World, template: &str, order: &Order) -> Vec<Event> {
    let events = world.deploy(template, std::slice::from_ref(order), it.run.now());
    if it.name == "v0" && order.public_ip {
        let (record, run) = (
            id("Microsoft.Network/dnsZones", "example.com/A/v0"),
            world.deployments.get_mut(&template.to_lowercase()).unwrap(),
        );
        run.dependencies.insert(record.clone(), vec![address_of(it)]);
        run.writes.insert(record, None);
        it.referee().truth.publish(world.get(&address_of(it)).unwrap(), it.run.now());
    }
    events
}

/// The request may have named an old disk as the OS disk, or more disks.
fn equip(it: &Creator, world: &mut World, order: &Order, old_disk: Option<String>) {
    let Some(vm) = world.get(&order.id()).cloned() else { return };
    if it.run.setup.delete_booted && order.fails_with.as_deref() == Some("OSProvisioningTimedOut") {
        it.referee().truth.duds.insert(vm.uid.clone());
    }
    if old_disk.is_some() && it.run.chance(0.5) {
        let new = &vm.links.iter().find(|link| link.id.contains(DISKS)).unwrap().id;
        world.unlink(&vm.id, new);
        world.remove(new);
        parts::add_disk(it, world, &vm.id, old_disk);
    } else if it.run.chance(0.15) {
        parts::add_disk(it, world, &vm.id, None);
    }
}
