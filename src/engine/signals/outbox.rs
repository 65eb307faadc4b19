//! Gets each signal to every sink at least once: it is saved with its backoff, then sent, then marked as sent.
//!
//! It sends to the queues itself, and leaves the webhooks to the courier.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, future::join_all, stream};

use super::{
    courier::{Courier, DELAYS},
    in_force::InForce,
    notifier::Notifier,
    record::{BackoffRecord, INDEX, Pending, record_key},
    tally::Tally,
};
use crate::{
    engine::{
        cache::Cache,
        metrics::Counters,
        store::{AT_ONCE, Records, Stored, read_entry, spare},
    },
    model::{
        policy::Policy,
        signal::{Backoff, Change, Class, Signal},
        text::fingerprint,
        time::Time,
    },
    ports::{Clock, Sink, SinkError, StoreError, StoreResult},
    rules::signals::{
        announcement::{Announced, Announcement},
        backoff,
        streak::Streak,
    },
};

/// While a sink is down, the oldest signals of a key give way: a consumer keeps only the newest anyway.
const LONGEST_OUTBOX: usize = 16;

/// All who hear of a change.
pub struct Audience {
    pub queues: Vec<Arc<dyn Sink>>,
    pub courier: Arc<Courier>,
    pub notifier: Arc<Notifier>,
    pub tally: Arc<Tally>,
}

pub struct Outbox {
    records: Arc<Records>,
    audience: Audience,
    in_force: Arc<InForce>,
    policy: Arc<Policy>,
    clock: Arc<dyn Clock>,
    counters: Arc<Counters>,
    /// Steps take turns to send a key's signals, or every step of a storm would find the same one pending.
    senders: Cache<()>,
}

impl Outbox {
    pub fn new(
        records: Arc<Records>,
        audience: Audience,
        in_force: Arc<InForce>,
        policy: Arc<Policy>,
        clock: Arc<dyn Clock>,
        counters: Arc<Counters>,
    ) -> Self {
        Self { records, audience, in_force, policy, clock, counters, senders: Cache::new(0, Duration::ZERO) }
    }

    /// Saves what the announcement makes of its key's last backoff, then sends whatever is pending for the key.
    /// The compare-and-swap is what makes racing instances publish one id.
    pub async fn announce(&self, announcement: Announcement) -> StoreResult<Announced> {
        let (mut key, mut stored) = (record_key(&fingerprint(&announcement.key())), None);
        let mut saved = self.records.update_known(&key, &mut stored, |it| self.apply(&announcement, it, 0)).await;
        if saved.as_ref().is_err_and(StoreError::is_unreadable) {
            // Its last sequence is unknown, but far less than this.
            let least = self.clock.now().timestamp().unsigned_abs();
            key = spare(&key);
            saved = self.records.update_known(&key, &mut stored, |it| self.apply(&announcement, it, least)).await;
        }
        let changed = saved?;
        let is_new_hold = changed.is_some_and(|(_, _, is_new)| is_new);
        let changed = changed.map(|(class, change, _)| (class, change));
        if let Some((class, change)) = changed {
            self.in_force.note_change();
            self.counters.count_signal(class, change);
            self.audience.courier.dispatch(&key, &DELAYS);
        }
        let (backoff, news) = (stored.as_ref().map(|stored| stored.record.backoff.clone()), changed.is_some());
        if let Some(backoff) = backoff.as_ref().filter(|_| is_new_hold) {
            self.audience.tally.count_hold(backoff.since, backoff.class);
        }
        if let Some(backoff) = backoff.as_ref().filter(|it| it.needs_person && changed == Some((it.class, Change::Set)))
        {
            tracing::warn!(key = backoff.key, code = backoff.code, needsPerson = true, "a backoff needs a person");
            self.audience.notifier.wake_for(backoff);
        }
        let streak = stored.as_ref().map(|stored| stored.record.streak.clone()).unwrap_or_default();
        Ok(Announced { announcement, backoff, streak, news, delivered: self.deliver(&key, stored, news).await? })
    }

