//! A case: everything known about one resource's failure, and what is being done about it.

mod decision;
mod footprint;
mod hint;
mod job;
mod removal;

pub use self::{decision::*, footprint::*, hint::*, job::*, removal::*};

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    azure::{Operation, ResourceId, VmId},
    signal::{Cause, Circumstances, Failure},
    time::{Time, Window},
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum State {
    Open,
    Closed,
    /// A person must act.
    Blocked,
}

impl State {
    pub const ALL: [Self; 3] = [Self::Open, Self::Closed, Self::Blocked];
}

/// Intake writes `inbox` at any time; only the holder of the lease writes `work`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub resource: ResourceId,
    pub state: State,
    /// When it entered that state.
    pub since: Time,
    /// How often its state has changed.
    pub moves: u64,
    pub opened: Time,
    pub events: u64,
    /// Goes up with each finished step. A wake-up of an earlier generation is stale.
    pub generation: u64,
    /// The wake-up whose step ended the last generation.
    pub stepped_by: Option<WakeUp>,
    pub due: Option<Time>,
    pub lease: Option<Lease>,
    /// Hints that no step has seen. While there are any, the case is dirty and cannot close.
    pub inbox: Option<Heard>,
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: String,
    pub until: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub heard: Heard,
    /// When hints last arrived.
    pub heard_at: Option<Time>,
    /// When to read the resource again, if at all.
    pub next_read: Option<Time>,
    /// When that was last tried.
    pub read_tried_at: Option<Time>,
    /// The resource has not been read since hints last arrived.
    pub news_unread: bool,
    /// What the clock said when the case was last planned. An earlier reading shows that a clock has jumped.
    pub planned_at: Option<Time>,
    /// When the VM was last seen running, healthy or failed. Failures until then claim no NIC by name.
    pub vm_seen: Option<Time>,
    /// Young machines that were seen working.
    pub worked: BTreeSet<VmId>,
    /// Since when reads have not shown one of those. A list can miss a machine, so only time makes it forgotten.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unseen: BTreeMap<VmId, Time>,
    /// Machines of which another read would teach nothing, until there is news.
    pub judged: BTreeMap<VmId, Judged>,
    /// The first Flexible member that the last round had no time for. The next begins there, whatever the news.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<ResourceId>,
    pub search: Search,
    pub inquiry: Inquiry,
    pub cause: Option<Cause>,
    /// The keys of backoffs whose signals have not reached every sink.
    pub unsent: BTreeSet<String>,
    /// By key: failures that were signalled without the sizes or the quota's figures, which may still come.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub undetailed: BTreeMap<String, Failure>,
    /// A deployment's newest runs whose parts have been saved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traced: Vec<TracedRun>,
    pub targets: Vec<Target>,
    pub parts: Vec<SavedPart>,
    /// Of each target and part, since nothing can be read of it once it is gone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub footprints: BTreeMap<ResourceId, Footprint>,
    pub operations: BTreeMap<String, Operation>,
    /// The identities of resources already charged to a budget.
    pub charged: BTreeSet<String>,
    /// Resources that wait for a person, with the remedy.
    pub blocked: BTreeMap<ResourceId, Decision>,
    pub trouble: Option<Trouble>,
    /// What the failed machines looked like, so that the sweep can tell whether anything changed.
    pub digest: Option<String>,
    /// The fingerprint of the policy that alone kept something.
    pub kept_by_policy: Option<String>,
    pub decisions: Vec<Decision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Judged {
    Stays,
    /// Unless a member that was to go recovers.
    StaysForMinimum,
    /// Only report mode keeps it, so it does not count towards its scale set's minimum.
    WouldGo,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TracedRun {
    pub correlation: String,
    pub window: Window,
}

/// The search for NICs named for a VM that does not exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// The time of the newest event that it has covered.
    pub done_for: Option<Time>,
    pub found: BTreeSet<ResourceId>,
    /// It relied on a list, which can miss a new NIC, so a later list is checked too.
    pub repeat_at: Option<Time>,
}

