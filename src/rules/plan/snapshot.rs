//! What a step has read so far. Asking for anything else halts the task with a [`Need`] for it.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    model::{
        azure::{
            Activity, CloudError, CloudResult, Fetched, Group, InstanceNic, Machine, Nics, NodePool, Operation, Part,
            Polled, ReadTime, ResourceId, Run, RunWrite, ScaleSet, ScopePath, Size, Usage,
        },
        pool::{Rejections, Roster},
        signal::{Backoff, Logged},
        time::Time,
    },
    rules::pace::Lane,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// A VM or a Uniform instance, with its instance view.
    Machine(ResourceId),
    /// A Flexible member's instance protection.
    Protection {
        set: ResourceId,
        member: ResourceId,
    },
    ScaleSet(ResourceId),
    Members(Box<ScaleSet>),
    /// The members once more, to count them just before a delete.
    Recount(Box<ScaleSet>),
    /// Those of a Uniform set, or of one instance.
    InstanceNics(ResourceId),
    Part(ResourceId),
    Run(ResourceId),
    RunWrites(ResourceId),
    /// The node pool of this name, in the AKS cluster that manages the group.
    NodePool(ScopePath, String),
    Poll {
        subscription: String,
        operation: Operation,
    },

    // These are shared with other cases, and so may be some seconds old.
    Group(ScopePath),
    Runs(ScopePath),
    Nics(ScopePath),
    Ages(ScopePath),
    Log(ScopePath),
    /// All that the log has on a group's machines between two times.
    Activity(ScopePath, Time, Time),
    Usages(Place),
    Sizes(Place),

    // These call no API of Azure's.
    /// The group's NICs, if this process has a list of them already, however old.
    NicsAtHand(ScopePath),
    Roster(ResourceId),
    Rejections(ScopePath),
    Backoffs,
    /// Whether the pace lets a call in this lane start now, for this resource.
    Turn(ResourceId, Lane),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub subscription: String,
    pub location: String,
}

pub type Shared<T> = Arc<Fetched<T>>;

/// The answer to the [`Need`] of the same name. `None` is a 404, except where a comment says otherwise.
#[derive(Clone)]
pub enum Answer {
    Machine(Option<Box<Machine>>),
    Protection(Option<bool>),
    ScaleSet(Option<Box<ScaleSet>>),
    Members(Arc<Vec<Machine>>),
    InstanceNics(Arc<Vec<InstanceNic>>),
    Group(Shared<Option<Group>>),
    Runs(Shared<Vec<Run>>),
    Part(Option<Box<Part>>),
    Run(Option<Arc<Run>>),
    RunWrites(Arc<Vec<RunWrite>>),
    /// `None` also if the group names no cluster.
    NodePool(Option<Arc<NodePool>>),
    Poll(Polled),
    Nics(Shared<Nics>),
    Ages(Shared<BTreeMap<ResourceId, Time>>),
    /// `None` if there is no such list.
    NicsAtHand(Option<Shared<Nics>>),
    Log(Shared<Vec<Logged>>),
    Activity(Shared<Vec<Activity>>),
    Usages(Shared<Vec<Usage>>),
    Sizes(Shared<Vec<Size>>),
    Roster(Option<Roster>),
    Rejections(Option<Rejections>),
    Backoffs(Vec<Backoff>),
    /// `None` to go ahead, or when to come back.
    Turn(Option<Time>),
    Failed(CloudError),
}

/// Why a task cannot finish.
pub enum Halt {
    Read(Vec<Need>),
    Failed(CloudError),
}

pub type Known<T> = Result<T, Halt>;

/// Every one of some facts, so that all that are missing are read side by side.
pub fn all<T>(facts: impl IntoIterator<Item = Known<T>>) -> Known<Vec<T>> {
    let (mut known, mut needs, mut failure) = (Vec::new(), Vec::new(), None);
    for fact in facts {
        match fact {
            Ok(fact) => known.push(fact),
            Err(Halt::Read(more)) => needs.extend(more),
            Err(Halt::Failed(error)) => failure = failure.or(Some(error)),
        }
    }
    match failure {
        _ if !needs.is_empty() => Err(Halt::Read(needs)),
        Some(error) => Err(Halt::Failed(error)),
        None => Ok(known),
    }
}

/// As [`all`], for two facts of different types.
pub fn both<A, B>(one: Known<A>, other: Known<B>) -> Known<(A, B)> {
    match (one, other) {
        (Err(Halt::Read(needs)), Err(Halt::Read(more))) => Err(Halt::Read([needs, more].concat())),
        (_, Err(Halt::Read(needs))) => Err(Halt::Read(needs)),
        (one, other) => Ok((one?, other?)),
    }
}

