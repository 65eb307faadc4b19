//! The reads of one step, or of one command of a person's.

use std::sync::Arc;

use super::memo::Memo;
use crate::{
    engine::{
        cloud::{PacedCloud, SharedReads, Wait},
        pools::Pools,
        store::Cases,
    },
    model::{
        azure::{
            CloudResult, InstanceNic, Machine, NodePool, Operation, OperationStatus, Part, Polled, ReadTime,
            ResourceId, Run, RunWrite, ScaleSet, ScopePath,
        },
        case::{Case, Work},
        policy::{Mode, Policy},
        time::Time,
    },
    patience::{patiently, sleep_until},
    ports::{Clock, StoreResult},
    rules::pace::{Lane, Urgency},
};

pub struct Sources {
    pub cloud: Arc<PacedCloud>,
    pub shared: Arc<SharedReads>,
    pub pools: Arc<Pools>,
    pub cases: Arc<Cases>,
    pub policy: Arc<Policy>,
    pub clock: Arc<dyn Clock>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadFor {
    /// It never waits for its turn or for a slow list, since a later step can try again.
    Step,
    /// It waits for both. Nothing is deleted on its reads, so it also takes a list of any age.
    Person,
}

/// Remembers each read of a single resource until it is told to forget.
pub struct Reader<'a> {
    /// That of a person's reads.
    pub urgency: Urgency,
    pub sources: &'a Sources,
    pub policy: &'a Policy,
    pub read_for: ReadFor,
    machines: Memo<Option<Machine>>,
    parts: Memo<Option<Part>>,
    runs: Memo<Option<Arc<Run>>>,
    sets: Memo<Option<ScaleSet>>,
    protections: Memo<Option<bool>>,
    node_pools: Memo<Option<Arc<NodePool>>>,
    instance_nics: Memo<Arc<Vec<InstanceNic>>>,
    polls: Memo<Polled>,
}

impl<'a> Reader<'a> {
    pub fn new(sources: &'a Sources, read_for: ReadFor) -> Self {
        let (machines, parts, runs, sets, protections, node_pools, instance_nics, polls) = Default::default();
        let policy = &sources.policy;
        Self {
            urgency: Urgency::NewFailure,
            sources,
            policy,
            read_for,
            machines,
            parts,
            runs,
            sets,
            protections,
            node_pools,
            instance_nics,
            polls,
        }
    }

    pub fn now(&self) -> Time {
        self.sources.clock.now()
    }

    /// Has the next question about a machine or a part read it afresh.
    pub fn forget(&self, id: &ResourceId) {
        self.machines.forget(id.folded());
        self.parts.forget(id.folded());
    }

    /// The same for all that a ruling must have fresh, and that was asked for before `time`.
    pub fn forget_before(&self, time: Time) {
        self.machines.forget_before(time);
        self.parts.forget_before(time);
        self.runs.forget_before(time);
        self.sets.forget_before(time);
        self.protections.forget_before(time);
        self.node_pools.forget_before(time);
    }

    /// Has what a list showed stand in for a read, for a person. A step deletes on its reads, so it takes none.
    pub fn learn_part(&self, part: Part) {
        if self.read_for == ReadFor::Person {
            self.parts.seed(part.id.clone().folded(), part.read, Some(part));
        }
    }

    pub fn learn_set(&self, set: ScaleSet) {
        if self.read_for == ReadFor::Person {
            self.sets.seed(set.id.clone().folded(), set.read, Some(set));
        }
    }

    /// A VM or a Uniform instance, with its instance view.
    pub async fn machine(&self, id: &ResourceId) -> CloudResult<Option<Machine>> {
        Ok(self.timed_machine(id).await?.1)
    }

    pub async fn timed_machine(&self, id: &ResourceId) -> CloudResult<(ReadTime, Option<Machine>)> {
        self.remember(&self.machines, id, || self.sources.cloud.machine(id)).await
    }

    pub async fn part(&self, id: &ResourceId) -> CloudResult<Option<Part>> {
        Ok(self.remember(&self.parts, id, || self.sources.cloud.part(id)).await?.1)
    }

    pub async fn run(&self, deployment: &ResourceId) -> CloudResult<(ReadTime, Option<Arc<Run>>)> {
        self.remember(&self.runs, deployment, || async { Ok(self.sources.cloud.run(deployment).await?.map(Arc::new)) })
            .await
    }

