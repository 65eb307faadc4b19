//! Where one kind of shared read is kept: in memory and, once it is wanted twice, in the store for other instances.
//!
//! One fetch serves all who ask. It runs as a task of its own, so a step can stop waiting for it and find it later.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use chrono::TimeDelta;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};

use crate::{
    engine::{
        cache::{Cache, Slot, lock},
        store::{Record, Records},
    },
    model::{
        azure::Fetched,
        text::fingerprint,
        time::{CLOCKS_AGREE_WITHIN, Time},
    },
    ports::{Clock, CloudError, CloudResult, Etag, StoreError},
};

/// One that is dropped is fetched again.
const MOST_KEPT: usize = 1024;
/// Long enough for whoever has a value's slot to give it back, unless it is fetching.
const MOMENT: Duration = Duration::from_millis(50);
/// A step keeps its seat while it waits. So only this many wait for longer than a short while.
const LONG_WAITS: usize = 8;
const SHORT_WAIT: Duration = Duration::from_secs(3);

impl<T: Serialize + DeserializeOwned> Record for Fetched<T> {}

pub type Shared<T> = CloudResult<Arc<Fetched<T>>>;

#[derive(Clone, Copy)]
pub enum Wait {
    ToTheEnd,
    /// A read that outlasts its patience gives [`CloudError::Slow`], and goes on without its caller.
    Briefly,
}

#[derive(Clone, Copy)]
pub struct Terms {
    /// From its arrival, so that a slow list is not stale at once.
    pub serves: TimeDelta,
    /// A failure is shared too, or every case of a storm would repeat it.
    pub failure_serves: TimeDelta,
    /// From the start of the fetch, so that those who ask later do not each wait as long.
    pub patience: Duration,
    pub outdated_is_kept: bool,
    /// Each process makes the read for itself, and the store is not asked.
    pub is_local: bool,
}

struct Kept<T> {
    /// With when it arrived.
    value: Option<(Time, Arc<Fetched<T>>)>,
    /// With until when it serves.
    failure: Option<(Time, CloudError)>,
    copy: StoredCopy,
}

/// The store's copy of a value, for other instances.
enum StoredCopy {
    UpToDate,
    Outdated { replaces: Option<Etag> },
}

pub struct Shelf<T>(Arc<Inner<T>>);