    /// Changes a record, and says how, and whether a hold has begun. A record that is new starts at no less than the `least` sequence.
    fn apply(
        &self,
        announcement: &Announcement,
        record: &mut Option<BackoffRecord>,
        least: u64,
    ) -> Option<(Class, Change, bool)> {
        let mut streak = record.as_ref().map(|record| record.streak.clone()).unwrap_or_default();
        let earlier = record.as_ref().map(|record| record.backoff.clone());
        let changed = announcement.apply(earlier.as_ref(), &mut streak, &self.policy, self.clock.now());
        record.iter_mut().for_each(|record| record.streak = streak.clone());
        let (change, mut backoff) = changed?;
        if earlier.is_none() {
            backoff.sequence = backoff.sequence.max(least);
        }
        let class = backoff.class;
        let is_new_hold = change == Change::Set && earlier.is_none_or(|earlier| earlier.since != backoff.since);
        self.put_in(record, change, backoff, streak);
        Some((class, change, is_new_hold))
    }

    /// Makes a backoff its record's, with a signal of it for every sink.
    fn put_in(&self, record: &mut Option<BackoffRecord>, change: Change, backoff: Backoff, streak: Streak) {
        let mut outbox = record.take().map(|record| record.outbox).unwrap_or_default();
        let sinks =
            self.audience.queues.iter().chain(&self.audience.courier.webhooks).map(|it| it.name().into()).collect();
        outbox.push(Pending { signal: Signal::new(change, backoff.clone(), self.clock.now()), sinks });
        outbox.drain(..outbox.len().saturating_sub(LONGEST_OUTBOX));
        *record = Some(BackoffRecord { backoff, streak, outbox });
    }

    /// Once a record can be read again, or is gone, it takes over its spare's sequence, which consumers have kept.
    async fn take_over_spares(&self) -> StoreResult<()> {
        for spare_key in self.records.list(&spare(&record_key("")), "", usize::MAX).await? {
            if let Err(error @ StoreError::Unavailable(_)) = self.take_over(&spare_key).await {
                return Err(error);
            }
        }
        Ok(())
    }

    async fn take_over(&self, spare_key: &str) -> StoreResult<()> {
        let Some(stored) = self.records.get::<BackoffRecord>(spare_key).await? else { return Ok(()) };
        let merge = |record: &mut Option<BackoffRecord>| {
            let own = record.as_ref().map(|record| &record.backoff);
            let (change, backoff) = backoff::merge(own, &stored.record.backoff, self.clock.now());
            self.put_in(record, change, backoff, stored.record.streak.clone());
        };
        self.records.update(spare_key.trim_start_matches(&spare("")), merge).await?;
        self.in_force.note_change();
        self.records.delete(spare_key, Some(&stored.etag)).await
    }

    /// Sends every pending signal, and drops the index entries of backoffs that are over and announced.
    pub async fn send_all_pending(&self) -> StoreResult<()> {
        self.take_over_spares().await?;
        self.audience.notifier.wake();
        let mut by_name = BTreeMap::<String, Vec<(Time, String)>>::new();
        for entry in self.records.list(INDEX, "", usize::MAX).await? {
            let Some((until, name)) = read_entry(&entry) else { continue };
            by_name.entry(name.to_owned()).or_default().push((until, entry));
        }
        let sends = stream::iter(by_name).map(|(name, entries)| self.send_pending(record_key(&name), entries));
        sends.buffer_unordered(AT_ONCE).try_collect().await
    }