/// Waits for a read to end, and leaves its failure to the caller.
pub fn tried<T>(fact: Known<T>) -> Known<CloudResult<T>> {
    match fact {
        Ok(fact) => Ok(Ok(fact)),
        Err(Halt::Failed(error)) => Ok(Err(error)),
        Err(halt @ Halt::Read(_)) => Err(halt),
    }
}

#[derive(Default)]
pub struct Snapshot {
    answers: Vec<(Need, Answer, ReadTime)>,
    /// Each with when it was asked for.
    under_way: Vec<(Need, Time)>,
}

/// The content of the answer to a need, which has the same variant name.
macro_rules! known {
    ($snapshot:expr, $need:expr, $variant:path) => {
        match $snapshot.answer($need)? {
            $variant(content) => Ok(content.clone()),
            _ => Err(Halt::Failed(CloudError::Unavailable("a read got another's answer".into()))),
        }
    };
}

impl Snapshot {
    /// Returns those of `needs` that are not under way yet, and takes them to be from now on.
    pub fn ask(&mut self, needs: Vec<Need>, now: Time) -> Vec<Need> {
        let mut new = Vec::new();
        for need in needs {
            if self.under_way.iter().all(|(other, _)| *other != need) {
                self.under_way.push((need.clone(), now));
                new.push(need);
            }
        }
        new
    }

    pub fn add(&mut self, need: &Need, answer: Answer, now: Time) {
        let asked = self.under_way.iter().find(|(other, _)| other == need).map_or(now, |(_, asked)| *asked);
        self.under_way.retain(|(other, _)| other != need);
        self.answers.push((need.clone(), answer, ReadTime { asked: asked.min(now), answered: now }));
    }

    /// Has the next question about a resource read it afresh. For a scale set, that is its list of members.
    pub fn forget(&mut self, id: &ResourceId) {
        self.answers.retain(|(need, ..)| match need {
            Need::Machine(other) | Need::Part(other) => other != id,
            Need::Members(set) => set.id != *id,
            _ => true,
        });
    }

    /// As [`Self::forget_before`], for these machines, parts and deployments alone.
    pub fn forget_older(&mut self, ids: &[&ResourceId], time: Time) {
        self.answers.retain(|(need, _, read)| match need {
            Need::Machine(id) | Need::Part(id) | Need::Run(id) => read.asked >= time || !ids.contains(&id),
            _ => true,
        });
    }

    /// Forgets each read of a single resource or a roster that was asked for before `time`. An answer can be as old
    /// as its question.
    pub fn forget_before(&mut self, time: Time) {
        self.answers.retain(|(need, _, read)| match need {
            Need::Machine(_) | Need::Protection { .. } | Need::ScaleSet(_) | Need::Part(_) | Need::Roster(_) => {
                read.asked >= time
            }
            Need::Run(_) | Need::NodePool(..) => read.asked >= time,
            // These can take long, and would never be young enough by their question.
            Need::Recount(_) | Need::Group(_) | Need::Runs(_) => read.answered >= time,
            _ => true,
        });
    }

    /// When a machine or a deployment was last read, whether or not it exists.
    pub fn answered(&self, id: &ResourceId) -> Option<Time> {
        let is_of_it = |need: &Need| matches!(need, Need::Machine(other) | Need::Run(other) if other == id);
        self.answers.iter().rfind(|(need, ..)| is_of_it(need)).map(|(.., read)| read.answered)
    }

    pub fn machine(&self, id: &ResourceId) -> Known<Option<Machine>> {
        known!(self, Need::Machine(id.clone()), Answer::Machine).map(|machine| machine.map(|boxed| *boxed))
    }

    pub fn protection(&self, set: &ResourceId, member: &ResourceId) -> Known<Option<bool>> {
        known!(self, Need::Protection { set: set.clone(), member: member.clone() }, Answer::Protection)
    }

    pub fn scale_set(&self, id: &ResourceId) -> Known<Option<ScaleSet>> {
        known!(self, Need::ScaleSet(id.clone()), Answer::ScaleSet).map(|set| set.map(|boxed| *boxed))
    }

    pub fn members(&self, set: &ScaleSet) -> Known<Arc<Vec<Machine>>> {
        known!(self, Need::Members(Box::new(set.clone())), Answer::Members)
    }

    pub fn recount(&self, set: &ScaleSet) -> Known<Arc<Vec<Machine>>> {
        known!(self, Need::Recount(Box::new(set.clone())), Answer::Members)
    }

    /// With when they were asked for.
    pub fn instance_nics(&self, of: &ResourceId) -> Known<(Arc<Vec<InstanceNic>>, Time)> {
        let need = Need::InstanceNics(of.clone());
        let asked = self.answers.iter().rfind(|(other, ..)| *other == need).map(|(.., read)| read.asked);
        Ok((known!(self, need, Answer::InstanceNics)?, asked.unwrap_or_default()))
    }

