//! The cloud port behind Azure's `Retry-After`, which every instance obeys. Callers ask for their turn before they begin.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    engine::{control::Control, metrics::Counters},
    model::{
        azure::{
            Activity, Group, InstanceNic, LogEntry, Machine, NodePool, Operation, Part, PartKind, Place, Polled,
            ResourceId, Run, RunWrite, ScaleSet, ScopePath, Size, Started, Usage,
        },
        time::{Time, latest},
    },
    ports::{Cloud, CloudError, CloudResult},
    rules::{
        pace::{Lane, Urgency},
        removal::permit::Permit,
    },
};

pub struct PacedCloud {
    cloud: Arc<dyn Cloud>,
    control: Arc<Control>,
    counters: Arc<Counters>,
}

impl PacedCloud {
    pub fn new(cloud: Arc<dyn Cloud>, control: Arc<Control>, counters: Arc<Counters>) -> Self {
        Self { cloud, control, counters }
    }

    /// `None` if work in this lane may begin now for a group or a subscription, else when to come back.
    pub fn turn(&self, group: &ScopePath, lane: Lane, urgency: Urgency) -> Option<Time> {
        if let Some(until) = self.throttled_until(group.subscription(), lane) {
            self.cloud.hold(group.subscription(), lane.throttled_as(), until);
        }
        self.cloud.turn(group, lane, urgency)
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
        self.call(set.id.subscription(), Lane::Read, self.cloud.members(set)).await
    }

    pub async fn instance_nics(&self, of: &ResourceId) -> CloudResult<Vec<InstanceNic>> {
        self.call(of.subscription(), Lane::Read, self.cloud.instance_nics(of)).await
    }

    pub async fn group(&self, group: &ScopePath) -> CloudResult<Option<Group>> {
        self.call(group.subscription(), Lane::Read, self.cloud.group(group)).await
    }

    pub async fn runs(&self, group: &ScopePath) -> CloudResult<Vec<Run>> {
        self.call(group.subscription(), Lane::Read, self.cloud.runs(group)).await
    }

    pub async fn part(&self, id: &ResourceId) -> CloudResult<Option<Part>> {
        self.call(id.subscription(), Lane::Read, self.cloud.part(id)).await
    }

    pub async fn run(&self, deployment: &ResourceId) -> CloudResult<Option<Run>> {
        self.call(deployment.subscription(), Lane::Read, self.cloud.run(deployment)).await
    }

    pub async fn run_writes(&self, deployment: &ResourceId) -> CloudResult<Vec<RunWrite>> {
        self.call(deployment.subscription(), Lane::Read, self.cloud.run_writes(deployment)).await
    }

    pub async fn node_pool(&self, group: &ScopePath, name: &str) -> CloudResult<Option<NodePool>> {
        self.call(group.subscription(), Lane::Read, self.cloud.node_pool(group, name)).await
    }

    pub async fn vms(&self, scope: &ScopePath) -> CloudResult<Vec<Machine>> {
        self.call(scope.subscription(), Lane::Read, self.cloud.vms(scope)).await
    }

    pub async fn scale_sets(&self, scope: &ScopePath) -> CloudResult<Vec<ScaleSet>> {
        self.call(scope.subscription(), Lane::Read, self.cloud.scale_sets(scope)).await
    }

    pub async fn nics(&self, scope: &ScopePath, enough: usize) -> CloudResult<Vec<Part>> {
        self.call(scope.subscription(), Lane::Read, self.cloud.nics(scope, enough)).await
    }

    pub async fn parts(&self, scope: &ScopePath, kind: PartKind) -> CloudResult<Vec<Part>> {
        self.call(scope.subscription(), Lane::Read, self.cloud.parts(scope, kind)).await
    }

    pub async fn changes(&self, group: &ScopePath) -> CloudResult<BTreeMap<ResourceId, Time>> {
        self.call(group.subscription(), Lane::Read, self.cloud.changes(group)).await
    }

    pub async fn ages(&self, group: &ScopePath) -> CloudResult<BTreeMap<ResourceId, Time>> {
        self.call(group.subscription(), Lane::Read, self.cloud.ages(group)).await
    }

    pub async fn failed_operations(&self, group: &ScopePath, since: Time) -> CloudResult<Vec<LogEntry>> {
        self.call(group.subscription(), Lane::ActivityLog, self.cloud.failed_operations(group, since)).await
    }

    pub async fn activity(&self, group: &ScopePath, from: Time, to: Time) -> CloudResult<Vec<Activity>> {
        self.call(group.subscription(), Lane::ActivityLog, self.cloud.activity(group, from, to)).await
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
        let result = call.await;
        self.counters.count_call(lane, result.as_ref().err());
        if let Err(CloudError::Throttled { until }) = result {
            self.control.throttle(&throttle_key(subscription, lane), until).await;
        }
        result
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