    /// `entries` are the record's in the index, each with the end of its hold.
    async fn send_pending(&self, mut key: String, entries: Vec<(Time, String)>) -> StoreResult<()> {
        let mut stored = self.records.get::<BackoffRecord>(&key).await;
        if stored.as_ref().is_err_and(StoreError::is_unreadable) {
            key = spare(&key);
            stored = self.records.get(&key).await;
        }
        let stored = match stored {
            Err(error) if error.is_unreadable() => return Ok(()),
            other => other?,
        };
        let mut sinks = stored.iter().flat_map(|it| &it.record.outbox).flat_map(|pending| &pending.sinks);
        let awaits_a_webhook = sinks.any(|sink| self.audience.courier.serves(sink));
        if awaits_a_webhook {
            self.audience.courier.dispatch_unless_under_way(&key);
        }
        if !self.deliver(&key, stored, false).await? || awaits_a_webhook {
            return Ok(());
        }
        // The margin spares an entry whose record is about to be written.
        let over = entries.into_iter().filter(|(until, _)| self.clock.now() - *until > TimeDelta::minutes(2));
        self.records.remove_entries(over.map(|(_, entry)| entry).collect()).await
    }

    /// For the doctor: the names of the queues, if all can be reached.
    pub async fn probe_queues(&self) -> Result<Vec<&str>, SinkError> {
        for queue in &self.audience.queues {
            queue.probe().await?;
        }
        Ok(self.audience.queues.iter().map(|queue| queue.name()).collect())
    }

    /// For the doctor: each webhook and chat by its name, with whether it can be reached.
    pub async fn probe_hooks(&self) -> Vec<(&str, Result<(), SinkError>)> {
        let Audience { courier, notifier, .. } = &self.audience;
        let webhooks = courier.webhooks.iter().map(|webhook| (webhook.name(), webhook.probe()));
        let (names, probes): (Vec<_>, Vec<_>) =
            webhooks.chain(notifier.chats.iter().map(|it| (it.name(), it.probe()))).unzip();
        names.into_iter().zip(join_all(probes).await).collect()
    }

    /// Each pending signal with each queue that it has yet to reach.
    fn for_queues(&self, stored: Option<&Stored<BackoffRecord>>) -> Vec<(Signal, String)> {
        let mut waiting = Vec::new();
        for pending in stored.iter().flat_map(|stored| &stored.record.outbox) {
            let queues = pending.sinks.iter().filter(|sink| !self.audience.courier.serves(sink));
            waiting.extend(queues.map(|queue| (pending.signal.clone(), queue.clone())));
        }
        waiting
    }

    /// Says whether nothing is left pending for any queue.
    async fn deliver(&self, key: &str, mut stored: Option<Stored<BackoffRecord>>, fresh: bool) -> StoreResult<bool> {
        if self.for_queues(stored.as_ref()).is_empty() {
            return Ok(true);
        }
        let mut _turn = self.senders.try_take(key).filter(|_| fresh);
        if _turn.is_none() {
            // Behind a slow sink, a repeat does less harm than a long wait.
            _turn = tokio::time::timeout(Duration::from_secs(1), self.senders.take(key)).await.ok();
            stored = self.records.get(key).await?;
        }
        let waiting = self.for_queues(stored.as_ref());
        let sends = join_all(waiting.iter().map(|(signal, queue)| self.send(signal, queue)).collect::<Vec<_>>());
        let sent: Vec<_> = sends.await.into_iter().flatten().collect();
        if sent.is_empty() {
            return Ok(waiting.is_empty());
        }
        let mark = |record: &mut Option<BackoffRecord>| {
            let Some(record) = record else { return };
            sent.iter().for_each(|(signal, queue)| record.mark_sent(signal, queue));
        };
        self.records.update_known(key, &mut stored, mark).await?;
        Ok(self.for_queues(stored.as_ref()).is_empty())
    }

    /// Returns the signal's id and the sink's name if that needs no more tries, as a sink that was removed does not.
    async fn send(&self, signal: &Signal, name: &str) -> Option<(String, String)> {
        if let Some(sink) = self.audience.queues.iter().find(|sink| sink.name() == name)
            && let Err(error) = sink.send(signal).await
        {
            tracing::warn!(%error, queue = name, "a signal stays pending");
            return None;
        }
        Some((signal.id.clone(), name.to_owned()))
    }
}
