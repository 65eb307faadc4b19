//! Typed, versioned records over the store, changed by compare-and-swap.
//!
//! A record can ask for index entries: empty records whose keys make it listable. An entry is written before
//! the record and removed after it, so an index may name too much but never too little. Readers check each entry.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::{
    engine::cache::Cache,
    model::time::Time,
    patience::LastFailure,
    ports::{Etag, Store, StoreError, StoreResult},
};

/// How many storage calls one request or task has under way at once.
pub const AT_ONCE: usize = 32;
/// Each lost race is another writer's progress, so this many in a row means a broken store.
const MOST_RACES: usize = 100;
/// Forgetting costs one read a record.
const MOST_REMEMBERED: usize = 512;

pub trait Record: Serialize + DeserializeOwned {
    /// `src/README.md` says what changing it takes.
    const VERSION: u64 = 1;
    /// For the few records that are written again and again: an update starts from this process's last write.
    const REMEMBERED: bool = false;

    /// Reads a record of a version before [`Self::VERSION`].
    fn migrate(_version: u64, json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    fn index_entry(&self) -> Option<String> {
        None
    }

    /// That one, and any by which it is only searched for.
    fn index_entries(&self) -> BTreeSet<String> {
        self.index_entry().into_iter().collect()
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u64,
    record: T,
}

pub fn encode<T: Record>(key: &str, record: &T) -> StoreResult<Vec<u8>> {
    serde_json::to_vec(&Envelope { version: T::VERSION, record }).map_err(|why| corrupt(key, &why))
}

pub fn decode<T: Record>(key: &str, bytes: &[u8]) -> StoreResult<T> {
    let envelope: Envelope<Option<&RawValue>> = serde_json::from_slice(bytes).map_err(|why| corrupt(key, &why))?;
    if envelope.version > T::VERSION {
        return Err(StoreError::Newer { key: key.to_owned(), version: envelope.version });
    }
    let json = envelope.record.map_or("null", RawValue::get);
    let record =
        if envelope.version == T::VERSION { serde_json::from_str(json) } else { T::migrate(envelope.version, json) };
    record.map_err(|why| corrupt(key, &why))
}

/// Says where, not what: serde would quote the value, which could be a signed URL.
fn corrupt(key: &str, why: &serde_json::Error) -> StoreError {
    StoreError::Corrupt { key: key.to_owned(), why: format!("{:?} error at column {}", why.classify(), why.column()) }
}

/// Where work goes on, from nothing, while a record cannot be read. That one is left for a person or a newer release.
pub fn spare(key: &str) -> String {
    format!("spare/{key}")
}

const END_OF_TIME: i64 = 99_999_999_999_999;

/// Text that sorts later times first.
pub fn newest_first(time: Time) -> String {
    format!("{:014}", END_OF_TIME - time.timestamp_millis())
}

/// The time and the record's name in an entry of the form `…/<newest_first>-<anything>-<name>`.
pub fn read_entry(entry: &str) -> Option<(Time, &str)> {
    let (time, rest) = entry.rsplit('/').next()?.split_once('-')?;
    Some((Time::from_timestamp_millis(END_OF_TIME.checked_sub(time.parse().ok()?)?)?, rest.rsplit('-').next()?))
}

#[derive(Clone)]
pub struct Stored<T> {
    pub record: T,
    pub etag: Etag,
}

pub struct Records {
    store: Arc<dyn Store>,
    /// Writers in one process take a key in turn, rather than lose races to each other.
    written: Cache<LastWrite>,
}

#[derive(Default)]
struct LastWrite {
    /// Only of a [`Record::REMEMBERED`].
    value: Option<(Vec<u8>, Etag)>,
    failure: LastFailure<StoreError>,
}

impl Records {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, written: Cache::new(MOST_REMEMBERED, Duration::MAX) }
    }

    pub async fn get<T: Record>(&self, key: &str) -> StoreResult<Option<Stored<T>>> {
        let Some((bytes, etag)) = self.store.get(key).await? else { return Ok(None) };
        Ok(Some(Stored { record: decode(key, &bytes)?, etag }))
    }

    /// Leaves out those that are gone or cannot be read.
    pub async fn get_all<T: Record>(&self, keys: Vec<String>) -> StoreResult<Vec<T>> {
        let read = |key: String| async move {
            match self.get::<T>(&key).await {
                Err(error) if error.is_unreadable() => Ok(None),
                stored => stored.map(|stored| stored.map(|stored| stored.record)),
            }
        };
        let records: Vec<_> = stream::iter(keys).map(read).buffered(AT_ONCE).try_collect().await?;
        Ok(records.into_iter().flatten().collect())
    }

    /// As [`Self::get`], but for a record that cannot be read it gives that record's [`spare`].
    pub async fn get_or_spare<T: Record>(&self, key: &str) -> StoreResult<Option<Stored<T>>> {
        match self.get(key).await {
            Err(error) if error.is_unreadable() => self.get(&spare(key)).await,
            other => other,
        }
    }

