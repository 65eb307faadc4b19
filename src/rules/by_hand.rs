//! Whole commands, for what the janitor leaves to a person. No name of a resource can end a single quote.

use crate::model::azure::{Kind, PartKind, ResourceId};

pub fn delete(id: &ResourceId) -> String {
    let command = match id.kind() {
        Kind::Vm => "vm delete",
        Kind::Instance => "vmss delete-instances",
        Kind::ScaleSet => "vmss delete",
        Kind::Deployment => "deployment group delete",
        Kind::Part(PartKind::Disk) => "disk delete",
        Kind::Part(PartKind::Nic) => "network nic delete",
        Kind::Part(PartKind::PublicIp) => "network public-ip delete",
        Kind::Part(PartKind::Nsg) => "network nsg delete",
    };
    naming(command, id)
}

pub fn deallocate(machine: &ResourceId) -> String {
    naming(if machine.kind() == Kind::Instance { "vmss deallocate" } else { "vm deallocate" }, machine)
}

fn naming(command: &str, id: &ResourceId) -> String {
    let instance = if id.kind() == Kind::Instance { format!(" --instance-ids {}", id.leaf()) } else { String::new() };
    format!("az {command} --subscription {} -g '{}' -n '{}'{instance}", id.subscription(), id.group(), id.name())
}
