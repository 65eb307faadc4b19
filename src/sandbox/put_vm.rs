//! A client's write of a VM: refused outright, or accepted and then allocated or not.

use serde_json::{Value, json};

use super::{
    creator::{Order, failure},
    puts::{Ending, Write, missing, overlay},
    shortages::{no_such_size, size_named},
    world::{DISKS, Event, Reply, World, after},
};

/// A client must see it `Creating`, however quick the subscription is.
const SHORTEST_CREATION_MS: i64 = 1000;
const NIC: &str = "/properties/networkProfile/networkInterfaces/0";
const DISK: &str = "/properties/storageProfile/osDisk";

impl World {
    pub(super) fn put_vm(&mut self, write: &Write<'_>) -> Result<Ending, Reply> {
        let beyond = ["/properties/networkProfile/networkInterfaces/1", "/properties/storageProfile/dataDisks/0"];
        if beyond.iter().any(|pointer| write.body.pointer(pointer).is_some()) {
            return Err(Reply::not_simulated("a VM with data disks, or with several NICs"));
        }
        let order = order_of(write).map_err(|error| self.refuse(write, 400, error))?;
        if let Some((status, error)) = self.objection(write, &order) {
            return Err(self.refuse(write, status, error));
        }
        let usual = self.conditions.create_ms;
        self.conditions.create_ms = usual.max(SHORTEST_CREATION_MS);
        let (event, error) = match self.get(&order.id()) {
            Some(_) => self.write_again(write, &order),
            None => self.order_as(&order, write.correlation.into(), write.now),
        };
        self.conditions.create_ms = usual;
        let at = event.at;
        self.raise(event);
        if self.get(&order.id()).is_none() {
            return Err(Reply { status: 409, ..Reply::ok(json!({ "error": error })) });
        }
        self.keep_as_asked(write);
        self.equip(write);
        Ok(Ending { at, error: error.map(|error| error["details"][0].clone()) })
    }

    fn objection(&self, write: &Write<'_>, order: &Order) -> Option<(u16, Value)> {
        let error = |code, message: String| json!({ "code": code, "message": message });
        if let Some(machine) = self.get(&order.id()).and_then(|vm| vm.machine()) {
            let fixed = error("PropertyChangeNotAllowed", "Changing property 'zones' is not allowed.".into());
            return (machine.zone != order.zone).then_some((409, fixed));
        }
        let Some(nic) = self.get(&order.nic_id()) else { return Some((400, missing(&order.nic_id(), &order.id()))) };
        if let Some(holder) = &nic.holder {
            return Some((
                400,
                error("NicInUse", format!("Network Interface {} is used by existing resource {holder}.", nic.id)),
            ));
        }
        let disk = self.get(&format!("{}/providers/{DISKS}/{}", write.group, order.disk.as_ref()?))?;
        Some((
            409,
            error("Conflict", format!("Disk {} already exists. Only CreateOption.Attach is supported.", disk.name())),
        ))
    }

    /// A VM that has failed is allocated anew.
    fn write_again(&mut self, write: &Write<'_>, order: &Order) -> (Event, Option<Value>) {
        let is_placed = self.get(&order.id()).and_then(|vm| vm.machine()).is_some_and(|it| it.power.is_some());
        let code = self.no_capacity_for(order).filter(|_| !is_placed);
        self.provision(&order.id(), "Updating", code, write.now);
        let kind = if code.is_some() { "ResourceWriteFailure" } else { "ResourceWriteSuccess" };
        let (event, error) = (write.event(kind, after(write.now, self.conditions.create_ms)), code.map(failure));
        self.log_accepted(&event, write.now, error.as_ref());
        (event, error)
    }

    /// Gives its NIC and its disk each the `deleteOption` that was asked for, and the disk its kind.
    fn equip(&mut self, write: &Write<'_>) {
        let Some(vm) = self.get_mut(&write.id()) else { return };
        for link in &mut vm.links {
            let option = if link.id.contains(DISKS) {
                format!("{DISK}/deleteOption")
            } else {
                format!("{NIC}/properties/deleteOption")
            };
            link.cascade = write.text(&option).is_some_and(|option| option.eq_ignore_ascii_case("Delete"));
        }
        let Some(disk) = vm.links.iter().map(|link| link.id.clone()).find(|id| id.contains(DISKS)) else { return };
        let named = json!({ "name": disk.rsplit('/').next(), "osType": "Linux" });
        overlay(&mut vm.asked, &json!({ "properties": { "storageProfile": { "osDisk": named } } }));
        let sku = write.text(&format!("{DISK}/managedDisk/storageAccountType"));
        self.get_mut(&disk).into_iter().for_each(|disk| disk.asked = json!({ "sku": { "name": sku } }));
    }
}

pub(super) fn order_of(write: &Write<'_>) -> Result<Order, Value> {
    let given = write.text("/properties/hardwareProfile/vmSize").unwrap_or_default();
    let invalid = || json!({ "code": "InvalidParameter", "target": "vmSize", "message": no_such_size(given) });
    let segment = |index| write.group.split('/').nth(index).unwrap_or_default().to_owned();
    Ok(Order {
        name: write.name.into(),
        subscription: segment(2),
        group: segment(4),
        size: size_named(given).ok_or_else(invalid)?.into(),
        zone: write.text("/zones/0").map(str::to_owned),
        spot: write.text("/properties/priority") == Some("Spot"),
        nic: write.text(&format!("{NIC}/id")).and_then(|id| id.rsplit('/').next()).unwrap_or_default().into(),
        disk: write.text(&format!("{DISK}/name")).map(str::to_owned),
        tags: write.tags(),
        ..Order::default()
    })
}
