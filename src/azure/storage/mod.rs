//! Azure Storage as the store and the queues, shared by any number of instances.

mod account;
mod blobs;
mod queues;

use std::{sync::Arc, time::Duration};

pub use account::Account;
use azure_core::{
    credentials::TokenCredential,
    error::ErrorKind,
    http::{ClientOptions, ExponentialRetryOptions, RetryOptions, Transport},
};
pub use blobs::Blobs;
pub use queues::StorageQueues;

use super::{credential::Credential, wire::http_client};
use crate::ports::StoreError;

/// An account, and the means to sign its requests.
pub struct Connection {
    account: Account,
    credential: Option<Arc<dyn TokenCredential>>,
    transport: Transport,
}

impl Connection {
    /// `credential` is called only if the account is reached by identity.
    pub fn new(account: Account, credential: impl FnOnce() -> Result<Credential, String>) -> Result<Self, String> {
        let credential = account.signer.is_none().then(credential).transpose()?.map(|it| Arc::new(it) as _);
        let client = http_client(&account.blobs).map_err(|error| error.to_string())?;
        Ok(Self { account, credential, transport: Transport::new(Arc::new(client)) })
    }

    /// For people: where the account is.
    pub fn host(&self) -> &str {
        self.account.blobs.host_str().unwrap_or_default()
    }

    /// A conditional write is never repeated here: after a lost reply, the repeat would look like a lost race.
    fn options(&self, repeatable: bool) -> ClientOptions {
        let quick = ExponentialRetryOptions {
            initial_delay: azure_core::time::Duration::milliseconds(100),
            max_retries: 2,
            ..Default::default()
        };
        ClientOptions {
            per_call_policies: self.account.signer.iter().map(|signer| Arc::new(signer.clone()) as _).collect(),
            retry: if repeatable { RetryOptions::exponential(quick) } else { RetryOptions::none() },
            transport: Some(self.transport.clone()),
            ..ClientOptions::default()
        }
    }
}

/// What went wrong, without the SDK's message, which can quote a signed URL.
enum Failure {
    Status(u16, String),
    Other(String),
}

impl From<azure_core::Error> for Failure {
    fn from(error: azure_core::Error) -> Self {
        match error.kind() {
            ErrorKind::HttpResponse { status, error_code, .. } => {
                Self::Status((*status).into(), error_code.clone().unwrap_or_default())
            }
            ErrorKind::Credential => Self::Other(error.to_string()),
            ErrorKind::DataConversion => Self::Other("a reply from Azure Storage did not parse".into()),
            ErrorKind::Connection | ErrorKind::Io | ErrorKind::Other => {
                Self::Other("Azure Storage could not be reached".into())
            }
        }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        Self::Unavailable(match failure {
            Failure::Status(status, code) => format!("Azure Storage answered {status} {code}"),
            Failure::Other(why) => why,
        })
    }
}

/// Event Grid waits 30 s for an answer, and a lease lasts 20.
async fn timed<T>(call: impl Future<Output = azure_core::Result<T>>) -> Result<T, Failure> {
    let result = tokio::time::timeout(Duration::from_secs(10), Box::pin(call)).await;
    Ok(result.map_err(|_| Failure::Other("Azure Storage gave no answer in 10 s".into()))??)
}
