//! What a case remembers of the machines and parts that it means to delete.

use serde::{Deserialize, Serialize};

use crate::model::{
    azure::{ResourceId, VmId},
    pool::PoolId,
    time::{Time, Window},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Deallocate,
    Delete,
}

/// A machine that the rules allow to go, now or after a wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub id: ResourceId,
    pub vm_id: VmId,
    pub pool: PoolId,
    pub grounds: Grounds,
    pub stage: Stage,
    /// The first read that allowed it to go.
    pub first_allowed: Time,
    /// When its parts were made. `None` if Azure did not say when it was created.
    pub window: Option<Window>,
    /// Its case has been open ever since its creation was seen to fail.
    pub watched: bool,
    /// When to judge it again, unless there is news first.
    pub next_judgement: Option<Time>,
    pub deallocation_tried: bool,
    pub force_refused: bool,
    pub parts_saved: bool,
    pub deletion: Deletion,
    /// Its OS disk, with the last read that showed, parts and all, that it had never booted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unbooted: Option<(ResourceId, Time)>,
    /// When a read last showed it `Deleting`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_deleting: Option<Time>,
}

/// Why a machine may go. It says which later observations are signs of life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Grounds {
    NeverBooted,
    /// Its guest did not report in time.
    GuestLate,
    /// Its guest reported a failure.
    GuestFailed,
    Unregistered,
}

/// What our own requests have done to a machine.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum Stage {
    /// Azure has accepted none of them.
    Untouched,
    /// A `Succeeded` stamped later than `done_by` is not our deallocation's.
    Deallocating {
        done_by: Time,
    },
    Deallocated {
        at: Time,
    },
    Deleting {
        since: Time,
    },
    /// Our delete ended and left it there, with a status stamped `ended` if that has been read yet. If it goes now,
    /// someone else deleted it.
    DeleteFailed {
        since: Time,
        ended: Option<Time>,
    },
}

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
    pub state: PartState,
    pub deletion: Deletion,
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

/// How the deletion of one resource is going.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deletion {
    pub state: DeletionState,
    /// `None` until a request has left.
    pub tries: Option<Tries>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum DeletionState {
    #[default]
    NotSent,
    /// Paid for and saved, but not sent. This is not our delete yet.
    Intended,
    /// It has left, and Azure's answer is unknown.
    Sent {
        action: Action,
        at: Time,
    },
    /// `operation` is a key of the case's `operations`, which a whole batch shares.
    Accepted {
        action: Action,
        at: Time,
        operation: Option<String>,
    },
    Postponed {
        until: Time,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tries {
    pub since: Time,
    pub failures: u32,
}

/// A request of ours that may still take effect.
#[derive(Clone, Debug, PartialEq)]
pub struct Flight {
    pub action: Action,
    pub since: Time,
    pub accepted: bool,
    pub operation: Option<String>,
}

impl Deletion {
    pub fn flight(&self) -> Option<Flight> {
        match self.state.clone() {
            DeletionState::Sent { action, at } => Some(Flight { action, since: at, accepted: false, operation: None }),
            DeletionState::Accepted { action, at, operation } => {
                Some(Flight { action, since: at, accepted: true, operation })
            }
            DeletionState::NotSent | DeletionState::Intended | DeletionState::Postponed { .. } => None,
        }
    }

    pub fn is_in_flight(&self) -> bool {
        self.flight().is_some()
    }

    pub fn postponed_past(&self, now: Time) -> Option<Time> {
        match self.state {
            DeletionState::Postponed { until } if now < until => Some(until),
            _ => None,
        }
    }
}
