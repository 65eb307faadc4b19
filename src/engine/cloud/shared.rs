//! Reads that a whole storm shares. Each is kept in memory and, once it is wanted twice, in the store for other
//! instances. None of them permits a delete.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::TimeDelta;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;

use super::paced::PacedCloud;
use crate::{
    engine::{
        cache::{Cache, Slot},
        store::{Record, Records},
    },
    model::{
        CLOCKS_AGREE_WITHIN, Time,
        cause::Logged,
        fingerprint,
        id::{ResourceId, ScopePath},
        observed::{Fetched, Part, ScaleSet, Size, Usage},
    },
    ports::{Clock, CloudError, CloudResult, Etag, StoreError},
    rules::{
        plan::Place,
        signals::{backoff::OLDEST_NEWS, classify},
    },
};

/// Sizes change with Azure's product releases, and their list is megabytes long.
const SIZES_SERVE: TimeDelta = TimeDelta::hours(24);
/// Of each kind of read. One that is dropped is fetched again.
const MOST_KEPT: usize = 1024;

impl<T: Serialize + DeserializeOwned> Record for Fetched<T> {}

type Shared<T> = CloudResult<Arc<Fetched<T>>>;

struct Kept<T> {
    value: Option<Arc<Fetched<T>>>,
    /// A failure is shared too, until this time, or every case of a storm would repeat it.
    failure: Option<(Time, CloudError)>,
    copy: StoredCopy,
}

/// The store's copy of a value, for other instances.
enum StoredCopy {
    UpToDate,
    Outdated { replaces: Option<Etag> },
}

pub struct SharedReads {
    cloud: Arc<PacedCloud>,
    records: Arc<Records>,
    clock: Arc<dyn Clock>,
    /// How long each read but the sizes serves.
    serves: TimeDelta,
    nics: Cache<Kept<BTreeMap<ResourceId, Part>>>,
    ages: Cache<Kept<BTreeMap<ResourceId, Time>>>,
    log: Cache<Kept<Vec<Logged>>>,
    usages: Cache<Kept<Vec<Usage>>>,
    sizes: Cache<Kept<Vec<Size>>>,
    sets: Cache<Kept<Vec<ScaleSet>>>,
    set: Cache<Kept<Option<ScaleSet>>>,
}

impl SharedReads {
    pub fn new(cloud: Arc<PacedCloud>, records: Arc<Records>, clock: Arc<dyn Clock>, serves: TimeDelta) -> Self {
        let idle = serves.to_std().unwrap_or_default();
        Self {
            cloud,
            records,
            clock,
            serves,
            nics: Cache::new(MOST_KEPT, idle),
            ages: Cache::new(MOST_KEPT, idle),
            log: Cache::new(MOST_KEPT, idle),
            usages: Cache::new(MOST_KEPT, idle),
            // An outdated list of these two is better than none.
            sizes: Cache::new(MOST_KEPT, Duration::MAX),
            sets: Cache::new(MOST_KEPT, Duration::MAX),
            set: Cache::new(MOST_KEPT, idle),
        }
    }

    pub async fn nics(&self, scope: &ScopePath) -> Shared<BTreeMap<ResourceId, Part>> {
        let name = format!("nics{}", scope.folded());
        let fetch = async { Ok(self.cloud.nics(scope).await?.into_iter().map(|nic| (nic.id.clone(), nic)).collect()) };
        self.fill(&mut self.nics.take(&name).await, &name, self.serves, fetch).await
    }

    pub async fn ages(&self, group: &ScopePath) -> Shared<BTreeMap<ResourceId, Time>> {
        let name = format!("ages{}", group.folded());
        self.fill(&mut self.ages.take(&name).await, &name, self.serves, self.cloud.ages(group)).await
    }

    /// `None` while another case is fetching it: the log is slow, and must not tie up every worker.
    pub async fn log(&self, group: &ScopePath) -> Option<Shared<Vec<Logged>>> {
        let name = format!("log{}", group.folded());
        let fetch = async {
            let since = self.clock.now() - OLDEST_NEWS - TimeDelta::minutes(5);
            Ok(self.cloud.failed_operations(group, since).await?.into_iter().filter_map(classify::logged).collect())
        };
        Some(self.fill(&mut self.log.try_take(&name)?, &name, self.serves, fetch).await)
    }

    pub async fn usages(&self, place: &Place) -> Shared<Vec<Usage>> {
        let name = format!("usages/{}/{}", place.subscription, place.location);
        self.fill(&mut self.usages.take(&name).await, &name, self.serves, self.cloud.usages(place)).await
    }

