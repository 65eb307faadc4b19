//! The engine's one cache: a bounded map from keys to slots that callers take in turn.
//!
//! Whoever has a key's slot may fill it while the others wait, so one fetch or write serves them all. It keeps shared
//! reads of Azure, and the last write of busy records. Losing an entry only costs a read.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{sync::OwnedMutexGuard, time::Instant};

/// A key's value, if it has one. Nobody else gets the key until this is dropped.
pub type Slot<V> = OwnedMutexGuard<Option<V>>;

pub struct Cache<V> {
    entries: Mutex<HashMap<String, Entry<V>>>,
    most: usize,
    idle: Duration,
}

struct Entry<V> {
    value: Arc<tokio::sync::Mutex<Option<V>>>,
    used: Instant,
}

impl<V> Entry<V> {
    fn is_taken(&self) -> bool {
        Arc::strong_count(&self.value) > 1
    }
}

impl<V> Cache<V> {
    /// It keeps `most` values beside those in use, and none that nobody has asked for in `idle`.
    pub fn new(most: usize, idle: Duration) -> Self {
        Self { entries: Mutex::default(), most, idle }
    }

    pub async fn take(&self, key: &str) -> Slot<V> {
        self.entry(key).lock_owned().await
    }

    /// `None` while someone else has the key.
    pub fn try_take(&self, key: &str) -> Option<Slot<V>> {
        self.entry(key).try_lock_owned().ok()
    }

    fn entry(&self, key: &str) -> Arc<tokio::sync::Mutex<Option<V>>> {
        let (mut entries, now) = (lock(&self.entries), Instant::now());
        if !entries.contains_key(key) {
            self.make_room(&mut entries, now);
        }
        let entry = entries.entry(key.to_owned()).or_insert_with(|| Entry { value: Arc::default(), used: now });
        entry.used = now;
        entry.value.clone()
    }

    fn make_room(&self, entries: &mut HashMap<String, Entry<V>>, now: Instant) {
        let is_filled = |entry: &Entry<V>| entry.value.try_lock().is_ok_and(|value| value.is_some());
        entries.retain(|_, entry| entry.is_taken() || is_filled(entry) && now - entry.used < self.idle);
        let resting = entries.iter().filter(|(_, entry)| !entry.is_taken());
        if resting.clone().count() >= self.most
            && let Some((_, oldest)) = resting.map(|(key, entry)| (entry.used, key)).min()
        {
            entries.remove(&oldest.clone());
        }
    }
}

/// Locks state that is sound after any panic, because no update of it can be seen half done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_drops_the_least_used_and_the_idle_but_never_what_is_taken() {
        let cache = Cache::new(2, Duration::from_secs(60));
        let mut taken = cache.take("taken").await;
        *taken = Some(0);
        for (key, value) in [("a", 1), ("b", 2), ("a", 1), ("c", 3)] {
            tokio::time::advance(Duration::from_secs(1)).await;
            *cache.take(key).await = Some(value);
        }
        assert!(cache.try_take("taken").is_none());
        assert_eq!(*cache.take("a").await, Some(1));
        assert_eq!(*cache.take("b").await, None);
        tokio::time::advance(Duration::from_secs(60)).await;
        drop(cache.take("new").await);
        assert_eq!(*cache.take("a").await, None);
        drop(taken);
        assert_eq!(*cache.take("taken").await, Some(0));
    }
}
