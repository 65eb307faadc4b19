//! What events tell us. A hint names a resource to look at; nothing in it permits a delete.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{saved_part::SavedPart, target::Target};
use crate::model::{
    azure::{Kind, Operation, ResourceId},
    signal::{Cause, Circumstances, Diagnosis, Fault},
    time::{Time, Window, earliest, latest},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Hint {
    pub resource: ResourceId,
    pub news: News,
    pub at: Time,
    pub correlation: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum News {
    /// A creation or an update failed; events cannot tell which.
    WriteFailed,
    /// A delete or an eviction cut a write short, which says nothing of the next request.
    WriteCancelled,
    /// A start, restart or redeploy failed.
    StartFailed,
    /// A machine is said to be in a failed state.
    SeenFailed,
    /// A template was refused before any run.
    ValidationFailed,
    /// A write of one of a machine's extensions failed, which says nothing of the machine's own creation.
    ExtensionFailed,
    Written,
    Deleted,
}

/// Any number of hints for one case, folded into bounded space. Order and repeats make no difference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Heard {
    pub first_failure: Option<Time>,
    pub last_failure: Option<Time>,
    /// Each is by the machine or scale set that the event named.
    pub write_failures: BTreeMap<ResourceId, BTreeSet<Time>>,
    pub start_failures: BTreeMap<ResourceId, Time>,
    pub written: Option<Time>,
    pub deleted: Option<Time>,
    /// The identity of a NIC that the sweep has seen unattached for long enough.
    pub orphan: Option<String>,
    /// The newest failures whose cause is not known yet.
    pub unexplained: Vec<Unexplained>,
    /// The newest causes that deployments have given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub told: Vec<Told>,
    /// The newest failed writes, each with its correlation id.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub runs: BTreeSet<(Time, Option<String>)>,
    /// The newest failure that the creator has reported itself, and that was signalled then. It proves nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported: Option<(Time, Fault)>,
    /// For a Flexible set: the cause that a member's own case has signalled, and up to when that explains events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown: Option<(Time, Cause)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nominated: Option<Nominated>,
    /// Parts that another case decides from now on, each with that case's resource.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub taken: BTreeMap<ResourceId, ResourceId>,
}

/// What another case asks this one to decide.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nominated {
    pub parts: Vec<SavedPart>,
    /// The rest is a Flexible member's work in flight, from its set's case of version 4 or earlier.
    pub targets: Vec<Target>,
    pub operations: BTreeMap<String, Operation>,
    pub set: Option<ResourceId>,
}

impl Nominated {
    /// A VM has a handful, however often its deployment is run. Forgetting one can only keep more.
    const MOST_PARTS: usize = 256;

    pub fn add(&mut self, other: Self) {
        self.parts.extend(other.parts);
        self.parts.drain(..self.parts.len().saturating_sub(Self::MOST_PARTS));
        self.targets.extend(other.targets);
        self.operations.extend(other.operations);
        self.set = other.set.or(self.set.take());
    }
}

/// A failed write with its cause, as the deployment that made the write has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Told {
    pub resource: ResourceId,
    pub correlation: String,
    pub at: Time,
    pub diagnosis: Diagnosis,
    /// For a VM: what its NIC shows.
    pub circumstances: Option<Circumstances>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<ToldRun>,
}

/// What a failed run shows of a VM's parts. A later run under its name leaves no trace of that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToldRun {
    pub window: Window,
    /// Those that something else of the run depends on.
    pub needed: Vec<ResourceId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unexplained {
    pub resource: ResourceId,
    pub correlation: Option<String>,
    pub at: Time,
    pub start: bool,
    /// It was a write to a resource that existed before, or to an extension of a VM that is no longer young.
    pub update: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub extension: bool,
    /// What a VM's creation asked for, if that was read before or after its creator deleted the VM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<Box<Circumstances>>,
}

impl Unexplained {
    pub fn of_write(resource: ResourceId, correlation: Option<String>, at: Time) -> Self {
        Self { resource, correlation, at, start: false, update: false, extension: false, asked: None }
    }

    /// Whether both are the same event, whatever has been learned of it.
    pub fn is(&self, other: &Self) -> bool {
        (&self.resource, &self.correlation, self.at, self.start)
            == (&other.resource, &other.correlation, other.at, other.start)
    }
}

impl Heard {
    /// A storm on one resource has few distinct causes, so its newest failures speak for the rest.
    const MOST_UNEXPLAINED: usize = 32;
    /// How many failed writes of one resource are kept, and of how many resources: the largest scale set's.
    const MOST_WRITES: usize = 64;
    const MOST_WRITTEN: usize = 1001;

