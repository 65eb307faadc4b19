//! Why a job or a request could not be finished.

use crate::ports::{CloudError, StoreError};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("another worker took over the case")]
    LeaseLost,
}
