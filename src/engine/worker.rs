//! Running jobs: one at a time for the Functions host, or from the queue where there is no host.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Semaphore, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    error::Error,
    pulse::Pulse,
    signals::Tally,
    stepper::Stepper,
    store::{WORK_QUEUE, decode},
    sweep::Sweeper,
};
use crate::{
    model::{case::Job, signal::unwrap_message},
    ports::{Message, Queues, StoreError},
    rules::{schedule::LEASE, seating::SEATS},
};

/// An event's sender waits this long at most for its first step.
const FIRST_STEP_HOLDS: Duration = Duration::from_secs(3);
/// Few, so that a storm leaves the HTTP instances free for schedulers' questions.
const FIRST_STEPS_AT_ONCE: usize = 4;

pub struct Worker {
    queues: Arc<dyn Queues>,
    stepper: Stepper,
    sweeper: Arc<Sweeper>,
    tally: Arc<Tally>,
    pulse: Arc<Pulse>,
    sweep_every: Duration,
    first_steps: Arc<Semaphore>,
}

impl Worker {
    pub(super) fn new(
        queues: Arc<dyn Queues>,
        stepper: Stepper,
        sweeper: Arc<Sweeper>,
        tally: Arc<Tally>,
        pulse: Arc<Pulse>,
        sweep_every: Duration,
    ) -> Self {
        let first_steps = Arc::new(Semaphore::new(FIRST_STEPS_AT_ONCE));
        Self { queues, stepper, sweeper, tally, pulse, sweep_every, first_steps }
    }

    /// Steps a few cases whose events have just been stored, for a host that can take minutes to wake a worker.
    /// A step that takes longer goes on alone. If it is cut off, its case still has its wake-up in the queue.
    pub async fn take_first_steps(self: &Arc<Self>, cases: &[String]) {
        let mut steps = Vec::new();
        for case in cases {
            let Ok(permit) = self.first_steps.clone().try_acquire_owned() else { break };
            let (worker, case) = (self.clone(), case.clone());
            steps.push(tokio::spawn(async move {
                if let Err(error) = Box::pin(worker.stepper.step_early(&case)).await {
                    tracing::warn!(%error, "left a first step to the work queue");
                }
                worker.tally.save().await;
                drop(permit);
            }));
        }
        let _ = tokio::time::timeout(FIRST_STEP_HOLDS, futures::future::join_all(steps)).await;
    }

    /// Does what a message of the work queue asks. An error means that it should be delivered again.
    pub async fn work(&self, message: &str) -> Result<(), Error> {
        let result = match decode("job", &unwrap_message(message)) {
            Ok(Job::Step(wake_up)) if wake_up.is_for_no_case() => self.pulse.answer().await.map_err(Error::from),
            Ok(Job::Step(wake_up)) => Box::pin(self.stepper.step(&wake_up)).await,
            Ok(Job::Sweep) => self.sweeper.carry_on().await.map(drop).map_err(Error::from),
            Err(error) => Err(error.into()),
        };
        self.tally.save().await;
        match result {
            Err(error @ (Error::LeaseLost | Error::Store(StoreError::Corrupt { .. }))) => {
                tracing::warn!(%error, "dropped a job");
                Ok(())
            }
            other => other,
        }
    }

    /// Works off the queue until `stop`, then finishes the steps under way.
    pub async fn run_queue(self: Arc<Self>, stop: CancellationToken) {
        let mut steps = JoinSet::new();
        while !stop.is_cancelled() {
            while steps.try_join_next().is_some() {}
            if steps.len() >= SEATS {
                steps.join_next().await;
                continue;
            }
            match self.queues.receive(WORK_QUEUE, SEATS - steps.len(), LEASE).await {
                Ok(messages) if messages.is_empty() => _ = stop.run_until_cancelled(self.queues.idle()).await,
                Ok(messages) => messages.into_iter().for_each(|message| _ = steps.spawn(self.clone().take(message))),
                Err(error) => {
                    tracing::error!(%error, "could not read the work queue");
                    stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await;
                }
            }
        }
        while steps.join_next().await.is_some() {}
    }

    /// Sweeps every `sweep_every`, the first time one interval from now.
    pub async fn run_timer(self: Arc<Self>, stop: CancellationToken) {
        while stop.run_until_cancelled(tokio::time::sleep(self.sweep_every)).await.is_some() {
            if let Err(error) = self.sweeper.sweep().await {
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
