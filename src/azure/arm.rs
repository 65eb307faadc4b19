//! The cloud port over Resource Manager.
//!
//! Single reads and all writes go through the SDK's clients. Lists do not: its pager fails a whole page for one odd
//! item. Their items are still read with its models.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use azure_mgmt_compute::package_2024_07_01::models as sdk_models;
use chrono::{SecondsFormat, TimeDelta};
use serde_json::Value;

use super::{
    compute, network,
    sdk::{Clients, reply},
    transport::{Reply, Transport, safe_code, unreadable},
};
use crate::{
    model::{
        Time,
        cause::AzureError,
        id::{Kind, ResourceId, ScopePath, is_name},
        observed::{LogEntry, Machine, Part, ScaleSet, Size, Usage},
        removal::{Action, Operation, OperationStatus},
    },
    ports::{Cloud, CloudError, CloudResult, Started},
    rules::ruling::Permit,
};

const COMPUTE: (&str, &str) = ("api-version", "2024-07-01");
const NETWORK: (&str, &str) = ("api-version", "2024-03-01");

pub struct Arm {
    pub(super) transport: Arc<Transport>,
    clients: Clients,
}

impl Arm {
    pub fn new(transport: Transport) -> Self {
        let transport = Arc::new(transport);
        Self { clients: Clients::over(&transport), transport }
    }

    fn now(&self) -> Time {
        self.transport.clock.now()
    }

    async fn delete(&self, permit: &Permit) -> CloudResult<Option<Reply>> {
        let (Clients { compute, network }, id, force) = (&self.clients, permit.resource(), permit.force());
        let (subscription, group, name) = (id.subscription(), id.group(), id.name());
        match id.kind() {
            Kind::Vm => {
                reply(
                    compute
                        .virtual_machines_client()
                        .delete(group, name, subscription)
                        .force_deletion(force)
                        .send()
                        .await,
                )
                .await
            }
            Kind::Instance => {
                let instances =
                    sdk_models::VirtualMachineScaleSetVmInstanceRequiredIDs::new(permit.instances().to_vec());
                let request =
                    compute.virtual_machine_scale_sets_client().delete_instances(group, name, instances, subscription);
                reply(request.force_deletion(force).send().await).await
            }
            Kind::Disk => reply(compute.disks_client().delete(subscription, group, name).send().await).await,
            Kind::Nic => {
                reply(network.network_interfaces_client().delete(group, name, subscription).send().await).await
            }
            Kind::PublicIp => {
                reply(network.public_ip_addresses_client().delete(group, name, subscription).send().await).await
            }
            Kind::ScaleSet => Err(wrong_kind(id)),
        }
    }

    async fn deallocate(&self, permit: &Permit) -> CloudResult<Option<Reply>> {
        let (compute, id) = (&self.clients.compute, permit.resource());
        let (subscription, group, name) = (id.subscription(), id.group(), id.name());
        match id.kind() {
            Kind::Vm => {
                reply(compute.virtual_machines_client().deallocate(group, name, subscription).send().await).await
            }
            Kind::Instance => {
                let instances =
                    sdk_models::VirtualMachineScaleSetVmInstanceIDs { instance_ids: permit.instances().to_vec() };
                let request = compute.virtual_machine_scale_sets_client().deallocate(group, name, subscription);
                reply(request.vm_instance_i_ds(instances).send().await).await
            }
            Kind::ScaleSet | Kind::Nic | Kind::Disk | Kind::PublicIp => Err(wrong_kind(id)),
        }
    }
}

#[async_trait]
impl Cloud for Arm {
    async fn machine(&self, id: &ResourceId) -> CloudResult<Option<Machine>> {
        let (compute, at) = (&self.clients.compute, self.now());
        let (subscription, group, name) = (id.subscription(), id.group(), id.name());
        match id.kind() {
            Kind::Vm => {
                let request = compute.virtual_machines_client().get(group, name, subscription);
                read(reply(request.expand("instanceView").send().await).await?, at, compute::vm)
            }
            Kind::Instance => {
                let request = compute.virtual_machine_scale_set_v_ms_client().get(group, name, id.leaf(), subscription);
                read(reply(request.expand("instanceView").send().await).await?, at, compute::instance)
            }
            Kind::ScaleSet | Kind::Nic | Kind::Disk | Kind::PublicIp => Err(wrong_kind(id)),
        }
    }

