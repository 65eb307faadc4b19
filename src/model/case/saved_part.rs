//! What a case remembers of a part that it takes for a leftover.

use serde::{Deserialize, Serialize};

use super::{deletion::Deletion, footprint::Footprint};
use crate::model::{
    azure::{ResourceId, Tags, VmId},
    time::{Time, Window},
};

/// Why a case takes a part for a leftover.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "camelCase")]
pub enum Claim {
    /// A failed machine pointed at it.
    Machine { vm_id: VmId, window: Option<Window>, fate: Fate },
    /// It is named for a VM whose creation was rejected.
    Name { window: Window },
    /// It is named for a VM that someone deleted.
    DeletedVm { at: Time },
    /// The sweep has long seen it unattached.
    Orphan,
    /// The same, for a NIC with an address that was made just before a VM's creation was rejected in its group.
    Stray { window: Window },
    /// A failed VM or NIC depended on it in a deployment, whose last traced run has this correlation id.
    Run {
        deployment: ResourceId,
        correlation: String,
        runs: Vec<Window>,
        /// All that was made for that VM or NIC alone.
        parts: Vec<ResourceId>,
    },
}

impl Claim {
    pub fn window(&self) -> Option<Window> {
        match *self {
            Self::Machine { window, .. } => window,
            Self::Name { window } | Self::Stray { window } => Some(window),
            Self::Run { ref runs, .. } => {
                Some(Window { began: runs.first()?.began, last_failure: runs.last()?.last_failure })
            }
            Self::DeletedVm { .. } | Self::Orphan => None,
        }
    }

    pub fn is_by(&self, machine: &VmId) -> bool {
        matches!(self, Self::Machine { vm_id, .. } if vm_id == machine)
    }

    /// When we asked for its machine's delete, if it was ours that removed the machine.
    pub fn deleted_by_us(&self) -> Option<Time> {
        match *self {
            Self::Machine { fate: Fate::DeletedByUs { at, .. }, .. } => Some(at),
            _ => None,
        }
    }

    /// Whether it needs the scope's `trace_parts`.
    pub fn is_traced(&self) -> bool {
        matches!(self, Self::Run { .. } | Self::Stray { .. } | Self::Machine { fate: Fate::Abandoned { .. }, .. })
    }
}

/// What became of the machine that pointed at a part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum Fate {
    Exists,
    /// `confirmed` if Azure said that our operation succeeded.
    DeletedByUs {
        at: Time,
        confirmed: bool,
    },
    DeletedByOther,
    /// The same, for the OS disk of a machine that was read at `unbooted`, and found gone at `gone`.
    Abandoned {
        unbooted: Time,
        gone: Time,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedPart {
    pub id: ResourceId,
    pub claim: Claim,
    /// The VMs that it may have been made for.
    pub vms: Vec<ResourceId>,
    /// The NIC that it is attached to, which must go first. It stays named if our delete removed it.
    pub via: Option<ResourceId>,
    pub uid: Option<String>,
    /// When it was first read with that identity.
    pub seen: Time,
    pub created: Option<Time>,
    /// A disk whose contents are older than its machine.
    pub preexisting: bool,
    /// Our delete of its parent takes it along.
    pub cascades: bool,
    /// It had its MAC address when it was last read beside its machine, which may have given it that.
    pub had_served: bool,
    /// It is a NIC with a static private address.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub static_address: bool,
    /// For a disk: when our delete of its machine ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released: Option<Time>,
    /// As first read since the failure, or since it lost its holder. Nobody may have changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// For a NIC: what it pointed at when it was first read since the failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pointed_at: Option<Vec<ResourceId>>,
    /// Someone has attached or detached it since the failure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moved: bool,
    /// For a NIC: the last VM that a read has shown to have it. That may be later than the attempt that left it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused_by: Option<VmId>,
    /// The identity of the NIC from which our delete has freed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub freed_from: Option<String>,
    pub state: PartState,
    pub deletion: Deletion,
    /// For the ledger, since nothing can be read of it once it is gone.
    #[serde(default)]
    pub footprint: Footprint,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
}

impl SavedPart {
    /// One that is known only by its id. Its first read gives it its identity.
    pub fn unread(id: ResourceId, claim: Claim, vms: Vec<ResourceId>, now: Time) -> Self {
        Self {
            id,
            claim,
            vms,
            via: None,
            uid: None,
            seen: now,
            created: None,
            preexisting: false,
            cascades: false,
            had_served: false,
            static_address: false,
            released: None,
            version: None,
            pointed_at: None,
            moved: false,
            reused_by: None,
            freed_from: None,
            state: PartState::Attached,
            deletion: Deletion::default(),
            footprint: Footprint::default(),
            tags: Tags::default(),
        }
    }

    pub fn is_unread(&self) -> bool {
        self.uid.is_none() && matches!(self.claim, Claim::Run { .. })
    }

    /// Whether a delete of ours may have removed it, so that only a read can say what the ledger is owed.
    pub fn may_be_removed(&self) -> bool {
        self.deletion.credit.is_some()
    }

    /// What our deletes may have removed, with its NIC or after it, is not on the next NIC of that name.
    pub fn is_on(&self, nic: &ResourceId) -> bool {
        self.via.as_ref() == Some(nic) && !self.may_be_removed()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum PartState {
    /// It waits for its machine or its NIC to go.
    Attached,
    Due {
        at: Time,
    },
    /// It waits for a person, another policy or a late event, so only news wakes it.
    Resting,
}

impl PartState {
    pub fn due(self) -> Option<Time> {
        match self {
            Self::Due { at } => Some(at),
            Self::Attached | Self::Resting => None,
        }
    }
}
