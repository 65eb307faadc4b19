//! What was decided, and why. Reason codes are stable; `docs/reasons.md` lists them all.

use serde::{Deserialize, Serialize};

use super::footprint::Footprint;
use crate::model::{azure::ResourceId, time::Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Decision {
    pub at: Time,
    pub resource: ResourceId,
    pub outcome: Outcome,
    pub reason: Reason,
    pub sentence: String,
    /// Of something that is gone by our delete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub freed: Option<Footprint>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Signal,
    NoSignal,
    Wait,
    Keep,
    Blocked,
    /// It would be deleted, but its scope is in report mode.
    WouldDelete,
    Deallocate,
    /// Azure accepted the delete.
    Delete,
    /// A read confirmed that it is gone.
    Gone,
    /// It does not exist, so there is nothing to decide.
    Absent,
}

impl Outcome {
    pub fn is_about_cause(self) -> bool {
        matches!(self, Self::Signal | Self::NoSignal)
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter, strum::IntoStaticStr,
)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline, with = "String"))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    // Why something goes.
    FailedCreation,
    FailedProvisioning,
    NeverRegistered,
    DeleteUnfinished,
    LeftByMachine,
    LeftByRejection,
    LeftByDeletedVm,
    LeftByDeployment,
    Orphaned,
    TakenAlong,
    // Why it is gone.
    Deleted,
    DeletedByOther,
    DeletedUnconfirmed,
    // Why it stays.
    OutOfScope,
    ReportMode,
    KeepTag,
    AksManaged,
    NotOwned,
    NotFailed,
    MissingFact,
    FailedLater,
    StartFailed,
    SeenWorking,
    MayHaveRun,
    Booted,
    Protected,
    WouldCascade,
    MinCount,
    BadMinTag,
    Registered,
    RosterUnreliable,
    OutsideRegistrationAge,
    NotOwnPart,
    NotInParts,
    HasServed,
    EventTooOld,
    InUse,
    Replaced,
    VmExists,
    HoldsAddress,
    HolderKept,
    MachineNotOurs,
    GroupBeingDeleted,
    Unclaimed,
    NothingLeft,
    /// Only timelines from before version 5 have it.
    HandedToScaleSet,
    HandedOver,
    NeverDeleted,
    NotTraced,
    DependedOn,
    NoRun,
    RunReplaced,
    LogIncomplete,
    UnknownToAks,
    NeedsHistory,
    NotShown,
    Detached,
    Unconfirmed,
    // Why it waits.
    FailedGrace,
    SecondRead,
    /// Only version 1 cases have it.
    PartsUnread,
    NicGrace,
    OrphanGrace,
    NicReserved,
    InTransition,
    RunningAgain,
    LogFilling,
    SetBusy,
    StillAttached,
    AgeUnknown,
    Paused,
    BudgetSpent,
    StaleRead,
    ForceRefused,
    Throttled,
    Retrying,
    // Why a person must act.
    Locked,
    DenyAssignment,
    PolicyDenied,
    NoPermission,
    AksRefused,
    AgeUnreadable,
    GaveUp,
    // What became of the cause.
    BackoffSet,
    BackoffCleared,
    AlreadyHeld,
    NotSignalled,
    CauseNotFound,
}

impl Reason {
    /// The policy key that could change a decision made for this reason.
    pub fn setting(self) -> Option<&'static str> {
        const SETTINGS: &[(Reason, &str)] = &[
            (Reason::OutOfScope, "path"),
            (Reason::ReportMode, "mode"),
            (Reason::AksManaged, "allow_aks_managed"),
            (Reason::NotOwned, "owner_tags"),
            (Reason::Booted, "delete_booted"),
            (Reason::NotInParts, "parts"),
            (Reason::HasServed, "clean_after_delete"),
            (Reason::NotTraced, "trace_parts"),
            (Reason::HoldsAddress, "trace_parts"),
            (Reason::MachineNotOurs, "trace_parts"),
            (Reason::MinCount, "ignore_min_count"),
            (Reason::OutsideRegistrationAge, "register_within"),
            (Reason::FailedGrace, "failed_grace"),
            (Reason::NicGrace, "nic_grace"),
            (Reason::OrphanGrace, "orphan_grace"),
            (Reason::BudgetSpent, "machines_per_hour, parts_per_hour"),
        ];
        SETTINGS.iter().find(|(reason, _)| *reason == self).map(|(_, setting)| *setting)
    }

    /// Whether another policy might decide otherwise, so that the sweep should look again when it changes.
    pub fn depends_on_policy(self) -> bool {
        self.setting().is_some() || matches!(self, Self::WouldCascade | Self::FailedLater | Self::NothingLeft)
    }
}