    pub fn group(&self, group: ScopePath) -> Known<Shared<Option<Group>>> {
        known!(self, Need::Group(group), Answer::Group)
    }

    pub fn runs(&self, group: ScopePath) -> Known<Shared<Vec<Run>>> {
        known!(self, Need::Runs(group), Answer::Runs)
    }

    pub fn part(&self, id: &ResourceId) -> Known<Option<Part>> {
        known!(self, Need::Part(id.clone()), Answer::Part).map(|part| part.map(|boxed| *boxed))
    }

    pub fn run(&self, deployment: &ResourceId) -> Known<Option<Arc<Run>>> {
        known!(self, Need::Run(deployment.clone()), Answer::Run)
    }

    pub fn run_writes(&self, deployment: &ResourceId) -> Known<Arc<Vec<RunWrite>>> {
        known!(self, Need::RunWrites(deployment.clone()), Answer::RunWrites)
    }

    pub fn node_pool(&self, group: ScopePath, name: &str) -> Known<Option<Arc<NodePool>>> {
        known!(self, Need::NodePool(group, name.to_owned()), Answer::NodePool)
    }

    pub fn activity(&self, group: ScopePath, from: Time, to: Time) -> Known<Shared<Vec<Activity>>> {
        known!(self, Need::Activity(group, from, to), Answer::Activity)
    }

    pub fn rejections(&self, group: ScopePath) -> Known<Option<Rejections>> {
        known!(self, Need::Rejections(group), Answer::Rejections)
    }

    pub fn poll(&self, subscription: &str, operation: &Operation) -> Known<Polled> {
        let operation = Operation { not_before: None, ..operation.clone() };
        known!(self, Need::Poll { subscription: subscription.to_owned(), operation }, Answer::Poll)
    }

    pub fn nics(&self, group: ScopePath) -> Known<Shared<Nics>> {
        known!(self, Need::Nics(group), Answer::Nics)
    }

    pub fn nics_at_hand(&self, group: ScopePath) -> Known<Option<Shared<Nics>>> {
        known!(self, Need::NicsAtHand(group), Answer::NicsAtHand)
    }

    pub fn ages(&self, group: ScopePath) -> Known<Shared<BTreeMap<ResourceId, Time>>> {
        known!(self, Need::Ages(group), Answer::Ages)
    }

    pub fn log(&self, group: ScopePath) -> Known<Shared<Vec<Logged>>> {
        known!(self, Need::Log(group), Answer::Log)
    }

    pub fn usages(&self, subscription: &str, location: &str) -> Known<Shared<Vec<Usage>>> {
        known!(self, Need::Usages(place(subscription, location)), Answer::Usages)
    }

    /// The sizes of a location as far as known: without them a signal holds less, but still goes.
    pub fn sizes(&self, subscription: &str, location: Option<&str>) -> Known<Shared<Vec<Size>>> {
        let none = || Arc::new(Fetched { at: Time::UNIX_EPOCH, value: Vec::new() });
        let Some(location) = location else { return Ok(none()) };
        let read = || known!(self, Need::Sizes(place(subscription, location)), Answer::Sizes);
        Ok(tried(read())?.unwrap_or_else(|_| none()))
    }

    /// Whether this step asked in vain for a location's sizes or usages, and a later one may get them.
    pub fn lacks_detail(&self, subscription: &str, location: &str) -> bool {
        let place = place(subscription, location);
        [Need::Sizes(place.clone()), Need::Usages(place)].into_iter().any(|need| {
            matches!(self.answer(need), Err(Halt::Failed(error)) if !matches!(error, CloudError::Refused { .. }))
        })
    }

    pub fn roster(&self, set: &ResourceId) -> Known<Option<Roster>> {
        known!(self, Need::Roster(set.clone()), Answer::Roster)
    }

    pub fn backoffs(&self) -> Known<Vec<Backoff>> {
        known!(self, Need::Backoffs, Answer::Backoffs)
    }

    pub fn turn(&self, id: &ResourceId, lane: Lane) -> Known<Option<Time>> {
        known!(self, Need::Turn(id.clone(), lane), Answer::Turn)
    }

    fn answer(&self, need: Need) -> Known<&Answer> {
        match self.answers.iter().rfind(|(other, ..)| *other == need) {
            None => Err(Halt::Read(vec![need])),
            Some((_, Answer::Failed(error), _)) => Err(Halt::Failed(error.clone())),
            Some((_, answer, _)) => Ok(answer),
        }
    }
}

fn place(subscription: &str, location: &str) -> Place {
    Place { subscription: subscription.to_owned(), location: location.to_owned() }
}
