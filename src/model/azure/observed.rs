//! Machines, scale sets and parts as one read showed them. `None` is a fact that Azure did not give.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    error::AzureError,
    id::{Kind, ResourceId, VmId},
    priority::Priority,
};
use crate::model::{text::fits, time::Time};

/// When a read was made. What it shows was true at some moment between the two.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadTime {
    #[serde(rename = "read_at")]
    pub asked: Time,
    #[serde(default, rename = "answered_at")]
    pub answered: Time,
}

/// A read that many cases share. It never permits a delete.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fetched<T> {
    /// When the request was sent: the value shows at least the world of then.
    pub at: Time,
    pub value: T,
}

/// Azure ignores case in tag names, but not in values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Tags(BTreeMap<String, String>);

impl Tags {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&name.to_lowercase()).map(String::as_str)
    }

    /// The values of the tags that `pattern` names; a trailing `*` makes it a prefix.
    pub fn matching(&self, pattern: &str) -> impl Iterator<Item = &str> {
        let pattern = pattern.to_lowercase();
        self.iter().filter(move |(name, _)| fits(&pattern, name)).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// These tags, and those of `parent` that they do not override.
    pub fn over(&self, parent: Option<&Self>) -> Self {
        parent.into_iter().flat_map(Self::iter).chain(self.iter()).collect()
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Tags {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(tags: I) -> Self {
        Self(tags.into_iter().map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Provisioning {
    Creating,
    Updating,
    Succeeded,
    Failed,
    Deleting,
    /// A state that we do not know, or a list item that did not parse.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub id: ResourceId,
    pub vm_id: Option<VmId>,
    pub set: Option<ResourceId>,
    pub location: Option<String>,
    pub size: Option<String>,
    pub zone: Option<String>,
    /// A Uniform instance has its scale set's.
    pub priority: Option<Priority>,
    /// In an availability set or proximity placement group, so tied to one cluster of hosts.
    pub pinned: bool,
    /// On a capacity reservation or a dedicated host, so it draws on capacity of its own.
    pub reserved: bool,
    pub tags: Tags,
    pub created: Option<Time>,
    pub state: Provisioning,
    pub view: Option<View>,
    /// A Flexible member's own body does not say.
    pub protected: Option<bool>,
    /// For a Uniform instance, only what the scale set's model did not make.
    pub attachments: Vec<Attachment>,
    /// Whether the body had a storage profile, so that `attachments` has all of its disks.
    pub disks_listed: bool,
    /// The same for its network profile and its NICs.
    pub nics_listed: bool,
    pub os_disk: Option<ResourceId>,
    pub read: ReadTime,
}

impl Machine {
    /// A machine of which nothing is known but that it exists.
    pub fn unknown(id: ResourceId, read: ReadTime) -> Self {
        Self {
            id,
            vm_id: None,
            set: None,
            location: None,
            size: None,
            zone: None,
            priority: None,
            pinned: false,
            reserved: false,
            tags: Tags::default(),
            created: None,
            state: Provisioning::Unknown,
            view: None,
            protected: None,
            attachments: Vec::new(),
            disks_listed: false,
            nics_listed: false,
            os_disk: None,
            read,
        }
    }

    pub fn power(&self) -> Option<&str> {
        self.view.as_ref()?.power.as_deref()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.power(), Some("running" | "starting"))
    }

    /// A machine that is stopped, and not deallocated, is still paid for.
    pub fn is_billed(&self) -> bool {
        self.is_running() || matches!(self.power(), Some("stopped" | "stopping"))
    }

    pub fn agent_is_ready(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.agent_ready)
    }

    pub fn is_in_standby_pool(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.standby)
    }

    /// Whether it was built around a disk that had been another machine's.
    pub fn is_rebuilt(&self) -> bool {
        self.attachments.iter().any(|attachment| attachment.preexisting && attachment.id == self.os_disk)
    }

    /// The time of its provisioning status.
    pub fn changed_at(&self) -> Option<Time> {
        self.view.as_ref()?.changed_at
    }

    pub fn was_created_after(&self, time: Time) -> bool {
        self.created.is_some_and(|created| created > time)
    }

    /// What went wrong, if the machine is `Failed` and its instance view agrees.
    pub fn failure(&self) -> Option<&AzureError> {
        self.view.as_ref()?.failure.as_ref().filter(|_| self.state == Provisioning::Failed)
    }

    pub fn failed_at(&self) -> Option<Time> {
        self.failure().and(self.changed_at())
    }
}

/// The instance view.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// In lower case, without `PowerState/`.
    pub power: Option<String>,
    pub agent_ready: bool,
    pub standby: bool,
    pub failure: Option<AzureError>,
    /// The time of the provisioning status.
    pub changed_at: Option<Time>,
}

/// A machine's or a NIC's reference to a part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// `None` for what cannot be read through Resource Manager, such as an unmanaged disk.
    pub id: Option<ResourceId>,
    /// Azure deletes it along with its parent.
    pub cascades: bool,
    /// A disk whose contents are older than its machine: it was attached, copied or restored.
    pub preexisting: bool,
}

