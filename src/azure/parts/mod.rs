//! How each kind of part is read and deleted: one file a kind.

mod disk;
mod nic;
mod nsg;
mod public_ip;

use async_trait::async_trait;
use serde_json::Value;

use super::{compute::tags, sdk::Clients, wire::Reply};
use crate::{
    model::azure::{Part, PartKind, ReadTime, ResourceId, location_name},
    ports::CloudResult,
};

#[async_trait]
pub trait PartApi: Sync {
    async fn get(&self, clients: &Clients, id: &ResourceId) -> CloudResult<Option<Reply>>;
    async fn delete(&self, clients: &Clients, id: &ResourceId) -> CloudResult<Option<Reply>>;
    /// From the SDK's model to ours. `None` means that the body did not parse.
    fn translate(&self, body: Value, read: ReadTime) -> Option<Part>;
}

pub fn api(kind: PartKind) -> &'static dyn PartApi {
    match kind {
        PartKind::Nic => &nic::Nics,
        PartKind::Disk => &disk::Disks,
        PartKind::PublicIp => &public_ip::PublicIps,
        PartKind::Nsg => &nsg::Nsgs,
    }
}

/// What every part's body has. Each kind fills in the rest.
fn bare(id: Option<&str>, location: Option<&str>, tag_values: Option<&Value>, read: ReadTime) -> Option<Part> {
    Some(Part {
        id: id?.parse().ok()?,
        uid: None,
        etag: None,
        location: location.map(location_name),
        tags: tags(tag_values),
        created: None,
        is_pristine: false,
        owner_changed: None,
        user: None,
        deleting: false,
        cascades: false,
        subnet: None,
        private_addresses: 0,
        addresses: Box::default(),
        gib: None,
        sku: None,
        static_address: false,
        has_served: false,
        attachments: Vec::new(),
        read,
    })
}
