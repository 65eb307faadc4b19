//! Resources in the shapes that Resource Manager gives them.

use serde_json::{Value, json};

use super::{
    puts::overlay,
    world::{Body, IPS, LOCATION, Link, Machine, NSGS, Resource, World},
};

impl World {
    pub(super) fn render(&self, resource: &Resource, with_view: bool) -> Value {
        let state = if resource.deleting { "Deleting" } else { "Succeeded" };
        let holder = resource.holder.as_ref();
        let etag = format!("W/\"{}\"", resource.changes);
        let linked = |kind| resource.links.iter().find(|link| link.id.contains(kind));
        let mut body = match &resource.body {
            Body::Machine(machine) => self.render_machine(resource, machine, with_view),
            Body::ScaleSet { flexible, size, zones, spot } => json!({
                "sku": { "name": size, "capacity": self.members(&resource.id).count() },
                "zones": zones,
                "properties": {
                    "provisioningState": state,
                    "orchestrationMode": if *flexible { "Flexible" } else { "Uniform" },
                    "virtualMachineProfile": { "priority": priority(*spot) },
                },
            }),
            Body::Nic { static_address } => json!({
                "etag": etag,
                "properties": {
                    "provisioningState": state,
                    "resourceGuid": resource.uid,
                    "macAddress": resource.has_mac.then_some("00-0D-3A-00-00-00"),
                    "virtualMachine": holder.map(|id| json!({ "id": id })),
                    "networkSecurityGroup": linked(NSGS).map(|link| json!({ "id": link.id })),
                    "ipConfigurations": [{ "name": "primary", "properties": {
                        "privateIPAllocationMethod": if *static_address { "Static" } else { "Dynamic" },
                        "privateIPAddress": format!("10.0.0.{}", host_number(resource)),
                        "subnet": { "id": subnet(&resource.id) },
                        "publicIPAddress": linked(IPS).map(reference),
                    }}],
                },
            }),
            Body::Disk => json!({
                "managedBy": holder,
                "sku": { "name": "Premium_LRS" },
                "properties": {
                    "provisioningState": state,
                    "uniqueId": resource.uid,
                    "diskSizeGB": 30,
                    "timeCreated": resource.created,
                    "LastOwnershipUpdateTime": resource.holder_changed,
                    "creationData": { "createOption": resource.source.as_deref().unwrap_or("Empty") },
                    "diskState": if holder.is_some() { "Attached" } else { "Unattached" },
                },
            }),
            Body::PublicIp => json!({ "etag": etag, "sku": { "name": "Standard" }, "properties": {
                "provisioningState": state,
                "resourceGuid": resource.uid,
                "ipAddress": format!("203.0.113.{}", host_number(resource)),
                "ipConfiguration": holder.map(|nic| json!({ "id": format!("{nic}/ipConfigurations/primary") })),
            }}),
            Body::Network => json!({ "properties": { "provisioningState": state } }),
            Body::Nsg => json!({ "etag": etag, "properties": {
                "provisioningState": state,
                "resourceGuid": resource.uid,
                "networkInterfaces": self.users(&resource.id).map(|nic| json!({ "id": nic.id })).collect::<Vec<_>>(),
            }}),
        };
        overlay(&mut body, &resource.asked);
        if matches!(resource.body, Body::Network) {
            overlay(&mut body, &json!({ "properties": { "subnets": subnets(resource) } }));
        }
        (body["id"], body["name"]) = (json!(resource.id), json!(resource.name()));
        (body["location"], body["tags"]) = (json!(LOCATION), json!(resource.tags));
        for (pointer, value) in &resource.overrides {
            let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
            if let Some(Value::Object(parent)) = body.pointer_mut(parent) {
                parent.insert(key.to_owned(), value.clone());
            }
        }
        drop_nulls(&mut body);
        body
    }

    /// A Flexible member as its scale set shows it, which is the only place that has its protection.
    pub(super) fn render_under_set(&self, member: &Resource, set: &Resource) -> Value {
        let mut body = self.render(member, false);
        body["id"] = json!(format!("{}/virtualMachines/{}", set.id, member.name()));
        body["instanceId"] = json!(member.name());
        body["properties"]["protectionPolicy"] = json!(member.machine().and_then(protection));
        drop_nulls(&mut body);
        body
    }

