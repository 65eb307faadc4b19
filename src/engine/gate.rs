//! What stands between the engine and Azure: the pause, `Retry-After`, and our own pace.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{Engine, lock, records::Record};
use crate::{
    model::Time,
    ports::{CloudError, CloudResult, StoreResult},
    rules::pace::{Lane, Pace},
};

const CONTROL: &str = "control";

/// The brakes that all instances share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Control {
    pub paused_since: Option<Time>,
    /// By subscription and lane.
    throttled_until: BTreeMap<String, Time>,
}

impl Record for Control {}

#[derive(Default)]
pub(super) struct Gate(Mutex<Known>);

#[derive(Default)]
struct Known {
    throttled_until: BTreeMap<String, Time>,
    read_at: Option<Time>,
    paces: HashMap<(String, Lane), Pace>,
}

impl Engine {
    /// Reads the shared brakes afresh.
    pub(super) async fn control(&self) -> StoreResult<Control> {
        let control: Control = self.records.get(CONTROL).await?.map(|stored| stored.record).unwrap_or_default();
        let mut known = lock(&self.gate.0);
        known.read_at = Some(self.now());
        for (lane, until) in &control.throttled_until {
            extend(&mut known.throttled_until, lane, *until);
        }
        Ok(control)
    }

    /// Learns of other instances' throttling, unless that was done a moment ago.
    pub(super) async fn refresh_control(&self) -> StoreResult<()> {
        let moment = TimeDelta::seconds(1).min(self.policy().timing.poll);
        let read_at = lock(&self.gate.0).read_at;
        if read_at.is_none_or(|at| self.now() - at >= moment) {
            self.control().await?;
        }
        Ok(())
    }

    pub async fn paused_since(&self) -> StoreResult<Option<Time>> {
        Ok(self.control().await?.paused_since)
    }

    pub(super) async fn set_paused(&self, paused: bool) -> StoreResult<()> {
        let change = |control: &mut Option<Control>| {
            let since = &mut control.get_or_insert_default().paused_since;
            *since = paused.then(|| since.unwrap_or(self.now()));
        };
        self.records.update(CONTROL, change).await
    }

    /// `None` if a call in this lane may start now, else when to come back.
    pub(super) fn delay(&self, subscription: &str, lane: Lane, urgent: bool) -> Option<Time> {
        let now = self.now();
        let paced = || lanes(lane).find_map(|lane| self.pace(subscription, lane, |pace| pace.delay(urgent, now)));
        self.throttled_until(subscription, lane).or_else(paced)
    }

    /// Makes one call, unless its lane is throttled; if it is throttled itself, every instance is told.
    pub(super) async fn call<T>(
        &self,
        subscription: &str,
        lane: Lane,
        call: impl Future<Output = CloudResult<T>>,
    ) -> CloudResult<T> {
        if let Some(until) = self.throttled_until(subscription, lane) {
            return Err(CloudError::Throttled { until });
        }
        self.charge(subscription, lane, 1);
        let result = call.await;
        self.metrics.count_call(lane, result.as_ref().err());
        if let Err(CloudError::Throttled { until }) = result {
            self.throttle(throttle_key(subscription, lane), until).await;
        }
        result
    }

    /// As [`Self::call`], allowing for the pages that the list must have taken.
    pub(super) async fn list<T>(
        &self,
        subscription: &str,
        call: impl Future<Output = CloudResult<Vec<T>>>,
    ) -> CloudResult<Vec<T>> {
        let items = self.call(subscription, Lane::Read, call).await?;
        self.charge(subscription, Lane::Read, items.len() / 50);
        Ok(items)
    }

    fn charge(&self, subscription: &str, lane: Lane, calls: usize) {
        lanes(lane).for_each(|lane| self.pace(subscription, lane, |pace| pace.charge(calls, self.now())));
    }

    fn pace<R>(&self, subscription: &str, lane: Lane, with: impl FnOnce(&mut Pace) -> R) -> R {
        let mut known = lock(&self.gate.0);
        with(
            known
                .paces
                .entry((subscription.to_owned(), lane))
                .or_insert_with(|| Pace::new(lane, self.options.arm_share)),
        )
    }

    /// Throttled reads stop everything. Any other lane stops only itself, so that deletes cannot hold up signals.
    fn throttled_until(&self, subscription: &str, lane: Lane) -> Option<Time> {
        let known = lock(&self.gate.0);
        let until = |lane| known.throttled_until.get(&throttle_key(subscription, lane)).copied();
        until(Lane::Read).max(until(lane)).filter(|until| self.now() < *until)
    }

    async fn throttle(&self, key: String, until: Time) {
        tracing::warn!(lane = key, %until, "Azure is throttling; every instance waits");
        extend(&mut lock(&self.gate.0).throttled_until, &key, until);
        let share = |control: &mut Option<Control>| {
            let throttled = &mut control.get_or_insert_default().throttled_until;
            throttled.retain(|_, until| self.now() < *until);
            extend(throttled, &key, until);
        };
        if let Err(error) = self.records.update(CONTROL, share).await {
            tracing::warn!(%error, "could not tell other instances of the throttling");
        }
    }
}

/// The limits that a call in this lane counts against.
fn lanes(lane: Lane) -> impl Iterator<Item = Lane> {
    let also = match lane {
        Lane::NetworkDelete => Some(Lane::Delete),
        Lane::ActivityLog | Lane::Catalog => Some(Lane::Read),
        Lane::Read | Lane::Delete => None,
    };
    std::iter::once(lane).chain(also)
}

fn throttle_key(subscription: &str, lane: Lane) -> String {
    format!("{subscription}/{}", if lane == Lane::NetworkDelete { Lane::Delete } else { lane })
}

fn extend(throttled: &mut BTreeMap<String, Time>, key: &str, until: Time) {
    throttled.entry(key.to_owned()).and_modify(|known| *known = until.max(*known)).or_insert(until);
}
