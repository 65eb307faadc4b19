//! What a case remembers from one step to the next.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    decision::Decision, deletion::Deletion, hint::Heard, ledger::Removal, saved_part::SavedPart, target::Target,
};
use crate::model::{
    azure::{Operation, ResourceId, VmId},
    signal::{Cause, Circumstances, Failure},
    time::Time,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub heard: Heard,
    pub schedule: Schedule,
    pub signalling: Signalling,
    /// Only a VM's case has this.
    pub vm: VmRecord,
    /// Only a deployment's case has these: the correlation ids of its newest runs whose parts have been nominated.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traced: Vec<String>,
    /// For a deployment or a Flexible set: the ids of the cases that it last handed machines to. They are for people.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub related: BTreeSet<String>,
    /// Young machines that were seen working.
    pub worked: BTreeSet<VmId>,
    /// Since when reads have not shown one of those. A list can miss a machine, so only time makes it forgotten.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unseen: BTreeMap<VmId, Time>,
    pub targets: Vec<Target>,
    pub parts: Vec<SavedPart>,
    pub operations: BTreeMap<String, Operation>,
    /// Instances that were told to wait, and are owed a last word even if they recover.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub undecided: BTreeSet<ResourceId>,
    /// Resources that wait for a person, with the remedy.
    pub blocked: BTreeMap<ResourceId, Decision>,
    /// Resources that only report mode keeps.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub promises: BTreeMap<ResourceId, Promise>,
    /// What the ledger has yet to be told. It is told before the case is saved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<Removal>,
    /// The timeline. It is for people, and no decision rests on it.
    pub decisions: Vec<Decision>,
}

/// When the case's own resource is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    /// When hints last arrived.
    pub heard_at: Option<Time>,
    pub next_read: Option<Time>,
    pub read_tried_at: Option<Time>,
    /// The resource has not been read since hints last arrived.
    pub news_unread: bool,
    /// What the clock said during the last step. An earlier reading shows that a clock has jumped.
    pub planned_at: Option<Time>,
    pub trouble: Option<Trouble>,
    /// What the resource looked like, so that the sweep can tell whether it has changed.
    pub digest: Option<String>,
    /// The fingerprint of the policy of the last step.
    pub policy: Option<String>,
    /// Another policy might have decided otherwise.
    pub rests_on_policy: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Signalling {
    pub inquiry: Inquiry,
    pub cause: Option<Cause>,
    /// For people, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<RecentFailure>,
    /// The keys of backoffs whose signals have not reached every sink.
    pub unsent: BTreeSet<String>,
    /// By key: failures that were signalled without the sizes or the quota's figures, which may still come.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub undetailed: BTreeMap<String, Failure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VmRecord {
    /// When it was last seen running, healthy, failed or rid of a NIC. Failures until then claim no NIC by name.
    pub seen: Option<Time>,
    pub search: NicSearch,
    /// For a Flexible member: its scale set, and a digest of what that set meant for the last ruling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set: Option<ResourceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub billed: Option<Billed>,
}

/// A VM that has failed, is running all the same, and stays.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Billed {
    /// When it will have been so for an hour.
    pub due: Time,
    /// When a read after that first showed it still so.
    pub confirmed: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecentFailure {
    pub at: Time,
    pub resource: String,
    pub code: String,
    /// `None` if no event has told of it.
    pub correlation: Option<String>,
}

/// Report mode's word that something would be deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    pub since: Time,
    /// How the resource looked. The sweep has it judged again if a list shows it otherwise, or once `until` is past.
    pub mark: String,
    pub until: Time,
}

/// The search for NICs named for a VM that does not exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NicSearch {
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

impl Work {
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

    /// Whether it is a target or a saved part.
    pub fn has(&self, id: &ResourceId) -> bool {
        self.targets.iter().any(|target| target.id == *id) || self.part(id).is_some()
    }

    pub fn part(&self, id: &ResourceId) -> Option<&SavedPart> {
        self.parts.iter().find(|part| part.id == *id)
    }

    pub fn part_mut(&mut self, id: &ResourceId) -> Option<&mut SavedPart> {
        self.parts.iter_mut().find(|part| part.id == *id)
    }

    /// The deletion of a target or of a saved part.
    pub fn deletion(&self, id: &ResourceId) -> Option<&Deletion> {
        let of_a_target = self.targets.iter().rfind(|target| target.id == *id).map(|target| &target.deletion);
        of_a_target.or_else(|| Some(&self.part(id)?.deletion))
    }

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