    pub fn absorb(&mut self, other: Self) {
        self.first_failure = earliest(self.first_failure, other.first_failure);
        self.last_failure = latest(self.last_failure, other.last_failure);
        self.written = latest(self.written, other.written);
        self.deleted = latest(self.deleted, other.deleted);
        self.reported = self.reported.max(other.reported);
        self.shown = self.shown.take().into_iter().chain(other.shown).max_by_key(|(until, _)| *until);
        self.taken.extend(other.taken);
        if let Some(nominated) = other.nominated {
            self.nominated.get_or_insert_default().add(nominated);
        }
        self.absorb_write_failures(other.write_failures);
        self.orphan = other.orphan.or(self.orphan.take());
        for (resource, at) in other.start_failures {
            self.start_failures.entry(resource).and_modify(|known| *known = at.max(*known)).or_insert(at);
        }
        for failure in other.unexplained {
            if !self.unexplained.iter().any(|known| known.is(&failure)) {
                self.unexplained.push(failure);
            }
        }
        self.unexplained.sort_by_key(|failure| std::cmp::Reverse(failure.at));
        self.unexplained.truncate(Self::MOST_UNEXPLAINED);
        for mut told in other.told {
            let is_the_same =
                |known: &mut Told| known.resource == told.resource && known.correlation == told.correlation;
            // The log can tell of a failure again, and knows nothing of its run.
            let earlier = self.told.extract_if(.., is_the_same).last();
            told.run = told.run.or(earlier.and_then(|earlier| earlier.run));
            self.told.push(told);
        }
        self.told.sort_by_key(|told| std::cmp::Reverse(told.at));
        self.told.truncate(Self::MOST_UNEXPLAINED);
        self.runs.extend(other.runs);
        while self.runs.len() > Self::MOST_UNEXPLAINED {
            self.runs.pop_first();
        }
    }

    /// Forgetting a failed write can only keep more.
    fn absorb_write_failures(&mut self, failures: BTreeMap<ResourceId, BTreeSet<Time>>) {
        for (resource, times) in failures {
            let known = self.write_failures.entry(resource).or_default();
            known.extend(times);
            while known.len() > Self::MOST_WRITES {
                known.pop_first();
            }
        }
        while self.write_failures.len() > Self::MOST_WRITTEN {
            let oldest = self.write_failures.iter().min_by_key(|(_, times)| times.last().copied());
            let Some((resource, _)) = oldest else { break };
            self.write_failures.remove(&resource.clone());
        }
    }

    /// Takes an event that is dated in the future to be of `now`, so that it cannot put off a grace for ever.
    pub fn clamp_to(&mut self, now: Time) {
        let single = [&mut self.first_failure, &mut self.last_failure, &mut self.written, &mut self.deleted];
        let unexplained = self.unexplained.iter_mut().map(|failure| &mut failure.at);
        for at in single.into_iter().flatten().chain(unexplained).chain(self.start_failures.values_mut()) {
            *at = now.min(*at);
        }
    }
}

impl From<Hint> for Heard {
    fn from(Hint { resource, news, at, correlation }: Hint) -> Self {
        let (none, when) = (Self::default(), Some(at));
        let write = Unexplained::of_write(resource.clone(), correlation.clone(), at);
        match news {
            News::WriteFailed if resource.kind() == Kind::Deployment => {
                Self { unexplained: vec![write], runs: [(at, correlation)].into(), ..none }
            }
            News::ValidationFailed => Self { unexplained: vec![write], ..none },
            News::ExtensionFailed if resource.kind() == Kind::Vm => {
                Self { unexplained: vec![Unexplained { extension: true, ..write }], ..none }
            }
            News::ExtensionFailed => none,
            News::WriteFailed => Self {
                first_failure: when,
                last_failure: when,
                unexplained: vec![write],
                write_failures: [(resource, [at].into())].into(),
                runs: [(at, correlation)].into(),
                ..none
            },
            News::StartFailed => Self {
                unexplained: vec![Unexplained { start: true, ..write }],
                start_failures: [(resource, at)].into(),
                ..none
            },
            News::SeenFailed | News::WriteCancelled => Self { first_failure: when, last_failure: when, ..none },
            News::Written => Self { written: when, ..none },
            News::Deleted => Self { deleted: when, ..none },
        }
    }
}

impl From<Told> for Heard {
    /// It stands in for the write's own event too, which may be lost.
    fn from(told: Told) -> Self {
        let (resource, correlation) = (told.resource.clone(), Some(told.correlation.clone()));
        let event = Self::from(Hint { resource, news: News::WriteFailed, at: told.at, correlation });
        Self { told: vec![told], ..event }
    }
}
