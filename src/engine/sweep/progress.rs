//! What a sweep has left to do, as it is stored between invocations.

use std::collections::{BTreeSet, VecDeque};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::pruner::Pass;
use crate::{
    engine::store::{Record, migrations},
    model::{
        azure::{ResourceId, ScopePath},
        policy::Policy,
        time::{CLOCKS_AGREE_WITHIN, Time},
    },
    rules::{
        chores::Chore,
        discovery::{Find, may_have_orphans},
        promises::{Listing, Recheck},
    },
};

pub const KEY: &str = "sweep";
/// No task starts later than this into an invocation.
pub const SLICE: TimeDelta = TimeDelta::seconds(15);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub(super) todo: VecDeque<Task>,
    /// Two sweeps at once would be harmless, but wasteful.
    pub(super) running_until: Option<Time>,
    /// The fingerprint of the policy that closed cases were last compared with, and when: as the last sweep began.
    policy: Option<String>,
    pub(super) compared: Option<Time>,
    pub(super) finished: Option<Time>,
    pub(super) pruning: Pass,
    /// Of the one pass that indexes an earlier release's cases, and carries what they removed into the ledger.
    pub(super) indexing: Pass,
}

impl Record for Progress {
    const VERSION: u64 = 2;
    const REMEMBERED: bool = true;

    fn migrate(_version: u64, json: &str) -> serde_json::Result<Self> {
        serde_json::from_value(migrations::sweep(serde_json::from_str(json)?))
    }
}

impl Progress {
    /// A claim that reaches further than any slice was made by a wrong clock.
    pub(super) fn is_running(&self, now: Time) -> bool {
        self.running_until.is_some_and(|until| now < until && until - now <= SLICE * 2 + CLOCKS_AGREE_WITHIN)
    }

    /// Adds the chores, and the lists of each subscription that has none left from the last sweep.
    pub(super) fn add_tasks(&mut self, policy: &Policy, now: Time) {
        let unfinished: BTreeSet<_> = self.todo.iter().map(Task::line).collect();
        let lists = policy.outermost_paths().into_iter().flat_map(|path| lists_of(path, policy));
        self.todo.extend(lists.filter(|task| !unfinished.contains(&task.line())));

        let fingerprint = policy.fingerprint();
        let compared = self.compared.filter(|_| self.policy.as_ref() == Some(&fingerprint));
        self.policy = Some(fingerprint);
        self.compared = Some(now);
        let task_of =
            |chore: Chore| Task::Cases { chore, after: String::new(), since: chore.only_after(compared, now) };
        for task in Chore::OF_A_SWEEP
            .map(task_of)
            .into_iter()
            .chain([Task::Backoffs, Task::Reported { after: String::new() }])
            .rev()
        {
            if !self.todo.contains(&task) {
                self.todo.push_front(task);
            }
        }
    }
}

fn lists_of(path: &ScopePath, policy: &Policy) -> Vec<Task> {
    let nics = may_have_orphans(path, policy).then(|| Task::Nics { scope: path.clone() });
    [Task::Vms { scope: path.clone() }, Task::ScaleSets { scope: path.clone() }].into_iter().chain(nics).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "task", rename_all = "camelCase")]
pub(super) enum Task {
    Cases {
        chore: Chore,
        after: String,
        since: Option<Time>,
    },
    /// Sends what is pending, and ends the backoffs of quotas that have room again.
    Backoffs,
    Vms {
        scope: ScopePath,
    },
    ScaleSets {
        scope: ScopePath,
    },
    Members {
        set: ResourceId,
    },
    Nics {
        scope: ScopePath,
    },
    Finds {
        finds: Vec<Find>,
    },
    /// Reads a page of the cases that have something which only report mode keeps.
    Reported {
        after: String,
    },
    Recheck {
        listing: Listing,
        promises: Vec<Recheck>,
    },
}

impl Task {
    /// Where it makes calls to Azure, if it does.
    pub fn scope(&self) -> Option<ScopePath> {
        match self {
            Self::Vms { scope } | Self::ScaleSets { scope } | Self::Nics { scope } => Some(scope.clone()),
            Self::Members { set } => Some(set.group_path()),
            Self::Recheck { listing, .. } => Some(listing.scope()),
            Self::Cases { .. } | Self::Backoffs | Self::Finds { .. } | Self::Reported { .. } => None,
        }
    }

    /// The tasks of one line are done one after another. Each subscription has a line, and so has the store.
    pub fn line(&self) -> Option<String> {
        self.scope().map(|scope| scope.subscription().to_owned())
    }
}
