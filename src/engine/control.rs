//! The switches that all instances share: the pauses, and until when Azure is throttling.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{
    cache::lock,
    store::{Record, Records, migrations},
};
use crate::{
    model::{
        azure::ScopePath,
        policy::Pause,
        time::{CLOCKS_AGREE_WITHIN, Time},
    },
    ports::{Clock, Pauses, StoreResult},
};

pub const KEY: &str = "control";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Switches {
    pauses: Vec<Pause>,
    /// By what Azure throttles, such as a subscription's reads.
    throttled_until: BTreeMap<String, Time>,
    /// When the last of those was noted.
    throttled_at: Option<Time>,
}

impl Record for Switches {
    const VERSION: u64 = 3;

    fn migrate(_version: u64, json: &str) -> serde_json::Result<Self> {
        serde_json::from_value(migrations::control(serde_json::from_str(json)?))
    }
}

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
    pub async fn pauses(&self) -> StoreResult<Vec<Pause>> {
        let switches: Switches = match self.records.get(KEY).await {
            // It may hold a pause. Signals go on.
            Err(error) if error.is_unreadable() => {
                tracing::warn!(%error, "nothing is deleted until this is mended; see `vm-janitor doctor`");
                let why = Some("the record `control` cannot be read".into());
                Switches { pauses: vec![Pause { scope: None, since: self.clock.now(), why }], ..Switches::default() }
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
        Ok(switches.pauses)
    }

    /// Learns of other instances' throttling, unless that was done within `moment`.
    pub async fn refresh(&self, moment: TimeDelta) -> StoreResult<()> {
        let read_at = lock(&self.known).read_at;
        if read_at.is_none_or(|at| (self.clock.now() - at).abs() >= moment) {
            self.pauses().await?;
        }
        Ok(())
    }

    /// Pausing again keeps the time, and the reason unless another is given.
    pub async fn pause(&self, scope: Option<ScopePath>, why: Option<String>) -> StoreResult<()> {
        let add = |pauses: &mut Vec<Pause>| {
            let earlier = pauses.extract_if(.., |pause| pause.scope == scope).last();
            let since = earlier.as_ref().map_or(self.clock.now(), |pause| pause.since);
            let pause = Pause { scope: scope.clone(), since, why: why.clone().or(earlier.and_then(|pause| pause.why)) };
            pauses.push(pause.clone());
            pauses.sort_by_key(|pause| pause.scope.is_some());
            pause
        };
        let pause = self.change_pauses(add).await?;
        tracing::warn!("paused: {pause}");
        Ok(())
    }

    /// Lifts the pauses that lie within a scope, or all of them.
    pub async fn resume(&self, within: Option<&ScopePath>) -> StoreResult<()> {
        let is_lifted =
            |pause: &Pause| within.is_none_or(|within| pause.scope.as_ref().is_some_and(|it| within.covers(it)));
        self.change_pauses(|pauses| pauses.retain(|pause| !is_lifted(pause))).await?;
        tracing::warn!(scope = within.map(ToString::to_string), "resumed");
        Ok(())
    }

    async fn change_pauses<T>(&self, change: impl Fn(&mut Vec<Pause>) -> T) -> StoreResult<T> {
        self.records
            .update(KEY, |switches: &mut Option<Switches>| change(&mut switches.get_or_insert_default().pauses))
            .await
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

#[async_trait]
impl Pauses for Control {
    async fn pauses(&self) -> StoreResult<Vec<Pause>> {
        Self::pauses(self).await
    }
}

fn extend(throttled: &mut BTreeMap<String, Time>, what: &str, until: Time, now: Time) {
    throttled.entry(what.to_owned()).and_modify(|known| *known = until.max(*known)).or_insert(until);
    throttled.retain(|_, until| now < *until);
}
