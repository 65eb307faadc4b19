//! What exists in the simulated subscription, and how it behaves.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::limits::Limits;
pub use super::{
    conditions::{Conditions, Fault},
    exchange::{Call, Reply, Request, Time},
};

pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000001";
pub const LOCATION: &str = "eastus";
pub const VMS: &str = "Microsoft.Compute/virtualMachines";
pub const SETS: &str = "Microsoft.Compute/virtualMachineScaleSets";
pub const DISKS: &str = "Microsoft.Compute/disks";
pub const NICS: &str = "Microsoft.Network/networkInterfaces";
pub const IPS: &str = "Microsoft.Network/publicIPAddresses";
pub const NSGS: &str = "Microsoft.Network/networkSecurityGroups";
pub const NETWORKS: &str = "Microsoft.Network/virtualNetworks";
pub const DEPLOYMENTS: &str = "Microsoft.Resources/deployments";

/// Name, family and vCPUs.
pub const SIZES: [(&str, &str, u64); 8] = [
    ("Standard_B2s", "standardBSFamily", 2),
    ("Standard_D2s_v5", "standardDSv5Family", 2),
    ("Standard_D4s_v5", "standardDSv5Family", 4),
    ("Standard_D8s_v5", "standardDSv5Family", 8),
    ("Standard_D16s_v5", "standardDSv5Family", 16),
    ("Standard_E4s_v5", "standardESv5Family", 4),
    ("Standard_E8s_v5", "standardESv5Family", 8),
    ("Standard_NC4as_T4_v3", "Standard NCASv3_T4 Family", 4),
];

pub fn group_id(group: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}")
}

