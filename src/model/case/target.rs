//! What a case remembers of a machine that it means to delete.

use serde::{Deserialize, Serialize};

use super::{decision::Reason, deletion::Deletion, footprint::Footprint};
use crate::model::{
    azure::{Machine, ResourceId, Tags, VmId},
    pool::PoolId,
    time::{Time, Window},
};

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
    pub deallocation_tried: bool,
    pub force_refused: bool,
    pub parts_saved: bool,
    /// The Activity Log has shown that the failure of `window` was its creation's. The log forgets that after 90 days.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proven: bool,
    pub deletion: Deletion,
    /// For the ledger, since nothing can be read of it once it is gone.
    #[serde(default)]
    pub footprint: Footprint,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    /// Its OS disk, with the last read that showed, parts and all, that it had never booted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unbooted: Option<(ResourceId, Time)>,
    /// When a read last showed it `Deleting`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_deleting: Option<Time>,
}

impl Target {
    /// Whether a machine of its name is this one, as far as the read shows.
    pub fn could_be(&self, machine: &Machine) -> bool {
        machine.vm_id.as_ref().is_none_or(|vm_id| *vm_id == self.vm_id)
    }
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

impl Grounds {
    pub fn reason(self) -> Reason {
        match self {
            Self::NeverBooted => Reason::FailedCreation,
            Self::GuestLate | Self::GuestFailed => Reason::FailedProvisioning,
            Self::Unregistered => Reason::NeverRegistered,
        }
    }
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