    /// A VM in a list. One that has instance views may have nothing else of substance.
    pub(super) fn render_listed(&self, resource: &Resource, with_view: bool) -> Value {
        let mut body = self.render(resource, with_view);
        if with_view && self.conditions.trim_members {
            body["tags"] = Value::Null;
            for profile in ["hardwareProfile", "networkProfile", "storageProfile"] {
                body["properties"][profile] = Value::Null;
            }
            drop_nulls(&mut body);
        }
        body
    }

    fn render_machine(&self, resource: &Resource, machine: &Machine, with_view: bool) -> Value {
        let links = |kind| resource.links.iter().filter(move |link| link.id.contains(kind));
        let disk = |(lun, link): (usize, &Link)| {
            let source = self.get(&link.id).and_then(|disk| disk.source.as_deref());
            let how = if link.attach { "Attach" } else { source.unwrap_or("FromImage") };
            json!({ "lun": lun, "createOption": how, "deleteOption": option(link), "managedDisk": { "id": link.id } })
        };
        let disks: Vec<_> = links("/disks/").enumerate().map(disk).collect();
        let instance = resource.is_instance();
        json!({
            "instanceId": instance.then(|| resource.name()),
            "zones": machine.zone.as_ref().map(|zone| [zone]),
            "properties": {
                "vmId": resource.uid,
                "timeCreated": resource.created,
                "provisioningState": machine.state,
                "hardwareProfile": { "vmSize": machine.size },
                "priority": (!instance).then(|| priority(machine.spot)),
                "virtualMachineScaleSet": machine.set.as_ref().filter(|_| !instance).map(|id| json!({ "id": id })),
                "protectionPolicy": protection(machine).filter(|_| instance),
                "storageProfile": { "osDisk": disks.first(), "dataDisks": disks.get(1..) },
                "networkProfile": { "networkInterfaces": links("/networkInterfaces/").map(reference).collect::<Vec<_>>() },
                "instanceView": with_view.then(|| view(machine)),
            },
        })
    }
}

fn protection(machine: &Machine) -> Option<Value> {
    machine.protected.then(|| json!({ "protectFromScaleIn": true }))
}

pub(super) fn subnets(network: &Resource) -> Vec<Value> {
    let mut subnets =
        network.asked.pointer("/properties/subnets").and_then(Value::as_array).cloned().unwrap_or_default();
    for subnet in &mut subnets {
        let id = format!("{}/subnets/{}", network.id, subnet["name"].as_str().unwrap_or_default());
        overlay(subnet, &json!({ "id": id, "properties": { "provisioningState": "Succeeded" } }));
    }
    subnets
}

pub(super) fn view(machine: &Machine) -> Value {
    let (code, message) = machine.error.as_ref().map(|(code, message)| (format!("/{code}"), message)).unzip();
    let code = format!("ProvisioningState/{}{}", machine.state.to_lowercase(), code.unwrap_or_default());
    let provisioning = json!({ "code": code, "message": message, "time": machine.changed });
    let power = machine
        .power
        .as_ref()
        .map(|power| json!({ "code": format!("PowerState/{power}"), "displayStatus": format!("VM {power}") }));
    let ready = machine.power.as_deref() == Some("running") && !machine.guest_silent;
    json!({
        "statuses": std::iter::once(provisioning).chain(power).collect::<Vec<_>>(),
        "isVMInStandbyPool": machine.standby.then_some(true),
        "vmAgent": ready.then(|| json!({ "statuses": [{ "code": "ProvisioningState/succeeded", "displayStatus": "Ready" }] })),
    })
}

fn reference(link: &Link) -> Value {
    json!({ "id": link.id, "properties": { "deleteOption": option(link) } })
}

fn option(link: &Link) -> &'static str {
    if link.cascade { "Delete" } else { "Detach" }
}

fn priority(spot: bool) -> &'static str {
    if spot { "Spot" } else { "Regular" }
}

fn host_number(resource: &Resource) -> u8 {
    resource.uid.get(34..).and_then(|last| u8::from_str_radix(last, 16).ok()).unwrap_or_default()
}

fn subnet(beside: &str) -> String {
    let group = beside.split("/providers/").next().unwrap_or_default();
    format!("{group}/providers/Microsoft.Network/virtualNetworks/net/subnets/workers")
}

/// Azure leaves out what it has no value for.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