    pub async fn run_writes(&self, deployment: &ResourceId, run: &Run) -> CloudResult<Vec<RunWrite>> {
        if !run.may_have_machines {
            return Ok(Vec::new());
        }
        self.call(&deployment.group_path(), || self.sources.cloud.run_writes(deployment)).await
    }

    pub async fn scale_set(&self, id: &ResourceId) -> CloudResult<Option<ScaleSet>> {
        Ok(self.remember(&self.sets, id, || self.sources.cloud.scale_set(id)).await?.1)
    }

    pub async fn members(&self, set: &ScaleSet) -> CloudResult<Arc<Vec<Machine>>> {
        self.call(&set.id.group_path(), || self.sources.cloud.members(set)).await.map(Arc::new)
    }

    /// `None` if the set does not show such a member.
    pub async fn protection(&self, set: &ResourceId, member: &ResourceId) -> CloudResult<Option<bool>> {
        Ok(self.remember(&self.protections, member, || self.sources.cloud.protection(set, member)).await?.1)
    }

    /// The node pool of this name, which is that scale set.
    pub async fn node_pool(&self, set: &ResourceId, name: &str) -> CloudResult<Option<Arc<NodePool>>> {
        let group = set.group_path();
        let fetch = || async { Ok(self.sources.cloud.node_pool(&group, name).await?.map(Arc::new)) };
        Ok(self.remember(&self.node_pools, set, fetch).await?.1)
    }

    /// Those of a Uniform set, or of one instance.
    pub async fn instance_nics(&self, of: &ResourceId) -> CloudResult<(ReadTime, Arc<Vec<InstanceNic>>)> {
        self.remember(&self.instance_nics, of, || async { self.sources.cloud.instance_nics(of).await.map(Arc::new) })
            .await
    }

    /// How a request is going. A whole batch shares one poll, and none is made before Azure's `Retry-After`.
    pub async fn poll(&self, subscription: &str, operation: &Operation) -> CloudResult<Polled> {
        if !self.polls.has(&operation.url) && operation.not_before.is_some_and(|at| self.now() < at) {
            return Ok(Polled { ended: None, status: OperationStatus::Running, retry_at: operation.not_before });
        }
        let fetch = self.sources.cloud.poll(subscription, operation);
        Ok(self.polls.read(&operation.url, &*self.sources.clock, fetch).await?.1)
    }

    /// A read that cases share, and that may be some seconds old.
    pub async fn shared<T, F>(&self, group: &ScopePath, read: impl Fn(&'a SharedReads, Wait) -> F) -> CloudResult<T>
    where
        F: Future<Output = CloudResult<T>>,
    {
        let wait = if self.read_for == ReadFor::Step { Wait::Briefly } else { Wait::ToTheEnd };
        self.call(group, || read(&self.sources.shared, wait)).await
    }

    /// Whether a part is to be judged along with its machine or its NIC, although that is still there.
    pub fn forecasts(&self, id: &ResourceId) -> bool {
        self.read_for == ReadFor::Person || self.policy.scope(id).is_some_and(|scope| scope.mode == Mode::Report)
    }

    /// What a resource's case knows, with the hints that it has yet to act on.
    pub async fn work_of(&self, resource: &ResourceId) -> StoreResult<Work> {
        Ok(self.sources.cases.get(&resource.fingerprint()).await?.map(Case::with_inbox).unwrap_or_default())
    }

    async fn remember<T: Clone, F>(
        &self,
        memo: &Memo<T>,
        id: &ResourceId,
        read: impl Fn() -> F,
    ) -> CloudResult<(ReadTime, T)>
    where
        F: Future<Output = CloudResult<T>>,
    {
        memo.read(id.folded(), &*self.sources.clock, self.call(&id.group_path(), read)).await
    }

    /// Any other read, of which nothing is remembered.
    pub async fn call<T, F>(&self, scope: &ScopePath, read: impl Fn() -> F) -> CloudResult<T>
    where
        F: Future<Output = CloudResult<T>>,
    {
        if self.read_for == ReadFor::Step {
            return Box::pin(read()).await;
        }
        let Sources { cloud, clock, .. } = self.sources;
        let in_its_turn = || async {
            while let Some(until) = cloud.turn(scope, Lane::Read, self.urgency) {
                sleep_until(&**clock, until).await;
            }
            read().await
        };
        Box::pin(patiently(&**clock, in_its_turn)).await
    }
}
