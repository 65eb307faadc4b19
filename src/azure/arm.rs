//! The cloud port over Resource Manager.
//!
//! Single reads and all writes of Compute and Network go through the SDK's clients. Lists do not: its pager fails a whole page for one odd
//! item. Their items are still read with its models.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use serde_json::Value;

use super::{
    activity_log::{self, ActivityLog},
    aks, compute, deployments, groups, parts,
    sdk::{Clients, reply},
    transport::Transport,
    wire::{Reply, safe_code, unreadable, wrong_kind},
    writes,
};
use crate::{
    model::{
        azure::{
            Activity, AzureError, Group, InstanceNic, Kind, LogEntry, Machine, NodePool, Operation, OperationStatus,
            Part, PartKind, Polled, ReadTime, ResourceId, Run, RunWrite, ScaleSet, ScopePath, Size, Started, Usage,
            is_name,
        },
        time::Time,
    },
    ports::{Clock, Cloud, CloudError, CloudResult},
    rules::{
        pace::{Lane, Urgency},
        removal::permit::Permit,
    },
};

const COMPUTE: (&str, &str) = ("api-version", "2024-07-01");
const DISKS: (&str, &str) = ("api-version", "2024-03-02");
/// The only version that has the NICs of a Uniform set.
const INSTANCE_NETWORK: (&str, &str) = ("api-version", "2018-10-01");
const NETWORK: (&str, &str) = ("api-version", "2024-03-01");

pub struct Arm {
    pub(super) transport: Arc<Transport>,
    clients: Clients,
    pub(super) log: ActivityLog,
}

impl Arm {
    pub fn new(transport: Transport) -> Self {
        let transport = Arc::new(transport);
        Self { clients: Clients::over(&transport), transport, log: ActivityLog::default() }
    }

    /// It follows Azure's.
    pub fn clock(&self) -> Arc<dyn Clock> {
        self.transport.clock.clone()
    }

    fn now(&self) -> Time {
        self.transport.clock.now()
    }

    /// One of the times that only the list of a group's resources has for its network parts.
    async fn times(&self, group: &ScopePath, expand: &str, field: &str) -> CloudResult<BTreeMap<ResourceId, Time>> {
        let kinds = Kind::all().filter(|kind| kind.is_network());
        let filter =
            kinds.map(|kind| format!("resourceType eq '{}'", kind.resource_type())).collect::<Vec<_>>().join(" or ");
        let query = [("api-version", "2021-04-01"), ("$expand", expand), ("$filter", &filter)];
        let time = |item: Value, _| Some((item["id"].as_str()?.parse().ok()?, item[field].as_str()?.parse().ok()?));
        Ok(self.transport.list(&format!("{group}/resources"), &query, time).await?.into_iter().collect())
    }

    /// Makes one read through an SDK client, and translates its body.
    async fn read<T>(
        &self,
        call: impl Future<Output = CloudResult<Option<Reply>>>,
        translate: impl FnOnce(Value, ReadTime) -> Option<T>,
    ) -> CloudResult<Option<T>> {
        let (reply, read) = self.transport.timed(call).await;
        reply?.map(|reply| translate(reply.json()?, read).ok_or_else(|| unreadable("a resource"))).transpose()
    }
}

#[async_trait]
impl Cloud for Arm {
    fn turn(&self, group: &ScopePath, lane: Lane, urgency: Urgency) -> Option<Time> {
        self.transport.pacer.turn(group, lane, urgency, self.now())
    }

    fn hold(&self, subscription: &str, lane: Lane, until: Time) {
        self.transport.pacer.empty_until(subscription, lane, until, self.now());
    }

    async fn machine(&self, id: &ResourceId) -> CloudResult<Option<Machine>> {
        let (compute, subscription, group, name) = (&self.clients.compute, id.subscription(), id.group(), id.name());
        match id.kind() {
            Kind::Vm => {
                let request = compute.virtual_machines_client().get(group, name, subscription);
                self.read(async { reply(request.expand("instanceView").send().await).await }, compute::vm).await
            }
            Kind::Instance => {
                let request = compute.virtual_machine_scale_set_v_ms_client().get(group, name, id.leaf(), subscription);
                self.read(async { reply(request.expand("instanceView").send().await).await }, compute::instance).await
            }
            Kind::ScaleSet | Kind::Part(_) | Kind::Deployment => Err(wrong_kind(id)),
        }
    }

    async fn protection(&self, set: &ResourceId, member: &ResourceId) -> CloudResult<Option<bool>> {
        let client = self.clients.compute.virtual_machine_scale_set_v_ms_client();
        let request = client.get(set.group(), set.name(), member.name(), set.subscription());
        self.read(async { reply(request.send().await).await }, |body, _| compute::protection(body)).await
    }

    async fn scale_set(&self, id: &ResourceId) -> CloudResult<Option<ScaleSet>> {
        let client = self.clients.compute.virtual_machine_scale_sets_client();
        let request = client.get(id.group(), id.name(), id.subscription());
        self.read(async { reply(request.send().await).await }, compute::scale_set).await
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
        for member in &mut members {
            member.pinned |= set.pinned;
            member.reserved |= set.reserved;
        }
        Ok(members)
    }

    async fn instance_nics(&self, of: &ResourceId) -> CloudResult<Vec<InstanceNic>> {
        let nic = |nic: Value, _| {
            let id = nic["id"].as_str()?.to_lowercase();
            Some(InstanceNic {
                instance: id.rsplit_once("/networkinterfaces/")?.0.parse().ok()?,
                has_served: nic["properties"]["macAddress"].as_str().is_some_and(|address| !address.is_empty()),
            })
        };
        self.transport.list(&format!("{of}/networkInterfaces"), &[INSTANCE_NETWORK], nic).await
    }

