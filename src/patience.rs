//! When a call is tried again, and when it is not.

use chrono::TimeDelta;
use tokio::time::Instant;

use crate::{
    model::{
        azure::{CloudError, CloudResult},
        time::Time,
    },
    ports::Clock,
};

const MOST_TRIES: usize = 5;
const AFTER_NO_ANSWER: TimeDelta = TimeDelta::seconds(1);

/// Waits out Azure's throttling and a lost answer, a few times. It is for commands, and a step never uses it.
pub async fn patiently<T, F>(clock: &dyn Clock, read: impl Fn() -> F) -> CloudResult<T>
where
    F: Future<Output = CloudResult<T>>,
{
    for _ in 1..MOST_TRIES {
        match read().await {
            Err(CloudError::Throttled { until } | CloudError::Paced { until }) => sleep_until(clock, until).await,
            Err(CloudError::Unavailable(_)) => sleep_until(clock, clock.now() + AFTER_NO_ANSWER).await,
            other => return other,
        }
    }
    read().await
}

pub async fn sleep_until(clock: &dyn Clock, until: Time) {
    let wait = (until - clock.now()).max(TimeDelta::milliseconds(10));
    tokio::time::sleep(wait.to_std().unwrap_or_default()).await;
}

/// Kept under a lock that is held across a call. Those who were waiting when the call failed take its error, rather
/// than each try in turn while the others go on waiting.
#[derive(Debug)]
pub struct LastFailure<E>(Option<(Instant, E)>);

impl<E> Default for LastFailure<E> {
    fn default() -> Self {
        Self(None)
    }
}

impl<E: Clone> LastFailure<E> {
    /// `asked` is when the caller began to wait for the lock.
    pub fn share(&self, asked: Instant) -> Result<(), E> {
        self.0.as_ref().filter(|(failed, _)| asked < *failed).map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    pub fn note(&mut self, error: &E) {
        self.0 = Some((Instant::now(), error.clone()));
    }
}
