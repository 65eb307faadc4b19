//! The intake queue, to which Event Grid delivers when it cannot call the janitor.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{metrics::Counters, store::AT_ONCE};
use crate::ports::{Message, Queues, StoreResult};

pub const INTAKE_QUEUE: &str = "janitor-intake";
/// Where the Functions host puts a message that is not base64, or whose invocation has failed five times.
pub const POISON_QUEUE: &str = "janitor-intake-poison";
pub const UNREADABLE_QUEUE: &str = "janitor-intake-unreadable";

/// A message that was not acknowledged comes back after this.
const RETRY_AFTER: TimeDelta = TimeDelta::seconds(20);

pub struct Mailbox {
    pub(super) queues: Arc<dyn Queues>,
    pub(super) counters: Arc<Counters>,
}

impl Mailbox {
    pub async fn receive(&self, queue: &str) -> StoreResult<Vec<Message>> {
        self.queues.receive(queue, AT_ONCE, RETRY_AFTER).await
    }

    pub async fn acknowledge(&self, queue: &str, message: &Message) -> StoreResult<()> {
        self.queues.acknowledge(queue, message).await
    }

    pub async fn probe(&self) -> StoreResult<()> {
        self.queues.peek(INTAKE_QUEUE).await.map(drop)
    }

    /// Keeps a message that no later try could store, for a person to look at.
    pub async fn set_aside(&self, message: &str, why: &str) -> StoreResult<()> {
        self.queues.send(UNREADABLE_QUEUE, message.to_owned(), TimeDelta::zero()).await?;
        self.counters.count_set_aside();
        // The alert `events-set-aside` looks for the queue's name.
        tracing::error!(why, "set a message aside in the queue {UNREADABLE_QUEUE}");
        Ok(())
    }

    /// Azure Storage shows only the first 32.
    pub async fn count_set_aside(&self) -> StoreResult<usize> {
        Ok(self.queues.peek(UNREADABLE_QUEUE).await?.len())
    }
}
