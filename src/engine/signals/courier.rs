//! Takes pending signals to the webhooks. That runs as a task of its own, so no step or queue ever waits for one.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use futures::future::join_all;
use tokio::sync::Semaphore;

use super::{outages::Outages, record::BackoffRecord};
use crate::{
    engine::{cache::Cache, store::Records},
    model::signal::Signal,
    ports::{Clock, Sink, StoreResult},
};

/// Before each try of a new signal. After the last, each sweep tries again.
pub(super) const DELAYS: [Duration; 4] =
    [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(30)];
/// A webhook that stays dead must not keep every backoff in the index for ever.
const GIVE_UP_AFTER: TimeDelta = TimeDelta::days(2);
const SENDS_AT_ONCE: usize = 16;

pub struct Courier {
    records: Arc<Records>,
    pub(super) webhooks: Vec<Arc<dyn Sink>>,
    outages: Arc<Outages>,
    clock: Arc<dyn Clock>,
    /// One key's signals go in order.
    senders: Cache<()>,
    /// A webhook that hangs keeps a connection for each send.
    connections: Semaphore,
}

impl Courier {
    pub fn new(
        records: Arc<Records>,
        webhooks: Vec<Arc<dyn Sink>>,
        outages: Arc<Outages>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self {
            records,
            webhooks,
            outages,
            clock,
            senders: Cache::new(0, Duration::ZERO),
            connections: Semaphore::new(SENDS_AT_ONCE),
        }
    }

    pub(super) fn serves(&self, sink: &str) -> bool {
        self.webhooks.iter().any(|webhook| webhook.name() == sink)
    }

    /// Starts to send what the record of this key has pending, with a try after each of `delays`.
    pub(super) fn dispatch(self: &Arc<Self>, key: &str, delays: &'static [Duration]) {
        if self.webhooks.is_empty() {
            return;
        }
        let (courier, key) = (self.clone(), key.to_owned());
        tokio::spawn(async move {
            join_all(courier.webhooks.iter().map(|webhook| courier.insist(&key, webhook.as_ref(), delays))).await;
        });
    }

    /// For a sweep, which would otherwise add to the line at a webhook that hangs.
    pub(super) fn dispatch_unless_under_way(self: &Arc<Self>, key: &str) {
        if self.webhooks.iter().any(|webhook| self.senders.try_take(&format!("{} {key}", webhook.name())).is_some()) {
            self.dispatch(key, &DELAYS[..1]);
        }
    }

    async fn insist(&self, key: &str, webhook: &dyn Sink, delays: &[Duration]) {
        for delay in delays {
            tokio::time::sleep(*delay).await;
            match self.deliver(key, webhook).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, "a signal stays pending"),
            }
        }
    }

    /// Says whether nothing is left pending for this webhook.
    async fn deliver(&self, key: &str, webhook: &dyn Sink) -> StoreResult<bool> {
        let name = webhook.name();
        let _turn = self.senders.take(&format!("{name} {key}")).await;
        let _connection = self.connections.acquire().await;
        let outbox = self.records.get::<BackoffRecord>(key).await?.map(|it| it.record.outbox).unwrap_or_default();
        let mut all_went = true;
        for pending in outbox.iter().filter(|pending| pending.sinks.contains(name)) {
            if self.send(&pending.signal, webhook).await {
                let mark = |record: &mut Option<BackoffRecord>| {
                    record.iter_mut().for_each(|record| record.mark_sent(&pending.signal.id, name));
                };
                self.records.update(key, mark).await?;
            } else {
                all_went = false;
            }
        }
        Ok(all_went)
    }

    /// Says whether it needs no more tries.
    async fn send(&self, signal: &Signal, webhook: &dyn Sink) -> bool {
        let sent = webhook.send(signal).await;
        self.outages.note(webhook.name(), &sent).await;
        let is_hopeless = sent.is_err() && self.clock.now() - signal.time > GIVE_UP_AFTER;
        if is_hopeless {
            tracing::error!(sink = webhook.name(), key = signal.backoff.key, "gave up on a signal after two days");
        }
        sent.is_ok() || is_hopeless
    }
}
