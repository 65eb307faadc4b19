//! Why a creation failed: Azure's error, what it means, and where it happened.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Time,
    id::ResourceId,
    pool::PoolId,
    signal::{Class, Evidence, Priority, Quota},
};

/// An error as Azure words it. Its message can hold guest output and callers' names, so it is never stored or logged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AzureError {
    pub code: String,
    pub message: String,
    pub details: Vec<AzureError>,
    /// It came with the status 400.
    pub bad_request: bool,
}

impl AzureError {
    /// Deeper than Azure ever wraps, and shallow enough for any stack.
    const DEEPEST: usize = 12;

    /// Reads an error with or without its `error` wrapper, and opens messages that are JSON again.
    pub fn from_json(body: &Value) -> Self {
        Self::read(body, Self::DEEPEST)
    }

    fn read(body: &Value, depth: usize) -> Self {
        let Some(depth) = depth.checked_sub(1) else { return Self::default() };
        if let Some(text) = body.as_str() {
            let plain = || Self { message: text.to_owned(), ..Self::default() };
            return serde_json::from_str(text).map_or_else(|_| plain(), |inner| Self::read(&inner, depth));
        }
        let field =
            |name: &str| body.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|it| it.1);
        if let Some(inner) = field("error").filter(|inner| inner.is_object()) {
            return Self::read(inner, depth);
        }
        let text = |name| field(name).and_then(Value::as_str).unwrap_or_default().to_owned();
        let message = text("message");
        let quoted = serde_json::from_str::<Value>(&message).ok().filter(Value::is_object);
        let listed = field("details").and_then(Value::as_array).into_iter().flatten();
        let details = listed.chain(field("innererror")).chain(&quoted).map(|inner| Self::read(inner, depth)).collect();
        let message = if quoted.is_some() { String::new() } else { message };
        Self { code: text("code"), message, details, bad_request: false }
    }
}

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
    pub pinned: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reserved: bool,
    /// The machine was there before: a start or an update failed, not a creation.
    pub existed: bool,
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
    #[serde(default)]
    pub is_write: bool,
}

/// The cause as a case shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