impl Attachment {
    /// For what a NIC points at. One whose id cannot be read is taken for an address, which keeps more.
    pub fn is_public_ip(&self) -> bool {
        self.id.as_ref().is_none_or(|id| id.kind() == Kind::PUBLIC_IP)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaleSet {
    pub id: ResourceId,
    pub flexible: bool,
    pub location: String,
    /// `None` also where the set mixes sizes.
    pub size: Option<String>,
    /// Any of these will do, where it mixes sizes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mixed_sizes: Vec<String>,
    pub zones: Vec<String>,
    /// It grows only in all of its zones at once.
    #[serde(default)]
    pub balanced: bool,
    #[serde(default)]
    pub created: Option<Time>,
    /// Its last operation has failed.
    #[serde(default)]
    pub failed: bool,
    /// `None` where the set mixes priorities or has no model.
    pub priority: Option<Priority>,
    pub subnet: Option<String>,
    pub pinned: bool,
    #[serde(default)]
    pub reserved: bool,
    /// It overprovisions, and is being created or updated, so Azure is yet to trim its spare instances.
    #[serde(default)]
    pub trimming: bool,
    pub tags: Tags,
    #[serde(flatten)]
    pub read: ReadTime,
}

/// A NIC, disk, public IP or NSG.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub id: ResourceId,
    /// Its identity: `resourceGuid` or `uniqueId`.
    pub uid: Option<String>,
    pub etag: Option<String>,
    pub location: Option<String>,
    pub tags: Tags,
    /// Only a disk's body has it.
    pub created: Option<Time>,
    /// A disk that was made from an image or empty, and that no second machine shares.
    #[serde(default)]
    pub is_pristine: bool,
    /// When a disk was last attached or detached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_changed: Option<Time>,
    /// What uses it: an id where Azure gives one, else a description.
    pub user: Option<String>,
    pub deleting: bool,
    /// A public IP whose own body says `deleteOption: Delete`.
    pub cascades: bool,
    pub subnet: Option<String>,
    pub private_addresses: usize,
    /// As far as Azure gives them.
    #[serde(default)]
    pub addresses: Box<[String]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gib: Option<u64>,
    /// What its price goes by: a disk's `Premium_LRS`, or a public IP's `Standard IPv4 Static`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sku: Option<String>,
    pub static_address: bool,
    /// A NIC with a MAC address, which it gets when its VM first starts, and keeps.
    #[serde(default)]
    pub has_served: bool,
    /// The parts that it points at: a NIC's public IPs and its NSG.
    pub attachments: Vec<Attachment>,
    #[serde(flatten)]
    pub read: ReadTime,
}

impl Part {
    /// Someone may have put it in DNS, on an allow list or in a rule.
    pub fn can_be_relied_on(&self) -> bool {
        self.static_address || matches!(self.id.kind(), Kind::PUBLIC_IP | Kind::NSG)
    }

    /// Changes whenever it is attached or detached.
    pub fn version(&self) -> String {
        self.owner_changed.map(|at| at.to_rfc3339()).or(self.etag.clone()).unwrap_or_default()
    }
}

/// A scope's NICs. There can be tens of thousands, and a map of unboxed ones takes twice the memory to build.
pub type Nics = BTreeMap<ResourceId, Box<Part>>;

/// One VM size of a location.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub name: String,
    pub family: String,
    pub vcpus: u64,
    #[serde(default)]
    pub offer: Offer,
}

/// Where in its location a subscription may ask for a size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// Nowhere.
    pub restricted: bool,
    /// `None` if Azure says nothing of the location. With an empty list, it cannot be zonal.
    pub zones: Option<Vec<String>>,
    pub restricted_zones: Vec<String>,
    #[serde(default)]
    pub never_spot: bool,
}

impl Offer {
    pub fn includes(&self, zone: &String) -> bool {
        self.zones.as_ref().is_none_or(|zones| zones.contains(zone)) && !self.restricted_zones.contains(zone)
    }
}

/// One line of the usages API.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub name: String,
    pub used: u64,
    pub limit: u64,
}

/// A failed operation in the Activity Log.
#[derive(Clone, Debug)]
pub struct LogEntry {
    pub at: Option<Time>,
    pub resource: ResourceId,
    pub correlation: String,
    pub operation: String,
    pub error: AzureError,
}

/// A resource group.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Group {
    pub tags: Tags,
    pub managed_by: Option<String>,
}

impl Group {
    pub fn is_managed_by_aks(&self) -> bool {
        self.managed_by.as_ref().is_some_and(|id| id.to_lowercase().contains("/microsoft.containerservice/"))
    }
}

/// A NIC of a Uniform instance, which is no resource of its own.
#[derive(Clone, Debug)]
pub struct InstanceNic {
    pub instance: ResourceId,
    pub has_served: bool,
}

/// A location as signals spell it: `East US` is `eastus`.
pub fn location_name(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_lowercase()
}

/// Where sizes and quotas are listed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub subscription: String,
    pub location: String,
}

impl Place {
    pub fn new(subscription: &str, location: &str) -> Self {
        Self { subscription: subscription.to_owned(), location: location.to_owned() }
    }
}
