//! The cloud port behind our own pace and Azure's `Retry-After`. Nothing here waits: callers ask for their turn.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use crate::{
    engine::{cache::lock, control::Control, metrics::Counters},
    model::{
        Time,
        id::{ResourceId, ScopePath},
        latest,
        observed::{LogEntry, Machine, Part, ScaleSet, Size, Usage},
        removal::Operation,
        reply::{Polled, Started},
    },
    ports::{Clock, Cloud, CloudError, CloudResult},
    rules::{
        pace::{Lane, Pace, Urgency},
        plan::{Permit, Place},
    },
};

/// About how many items a page of a list has.
const PAGE: usize = 50;

pub struct PacedCloud {
    cloud: Arc<dyn Cloud>,
    control: Arc<Control>,
    clock: Arc<dyn Clock>,
    counters: Arc<Counters>,
    /// The percentage of Azure's rate limits that this process may use.
    share: u32,
    /// By subscription and lane.
    paces: Mutex<HashMap<(String, Lane), Pace>>,
}

impl PacedCloud {
    pub fn new(
        cloud: Arc<dyn Cloud>,
        control: Arc<Control>,
        clock: Arc<dyn Clock>,
        counters: Arc<Counters>,
        share: u32,
    ) -> Self {
        Self { cloud, control, clock, counters, share, paces: Mutex::default() }
    }

    /// `None` if a call in this lane may start now, else when to come back.
    pub fn turn(&self, subscription: &str, lane: Lane, urgency: Urgency) -> Option<Time> {
        let now = self.clock.now();
        let paced = |lane| self.with_pace(subscription, lane, |pace| pace.delay(urgency, now));
        self.throttled_until(subscription, lane).or_else(|| lane.counts_against().find_map(paced))
    }

    pub async fn machine(&self, id: &ResourceId) -> CloudResult<Option<Machine>> {
        self.call(id.subscription(), Lane::Read, self.cloud.machine(id)).await
    }

    pub async fn protection(&self, set: &ResourceId, member: &ResourceId) -> CloudResult<Option<bool>> {
        self.call(set.subscription(), Lane::Read, self.cloud.protection(set, member)).await
    }

    pub async fn scale_set(&self, id: &ResourceId) -> CloudResult<Option<ScaleSet>> {
        self.call(id.subscription(), Lane::Read, self.cloud.scale_set(id)).await
    }

    pub async fn members(&self, set: &ScaleSet) -> CloudResult<Vec<Machine>> {
        self.list(set.id.subscription(), self.cloud.members(set)).await
    }

    pub async fn part(&self, id: &ResourceId) -> CloudResult<Option<Part>> {
        self.call(id.subscription(), Lane::Read, self.cloud.part(id)).await
    }

    pub async fn vms(&self, scope: &ScopePath) -> CloudResult<Vec<Machine>> {
        self.list(scope.subscription(), self.cloud.vms(scope)).await
    }

    pub async fn scale_sets(&self, scope: &ScopePath) -> CloudResult<Vec<ScaleSet>> {
        self.list(scope.subscription(), self.cloud.scale_sets(scope)).await
    }

    pub async fn nics(&self, scope: &ScopePath) -> CloudResult<Vec<Part>> {
        self.list(scope.subscription(), self.cloud.nics(scope)).await
    }

    pub async fn ages(&self, group: &ScopePath) -> CloudResult<BTreeMap<ResourceId, Time>> {
        self.call(group.subscription(), Lane::Read, self.cloud.ages(group)).await
    }

    /// No step waits its turn for the log, so that is checked here.
    pub async fn failed_operations(&self, group: &ScopePath, since: Time) -> CloudResult<Vec<LogEntry>> {
        if let Some(until) = self.turn(group.subscription(), Lane::ActivityLog, Urgency::NewFailure) {
            return Err(CloudError::Throttled { until });
        }
        self.call(group.subscription(), Lane::ActivityLog, self.cloud.failed_operations(group, since)).await
    }

    pub async fn usages(&self, Place { subscription, location }: &Place) -> CloudResult<Vec<Usage>> {
        self.call(subscription, Lane::Catalog, self.cloud.usages(subscription, location)).await
    }

    pub async fn sizes(&self, Place { subscription, location }: &Place) -> CloudResult<Vec<Size>> {
        self.call(subscription, Lane::Catalog, self.cloud.sizes(subscription, location)).await
    }

    pub async fn execute(&self, permit: &Permit) -> CloudResult<Started> {
        self.call(permit.request().address().subscription(), permit.lane(), self.cloud.execute(permit)).await
    }

    pub async fn poll(&self, subscription: &str, operation: &Operation) -> CloudResult<Polled> {
        self.call(subscription, Lane::Read, self.cloud.poll(operation)).await
    }

    /// Makes one call, unless its lane is throttled; if it is throttled itself, every instance is told.
    async fn call<T>(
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
        self.counters.count_call(lane, result.as_ref().err());
        if let Err(CloudError::Throttled { until }) = result {
            self.control.throttle(&throttle_key(subscription, lane), until).await;
        }
        result
    }

    /// As [`Self::call`], allowing for the pages that the list must have taken.
    async fn list<T>(
        &self,
        subscription: &str,
        call: impl Future<Output = CloudResult<Vec<T>>>,
    ) -> CloudResult<Vec<T>> {
        let items = self.call(subscription, Lane::Read, call).await?;
        self.charge(subscription, Lane::Read, items.len() / PAGE);
        Ok(items)
    }

    fn charge(&self, subscription: &str, lane: Lane, calls: usize) {
        for lane in lane.counts_against() {
            self.with_pace(subscription, lane, |pace| pace.charge(calls, self.clock.now()));
        }
    }

    fn with_pace<R>(&self, subscription: &str, lane: Lane, with: impl FnOnce(&mut Pace) -> R) -> R {
        with(lock(&self.paces).entry((subscription.to_owned(), lane)).or_insert_with(|| Pace::new(lane, self.share)))
    }

    /// Throttled reads stop everything. Any other lane stops only itself, so that deletes cannot delay signals.
    fn throttled_until(&self, subscription: &str, lane: Lane) -> Option<Time> {
        let until = |lane| self.control.throttled_until(&throttle_key(subscription, lane));
        latest(until(Lane::Read), until(lane))
    }
}

fn throttle_key(subscription: &str, lane: Lane) -> String {
    format!("{subscription}/{}", lane.throttled_as())
}