struct Inner<T> {
    records: Arc<Records>,
    clock: Arc<dyn Clock>,
    terms: Terms,
    is_worth_storing: fn(&T) -> bool,
    kept: Cache<Kept<T>>,
    /// When each fetch that is under way began.
    fetching: Mutex<HashMap<String, Instant>>,
    long_waits: Semaphore,
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Shelf<T> {
    pub fn new(records: &Arc<Records>, clock: &Arc<dyn Clock>, terms: Terms, is_worth_storing: fn(&T) -> bool) -> Self {
        let idle = if terms.outdated_is_kept { Duration::MAX } else { terms.serves.to_std().unwrap_or_default() };
        Self(Arc::new(Inner {
            records: records.clone(),
            clock: clock.clone(),
            terms,
            is_worth_storing,
            kept: Cache::new(MOST_KEPT, idle),
            fetching: Mutex::default(),
            long_waits: Semaphore::new(LONG_WAITS),
        }))
    }

    /// From memory, else the store, else `fetch`.
    pub async fn read(
        &self,
        name: &str,
        wait: Wait,
        fetch: impl Future<Output = CloudResult<T>> + Send + 'static,
    ) -> Shared<T> {
        self.read_after(Time::MIN_UTC, name, wait, fetch).await
    }

    /// The same, but only a fetch that began after `time` will do.
    pub async fn read_after(
        &self,
        time: Time,
        name: &str,
        wait: Wait,
        fetch: impl Future<Output = CloudResult<T>> + Send + 'static,
    ) -> Shared<T> {
        let began = lock(&self.0.fetching).get(name).copied().unwrap_or_else(Instant::now);
        let read = self.read_to_the_end(time, name, fetch);
        match wait {
            Wait::ToTheEnd => read.await,
            Wait::Briefly => {
                let seat = self.0.long_waits.try_acquire();
                let patience = if seat.is_ok() { self.0.terms.patience } else { self.0.terms.patience.min(SHORT_WAIT) };
                timeout_at(began + patience, read).await.unwrap_or(Err(CloudError::Slow))
            }
        }
    }

    pub fn is_overdue(&self, name: &str) -> bool {
        lock(&self.0.fetching).get(name).is_some_and(|began| began.elapsed() >= self.0.terms.patience)
    }

    /// Whether a read would make no call of its own.
    pub fn is_free(&self, name: &str) -> bool {
        let has_an_answer = |kept: &Kept<T>| {
            self.0.fresh_value(kept).is_some() || kept.failure.as_ref().is_some_and(|it| self.0.clock.now() < it.0)
        };
        self.0.kept.try_take(name).is_none_or(|slot| slot.as_ref().is_some_and(has_an_answer))
    }

    /// The value in memory, however old.
    pub async fn at_hand(&self, name: &str) -> Option<Arc<Fetched<T>>> {
        let mut slot = timeout(MOMENT, self.0.kept.take(name)).await.ok()?;
        let kept = slot.as_mut()?;
        if self.0.fresh_value(kept).is_some() {
            self.0.store(kept, name).await;
        }
        kept.value.as_ref().map(|(_, value)| value.clone())
    }

    pub async fn store_now(&self, name: &str) {
        if let Some(kept) = self.0.kept.try_take(name).as_mut().and_then(|slot| slot.as_mut()) {
            self.0.store(kept, name).await;
        }
    }

    pub fn or_last_known(&self, name: &str, fresh: Shared<T>) -> Shared<T> {
        let last_known = || Some(self.0.kept.try_take(name)?.as_ref()?.value.as_ref()?.1.clone());
        fresh.or_else(|error| last_known().ok_or(error))
    }

    async fn read_to_the_end(
        &self,
        after: Time,
        name: &str,
        fetch: impl Future<Output = CloudResult<T>> + Send + 'static,
    ) -> Shared<T> {
        let mut slot = self.0.kept.take(name).await;
        if let Some(kept) = slot.as_mut() {
            if let Some(value) = self.0.fresh_value(kept).filter(|value| value.at > after) {
                self.0.store(kept, name).await;
                return Ok(value);
            }
            if let Some((_, error)) = kept.failure.as_ref().filter(|(until, _)| self.0.clock.now() < *until) {
                return Err(error.clone());
            }
        }
        lock(&self.0.fetching).insert(name.to_owned(), Instant::now());
        let (inner, name) = (self.0.clone(), name.to_owned());
        let filled = tokio::spawn(async move {
            let value = inner.fill(&mut slot, &name, fetch).await;
            lock(&inner.fetching).remove(&name);
            value
        });
        filled.await.unwrap_or_else(|_| Err(CloudError::Unavailable("a shared read was cut off".into())))
    }
}

impl<T: Serialize + DeserializeOwned> Inner<T> {
    fn fresh_value(&self, kept: &Kept<T>) -> Option<Arc<Fetched<T>>> {
        let (arrived, value) = kept.value.as_ref()?;
        (-CLOCKS_AGREE_WITHIN..self.terms.serves).contains(&(self.clock.now() - *arrived)).then(|| value.clone())
    }

    /// The store is only a cache here, so its failures cost a fetch at most.
    async fn fill(
        &self,
        slot: &mut Slot<Kept<T>>,
        name: &str,
        fetch: impl Future<Output = CloudResult<T>>,
    ) -> Shared<T> {
        let outdated = slot.take().and_then(|kept| kept.value).filter(|_| self.terms.outdated_is_kept);
        let stored = if self.terms.is_local {
            None
        } else {
            self.records.get::<Fetched<T>>(&stored_key(name)).await.ok().flatten()
        };
        let (stored, replaces) = stored.map(|it| ((it.record.at, Arc::new(it.record)), it.etag)).unzip();
        let kept = slot.insert(Kept { value: stored.or(outdated), failure: None, copy: StoredCopy::UpToDate });
        if let Some(value) = self.fresh_value(kept) {
            return Ok(value);
        }
        // The answer may correct the clock, so the time of the request is worked out afterwards.
        let began = Instant::now();
        let fetched = fetch.await;
        let now = self.clock.now();
        match fetched {
            Ok(value) => {
                if (self.is_worth_storing)(&value) {
                    kept.copy = StoredCopy::Outdated { replaces };
                }
                let value = Arc::new(Fetched { at: now - began.elapsed(), value });
                kept.value = Some((now, value.clone()));
                Ok(value)
            }
            Err(error) => {
                tracing::warn!(%error, read = name, "a shared read failed");
                kept.failure = Some((error.waits_until().unwrap_or(now + self.terms.failure_serves), error.clone()));
                Err(error)
            }
        }
    }

    async fn store(&self, kept: &mut Kept<T>, name: &str) {
        let copy = std::mem::replace(&mut kept.copy, StoredCopy::UpToDate);
        let (StoredCopy::Outdated { replaces }, Some((_, value))) = (copy, &kept.value) else { return };
        let saved = self.records.put(&stored_key(name), &**value, replaces.as_ref()).await;
        if let Err(error @ StoreError::Unavailable(_)) = saved {
            tracing::debug!(%error, "could not share a read with other instances");
        }
    }
}

fn stored_key(name: &str) -> String {
    format!("shared/{}", fingerprint(name))
}
