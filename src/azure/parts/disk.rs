//! Managed disks. Their client takes its arguments in another order than the rest.

use async_trait::async_trait;
use azure_mgmt_compute::package_2024_07_01::models as sdk;
use serde_json::Value;

use super::{PartApi, bare};
use crate::{
    azure::{
        compute::{is, is_blank, parse, time, word},
        sdk::{Clients, reply},
        wire::Reply,
    },
    model::azure::{Part, ReadTime, ResourceId},
    ports::CloudResult,
};

pub struct Disks;

#[async_trait]
impl PartApi for Disks {
    async fn get(&self, clients: &Clients, id: &ResourceId) -> CloudResult<Option<Reply>> {
        let client = clients.compute.disks_client();
        reply(client.get(id.subscription(), id.group(), id.name()).send().await).await
    }

    async fn delete(&self, clients: &Clients, id: &ResourceId) -> CloudResult<Option<Reply>> {
        let client = clients.compute.disks_client();
        reply(client.delete(id.subscription(), id.group(), id.name()).send().await).await
    }

    fn translate(&self, body: Value, read: ReadTime) -> Option<Part> {
        let sku = body["sku"]["name"].as_str().map(str::to_owned);
        let sdk::Disk { resource, properties, managed_by, managed_by_extended, .. } = parse(body)?;
        let disk = properties?;
        let state = disk.disk_state.as_ref().map_or("unknown".into(), word);
        let busy = (!state.eq_ignore_ascii_case("Unattached")).then(|| format!("its state is {state}"));
        Some(Part {
            gib: disk.disk_size_gb.and_then(|gib| gib.try_into().ok()),
            sku,
            uid: disk.unique_id,
            created: time(disk.time_created),
            is_pristine: is_blank(&disk.creation_data.create_option) && managed_by_extended.len() < 2,
            owner_changed: time(disk.last_ownership_update_time),
            user: managed_by.into_iter().chain(managed_by_extended).find(|id| !id.is_empty()).or(busy),
            deleting: is(disk.provisioning_state.as_ref(), "Deleting"),
            ..bare(resource.id.as_deref(), Some(&resource.location), resource.tags.as_ref(), read)?
        })
    }
}