    async fn scale_set(&self, id: &ResourceId) -> CloudResult<Option<ScaleSet>> {
        let at = self.now();
        let request =
            self.clients.compute.virtual_machine_scale_sets_client().get(id.group(), id.name(), id.subscription());
        read(reply(request.send().await).await?, at, compute::scale_set)
    }

    async fn members(&self, set: &ScaleSet) -> CloudResult<Vec<Machine>> {
        let view = ("$expand", "instanceView");
        let mut members = if set.flexible {
            let filter = format!("'virtualMachineScaleSet/id' eq '{}'", set.id);
            let path = collection(&set.id.group_path(), Kind::Vm);
            self.transport
                .list(&path, &[COMPUTE, view, ("$filter", &filter)], |it, at| compute::listed(it, at, compute::vm))
                .await?
        } else {
            let path = format!("{}/virtualMachines", set.id);
            let instance =
                |body, at| Some(Machine { priority: set.priority, ..compute::listed(body, at, compute::instance)? });
            self.transport.list(&path, &[COMPUTE, view], instance).await?
        };
        // Pages can overlap while a set changes, and a member counted twice would hide its minimum.
        let mut seen = BTreeSet::new();
        members.retain(|member| member.set.as_ref().is_none_or(|id| *id == set.id) && seen.insert(member.id.clone()));
        members.iter_mut().for_each(|member| member.pinned |= set.pinned);
        Ok(members)
    }

    async fn part(&self, id: &ResourceId) -> CloudResult<Option<Part>> {
        let (Clients { compute, network }, at) = (&self.clients, self.now());
        let (subscription, group, name) = (id.subscription(), id.group(), id.name());
        match id.kind() {
            Kind::Disk => read(
                reply(compute.disks_client().get(subscription, group, name).send().await).await?,
                at,
                compute::disk,
            ),
            Kind::Nic => read(
                reply(network.network_interfaces_client().get(group, name, subscription).send().await).await?,
                at,
                network::nic,
            ),
            Kind::PublicIp => read(
                reply(network.public_ip_addresses_client().get(group, name, subscription).send().await).await?,
                at,
                network::public_ip,
            ),
            Kind::Vm | Kind::ScaleSet | Kind::Instance => Err(wrong_kind(id)),
        }
    }

    async fn vms(&self, scope: &ScopePath) -> CloudResult<Vec<Machine>> {
        self.transport
            .list(&collection(scope, Kind::Vm), &[COMPUTE], |body, at| compute::listed(body, at, compute::vm))
            .await
    }

    async fn scale_sets(&self, scope: &ScopePath) -> CloudResult<Vec<ScaleSet>> {
        self.transport.list(&collection(scope, Kind::ScaleSet), &[COMPUTE], compute::scale_set).await
    }

    async fn nics(&self, scope: &ScopePath) -> CloudResult<Vec<Part>> {
        self.transport.list(&collection(scope, Kind::Nic), &[NETWORK], network::nic).await
    }

    async fn ages(&self, group: &ScopePath) -> CloudResult<BTreeMap<ResourceId, Time>> {
        let filter =
            [Kind::Nic, Kind::PublicIp].map(|kind| format!("resourceType eq '{}'", kind.resource_type())).join(" or ");
        let query = [("api-version", "2021-04-01"), ("$expand", "createdTime"), ("$filter", &filter)];
        let age =
            |item: Value, _| Some((item["id"].as_str()?.parse().ok()?, item["createdTime"].as_str()?.parse().ok()?));
        Ok(self.transport.list(&format!("{group}/resources"), &query, age).await?.into_iter().collect())
    }

