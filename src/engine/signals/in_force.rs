//! The backoffs in force, remembered for a moment, because schedulers ask before every request.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};

use super::record::{BackoffRecord, INDEX, record_key};
use crate::{
    engine::{
        cache::Cache,
        store::{AT_ONCE, Records, read_entry},
    },
    model::{Time, signal::Backoff},
    ports::{Clock, StoreResult},
};

/// Another instance's new backoff can go unseen for this long.
const REMEMBERED_FOR: TimeDelta = TimeDelta::seconds(1);

pub struct InForce {
    records: Arc<Records>,
    clock: Arc<dyn Clock>,
    remembered: Cache<(Time, Vec<Backoff>)>,
}

impl InForce {
    pub fn new(records: Arc<Records>, clock: Arc<dyn Clock>) -> Self {
        Self { records, clock, remembered: Cache::new(1, Duration::MAX) }
    }

    /// In the order of their keys.
    pub async fn list(&self) -> StoreResult<Vec<Backoff>> {
        let asked = self.clock.now();
        let mut slot = self.remembered.take(INDEX).await;
        let is_fresh = |(at, _): &(Time, _)| asked - *at < REMEMBERED_FOR && *at <= self.clock.now();
        let (_, backoffs) = match slot.take().filter(is_fresh) {
            Some(remembered) => slot.insert(remembered),
            None => slot.insert((self.clock.now(), self.read().await?)),
        };
        let now = self.clock.now();
        Ok(backoffs.iter().filter(|backoff| now < backoff.until).cloned().collect())
    }

    /// This process has changed a backoff.
    pub(super) fn forget(&self) {
        self.remembered.forget(INDEX);
    }

    async fn read(&self) -> StoreResult<Vec<Backoff>> {
        // An entry's time is cut to the millisecond.
        let ended = self.clock.now() - TimeDelta::seconds(1);
        let entries = self.records.list(INDEX, "", usize::MAX).await?;
        let current = entries.iter().filter_map(|entry| read_entry(entry)).filter(|(until, _)| *until > ended);
        let keys: BTreeSet<_> = current.map(|(_, name)| record_key(name)).collect();
        let read =
            stream::iter(keys).map(|key| async move { self.records.get_if_readable::<BackoffRecord>(&key).await });
        let records: Vec<_> = read.buffered(AT_ONCE).try_collect().await?;
        let mut backoffs: Vec<_> = records.into_iter().flatten().map(|stored| stored.record.backoff).collect();
        backoffs.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(backoffs)
    }
}
