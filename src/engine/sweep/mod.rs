//! The sweep: a list of small tasks, saved between invocations, so that none of them runs long.

mod cases;
mod discovery;

use std::{collections::VecDeque, sync::Arc};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use self::cases::PAGE;
pub use self::{cases::Chores, discovery::Discovery};
use super::{
    cloud::PacedCloud,
    control::Control,
    error::Error,
    signals::{Outbox, Tally},
    store::{Jobs, Record, Records},
};
use crate::{
    model::{
        CLOCKS_AGREE_WITHIN, Time,
        id::{ResourceId, ScopePath},
        job::Job,
        policy::Policy,
    },
    ports::{Clock, CloudError, StoreError, StoreResult},
    rules::{
        chores::Chore,
        discovery::{Find, may_have_orphans},
        pace::{Lane, Urgency},
    },
};

const KEY: &str = "sweep";
/// No task starts later than this into an invocation.
const SLICE: TimeDelta = TimeDelta::seconds(15);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    todo: VecDeque<Task>,
    /// Two sweeps at once would be harmless, but wasteful.
    running_until: Option<Time>,
    /// The fingerprint of the policy that closed cases were last compared with, and when.
    policy: Option<String>,
    compared: Option<Time>,
    finished: Option<Time>,
}

impl Record for Progress {
    const REMEMBERED: bool = true;
}

impl Progress {
    /// A claim that reaches further than any slice was made by a wrong clock.
    fn is_running(&self, now: Time) -> bool {
        self.running_until.is_some_and(|until| now < until && until - now <= SLICE * 2 + CLOCKS_AGREE_WITHIN)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "task", rename_all = "camelCase")]
enum Task {
    Cases { chore: Chore, after: String, since: Option<Time> },
    Outboxes,
    Vms { scope: ScopePath },
    ScaleSets { scope: ScopePath },
    Members { set: ResourceId },
    Nics { scope: ScopePath },
    Finds { finds: Vec<Find> },
}

