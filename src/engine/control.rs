//! The switches that all instances share: the pause, and until when Azure is throttling.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{
    cache::lock,
    store::{Record, Records},
};
use crate::{
    model::{CLOCKS_AGREE_WITHIN, Time},
    ports::{Clock, StoreResult},
};

pub const KEY: &str = "control";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Switches {
    paused_since: Option<Time>,
    /// By what Azure throttles, such as a subscription's reads.
    throttled_until: BTreeMap<String, Time>,
    /// When the last of those was noted.
    throttled_at: Option<Time>,
}

impl Record for Switches {}

pub struct Control {
    records: Arc<Records>,
    clock: Arc<dyn Clock>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    throttled_until: BTreeMap<String, Time>,
    read_at: Option<Time>,
}

impl Control {
    pub fn new(records: Arc<Records>, clock: Arc<dyn Clock>) -> Self {
        Self { records, clock, known: Mutex::default() }
    }

    /// Always reads the store, and so learns of other instances' throttling too.
    pub async fn paused_since(&self) -> StoreResult<Option<Time>> {
        let switches: Switches = match self.records.get(KEY).await {
            // It may hold a pause. Signals go on.
            Err(error) if error.is_unreadable() => {
                tracing::warn!(%error, "nothing is deleted until this is mended; see `vm-janitor doctor`");
                Switches { paused_since: Some(self.clock.now()), ..Switches::default() }
            }
            stored => stored?.map(|stored| stored.record).unwrap_or_default(),
        };
        let (mut known, now) = (lock(&self.known), self.clock.now());
        known.read_at = Some(now);
        // A clock that is behind would wait out what ended long ago, and never make the call that corrects it.
        if switches.throttled_at.is_none_or(|at| at - now <= CLOCKS_AGREE_WITHIN) {
            for (what, until) in &switches.throttled_until {
                extend(&mut known.throttled_until, what, *until, now);
            }
        }
        Ok(switches.paused_since)
    }

    /// Learns of other instances' throttling, unless that was done within `moment`.
    pub async fn refresh(&self, moment: TimeDelta) -> StoreResult<()> {
        let read_at = lock(&self.known).read_at;
        if read_at.is_none_or(|at| (self.clock.now() - at).abs() >= moment) {
            self.paused_since().await?;
        }
        Ok(())
    }

    pub async fn set_paused(&self, paused: bool) -> StoreResult<()> {
        let change = |switches: &mut Option<Switches>| {
            let since = &mut switches.get_or_insert_default().paused_since;
            *since = paused.then(|| since.unwrap_or(self.clock.now()));
        };
        self.records.update(KEY, change).await?;
        tracing::warn!("{}", if paused { "paused: nothing is deleted until resumed" } else { "resumed" });
        Ok(())
    }

    pub fn throttled_until(&self, what: &str) -> Option<Time> {
        lock(&self.known).throttled_until.get(what).copied().filter(|until| self.clock.now() < *until)
    }

    /// Makes every instance wait.
    pub async fn throttle(&self, what: &str, until: Time) {
        tracing::warn!(lane = what, %until, "Azure is throttling; every instance waits");
        let now = self.clock.now();
        extend(&mut lock(&self.known).throttled_until, what, until, now);
        let share = |switches: &mut Option<Switches>| {
            let switches = switches.get_or_insert_default();
            extend(&mut switches.throttled_until, what, until, now);
            switches.throttled_at = Some(now);
        };
        if let Err(error) = self.records.update(KEY, share).await {
            tracing::warn!(%error, "could not tell other instances of the throttling");
        }
    }
}

fn extend(throttled: &mut BTreeMap<String, Time>, what: &str, until: Time, now: Time) {
    throttled.entry(what.to_owned()).and_modify(|known| *known = until.max(*known)).or_insert(until);
    throttled.retain(|_, until| now < *until);
}
