//! Why a creation failed: Azure's error, what it means, and where it happened.

use serde::{Deserialize, Serialize};

use super::{Class, Evidence, Quota};
use crate::model::{
    azure::{Priority, ResourceId},
    pool::PoolId,
    time::Time,
};

/// What an error means: one row of the backoff table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::EnumIter)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    CallerDenied,
    ZonalStockOut,
    RegionalStockOut,
    OverconstrainedZonal,
    Overconstrained,
    FamilyQuota,
    RegionalQuota,
    SpotQuota,
    OtherQuota,
    SkuUnavailable,
    SubnetFull,
    Network,
    Guest,
    Config,
    Forbidden,
    Throttled,
    Superseded,
    Unknown,
    /// A template failed for something other than machines.
    Unrelated,
}

/// The meaning of an error and the facts that its text gave. It keeps none of the text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub fault: Fault,
    pub code: String,
    pub location: Option<String>,
    pub size: Option<String>,
    pub family: Option<String>,
    pub subnet: Option<String>,
    pub quota: Quota,
    /// Those in which a size is not available. None means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<String>,
}

impl Diagnosis {
    pub fn bare(fault: Fault, code: &str) -> Self {
        let (location, size, family, subnet, quota, zones) = Default::default();
        Self { fault, code: code.to_owned(), location, size, family, subnet, quota, zones }
    }
}

/// What was being asked for when it failed, as far as reads have shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Circumstances {
    pub subscription: String,
    pub pool: PoolId,
    pub location: Option<String>,
    pub size: Option<String>,
    pub zone: Option<String>,
    pub priority: Option<Priority>,
    pub subnet: Option<String>,
    /// It had to fit on one cluster of hosts, so its failure says nothing of the others.
    pub pinned: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reserved: bool,
    /// The machine was there before: a start or an update failed, not a creation.
    pub existed: bool,
    /// It was the creation of a scale set that has no working member, and that nobody will try again by itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub set_never_worked: bool,
}

impl Circumstances {
    /// Nothing is known but the pool.
    pub fn of_pool(pool: PoolId) -> Self {
        Self {
            subscription: pool.group().subscription().to_owned(),
            pool,
            location: None,
            size: None,
            zone: None,
            priority: None,
            subnet: None,
            pinned: false,
            reserved: false,
            existed: false,
            set_never_worked: false,
        }
    }
}

/// A failed operation of the Activity Log, with its error's meaning in place of its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logged {
    pub resource: ResourceId,
    pub correlation: String,
    pub diagnosis: Diagnosis,
    /// It is a deployment's that ran, so each resource that failed in it has an entry of its own.
    #[serde(default)]
    pub ran: bool,
    #[serde(default)]
    pub at: Option<Time>,
    /// It is a write of the resource itself, rather than an action or a write of an extension.
    #[serde(default)]
    pub is_write: bool,
}

/// The cause as a case shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cause {
    pub class: Class,
    pub code: String,
}

/// A failure whose cause has been learned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub diagnosis: Diagnosis,
    pub circumstances: Circumstances,
    pub resource: String,
    pub at: Time,
    pub evidence: Evidence,
}
