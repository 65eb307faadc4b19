//! What people do with NICs, disks and addresses.

use crate::tests::{simulation::creator::Creator, support::rig::*};

pub fn make(it: &Creator, world: &mut World, kind: &str, name: &str, body: Body) -> String {
    world.ensure(id(kind, name), body, &it.ours(Order::default()).tags, it.run.now())
}

pub fn free_disk(it: &Creator) -> Option<String> {
    it.find(|disk| matches!(disk.body, Body::Disk) && disk.holder.is_none())
}

/// Someone wants this part, whatever becomes of the machines around it.
pub fn want(it: &Creator, world: &World, part: &str) {
    it.referee().truth.want(world.get(part).unwrap(), it.run.now());
}

/// Gives a machine a disk that has something on it: one that is lying around, or one that is copied with the request.
pub fn add_disk(it: &Creator, world: &mut World, machine: &str, existing: Option<String>) {
    let attach = existing.is_some();
    let disk = existing.unwrap_or_else(|| {
        let name = format!("copy-{}", world.serial);
        let copy = make(it, world, DISKS, &name, Body::Disk);
        world.get_mut(&copy).unwrap().source = it.pick(&["Copy", "Restore"]).map(String::from);
        copy
    });
    want(it, world, &disk);
    world.link(machine, Link { id: disk, cascade: it.run.chance(0.3), attach });
}

/// Swaps a machine's NIC, or attaches or detaches a disk.
pub fn rewire(it: &Creator, machine: &str, runs: bool) {
    let free_nic = it.find(|nic| matches!(nic.body, Body::Nic { .. }) && nic.holder.is_none());
    let (disk, choice) = (free_disk(it), it.pick(&["swap", "swap", "attach", "detach"]).unwrap());
    it.change(&format!("will {choice} on {machine}: {free_nic:?}, {disk:?}"), |world| {
        let links = world.get(machine).unwrap().links.clone();
        let of_kind = |kind| links.iter().filter(move |link| link.id.contains(kind)).map(|link| link.id.clone());
        match choice {
            "swap" if !runs => {
                of_kind(NICS).for_each(|nic| detach(it, world, machine, &nic));
                let name = format!("spare-{}", world.serial);
                let nic = free_nic.unwrap_or_else(|| make(it, world, NICS, &name, Body::Nic { static_address: false }));
                it.referee().truth.give_up(world, &nic);
                world.link(machine, Link { id: nic, cascade: false, attach: false });
            }
            "detach" => of_kind(DISKS).skip(1).for_each(|disk| detach(it, world, machine, &disk)),
            _ => add_disk(it, world, machine, disk),
        }
    });
}

fn detach(it: &Creator, world: &mut World, holder: &str, part: &str) {
    world.unlink(holder, part);
    it.referee().truth.detach(world.get(part).unwrap(), world.get(holder).unwrap());
    // A NIC with no address is an orphan like any other.
    if !matches!(world.get(part).unwrap().body, Body::Nic { static_address: false }) {
        want(it, world, part);
    }
}

pub fn detach_address(it: &Creator, nic: &str) {
    it.change(&format!("detaches the address of {nic}"), |world| {
        let holder = world.get(nic).and_then(|nic| world.get(nic.holder.as_ref()?));
        let is_settled = |it: &Resource| !it.deleting;
        let nic = world.get(nic).filter(|nic| is_settled(nic) && holder.is_none_or(is_settled)).cloned();
        for (nic, link) in nic.iter().flat_map(|nic| nic.links.iter().map(move |link| (nic, link))) {
            if link.id.contains(IPS) {
                detach(it, world, &nic.id, &link.id);
            }
        }
    });
}

/// Gives the keep tag to a machine or to one of its parts.
pub fn tag(it: &Creator, machine: &str) {
    let Some(id) = it.find(|other| other.id == machine || other.holder.as_deref() == Some(machine)) else { return };
    it.change(&format!("tags {id}"), |world| {
        world.get_mut(&id).unwrap().tags.insert("vm-janitor-keep".into(), String::new());
        want(it, world, &id);
    });
}
