//! The sweep: a list of small tasks, saved between invocations, so that none of them runs long.

mod cases;
mod discovery;
mod progress;
mod pruner;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use chrono::TimeDelta;
use futures::{StreamExt, stream::FuturesUnordered};
use serde::Serialize;

use self::{
    cases::PAGE,
    progress::{SLICE, Task},
};
use super::{
    cloud::PacedCloud,
    control::Control,
    error::Error,
    signals::{Holds, Outbox},
    store::{Jobs, Records},
};
use crate::{
    model::{azure::ScopePath, case::Job, policy::Policy, time::Time},
    ports::{Clock, CloudError, StoreError, StoreResult},
    rules::{
        chores::Chore,
        pace::{Lane, Urgency},
    },
};

pub use self::{
    cases::Chores,
    discovery::Discovery,
    progress::{KEY, Progress},
    pruner::Pruner,
};

/// Each has one task under way at a time, which leaves most of its limits to the cases.
const SUBSCRIPTIONS_AT_ONCE: usize = 16;

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Swept {
    /// If not, the rest follows through the work queue, or another sweep is running.
    pub finished: bool,
    /// What could not be read. The next sweep tries again.
    pub errors: Vec<String>,
}

pub struct Sweeper {
    pub(super) chores: Chores,
    pub(super) discovery: Discovery,
    pub(super) holds: Arc<Holds>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) pruner: Pruner,
    pub(super) records: Arc<Records>,
    pub(super) jobs: Arc<Jobs>,
    pub(super) control: Arc<Control>,
    pub(super) cloud: Arc<PacedCloud>,
    pub(super) policy: Arc<Policy>,
    pub(super) clock: Arc<dyn Clock>,
}

impl Sweeper {
    /// Starts a sweep. A subscription whose last sweep is unfinished carries on with that.
    pub async fn sweep(&self) -> StoreResult<Swept> {
        self.run_slice(|progress| progress.add_tasks(&self.policy, self.clock.now())).await
    }

    pub(super) async fn carry_on(&self) -> StoreResult<Swept> {
        self.run_slice(|_| {}).await
    }

    pub async fn last_finished(&self) -> StoreResult<Option<Time>> {
        Ok(self.records.get_or_spare::<Progress>(KEY).await?.and_then(|stored| stored.record.finished))
    }

    pub async fn last_begun(&self) -> StoreResult<Option<Time>> {
        Ok(self.records.get_or_spare::<Progress>(KEY).await?.and_then(|stored| stored.record.compared))
    }

    /// Lifts the pauses within a scope, or all of them, and wakes what waited.
    pub async fn resume(&self, within: Option<&ScopePath>) -> StoreResult<()> {
        self.control.resume(within).await?;
        let mut after = Some(String::new());
        while let Some(position) = after {
            after = self.chores.do_page(Chore::WakeAll, &position, None).await?;
        }
        Ok(())
    }

    async fn run_slice(&self, prepare: impl Fn(&mut Progress)) -> StoreResult<Swept> {
        let claim = |progress: &mut Option<Progress>| {
            let now = self.clock.now();
            let progress = Some(progress.get_or_insert_default()).filter(|progress| !progress.is_running(now))?;
            prepare(progress);
            progress.running_until = Some(now + SLICE * 2);
            Some((progress.todo.clone(), progress.pruning.clone(), progress.indexing.clone()))
        };
        let Some((todo, pruning, indexing)) = self.records.update_or_spare(KEY, claim).await? else {
            return Ok(Swept::default());
        };
        self.control.refresh(TimeDelta::zero()).await?;
        let Slice { todo, waiting, errors } = self.work_off(todo).await?;
        let pruning = self.pruner.carry_on(pruning).await?;
        let indexing = self.chores.carry_on_indexing(indexing).await?;
        let save = |progress: &mut Option<Progress>| {
            let progress = progress.get_or_insert_default();
            progress.todo.clone_from(&todo);
            progress.pruning.clone_from(&pruning);
            progress.indexing.clone_from(&indexing);
            progress.running_until = None;
            if todo.is_empty() {
                progress.finished = Some(self.clock.now());
            }
        };
        self.records.update_or_spare(KEY, save).await?;
        let now = self.clock.now();
        let resume_at = todo.iter().map(|task| waiting.get(&task.line()).copied().unwrap_or(now)).min();
        // After a longer wait, the timer comes first.
        if let Some(at) = resume_at.filter(|at| *at < now + self.policy.timing.sweep_every) {
            self.jobs.enqueue(&Job::Sweep, at).await?;
        }
        Ok(Swept { finished: todo.is_empty(), errors })
    }

