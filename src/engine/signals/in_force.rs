//! The backoffs in force, remembered for a moment, because schedulers ask before every request.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::{sync::Mutex, time::Instant};

use super::record::{BackoffRecord, INDEX, record_key, sequence_of};
use crate::{
    engine::store::{AT_ONCE, Records, read_entry},
    model::{signal::Backoff, time::Time},
    patience::LastFailure,
    ports::{Clock, StoreError, StoreResult},
};

/// Another instance's new backoff can go unseen for this long.
const REMEMBERED_FOR: TimeDelta = TimeDelta::seconds(1);
/// The index shows every change for two minutes at least, so within this a backoff that it shows no change of has none.
const COMPARABLE_FOR: TimeDelta = TimeDelta::minutes(1);

pub struct InForce {
    records: Arc<Records>,
    clock: Arc<dyn Clock>,
    /// Those who ask during a read wait for it, and share it.
    last: Mutex<(Option<Reading>, LastFailure<StoreError>)>,
    /// How many backoffs this process has changed.
    changes: AtomicU64,
}

struct Reading {
    began: Time,
    ended: Time,
    changes: u64,
    /// By the names of their records.
    backoffs: BTreeMap<String, Backoff>,
    /// Those that had not ended when they were last asked for, in the order of their keys.
    current: Arc<[Backoff]>,
}

impl InForce {
    pub fn new(records: Arc<Records>, clock: Arc<dyn Clock>) -> Self {
        Self { records, clock, last: Mutex::default(), changes: AtomicU64::default() }
    }

    /// In the order of their keys.
    pub async fn list(&self) -> StoreResult<Arc<[Backoff]>> {
        let (asked, waits_since) = (self.clock.now(), Instant::now());
        let changes = self.changes.load(Ordering::SeqCst);
        let (last, failure) = &mut *self.last.lock().await;
        let is_recent = |it: &Reading| asked - it.began < REMEMBERED_FOR || asked < it.ended;
        if !last.as_ref().is_some_and(|it| it.changes >= changes && is_recent(it) && it.ended <= self.clock.now()) {
            failure.share(waits_since)?;
            *last = Some(self.read(last.as_ref()).await.inspect_err(|error| failure.note(error))?);
        }
        let (now, Some(Reading { current, .. })) = (self.clock.now(), last) else { return Ok(Arc::default()) };
        if current.iter().any(|backoff| backoff.until <= now) {
            *current = current.iter().filter(|backoff| now < backoff.until).cloned().collect();
        }
        Ok(current.clone())
    }

    /// This process has changed a backoff.
    pub(super) fn note_change(&self) {
        self.changes.fetch_add(1, Ordering::SeqCst);
    }

    /// Lists the index, and reads only the records that have changed since the `earlier` reading.
    async fn read(&self, earlier: Option<&Reading>) -> StoreResult<Reading> {
        let (began, changes) = (self.clock.now(), self.changes.load(Ordering::SeqCst));
        let earlier = earlier.filter(|earlier| (began - earlier.began).abs() < COMPARABLE_FOR);
        let (mut backoffs, mut changed) = (BTreeMap::new(), Vec::new());
        for (name, sequence) in self.list_index(began).await? {
            match earlier.and_then(|earlier| earlier.backoffs.get(&name)).filter(|known| known.sequence == sequence) {
                Some(known) => _ = backoffs.insert(name, known.clone()),
                None => changed.push(name),
            }
        }
        let read: Vec<_> =
            stream::iter(changed).map(|name| self.read_one(name)).buffered(AT_ONCE).try_collect().await?;
        backoffs.extend(read.into_iter().flatten());
        let mut current: Vec<_> = backoffs.values().cloned().collect();
        current.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(Reading { began, ended: self.clock.now(), changes, backoffs, current: current.into() })
    }

    /// The names of the records that may be in force, each with the highest sequence that the index has for it.
    async fn list_index(&self, now: Time) -> StoreResult<Vec<(String, u64)>> {
        let mut newest = BTreeMap::<String, (Time, u64)>::new();
        for entry in self.records.list(INDEX, "", usize::MAX).await? {
            let Some(((until, name), sequence)) = read_entry(&entry).zip(sequence_of(&entry)) else { continue };
            let known = newest.entry(name.to_owned()).or_insert((until, sequence));
            *known = (known.0.max(until), known.1.max(sequence));
        }
        // An entry's time is cut to the millisecond.
        let current = newest.into_iter().filter(|(_, (until, _))| *until > now - TimeDelta::seconds(1));
        Ok(current.map(|(name, (_, sequence))| (name, sequence)).collect())
    }

    /// One unreadable record does not hide the rest.
    async fn read_one(&self, name: String) -> StoreResult<Option<(String, Backoff)>> {
        match self.records.get_or_spare::<BackoffRecord>(&record_key(&name)).await {
            Err(error) if error.is_unreadable() => Ok(None),
            stored => Ok(stored?.map(|stored| (name, stored.record.backoff))),
        }
    }
}