    async fn group(&self, group: &ScopePath) -> CloudResult<Option<Group>> {
        groups::read(&self.transport, group).await
    }

    async fn runs(&self, group: &ScopePath) -> CloudResult<Vec<Run>> {
        deployments::runs(&self.transport, group).await
    }

    async fn part(&self, id: &ResourceId) -> CloudResult<Option<Part>> {
        let Kind::Part(kind) = id.kind() else { return Err(wrong_kind(id)) };
        let api = parts::api(kind);
        self.read(api.get(&self.clients, id), |body, read| api.translate(body, read)).await
    }

    async fn run(&self, deployment: &ResourceId) -> CloudResult<Option<Run>> {
        deployments::run(&self.transport, deployment).await
    }

    async fn run_writes(&self, deployment: &ResourceId) -> CloudResult<Vec<RunWrite>> {
        deployments::writes(&self.transport, deployment).await
    }

    async fn node_pool(&self, group: &ScopePath, name: &str) -> CloudResult<Option<NodePool>> {
        aks::node_pool(&self.transport, group, name).await
    }

    async fn vms(&self, scope: &ScopePath) -> CloudResult<Vec<Machine>> {
        self.transport
            .list(&collection(scope, Kind::Vm), &[COMPUTE], |body, at| compute::listed(body, at, compute::vm))
            .await
    }

    async fn scale_sets(&self, scope: &ScopePath) -> CloudResult<Vec<ScaleSet>> {
        self.transport.list(&collection(scope, Kind::ScaleSet), &[COMPUTE], compute::scale_set).await
    }

    async fn nics(&self, scope: &ScopePath, enough: usize) -> CloudResult<Vec<Part>> {
        let (api, mut nics) = (parts::api(PartKind::Nic), Vec::new());
        let keep = |body, read| nics.extend(api.translate(body, read));
        self.transport.visit_some(&collection(scope, Kind::NIC), &[NETWORK], enough, keep).await?;
        Ok(nics)
    }

    async fn parts(&self, scope: &ScopePath, kind: PartKind) -> CloudResult<Vec<Part>> {
        let (api, version) = (parts::api(kind), if kind.traits().is_network { NETWORK } else { DISKS });
        self.transport
            .list(&collection(scope, Kind::Part(kind)), &[version], |body, read| api.translate(body, read))
            .await
    }

    async fn changes(&self, group: &ScopePath) -> CloudResult<BTreeMap<ResourceId, Time>> {
        self.times(group, "createdTime,changedTime", "changedTime").await
    }

    async fn ages(&self, group: &ScopePath) -> CloudResult<BTreeMap<ResourceId, Time>> {
        self.times(group, "createdTime", "createdTime").await
    }

    async fn failed_operations(&self, group: &ScopePath, since: Time) -> CloudResult<Vec<LogEntry>> {
        self.log.failures(&self.transport, group, since).await
    }

    async fn activity(&self, group: &ScopePath, from: Time, to: Time) -> CloudResult<Vec<Activity>> {
        activity_log::activity(&self.transport, group, from, to).await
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
        let query = [("api-version", "2021-07-01"), ("$filter", &filter)];
        let sizes = self.transport.list(&path, &query, |body, _| compute::size(body)).await?;
        // Every location has sizes, and an empty list would have every candidate refused for a day.
        let none = CloudError::Refused { status: 404, code: "NoSizesListed".into(), retry_at: None };
        if sizes.is_empty() { Err(none) } else { Ok(sizes) }
    }

    async fn execute(&self, permit: &Permit) -> CloudResult<Started> {
        // Renewing a token can take seconds, which the permit may not have.
        self.transport.token().await?;
        if self.now() > permit.expires() {
            return Ok(Started::TooLate);
        }
        let reply = writes::send(&self.clients, &self.transport, permit).await?;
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

    async fn poll(&self, operation: &Operation) -> CloudResult<Polled> {
        let url = operation.url.parse().map_err(|_| unreadable("an operation's address"))?;
        let reply = match self.transport.get(url).await {
            Ok(Some(reply)) => reply,
            Ok(None) => return Ok(Polled { status: OperationStatus::Unknown, ended: None, retry_at: None }),
            Err(CloudError::Refused { status: 400 | 409, code, .. }) if operation.by_location => {
                return Ok(Polled { status: ended_with(code), ended: None, retry_at: None });
            }
            Err(error) => return Err(error),
        };
        let status = match (operation.by_location, reply.status) {
            (true, 202) => OperationStatus::Running,
            (true, _) => OperationStatus::Succeeded,
            (false, _) => operation_status(&reply.json()?)?,
        };
        let ended = reply.json().ok().and_then(|body| body["endTime"].as_str()?.parse().ok());
        Ok(Polled { status, ended, retry_at: reply.retry_at(self.now()) })
    }
}

fn operation_status(body: &Value) -> CloudResult<OperationStatus> {
    Ok(match body["status"].as_str().ok_or_else(|| unreadable("an operation"))?.to_lowercase().as_str() {
        "succeeded" => OperationStatus::Succeeded,
        "failed" => ended_with(safe_code(AzureError::from_json(body).code)),
        "canceled" | "cancelled" => OperationStatus::Preempted,
        _ => OperationStatus::Running,
    })
}

fn ended_with(code: String) -> OperationStatus {
    if code == "OperationPreempted" { OperationStatus::Preempted } else { OperationStatus::Failed { code } }
}

fn collection(scope: &ScopePath, kind: Kind) -> String {
    format!("{scope}/providers/{}", kind.resource_type())
}

fn checked(location: &str) -> CloudResult<&str> {
    Some(location).filter(|name| is_name(name)).ok_or_else(|| unreadable("a location"))
}
