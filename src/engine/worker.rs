//! Running jobs: one at a time for the Functions host, or from the queue where there is no host.

use std::sync::Arc;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Engine, Error, WORK_QUEUE, records::decode};
use crate::{
    model::{job::Job, signal::unwrap_message},
    ports::{Message, StoreError},
    rules::schedule::LEASE,
};

/// Enough to hide Azure's latency, and few enough that steps let in together cannot overrun a rate limit.
const STEPS_AT_ONCE: usize = 16;

impl Engine {
    /// Does what a message of the work queue asks. An error means that it should be delivered again.
    pub async fn work(&self, message: &str) -> Result<(), Error> {
        let result = match decode("job", &unwrap_message(message)) {
            Ok(Job::Step(wake_up)) => Box::pin(self.step(&wake_up)).await,
            Ok(Job::Sweep) => self.continue_sweep().await.map(drop).map_err(Error::from),
            Err(error) => Err(error.into()),
        };
        self.save_tally_now_and_then().await;
        match result {
            Err(error @ (Error::LeaseLost | Error::Store(StoreError::Corrupt { .. }))) => {
                tracing::warn!(%error, "dropped a job");
                Ok(())
            }
            other => other,
        }
    }

    /// Works off the queue until `stop`, then finishes the steps under way.
    pub async fn run_worker(self: Arc<Self>, stop: CancellationToken) {
        let mut steps = JoinSet::new();
        while !stop.is_cancelled() {
            while steps.try_join_next().is_some() {}
            if steps.len() >= STEPS_AT_ONCE {
                steps.join_next().await;
                continue;
            }
            let messages = self.queues.receive(WORK_QUEUE, STEPS_AT_ONCE - steps.len(), LEASE).await;
            let messages = messages.inspect_err(|error| tracing::error!(%error, "could not read the work queue"));
            if messages.as_ref().is_ok_and(Vec::is_empty) {
                stop.run_until_cancelled(self.queues.idle()).await;
            }
            match messages {
                Ok(messages) => messages.into_iter().for_each(|message| _ = steps.spawn(self.clone().take(message))),
                Err(_) => _ = stop.run_until_cancelled(tokio::time::sleep(std::time::Duration::from_secs(1))).await,
            }
        }
        while steps.join_next().await.is_some() {}
    }

    /// Sweeps every `sweep_every`, the first time one interval from now.
    pub async fn run_timer(self: Arc<Self>, stop: CancellationToken) {
        let interval = self.policy().timing.sweep_every.to_std().unwrap_or_default();
        while stop.run_until_cancelled(tokio::time::sleep(interval)).await.is_some() {
            if let Err(error) = self.sweep().await {
                tracing::error!(%error, "the sweep failed");
            }
        }
    }

    async fn take(self: Arc<Self>, message: Message) {
        let done = async {
            self.work(&message.text).await?;
            Ok::<_, Error>(self.queues.acknowledge(WORK_QUEUE, &message).await?)
        };
        if let Err(error) = done.await {
            tracing::error!(%error, "a job will be delivered again");
        }
    }
}
