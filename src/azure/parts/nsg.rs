//! Network security groups.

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

pub struct Nsgs;

#[async_trait]
impl PartApi for Nsgs {
    async fn get(&self, clients: &Clients, id: &ResourceId) -> CloudResult<Option<Reply>> {
        let client = clients.network.network_security_groups_client();
        reply(client.get(id.group(), id.name(), id.subscription()).send().await).await
    }

    async fn delete(&self, clients: &Clients, id: &ResourceId) -> CloudResult<Option<Reply>> {
        let client = clients.network.network_security_groups_client();
        reply(client.delete(id.group(), id.name(), id.subscription()).send().await).await
    }

    fn translate(&self, body: Value, read: ReadTime) -> Option<Part> {
        let sdk::NetworkSecurityGroup { resource, properties, etag, .. } = parse(body)?;
        let nsg = properties?;
        let subnet = nsg.subnets.first().map(|it| it.sub_resource.id.clone().unwrap_or("a subnet has it".into()));
        let nic = nsg.network_interfaces.first().map(|it| it.resource.id.clone().unwrap_or("a NIC has it".into()));
        let flow_log = (!nsg.flow_logs.is_empty()).then(|| "a flow log has it".into());
        Some(Part {
            uid: nsg.resource_guid,
            etag,
            user: subnet.or(nic).or(flow_log),
            deleting: is(nsg.provisioning_state.as_ref(), "Deleting"),
            ..bare(resource.id.as_deref(), resource.location.as_deref(), resource.tags.as_ref(), read)?
        })
    }
}