pub fn resource_id(group: &str, kind: &str, name: &str) -> String {
    format!("{}/providers/{kind}/{name}", group_id(group))
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct World {
    pub version: u32,
    /// By id in lower case.
    pub resources: BTreeMap<String, Resource>,
    pub deployments: BTreeMap<String, Deployment>,
    /// By the id of the node group, in lower case.
    pub clusters: BTreeMap<String, Cluster>,
    /// By the group's id, in lower case.
    pub group_tags: BTreeMap<String, BTreeMap<String, String>>,
    pub conditions: Conditions,
    pub operations: BTreeMap<String, Operation>,
    /// The unfinished operations, by when they finish.
    pub running: BTreeSet<(Time, String)>,
    /// The machines that are being created or started, by when that ends.
    pub provisioning: BTreeSet<(Time, String)>,
    /// Every entry that an operation has left, with the time from which the Activity Log shows it.
    pub log: Vec<(Time, Value)>,
    pub serial: u64,
    /// The time of the change that is being made.
    #[serde(skip)]
    pub clock: Time,
    /// What the client's deletes removed, in order.
    #[serde(skip)]
    pub deleted: Vec<Resource>,
    #[serde(skip)]
    pub calls: Vec<Call>,
    #[serde(skip)]
    pub undelivered: Vec<Event>,
    /// The correlation ids of the events that were raised here, and so tell of what has happened already.
    #[serde(skip)]
    pub raised: BTreeSet<String>,
    /// Where events go. It can have a key.
    #[serde(skip)]
    pub janitor_url: Option<String>,
    #[serde(skip)]
    pub limits: Limits,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resource {
    pub id: String,
    pub uid: String,
    pub created: Time,
    pub tags: BTreeMap<String, String>,
    pub body: Body,
    /// The machine or NIC that has this part; for an NSG, one of its NICs.
    pub holder: Option<String>,
    #[serde(default)]
    pub holder_changed: Option<Time>,
    pub links: Vec<Link>,
    /// Counts attachments, as an etag would.
    pub changes: u64,
    pub deleting: bool,
    /// A NIC gets one when its VM first starts, and keeps it. For a Uniform instance, this is its NIC's.
    #[serde(default)]
    pub has_mac: bool,
    /// A disk's `createOption`, if it was copied or restored.
    #[serde(default)]
    pub source: Option<String>,
    pub reserved_until: Option<Time>,
    pub delete_ms: Option<i64>,
    /// The error codes with which its next deletes end.
    pub delete_errors: Vec<String>,
    /// Values that replace parts of its body, by JSON pointer.
    pub overrides: BTreeMap<String, Value>,
    /// What a client's write asked for. Reads show it back.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub asked: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub id: String,
    pub cascade: bool,
    /// A disk that existed before its machine.
    pub attach: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Body {
    Machine(Machine),
    ScaleSet { flexible: bool, size: String, zones: Vec<String>, spot: bool },
    Nic { static_address: bool },
    Disk,
    PublicIp,
    Nsg,
    Network,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub set: Option<String>,
    pub size: String,
    pub zone: Option<String>,
    pub spot: bool,
    pub state: String,
    /// The code and the message of a failure.
    pub error: Option<(String, String)>,
    pub changed: Time,
    pub power: Option<String>,
    pub protected: bool,
    pub refuses_force: bool,
    /// Its guest agent is not ready, although it may be running.
    #[serde(default)]
    pub guest_silent: bool,
    #[serde(default)]
    pub standby: bool,
    /// When the creation or start under way ends, and with which error, if any.
    #[serde(default)]
    pub outcome: Option<(Time, Option<String>)>,
}

impl Machine {
    pub fn enter(&mut self, state: &str, code: Option<&str>, now: Time) {
        self.state = state.to_owned();
        self.changed = now;
        if code.is_some_and(|code| code.starts_with("OSProvisioning") || code.starts_with("VMStart")) {
            self.guest_silent = true;
        } else if state == "Succeeded" {
            self.guest_silent = false;
        }
        self.error = code.map(|code| (code.to_owned(), message_of(code).to_owned()));
    }
}

pub fn message_of(code: &str) -> &'static str {
    match code {
        "ZonalAllocationFailed" => {
            "Allocation failed. We do not have sufficient capacity for the requested VM size in this zone."
        }
        "AllocationFailed" => {
            "Allocation failed. We do not have sufficient capacity for the requested VM size in this region."
        }
        _ => "The operation did not complete.",
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Operation {
    /// The ids and uids of what it acts on.
    pub subjects: Vec<(String, String)>,
    pub deallocates: bool,
    /// Nothing that is done to its instances cancels it.
    #[serde(default)]
    pub through_aks: bool,
    pub due: Time,
    pub done: bool,
    pub error: Option<String>,
    /// For a write: the error with which it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fails_with: Option<Value>,
}

/// What manages one node group.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cluster {
    pub id: String,
    /// The `minCount` of each of its pools.
    pub min_count: Option<u64>,
}

/// The latest run under one name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Deployment {
    pub correlation: String,
    pub began: Time,
    /// `None` until its resources have been ordered.
    pub ends: Option<Time>,
    /// What each resource depends on.
    pub dependencies: BTreeMap<String, Vec<String>>,
    /// Each resource that it wrote, with its error.
    pub writes: BTreeMap<String, Option<Value>>,
}

/// Like Azure's, it does not say what went wrong.
#[derive(Clone, Debug)]
pub struct Event {
    /// After `Microsoft.Resources.`.
    pub kind: &'static str,
    pub subject: String,
    pub verb: &'static str,
    pub at: Time,
    pub correlation: String,
}

impl World {
    pub fn answer(&mut self, request: &Request<'_>) -> Reply {
        self.advance(request.now);
        let mut reply = match self.take_fault(request) {
            Some(fault) => {
                if fault.after_effect {
                    self.route(request);
                }
                let headers =
                    fault.retry_after.map(|seconds| ("retry-after", seconds.to_string())).into_iter().collect();
                let error = Reply::error(fault.status, &fault.code);
                Reply { headers, body: fault.body.or(error.body), ..error }
            }
            None => self.route(request),
        };
        reply.headers.push(("date", request.now.format("%a, %d %b %Y %T GMT").to_string()));
        let query =
            request.url.query_pairs().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("&");
        let (method, body) = (request.method.to_owned(), String::from_utf8_lossy(request.body).into_owned());
        self.calls.push(Call { at: request.now, method, path: request.path(), query, body, status: reply.status });
        reply
    }

    fn route(&mut self, request: &Request<'_>) -> Reply {
        if request.query("api-version").is_none() {
            return Reply::error(400, "MissingApiVersionParameter");
        }
        let remaining = match self.conditions.enforce_limits.then(|| self.limits.take(request)).transpose() {
            Ok(headers) => headers.unwrap_or_default(),
            Err(refusal) => return refusal,
        };
        let mut reply = match request.method {
            "GET" => self.read(request),
            "PUT" => self.put(request),
            _ => self.write(request),
        };
        reply.headers.extend(remaining);
        reply
    }

    fn take_fault(&mut self, request: &Request<'_>) -> Option<Fault> {
        let line = format!("{} {}", request.method, request.url).to_lowercase();
        let applies = |fault: &&mut Fault| {
            fault.times != Some(0) && fault.matching.iter().all(|it| line.contains(&it.to_lowercase()))
        };
        let fault = self.conditions.faults.iter_mut().find(applies)?;
        fault.times = fault.times.map(|times| times - 1);
        Some(fault.clone())
    }

    pub fn get(&self, id: &str) -> Option<&Resource> {
        self.resources.get(&id.to_lowercase())
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Resource> {
        self.resources.get_mut(&id.to_lowercase())
    }

    pub fn members<'a>(&'a self, set: &'a str) -> impl Iterator<Item = &'a Resource> {
        let in_set = move |machine: &Machine| machine.set.as_ref().is_some_and(|id| id.eq_ignore_ascii_case(set));
        self.resources.values().filter(move |resource| resource.machine().is_some_and(in_set))
    }

    /// All that point at a part.
    pub fn users<'a>(&'a self, part: &'a str) -> impl Iterator<Item = &'a Resource> {
        self.resources.values().filter(move |resource| resource.links.iter().any(|link| link.id == part))
    }

    pub fn unique(&mut self) -> String {
        self.serial += 1;
        format!("5a9db0c5-0000-4000-8000-{:012x}", self.serial)
    }

    /// The vCPUs in use and the limit. Failed and deallocated machines count too.
    pub fn quota(&self, name: &str) -> (u64, u64) {
        let (others, limit) = self.conditions.quotas.get(name).copied().unwrap_or((0, 1_000_000));
        let machines = self.resources.values().filter_map(Resource::machine);
        let ours = machines
            .filter_map(|it| quotas_of(&it.size, it.spot).find(|(quota, _)| *quota == name))
            .map(|(_, vcpus)| vcpus);
        (others + ours.sum::<u64>(), limit)
    }
}

/// The quotas that a machine counts against, with its vCPUs.
pub fn quotas_of(size: &str, spot: bool) -> impl Iterator<Item = (&'static str, u64)> + use<> {
    let size = SIZES.iter().find(|(name, ..)| *name == size);
    size.into_iter().flat_map(move |(_, family, vcpus)| {
        let names = if spot { [Some("lowPriorityCores"), None] } else { [Some(*family), Some("cores")] };
        names.into_iter().flatten().map(|name| (name, *vcpus))
    })
}

impl Resource {
    pub fn name(&self) -> &str {
        self.id.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_instance(&self) -> bool {
        self.machine().is_some() && self.id.contains(SETS)
    }

    pub fn machine(&self) -> Option<&Machine> {
        if let Body::Machine(machine) = &self.body { Some(machine) } else { None }
    }

    pub fn machine_mut(&mut self) -> Option<&mut Machine> {
        if let Body::Machine(machine) = &mut self.body { Some(machine) } else { None }
    }
}

/// A number that looks random, and is the same in every run.
pub(super) fn scatter(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

pub fn after(now: Time, milliseconds: i64) -> Time {
    now + TimeDelta::milliseconds(milliseconds.clamp(0, 1 << 40))
}
