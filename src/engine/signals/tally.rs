//! Failures by class and hour, for the status page. Counts gather in memory between saves, so a crash can lose some.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use chrono::{DurationRound, TimeDelta};
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        cache::lock,
        store::{Record, Records},
    },
    model::{Time, signal::Class},
    ports::{Clock, StoreResult},
};

const KEY: &str = "tally";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub hours: BTreeMap<Time, BTreeMap<Class, u64>>,
}

impl Record for Counts {
    const REMEMBERED: bool = true;
}

pub struct Tally {
    records: Arc<Records>,
    clock: Arc<dyn Clock>,
    /// A storm's steps share one write in this long.
    save_every: TimeDelta,
    unsaved: Mutex<Unsaved>,
}

#[derive(Default)]
struct Unsaved {
    counts: Counts,
    last_save: Option<Time>,
}

impl Tally {
    pub fn new(records: Arc<Records>, clock: Arc<dyn Clock>, save_every: TimeDelta) -> Self {
        Self { records, clock, save_every, unsaved: Mutex::default() }
    }

    pub fn count(&self, failed_at: Time, class: Class) {
        let hour = failed_at.duration_trunc(TimeDelta::hours(1)).unwrap_or(failed_at);
        *lock(&self.unsaved).counts.hours.entry(hour).or_default().entry(class).or_default() += 1;
    }

    pub async fn save_if_due(&self) {
        let due = {
            let unsaved = lock(&self.unsaved);
            let rested = unsaved.last_save.is_none_or(|at| (self.clock.now() - at).abs() >= self.save_every);
            rested && !unsaved.counts.hours.is_empty()
        };
        if due && let Err(error) = self.counts().await {
            tracing::debug!(%error, "lost some counts of failures");
        }
    }

    /// Saves this process's counts, and returns everyone's.
    pub async fn counts(&self) -> StoreResult<Counts> {
        let now = self.clock.now();
        let none = Unsaved { counts: Counts::default(), last_save: Some(now) };
        let unsaved = std::mem::replace(&mut *lock(&self.unsaved), none).counts;
        let add = |all: &mut Option<Counts>| {
            let all = all.get_or_insert_default();
            for (hour, counts) in &unsaved.hours {
                let known = all.hours.entry(*hour).or_default();
                counts.iter().for_each(|(class, count)| *known.entry(*class).or_default() += count);
            }
            all.hours.retain(|hour, _| now - *hour < TimeDelta::hours(25));
            all.clone()
        };
        self.records.update(KEY, add).await
    }
}
