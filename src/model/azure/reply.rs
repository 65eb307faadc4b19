//! How a call to Azure can end.

use serde::{Deserialize, Serialize};

use crate::model::time::Time;

/// None of these means "absent". Their texts have no token, signed URL or message of Azure's.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CloudError {
    #[error("Azure is throttling requests")]
    Throttled { until: Time },
    /// Only this resource or this kind of read has to wait, by our own pace or by Azure's word.
    #[error("the rate limit for this call is used up")]
    Paced { until: Time },
    /// A read that cases share is still under way.
    #[error("Azure has yet to answer")]
    Slow,
    /// A list is too long to be kept for cases to share.
    #[error("the list is too long to share")]
    TooLong,
    /// Azure understood the request and did not carry it out.
    #[error("Azure answered {status} {code}")]
    Refused { status: u16, code: String, retry_at: Option<Time> },
    #[error("could not get a token: {0}")]
    Credential(String),
    /// No usable answer. A write may or may not have taken effect.
    #[error("{0}")]
    Unavailable(String),
}

impl CloudError {
    /// When a rate limit that stopped the call will allow it.
    pub fn waits_until(&self) -> Option<Time> {
        match self {
            Self::Throttled { until } | Self::Paced { until } => Some(*until),
            Self::Slow | Self::TooLong | Self::Refused { .. } | Self::Credential(_) | Self::Unavailable(_) => None,
        }
    }
}

pub type CloudResult<T> = Result<T, CloudError>;

/// What came of a delete or a deallocation that met no error.
#[derive(Debug, PartialEq)]
pub enum Started {
    Accepted(Option<Operation>),
    /// There was nothing to delete.
    Absent,
    /// The permit ran out first, so nothing was sent.
    TooLate,
}

/// One poll of a long-running operation.
#[derive(Clone, Debug, PartialEq)]
pub struct Polled {
    /// When the operation ended, if Azure says.
    pub ended: Option<Time>,
    pub status: OperationStatus,
    /// From `Retry-After`.
    pub retry_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OperationStatus {
    Running,
    Succeeded,
    /// A later operation cancelled it. Any change of a scale set can do that to a batch.
    Preempted,
    Failed {
        code: String,
    },
    /// There is nothing to poll, or Azure no longer knows the operation.
    Unknown,
}

impl OperationStatus {
    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Preempted | Self::Failed { .. })
    }
}

/// Where to poll a long-running operation. The URL is signed: it stays out of logs and the API.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub url: String,
    /// From `Location`, whose poll answers with a status code, rather than from `Azure-AsyncOperation`.
    pub by_location: bool,
    /// From `Retry-After`.
    pub not_before: Option<Time>,
}

impl std::fmt::Debug for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Operation")
    }
}