    /// The last list that could be read, however old.
    pub async fn sizes(&self, place: &Place) -> Shared<Vec<Size>> {
        let name = format!("sizes/{}/{}", place.subscription, place.location);
        let mut slot = self.sizes.take(&name).await;
        let fresh = self.fill(&mut slot, &name, SIZES_SERVE, self.cloud.sizes(place)).await;
        if let Some(kept) = slot.as_mut() {
            // The next process will want it even if no second case does.
            self.publish(kept, &name).await;
        }
        or_last_known(fresh, &slot)
    }

    pub async fn sets(&self, scope: &ScopePath) -> Shared<Vec<ScaleSet>> {
        let name = sets_name(scope);
        self.fill(&mut self.sets.take(&name).await, &name, self.serves, self.cloud.scale_sets(scope)).await
    }

    /// The last list that could be read, however old. Azure throttles in a storm, which is when backoffs matter.
    pub async fn last_known_sets(&self, scope: &ScopePath) -> Shared<Vec<ScaleSet>> {
        let fresh = self.sets(scope).await;
        or_last_known(fresh, &self.sets.take(&sets_name(scope)).await)
    }

    pub async fn set(&self, id: &ResourceId) -> Shared<Option<ScaleSet>> {
        let name = format!("set{}", id.folded());
        self.fill(&mut self.set.take(&name).await, &name, self.serves, self.cloud.scale_set(id)).await
    }

    /// From memory, else the store, else Azure. The store is only a cache here, so its failures cost a fetch at most.
    async fn fill<T: Serialize + DeserializeOwned>(
        &self,
        slot: &mut Slot<Kept<T>>,
        name: &str,
        serves: TimeDelta,
        fetch: impl Future<Output = CloudResult<T>>,
    ) -> Shared<T> {
        let kept = slot.get_or_insert(Kept { value: None, failure: None, copy: StoredCopy::UpToDate });
        let now = self.clock.now();
        let is_fresh = |value: &Arc<Fetched<T>>| (-CLOCKS_AGREE_WITHIN..serves).contains(&(now - value.at));
        if let Some(value) = kept.value.clone().filter(is_fresh) {
            self.publish(kept, name).await;
            return Ok(value);
        }
        if let Some((_, error)) = kept.failure.as_ref().filter(|(until, _)| now < *until) {
            return Err(error.clone());
        }
        kept.copy = StoredCopy::UpToDate;
        let stored = self.records.get(&stored_key(name)).await.ok().flatten();
        let (stored, replaces) = stored.map(|it| (Arc::new(it.record), it.etag)).unzip();
        kept.value = stored.or(kept.value.take());
        if let Some(value) = kept.value.clone().filter(is_fresh) {
            return Ok(value);
        }
        // The answer may correct the clock, so the time of the request is worked out afterwards.
        let began = Instant::now();
        let fetched = fetch.await;
        let at = self.clock.now() - began.elapsed();
        match fetched {
            Ok(value) => {
                kept.copy = StoredCopy::Outdated { replaces };
                Ok(kept.value.insert(Arc::new(Fetched { at, value })).clone())
            }
            Err(error) => {
                tracing::warn!(%error, read = name, "a shared read failed");
                let until = if let CloudError::Throttled { until } = error { until } else { at + self.serves };
                kept.failure = Some((until, error.clone()));
                Err(error)
            }
        }
    }

    async fn publish<T: Serialize + DeserializeOwned>(&self, kept: &mut Kept<T>, name: &str) {
        let copy = std::mem::replace(&mut kept.copy, StoredCopy::UpToDate);
        let (StoredCopy::Outdated { replaces }, Some(value)) = (copy, &kept.value) else { return };
        let saved = self.records.put(&stored_key(name), &**value, replaces.as_ref()).await;
        if let Err(error @ StoreError::Unavailable(_)) = saved {
            tracing::debug!(%error, "could not share a read with other instances");
        }
    }
}

fn or_last_known<T>(fresh: Shared<T>, slot: &Slot<Kept<T>>) -> Shared<T> {
    fresh.or_else(|error| slot.as_ref().and_then(|kept| kept.value.clone()).ok_or(error))
}

fn sets_name(scope: &ScopePath) -> String {
    format!("sets{}", scope.folded())
}

fn stored_key(name: &str) -> String {
    format!("shared/{}", fingerprint(name))
}
