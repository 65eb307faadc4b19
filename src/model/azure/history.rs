//! Past writes of machines, as the Activity Log tells of them.

use super::{error::AzureError, id::ResourceId, observed::Tags, priority::Priority};
use crate::model::time::Time;

/// One of the two or three entries that a write leaves.
pub struct WriteEntry {
    pub resource: ResourceId,
    pub correlation: String,
    pub at: Time,
    pub status: WriteStatus,
    /// Azure answered 201, so the resource is new.
    pub creates: bool,
    /// Most entries lack the request's body.
    pub request: Option<Requested>,
}

pub enum WriteStatus {
    UnderWay,
    Succeeded,
    Failed(AzureError),
}

/// What a write asked for. Nothing else of its body is kept, and this is never stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requested {
    pub location: Option<String>,
    pub size: Option<String>,
    pub zone: Option<String>,
    pub priority: Option<Priority>,
    pub pinned: bool,
    pub reserved: bool,
    /// For the pool tag.
    pub tags: Tags,
}