impl Task {
    fn subscription(&self) -> Option<&str> {
        match self {
            Self::Vms { scope } | Self::ScaleSets { scope } | Self::Nics { scope } => Some(scope.subscription()),
            Self::Members { set } => Some(set.subscription()),
            Self::Cases { .. } | Self::Outboxes | Self::Finds { .. } => None,
        }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Swept {
    /// If not, the rest follows through the work queue, or another sweep is running.
    pub finished: bool,
    /// What could not be read. The next sweep tries again.
    pub errors: Vec<String>,
}

pub struct Sweeper {
    pub(super) chores: Chores,
    pub(super) discovery: Discovery,
    pub(super) outbox: Arc<Outbox>,
    pub(super) tally: Arc<Tally>,
    pub(super) records: Arc<Records>,
    pub(super) jobs: Arc<Jobs>,
    pub(super) control: Arc<Control>,
    pub(super) cloud: Arc<PacedCloud>,
    pub(super) policy: Arc<Policy>,
    pub(super) clock: Arc<dyn Clock>,
}

impl Sweeper {
    /// Starts a sweep, or carries on with an unfinished one after doing the chores again.
    pub async fn sweep(&self) -> StoreResult<Swept> {
        self.run_slice(|progress| self.add_tasks(progress)).await
    }

    pub(super) async fn carry_on(&self) -> StoreResult<Swept> {
        self.run_slice(|_| {}).await
    }

    pub async fn last_finished(&self) -> StoreResult<Option<Time>> {
        Ok(self.records.get::<Progress>(KEY).await?.and_then(|stored| stored.record.finished))
    }

    /// Lifts the pause, and wakes what waited.
    pub async fn resume(&self) -> StoreResult<()> {
        self.control.set_paused(false).await?;
        let mut after = Some(String::new());
        while let Some(position) = after {
            after = self.chores.do_page(Chore::WakeAll, &position, None).await?;
        }
        Ok(())
    }

    fn add_tasks(&self, progress: &mut Progress) {
        if progress.todo.is_empty() {
            progress.todo = self.policy.outermost_paths().into_iter().flat_map(|path| self.lists_of(path)).collect();
        }
        let (policy, now) = (self.policy.fingerprint(), self.clock.now());
        let compared = progress.compared.filter(|_| progress.policy.as_ref() == Some(&policy));
        progress.policy = Some(policy);
        progress.compared = Some(now);
        let task_of =
            |chore: Chore| Task::Cases { chore, after: String::new(), since: chore.only_after(compared, now) };
        for task in Chore::OF_A_SWEEP.map(task_of).into_iter().chain([Task::Outboxes]).rev() {
            if !progress.todo.contains(&task) {
                progress.todo.push_front(task);
            }
        }
    }

    fn lists_of(&self, path: &ScopePath) -> Vec<Task> {
        let nics = may_have_orphans(path, &self.policy).then(|| Task::Nics { scope: path.clone() });
        [Task::Vms { scope: path.clone() }, Task::ScaleSets { scope: path.clone() }].into_iter().chain(nics).collect()
    }

    async fn run_slice(&self, prepare: impl Fn(&mut Progress)) -> StoreResult<Swept> {
        let claim = |progress: &mut Option<Progress>| {
            let now = self.clock.now();
            let progress = Some(progress.get_or_insert_default()).filter(|progress| !progress.is_running(now))?;
            prepare(progress);
            progress.running_until = Some(now + SLICE * 2);
            Some(progress.todo.clone())
        };
        let Some(mut todo) = self.records.update(KEY, claim).await? else { return Ok(Swept::default()) };
        self.control.refresh(TimeDelta::zero()).await?;
        self.tally.save_if_due().await;
        let mut errors = Vec::new();
        let resume_at = self.work_off(&mut todo, &mut errors).await?;
        let save = |progress: &mut Option<Progress>| {
            let progress = progress.get_or_insert_default();
            progress.todo.clone_from(&todo);
            progress.running_until = None;
            if todo.is_empty() {
                progress.finished = Some(self.clock.now());
            }
        };
        self.records.update(KEY, save).await?;
        if !todo.is_empty() {
            self.jobs.enqueue(&Job::Sweep, resume_at).await?;
        }
        Ok(Swept { finished: todo.is_empty(), errors })
    }

    /// Does tasks until the slice is over or Azure's limits are reached, and says when to go on.
    async fn work_off(&self, todo: &mut VecDeque<Task>, errors: &mut Vec<String>) -> StoreResult<Time> {
        let began = self.clock.now();
        while let Some(task) = todo.front().filter(|_| (self.clock.now() - began).abs() < SLICE) {
            if let Some(until) = task.subscription().and_then(|it| self.cloud.turn(it, Lane::Read, Urgency::Routine)) {
                return Ok(until);
            }
            let following = match self.perform(task).await {
                Ok(following) => following,
                Err(Error::Cloud(CloudError::Throttled { until })) => return Ok(until),
                Err(Error::Store(error @ StoreError::Unavailable(_))) => return Err(error),
                Err(error) => {
                    tracing::warn!(%error, "the sweep skipped a task");
                    errors.push(error.to_string());
                    Vec::new()
                }
            };
            todo.pop_front();
            following.into_iter().rev().for_each(|task| todo.push_front(task));
        }
        Ok(self.clock.now())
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
            Task::Outboxes => self.outbox.send_all_pending().await.map(|()| Vec::new())?,
            Task::Finds { finds } => self.discovery.open_cases(finds).await.map(|()| Vec::new())?,
            Task::Vms { scope } => self.discovery.list_vms(scope).await?,
            Task::Members { set } => self.discovery.list_members(set).await?,
            Task::Nics { scope } => self.discovery.list_nics(scope).await?,
        };
        Ok(finds.chunks(PAGE).map(|finds| Task::Finds { finds: finds.to_vec() }).collect())
    }
}
