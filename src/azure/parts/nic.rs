//! Network interfaces.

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
    model::azure::{Attachment, Part, ReadTime, ResourceId},
    ports::CloudResult,
};

pub struct Nics;

#[async_trait]
impl PartApi for Nics {
    async fn get(&self, clients: &Clients, id: &ResourceId) -> CloudResult<Option<Reply>> {
        let client = clients.network.network_interfaces_client();
        reply(client.get(id.group(), id.name(), id.subscription()).send().await).await
    }

    async fn delete(&self, clients: &Clients, id: &ResourceId) -> CloudResult<Option<Reply>> {
        let client = clients.network.network_interfaces_client();
        reply(client.delete(id.group(), id.name(), id.subscription()).send().await).await
    }

    fn translate(&self, body: Value, read: ReadTime) -> Option<Part> {
        // The SDK's model lacks this field.
        let managed_by = [&body["managedBy"], &body["properties"]["managedBy"]].into_iter().find_map(Value::as_str);
        let managed_by = managed_by.filter(|id| !id.is_empty()).map(str::to_owned);
        let sdk::NetworkInterface { resource, properties, etag, .. } = *parse::<Box<_>>(body)?;
        let nic = properties?;
        let addresses: Vec<_> = nic.ip_configurations.iter().filter_map(|it| it.properties.as_ref()).collect();
        let services = [
            (nic.private_endpoint.is_some(), "a private endpoint has it"),
            (nic.private_link_service.is_some(), "a private link service has it"),
            (addresses.iter().any(|it| it.private_link_connection_properties.is_some()), "a private link has it"),
            (!nic.hosted_workloads.is_empty(), "a hosted workload has it"),
        ];
        let service = services.into_iter().find(|(has, _)| *has).map(|(_, which)| which.to_owned());
        let vm = nic.virtual_machine.as_ref().map(|vm| vm.id.clone().unwrap_or("a VM has it".into()));
        let public_ips = addresses.iter().filter_map(|it| it.public_ip_address.as_ref()).map(|address| Attachment {
            id: address.resource.id.as_deref().and_then(|id| id.parse().ok()),
            cascades: is(address.properties.as_ref().and_then(|it| it.delete_option.as_ref()), "Delete"),
            preexisting: false,
        });
        let nsg = nic.network_security_group.as_ref().and_then(|nsg| nsg.resource.id.as_deref()?.parse().ok());
        let nsg = nsg.map(|id| Attachment { id: Some(id), cascades: false, preexisting: false });
        Some(Part {
            uid: nic.resource_guid.clone(),
            etag,
            user: service.or(managed_by).or(vm),
            deleting: is(nic.provisioning_state.as_ref(), "Deleting"),
            subnet: addresses.iter().find_map(|it| it.subnet.as_ref()?.sub_resource.id.clone()),
            private_addresses: addresses.len(),
            addresses: addresses.iter().filter_map(|it| it.private_ip_address.clone()).collect(),
            static_address: addresses.iter().any(|it| is(it.private_ip_allocation_method.as_ref(), "Static")),
            has_served: nic.mac_address.as_ref().is_some_and(|address| !address.is_empty()),
            attachments: public_ips.chain(nsg).collect(),
            ..bare(resource.id.as_deref(), resource.location.as_deref(), resource.tags.as_ref(), read)?
        })
    }
}
