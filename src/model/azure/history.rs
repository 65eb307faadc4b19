//! Past writes of machines, as the Activity Log tells of them.

use super::{error::AzureError, id::ResourceId, priority::Priority};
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
    pub request: Option<Request>,
}

pub enum WriteStatus {
    UnderWay,
    Succeeded,
    Failed(AzureError),
}

#[derive(Clone, Default)]
pub struct Request {
    pub location: Option<String>,
    pub size: Option<String>,
    pub zone: Option<String>,
    pub priority: Option<Priority>,
}
