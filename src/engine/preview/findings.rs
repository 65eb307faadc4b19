//! What a scan finds, and what that holds in all.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    engine::error::Error,
    model::{
        azure::{Kind, Part, ResourceId, Tags},
        case::{Footprint, Outcome, Reason},
        policy::Shown,
        time::Time,
    },
    ports::CloudError,
    rules::ruling::Ruling,
};

#[derive(Default, Serialize)]
pub struct Scan {
    pub findings: Vec<Finding>,
    pub totals: Totals,
    /// What could not be read. If there is any, the scan is partial.
    pub unread: Vec<String>,
}

#[derive(Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub judged: Judged,
    pub what: What,
    /// What would become of its parts after it.
    pub parts: Vec<Judged>,
    pub created: Option<Time>,
    /// A machine's or a disk's.
    pub size: Option<String>,
    pub address: Option<String>,
    pub tags: Tags,
    /// A machine that is on a host, and so is billed.
    pub running: bool,
    /// The resource whose case would delete it.
    #[serde(skip)]
    pub case: ResourceId,
    /// A machine's scale set, whose case may have seen it work.
    #[serde(skip)]
    pub set: Option<ResourceId>,
    /// It and each of its parts.
    #[serde(skip)]
    pub things: BTreeMap<ResourceId, Thing>,
}

#[derive(Clone)]
pub struct Thing {
    /// What tells it from a successor. Nothing goes without that.
    pub shown: Option<Shown>,
    pub footprint: Footprint,
    pub vcpus: Option<u64>,
}

impl Thing {
    pub(super) fn of_part(part: &Part) -> (ResourceId, Self) {
        let shown = part.uid.clone().map(|identity| Shown { identity, etag: part.etag.clone(), read: None });
        (part.id.clone(), Self { shown, footprint: Footprint::of_part(part), vcpus: None })
    }
}

#[derive(Clone, Serialize)]
pub struct Judged {
    pub resource: ResourceId,
    pub verdict: Outcome,
    pub reason: Reason,
    pub sentence: String,
    /// Why it would go if no rule objected.
    #[serde(skip)]
    pub motive: Reason,
}

impl From<Ruling> for Judged {
    fn from(ruling: Ruling) -> Self {
        let verdict = ruling.outcome();
        let Ruling { resource, reason, sentence, motive, .. } = ruling;
        Self { resource, verdict, reason, sentence, motive }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum What {
    FailedMachine,
    UnregisteredMachine,
    StuckCreation,
    StuckDelete,
    UnattachedNic,
    UnattachedDisk,
    UnattachedPublicIp,
    UnattachedNsg,
}

/// What the findings hold, whatever their verdicts. A Uniform instance's disks and addresses are not counted.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    /// By location and quota family.
    pub vcpus: BTreeMap<String, u64>,
    /// The same, for each subscription.
    pub vcpus_by_subscription: BTreeMap<String, BTreeMap<String, u64>>,
    /// By subnet id.
    pub subnet_addresses: BTreeMap<String, usize>,
    pub public_ips: usize,
    pub disks: usize,
    pub disk_gib: u64,
}

impl Scan {
    /// Adds a part to the totals, with the public IPs that it has.
    pub(super) fn count(&mut self, part: &Part) {
        if let Some(subnet) = &part.subnet {
            *self.totals.subnet_addresses.entry(subnet.clone()).or_default() += part.private_addresses;
        }
        self.totals.public_ips += part.attachments.iter().filter(|it| it.is_public_ip()).count();
        self.totals.public_ips += usize::from(part.id.kind() == Kind::PUBLIC_IP && part.user.is_none());
        self.totals.disks += usize::from(part.id.kind() == Kind::DISK);
        self.totals.disk_gib += part.gib.unwrap_or_default();
    }

    /// Notes a failed read, unless nothing can be read at all.
    pub(super) fn readable<T>(&mut self, what: &str, read: Result<T, impl Into<Error>>) -> Result<Option<T>, Error> {
        match read.map_err(Into::into) {
            Err(error @ Error::Cloud(CloudError::Credential(_))) => Err(error),
            other => Ok(other.map_err(|error| self.unread.push(format!("{what}: {error}"))).ok()),
        }
    }
}