    async fn failed_operations(&self, group: &ScopePath, since: Time) -> CloudResult<Vec<LogEntry>> {
        let [from, to] =
            [since, self.now() + TimeDelta::minutes(1)].map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true));
        let name = group.group().unwrap_or_default();
        let filter =
            format!("eventTimestamp ge '{from}' and eventTimestamp le '{to}' and resourceGroupName eq '{name}'");
        let select = "correlationId,operationName,properties,resourceId,status";
        let path = format!(
            "/subscriptions/{}/providers/Microsoft.Insights/eventtypes/management/values",
            group.subscription()
        );
        let query = [("api-version", "2015-04-01"), ("$filter", &filter), ("$select", select)];
        self.transport.list(&path, &query, |entry, _| failed_operation(&entry)).await
    }

    async fn usages(&self, subscription: &str, location: &str) -> CloudResult<Vec<Usage>> {
        let path = format!(
            "/subscriptions/{subscription}/providers/Microsoft.Compute/locations/{}/usages",
            checked(location)?
        );
        self.transport.list(&path, &[COMPUTE], |body, _| compute::usage(body)).await
    }

    async fn sizes(&self, subscription: &str, location: &str) -> CloudResult<Vec<Size>> {
        let path = format!("/subscriptions/{subscription}/providers/Microsoft.Compute/skus");
        let filter = format!("location eq '{}'", checked(location)?);
        self.transport
            .list(&path, &[("api-version", "2021-07-01"), ("$filter", &filter)], |body, _| compute::size(body))
            .await
    }

    async fn execute(&self, permit: &Permit) -> CloudResult<Started> {
        // Renewing a token can take seconds, which the permit may not have.
        self.transport.token().await?;
        if self.now() > permit.expires() {
            return Err(CloudError::Credential("it took so long that the last read is too old".into()));
        }
        let reply = match permit.action() {
            Action::Delete => self.delete(permit).await?,
            Action::Deallocate => self.deallocate(permit).await?,
        };
        let Some(reply) = reply.filter(|reply| reply.status != 204) else { return Ok(Started::Absent) };
        let operation = |header, by_location| {
            Some(Operation {
                url: reply.header(header)?.to_owned(),
                by_location,
                not_before: reply.retry_at(self.now()),
            })
        };
        Ok(Started::Accepted(operation("azure-asyncoperation", false).or_else(|| operation("location", true))))
    }

    async fn operation(&self, operation: &mut Operation) -> CloudResult<OperationStatus> {
        let url = operation.url.parse().map_err(|_| unreadable("an operation's address"))?;
        let reply = match self.transport.get(url).await {
            Ok(Some(reply)) => reply,
            Ok(None) => return Ok(OperationStatus::Unknown),
            Err(CloudError::Refused { status: 400 | 409, code, .. }) if operation.by_location => {
                return Ok(OperationStatus::Failed { code });
            }
            Err(error) => return Err(error),
        };
        operation.not_before = reply.retry_at(self.now());
        if operation.by_location {
            return Ok(if reply.status == 202 { OperationStatus::Running } else { OperationStatus::Succeeded });
        }
        let body = reply.json()?;
        Ok(match body["status"].as_str().ok_or_else(|| unreadable("an operation"))?.to_lowercase().as_str() {
            "succeeded" => OperationStatus::Succeeded,
            "failed" | "canceled" | "cancelled" => {
                OperationStatus::Failed { code: safe_code(AzureError::from_json(&body).code) }
            }
            _ => OperationStatus::Running,
        })
    }
}

fn read<T>(reply: Option<Reply>, at: Time, translate: fn(Value, Time) -> Option<T>) -> CloudResult<Option<T>> {
    reply.map(|reply| translate(reply.json()?, at).ok_or_else(|| unreadable("a resource"))).transpose()
}

fn collection(scope: &ScopePath, kind: Kind) -> String {
    format!("{scope}/providers/{}", kind.resource_type())
}

fn checked(location: &str) -> CloudResult<&str> {
    Some(location).filter(|name| is_name(name)).ok_or_else(|| unreadable("a location"))
}

fn wrong_kind(id: &ResourceId) -> CloudError {
    CloudError::Unavailable(format!("that cannot be asked of a {}", id.kind().noun()))
}

fn failed_operation(entry: &Value) -> Option<LogEntry> {
    entry["status"]["value"].as_str().filter(|status| status.eq_ignore_ascii_case("Failed"))?;
    Some(LogEntry {
        resource: entry["resourceId"].as_str()?.parse().ok()?,
        correlation: entry["correlationId"].as_str()?.to_owned(),
        operation: entry["operationName"]["value"].as_str().unwrap_or_default().to_owned(),
        error: Some(AzureError::from_json(&entry["properties"]["statusMessage"]))
            .filter(|it| !it.code.is_empty() || !it.details.is_empty())?,
    })
}
