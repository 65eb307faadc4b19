//! The one loop that tries a read again, for commands that have nowhere to go but to wait. A step never uses it.

use chrono::TimeDelta;

use crate::{
    model::{
        azure::{CloudError, CloudResult},
        time::Time,
    },
    ports::Clock,
};

const MOST_TRIES: usize = 5;
const AFTER_NO_ANSWER: TimeDelta = TimeDelta::seconds(1);

/// Waits out Azure's throttling and a lost answer, a few times.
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