/// The search for the cause of failures that left no failed machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inquiry {
    /// `None` until a read has shown them.
    pub circumstances: Option<Circumstances>,
    /// Failures up to this time were explained by a failed machine.
    pub explained_until: Option<Time>,
    /// The cause that the newest of those machines showed.
    pub shown: Option<Cause>,
    /// Whether a full quota could be the cause.
    pub ask_usages: bool,
    /// Failures up to this time have been checked against the usages API.
    pub usages_until: Option<Time>,
    /// Failures up to this time are in the tally, so a repeated event does not count twice.
    pub counted_until: Option<Time>,
    /// The newest writes that were explained, each with its correlation id, so that a deployment does not tell of them again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub explained_writes: Vec<(ResourceId, String)>,
    pub next: Option<Time>,
}

/// Steps in a row that ended in an error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub since: Time,
    pub count: u32,
}

impl Case {
    pub fn new(resource: ResourceId, now: Time) -> Self {
        Self {
            resource,
            state: State::Open,
            since: now,
            moves: 0,
            opened: now,
            events: 0,
            generation: 0,
            stepped_by: None,
            due: None,
            lease: None,
            inbox: None,
            work: Work::default(),
        }
    }

    pub fn id(&self) -> String {
        self.resource.fingerprint()
    }

    pub fn enter(&mut self, state: State, now: Time) {
        if self.state != state {
            self.state = state;
            self.since = now;
            self.moves += 1;
        }
    }

    /// Its work, as if the hints in its inbox had been heard.
    pub fn with_inbox(mut self) -> Work {
        self.work.heard.absorb(self.inbox.unwrap_or_default());
        self.work
    }

    pub fn wake_up(&self, token: String) -> WakeUp {
        WakeUp { case: self.id(), generation: self.generation, token }
    }
}

impl Work {
    /// Two decisions for each instance of the largest scale set.
    const MOST_DECISIONS: usize = 2000;

    /// Adds to the timeline, unless it says the same of that resource already. Returns whether it did.
    pub fn record(&mut self, decision: Decision) -> bool {
        let said = match decision.outcome.is_about_cause() {
            true => self.decisions.iter().any(|earlier| earlier.sentence == decision.sentence),
            false => self
                .last_word(&decision.resource)
                .is_some_and(|it| (it.outcome, it.reason) == (decision.outcome, decision.reason)),
        };
        if said {
            return false;
        }
        self.decisions.push(decision);
        self.decisions.drain(..self.decisions.len().saturating_sub(Self::MOST_DECISIONS));
        true
    }

    /// The latest decision on a resource's cleanup.
    pub fn last_word(&self, resource: &ResourceId) -> Option<&Decision> {
        self.decisions.iter().rev().find(|it| it.resource == *resource && !it.outcome.is_about_cause())
    }

    pub fn target(&self, vm_id: Option<&VmId>) -> Option<&Target> {
        self.targets.iter().find(|target| Some(&target.vm_id) == vm_id)
    }

    /// The target that has this name or number now. A predecessor's is the earlier in the list.
    pub fn target_at(&mut self, id: &ResourceId) -> Option<&mut Target> {
        self.targets.iter_mut().rfind(|target| target.id == *id)
    }

    pub fn part(&self, id: &ResourceId) -> Option<&SavedPart> {
        self.parts.iter().find(|part| part.id == *id)
    }

    pub fn part_mut(&mut self, id: &ResourceId) -> Option<&mut SavedPart> {
        self.parts.iter_mut().find(|part| part.id == *id)
    }

    /// The deletion of a target or of a saved part.
    pub fn deletion_mut(&mut self, id: &ResourceId) -> Option<&mut Deletion> {
        match id.kind().is_machine() {
            true => self.target_at(id).map(|target| &mut target.deletion),
            false => self.part_mut(id).map(|part| &mut part.deletion),
        }
    }

    pub fn deletions(&self) -> impl Iterator<Item = &Deletion> {
        self.targets.iter().map(|target| &target.deletion).chain(self.parts.iter().map(|part| &part.deletion))
    }
}