    /// Does tasks until the slice is over or none can start: in order within each [`Task::line`], and lines side by side.
    async fn work_off(&self, todo: VecDeque<Task>) -> StoreResult<Slice> {
        let mut slice = Slice { todo, waiting: BTreeMap::new(), errors: Vec::new() };
        let (began, mut under_way) = (self.clock.now(), FuturesUnordered::new());
        // Each line that has a task under way, with whether that began within the slice.
        let mut busy = BTreeMap::new();
        loop {
            let in_time = (self.clock.now() - began).abs() < SLICE;
            // While the slice waits for a slow task anyway, the other lines go on.
            while (in_time || busy.values().any(|in_time| *in_time))
                && under_way.len() < SUBSCRIPTIONS_AT_ONCE
                && let Some(task) = self.take_next(&mut slice, &busy)
            {
                busy.insert(task.line(), in_time);
                under_way.push(async move { (self.perform(&task).await, task) });
            }
            let Some((result, task)) = under_way.next().await else { return Ok(slice) };
            busy.remove(&task.line());
            slice.note(task, result)?;
        }
    }

    /// The first task whose line is free and has its turn.
    fn take_next(&self, slice: &mut Slice, busy: &BTreeMap<Option<String>, bool>) -> Option<Task> {
        loop {
            let now = self.clock.now();
            slice.waiting.retain(|_, until| now < *until);
            let is_free = |line: Option<String>| !busy.contains_key(&line) && !slice.waiting.contains_key(&line);
            let index = slice.todo.iter().position(|task| is_free(task.line()))?;
            let task = &slice.todo[index];
            match task.scope().and_then(|scope| self.cloud.turn(&scope, Lane::MachineList, Urgency::Routine)) {
                Some(until) => _ = slice.waiting.insert(task.line(), until.max(now + TimeDelta::seconds(1))),
                None => return slice.todo.remove(index),
            }
        }
    }

    /// Returns the tasks that follow from this one.
    async fn perform(&self, task: &Task) -> Result<Vec<Task>, Error> {
        let finds = match task {
            &Task::Cases { chore, ref after, since } => {
                let after = self.chores.do_page(chore, after, since).await?;
                return Ok(after.map(|after| Task::Cases { chore, after, since }).into_iter().collect());
            }
            Task::ScaleSets { scope } => {
                let sets = self.discovery.list_sets(scope).await?;
                return Ok(sets.into_iter().map(|set| Task::Members { set }).collect());
            }
            Task::Backoffs => {
                self.outbox.send_all_pending().await?;
                self.holds.clear_quotas_with_room().await?;
                Vec::new()
            }
            Task::Reported { after } => {
                let (rechecks, after) = self.chores.promises(after).await?;
                let rechecks = rechecks.into_iter().map(|(listing, promises)| Task::Recheck { listing, promises });
                return Ok(rechecks.chain(after.map(|after| Task::Reported { after })).collect());
            }
            Task::Recheck { listing, promises } => {
                self.discovery.recheck(listing, promises).await.map(|()| Vec::new())?
            }
            Task::Finds { finds } => self.discovery.open_cases(finds).await.map(|()| Vec::new())?,
            Task::Vms { scope } => self.discovery.list_vms(scope).await?,
            Task::Members { set } => self.discovery.list_members(set).await?,
            Task::Nics { scope } => self.discovery.list_nics(scope).await?,
        };
        Ok(finds.chunks(PAGE).map(|finds| Task::Finds { finds: finds.to_vec() }).collect())
    }
}

/// What one invocation has left to do, and what it has met.
struct Slice {
    todo: VecDeque<Task>,
    /// By [`Task::line`]: when its rate limit will have room.
    waiting: BTreeMap<Option<String>, Time>,
    errors: Vec<String>,
}

impl Slice {
    fn note(&mut self, task: Task, result: Result<Vec<Task>, Error>) -> StoreResult<()> {
        match result {
            Ok(following) => following.into_iter().rev().for_each(|task| self.todo.push_front(task)),
            Err(Error::Store(error @ StoreError::Unavailable(_))) => return Err(error),
            // That set's own limit, which may last twenty minutes, says nothing of the next set.
            Err(Error::Cloud(error @ CloudError::Paced { .. })) if matches!(task, Task::Members { .. }) => {
                self.errors.push(error.to_string());
            }
            Err(Error::Cloud(CloudError::Throttled { until } | CloudError::Paced { until })) => {
                self.waiting.insert(task.line(), until);
                self.todo.push_front(task);
            }
            Err(error) => {
                tracing::warn!(%error, "the sweep skipped a task");
                self.errors.push(error.to_string());
            }
        }
        Ok(())
    }
}
