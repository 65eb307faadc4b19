//! Failures and new holds by class and hour, for the status page and the summary.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use chrono::{DurationRound, TimeDelta};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{
    engine::{
        cache::lock,
        store::{Record, Records},
    },
    model::{signal::Class, time::Time},
    patience::LastFailure,
    ports::{Clock, StoreResult},
    rules::chores::RETENTION,
};

pub const KEY: &str = "tally";
const KEPT_FOR: TimeDelta = TimeDelta::hours(25);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub hours: BTreeMap<Time, BTreeMap<Class, u64>>,
    /// Kept for as long as finished cases are.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub holds: BTreeMap<Time, BTreeMap<Class, u64>>,
}

impl Record for Counts {
    const REMEMBERED: bool = true;
}

impl Counts {
    fn add(&mut self, other: &Self) {
        for (own, others) in [(&mut self.hours, &other.hours), (&mut self.holds, &other.holds)] {
            for (hour, counts) in others {
                let known = own.entry(*hour).or_default();
                counts.iter().for_each(|(class, count)| *known.entry(*class).or_default() += count);
            }
        }
    }
}

fn hour_of(time: Time) -> Time {
    time.duration_trunc(TimeDelta::hours(1)).unwrap_or(time)
}

pub struct Tally {
    records: Arc<Records>,
    clock: Arc<dyn Clock>,
    unsaved: Mutex<Counts>,
    /// Jobs that end together share one write.
    saving: tokio::sync::Mutex<LastFailure<()>>,
}

impl Tally {
    pub fn new(records: Arc<Records>, clock: Arc<dyn Clock>) -> Self {
        Self { records, clock, unsaved: Mutex::default(), saving: tokio::sync::Mutex::default() }
    }

    pub fn count(&self, failed_at: Time, class: Class) {
        *lock(&self.unsaved).hours.entry(hour_of(failed_at)).or_default().entry(class).or_default() += 1;
    }

    pub fn count_hold(&self, since: Time, class: Class) {
        *lock(&self.unsaved).holds.entry(hour_of(since)).or_default().entry(class).or_default() += 1;
    }

    /// Every job ends with this, since its instance may be gone before the next.
    pub async fn save(&self) {
        if *lock(&self.unsaved) == Counts::default() {
            return;
        }
        let asked = Instant::now();
        let mut failure = self.saving.lock().await;
        if failure.share(asked).is_err() {
            return;
        }
        let unsaved = std::mem::take(&mut *lock(&self.unsaved));
        if unsaved == Counts::default() {
            return;
        }
        let add = |all: &mut Option<Counts>| {
            let all = all.get_or_insert_default();
            all.add(&unsaved);
            all.hours.retain(|hour, _| self.clock.now() - *hour < KEPT_FOR);
            all.holds.retain(|hour, _| self.clock.now() - *hour < RETENTION);
        };
        if let Err(error) = self.records.update_or_spare(KEY, add).await {
            tracing::debug!(%error, "the counts of failures wait for the next job");
            failure.note(&());
            lock(&self.unsaved).add(&unsaved);
        }
    }

    /// Every instance's counts.
    pub async fn counts(&self) -> StoreResult<Counts> {
        self.save().await;
        Ok(self.records.get_or_spare(KEY).await?.map(|stored| stored.record).unwrap_or_default())
    }
}