    /// As [`Self::update`], but for a record that cannot be read it changes that record's [`spare`].
    pub async fn update_or_spare<T, R>(&self, key: &str, mut change: impl FnMut(&mut Option<T>) -> R) -> StoreResult<R>
    where
        T: Record + Clone + PartialEq,
    {
        match self.update(key, &mut change).await {
            Err(error) if error.is_unreadable() => {
                tracing::warn!(%error, "using a spare record; see `vm-janitor doctor`");
                self.update(&spare(key), change).await
            }
            other => other,
        }
    }

    /// One try at writing a record that has no index entry.
    pub async fn put<T: Record>(&self, key: &str, record: &T, replaces: Option<&Etag>) -> StoreResult<Etag> {
        self.store.put(key, encode(key, record)?, replaces).await
    }

    pub async fn delete(&self, key: &str, expected: Option<&Etag>) -> StoreResult<()> {
        self.store.delete(key, expected).await
    }

    pub async fn list(&self, prefix: &str, after: &str, limit: usize) -> StoreResult<Vec<String>> {
        self.store.list(prefix, after, limit).await
    }

    /// Applies `change` until it wins the race. It writes nothing by leaving the record as it was.
    pub async fn update<T, R>(&self, key: &str, change: impl FnMut(&mut Option<T>) -> R) -> StoreResult<R>
    where
        T: Record + Clone + PartialEq,
    {
        self.update_known(key, &mut None, change).await
    }

    /// As [`Self::update`], but saves the first read by starting from `known`, and leaves the result there.
    pub async fn update_known<T: Record + Clone + PartialEq, R>(
        &self,
        key: &str,
        known: &mut Option<Stored<T>>,
        change: impl FnMut(&mut Option<T>) -> R,
    ) -> StoreResult<R> {
        let asked = Instant::now();
        let mut slot = self.written.take(key).await;
        slot.iter().try_for_each(|last| last.failure.share(asked))?;
        let mut last = slot.take().unwrap_or_default();
        let result = self.race(key, known, &mut last.value, change).await;
        let outage = result.as_ref().err().filter(|error| matches!(error, StoreError::Unavailable(_)));
        outage.inspect(|error| last.failure.note(error));
        *slot = (outage.is_some() || last.value.is_some()).then_some(last);
        result
    }

    async fn race<T: Record + Clone + PartialEq, R>(
        &self,
        key: &str,
        known: &mut Option<Stored<T>>,
        last_write: &mut Option<(Vec<u8>, Etag)>,
        mut change: impl FnMut(&mut Option<T>) -> R,
    ) -> StoreResult<R> {
        for _ in 0..MOST_RACES {
            let guess =
                last_write.take().and_then(|(bytes, etag)| Some(Stored { record: decode(key, &bytes).ok()?, etag }));
            let guessed = guess.is_some();
            let before = match guess.or(known.take()) {
                Some(stored) => Some(stored),
                None => self.get::<T>(key).await?,
            };
            let mut after = before.as_ref().map(|stored| stored.record.clone());
            let result = change(&mut after);
            let Some(record) = after.filter(|after| before.as_ref().is_none_or(|before| before.record != *after))
            else {
                // Only a write would have shown that the guess was right.
                if guessed {
                    continue;
                }
                *known = before;
                return Ok(result);
            };
            let etag = match self.write(key, before.as_ref(), &record).await {
                Err(StoreError::Conflict(_)) => continue,
                other => other?,
            };
            if T::REMEMBERED {
                *last_write = Some((encode(key, &record)?, etag.clone()));
            }
            *known = Some(Stored { record, etag });
            return Ok(result);
        }
        Err(StoreError::Conflict(key.to_owned()))
    }

    async fn write<T: Record>(&self, key: &str, before: Option<&Stored<T>>, after: &T) -> StoreResult<Etag> {
        let (old, new) =
            (before.map(|stored| stored.record.index_entries()).unwrap_or_default(), after.index_entries());
        self.add_entries(new.difference(&old).cloned().collect()).await?;
        let etag = self.put(key, after, before.map(|stored| &stored.etag)).await?;
        if let Err(error) = self.remove_entries(old.difference(&new).cloned().collect()).await {
            tracing::debug!(%error, "left a stale index entry");
        }
        Ok(etag)
    }

    pub async fn add_entries(&self, entries: Vec<String>) -> StoreResult<()> {
        let add = |entry: String| async move {
            match self.store.put(&entry, Vec::new(), None).await {
                Ok(_) | Err(StoreError::Conflict(_)) => Ok(()),
                Err(error) => Err(error),
            }
        };
        stream::iter(entries).map(add).buffered(AT_ONCE).try_collect().await
    }

    pub async fn remove_entries(&self, entries: Vec<String>) -> StoreResult<()> {
        let remove = |entry: String| async move { self.store.delete(&entry, None).await };
        stream::iter(entries).map(remove).buffered(AT_ONCE).try_collect().await
    }
}
