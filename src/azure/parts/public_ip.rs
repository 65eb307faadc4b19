//! Public IP addresses.

use async_trait::async_trait;
use azure_mgmt_network::package_2024_03::models as sdk;
use serde_json::Value;

use super::{PartApi, bare};
use crate::{
    azure::{
        compute::{is, parse},
        sdk::{Clients, reply},
        wire::Reply,
    },
    model::azure::{Part, ReadTime, ResourceId},
    ports::CloudResult,
};

pub struct PublicIps;

#[async_trait]
impl PartApi for PublicIps {
    async fn get(&self, clients: &Clients, id: &ResourceId) -> CloudResult<Option<Reply>> {
        let client = clients.network.public_ip_addresses_client();
        reply(client.get(id.group(), id.name(), id.subscription()).send().await).await
    }

    async fn delete(&self, clients: &Clients, id: &ResourceId) -> CloudResult<Option<Reply>> {
        let client = clients.network.public_ip_addresses_client();
        reply(client.delete(id.group(), id.name(), id.subscription()).send().await).await
    }

    fn translate(&self, body: Value, read: ReadTime) -> Option<Part> {
        let word = |pointer: &str| body.pointer(pointer).and_then(Value::as_str);
        let version = word("/properties/publicIPAddressVersion").unwrap_or("IPv4");
        let allocation = word("/properties/publicIPAllocationMethod").unwrap_or("Static");
        let sku = word("/sku/name").map(|name| format!("{name} {version} {allocation}"));
        let sdk::PublicIpAddress { resource, properties, etag, .. } = parse(body)?;
        let address = properties?;
        let parent =
            address.ip_configuration.map(|it| it.sub_resource.id.unwrap_or("an IP configuration has it".into()));
        Some(Part {
            addresses: address.ip_address.into_iter().collect(),
            uid: address.resource_guid,
            etag,
            sku,
            user: address.nat_gateway.map(|_| "a NAT gateway has it".into()).or(parent),
            deleting: is(address.provisioning_state.as_ref(), "Deleting"),
            cascades: is(address.delete_option.as_ref(), "Delete"),
            ..bare(resource.id.as_deref(), resource.location.as_deref(), resource.tags.as_ref(), read)?
        })
    }
}
