//! The pieces of a step, in the order in which they usually come.

use super::{
    command::{Command, Intent},
    snapshot::Known,
};
use crate::model::{
    azure::{Part, ResourceId, VmId},
    case::{Told, Unexplained},
    signal::{Class, Failure},
    time::Time,
};

/// The tasks that follow from a task, or why it could not finish.
pub type Planned = Known<Vec<Task>>;

pub enum Task {
    /// Reads the VM, the scale set with its members, the part or the deployment that the case is about.
    ReadResource,
    /// Looks for the NICs that are named for a VM that does not exist.
    FindNics,
    SaveAddresses {
        nics: Vec<Part>,
        since: Time,
    },
    FindNicsAgain,

    /// Gives a failed resource's case the cause that its deployment has, with what the VM's NIC shows.
    Tell {
        told: Box<Told>,
        nic: Option<ResourceId>,
    },
    TraceRun,

    /// Signals the failures that the machines show.
    SignalFailures,
    ClearShortages,
    AddDetail,
    Announce {
        failures: Vec<Failure>,
        counted: Vec<(Time, Class)>,
    },
    /// Begins the search for the cause of failures that no machine shows.
    StartInquiry,
    /// Signals the failures whose causes a deployment has told.
    UseTold {
        vm_is_absent: bool,
    },
    NoteExplained(Vec<Unexplained>),
    AskUsages,
    NoteUsagesChecked {
        until: Time,
    },
    ReadLog,
    EndInquiry {
        next: Option<Time>,
    },

    /// Finds out what became of a target, and of our request for it.
    FollowMachine {
        id: ResourceId,
        vm_id: VmId,
    },
    /// Forgets the failed start of a machine, if that machine is gone.
    ForgetStart(ResourceId),
    ListCandidates,
    /// Decides whether a Flexible member is worth its reads now.
    AdmitMember(ResourceId),
    JudgeMachine(ResourceId),
    IntendBatch,

    /// Makes due the parts that no longer wait for a machine or a NIC.
    FreeParts,
    StartParts,
    NextPart,
    JudgePart(ResourceId),
    JudgeUnclaimed(Box<Part>),

    /// Reads everything but the resources themselves, so that the last look is the last thing to happen.
    ReadSupport(Intent),
    LastLook(Intent),

    /// Gives these to the helpers, and waits until all are done.
    SideBySide(Vec<Task>),
    AwaitHelpers,
    Do(Box<Command>),
}

impl Task {
    pub fn command(command: Command) -> Self {
        Self::Do(Box::new(command))
    }

    /// The machine or part that is to be tried again if a read fails. `None` is the case's own resource.
    pub fn subject(&self) -> Option<&ResourceId> {
        match self {
            Self::FollowMachine { id, .. } | Self::AdmitMember(id) | Self::JudgeMachine(id) | Self::JudgePart(id) => {
                Some(id)
            }
            _ => None,
        }
    }

    pub fn is_left_out_of_previews(&self) -> bool {
        matches!(
            self,
            Self::Do(_)
                | Self::SignalFailures
                | Self::ClearShortages
                | Self::StartInquiry
                | Self::UseTold { .. }
                | Self::ForgetStart(_)
        )
    }
}
