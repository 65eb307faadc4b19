//! Replaying past writes through the rules for holds, to see what those would have done.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use serde::Serialize;

use super::{
    attempt,
    signals::{
        announcement::Announcement,
        backoff, classify,
        lookup::Lookup,
        question::{Answer, Question},
        streak::Streak,
    },
};
use crate::model::{
    azure::{Kind, Machine, Place, Priority, Requested, ResourceId, ScaleSet, Size, WriteEntry, WriteStatus},
    policy::Policy,
    signal::{Backoff, Circumstances, Class, Diagnosis, Evidence, Failure, Fault},
    time::{Time, earliest},
};

/// A creation ends within this of its machine's `timeCreated`.
const LONGEST_CREATION: TimeDelta = TimeDelta::hours(1);

/// The log's writes, each with all that its entries said, by resource and correlation id. Reading one twice changes nothing.
#[derive(Default)]
pub struct Writes(BTreeMap<(ResourceId, String), Write>);

#[derive(Default)]
struct Write {
    /// The time of its first entry.
    began: Option<Time>,
    /// When it ended, and why it failed if it did.
    end: Option<(Time, Option<Diagnosis>)>,
    creates: bool,
    request: Option<Requested>,
}

impl Writes {
    pub fn add(&mut self, entry: WriteEntry) {
        let is_template = entry.resource.kind() == Kind::Deployment;
        let end = match &entry.status {
            // Each machine of a template that ran has entries of its own.
            WriteStatus::Failed(error) if is_template && error.code == "DeploymentFailed" => return,
            WriteStatus::Failed(error) => Some(Some(classify::of_write(&entry.resource, error))),
            WriteStatus::Succeeded | WriteStatus::UnderWay if is_template => return,
            WriteStatus::Succeeded => Some(None),
            WriteStatus::UnderWay => None,
        };
        let write = self.0.entry((entry.resource, entry.correlation)).or_default();
        write.began = earliest(write.began, Some(entry.at));
        write.creates |= entry.creates;
        write.request = write.request.take().or(entry.request);
        // A failure outweighs a success, and of two failures, the one with a known cause.
        let weight = |diagnosis: &Option<Diagnosis>| diagnosis.as_ref().map(|it| it.fault != Fault::Unknown);
        if let Some(diagnosis) = end.filter(|new| write.end.as_ref().is_none_or(|(_, old)| weight(new) > weight(old))) {
            write.end = Some((entry.at, diagnosis));
        }
    }
}

/// What exists today, which fills in what the log leaves out.
#[derive(Default)]
pub struct Today {
    pub vms: BTreeMap<ResourceId, Machine>,
    pub sets: BTreeMap<ResourceId, ScaleSet>,
}

/// A write that has ended.
pub struct Attempt {
    resource: ResourceId,
    began: Time,
    at: Time,
    creates: bool,
    diagnosis: Option<Diagnosis>,
    circumstances: Circumstances,
    is_surely_a_creation: bool,
}

impl Attempt {
    fn place(&self) -> Option<Place> {
        let location = self.circumstances.location.clone().or(self.diagnosis.as_ref()?.location.clone())?;
        Some(Place { subscription: self.circumstances.subscription.clone(), location })
    }

    fn failure(&self) -> Option<Failure> {
        let (circumstances, resource) = (self.circumstances.clone(), self.resource.to_string());
        Some(Failure {
            diagnosis: self.diagnosis.clone()?,
            circumstances,
            resource,
            at: self.at,
            evidence: Evidence::ActivityLog,
        })
    }

    fn question(&self) -> Question {
        let Circumstances { subscription, pool, location, size, zone, priority, subnet, reserved, .. } =
            self.circumstances.clone();
        let (zones, pool) = (zone.into_iter().collect(), Some(pool.to_string()));
        Question {
            subscription,
            location,
            size,
            zones,
            balanced: false,
            priority: priority.unwrap_or(Priority::Regular),
            pool,
            subnet,
            reserved,
        }
    }
}

/// In order of time, without the writes that are known to be updates of a VM.
pub fn attempts(writes: Writes, today: &Today, policy: &Policy) -> Vec<Attempt> {
    let attempt = |((resource, _), write): ((ResourceId, String), Write)| {
        let (at, diagnosis) = write.end?;
        let scope = policy.scope(&resource).cloned().unwrap_or_default();
        // One that is younger than the write has only taken its name.
        let vm = today.vms.get(&resource).filter(|vm| !vm.was_created_after(at + TimeDelta::minutes(1)));
        let is_unrelated = diagnosis.as_ref().is_some_and(|it| it.fault == Fault::Unrelated);
        if is_unrelated || !write.creates && vm.is_some_and(|vm| !vm.was_created_after(at - LONGEST_CREATION)) {
            return None;
        }
        let mut circumstances = match (vm, today.sets.get(&resource)) {
            (Some(vm), _) => attempt::of_machine(vm, &scope, false),
            (None, Some(set)) => attempt::of_set(set),
            (None, None) => attempt::of_resource(&resource, None, &scope),
        };
        if let Some(requested) = &write.request {
            circumstances = attempt::of_requested(&resource, requested, circumstances, &scope);
        }
        let is_surely_a_creation = resource.kind() == Kind::Vm && (write.creates || vm.is_some());
        let (began, creates) = (write.began.unwrap_or(at), write.creates);
        Some(Attempt { resource, began, at, creates, diagnosis, circumstances, is_surely_a_creation })
    };
    let mut attempts: Vec<_> = writes.0.into_iter().filter_map(attempt).collect();
    attempts.sort_by_key(|attempt| attempt.at);
    // Once a VM exists, its writes are updates until one makes a new VM of its name.
    let mut existing = BTreeSet::new();
    attempts.retain(|it| {
        let is_an_update = it.resource.kind() == Kind::Vm && existing.contains(&it.resource) && !it.creates;
        match it.diagnosis {
            None => _ = existing.insert(it.resource.clone()),
            Some(_) if it.creates => _ = existing.remove(&it.resource),
            Some(_) => {}
        }
        !is_an_update
    });
    attempts
}

/// The places whose sizes [`replay`] can use.
pub fn places(attempts: &[Attempt]) -> Vec<Place> {
    let places = attempts.iter().filter(|attempt| attempt.diagnosis.is_some()).filter_map(Attempt::place);
    let distinct: BTreeSet<_> = places.map(|place| (place.subscription, place.location)).collect();
    distinct.into_iter().map(|(subscription, location)| Place { subscription, location }).collect()
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub failures: u64,
    /// Those that a scheduler which obeys would not have asked for.
    pub failures_inside_a_hold: u64,
    pub holds: u64,
    pub successes: u64,
    pub successes_delayed: u64,
    /// The log does not say whether these made a machine: any write of a scale set, or one of a VM that is gone.
    pub other_writes: u64,
    pub other_writes_delayed: u64,
    pub failures_of_unknown_size: u64,
    /// The commonest first.
    pub by_cause: Vec<Row>,
    /// By code.
    pub unclassified: BTreeMap<String, u64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub class: Class,
    pub code: String,
    pub location: Option<String>,
    pub size: Option<String>,
    pub zone: Option<String>,
    pub failures: u64,
    pub inside_a_hold: u64,
}

/// Each hold is taken to begin at its failure, as it does when the creator reports that. A write counts as held if a
/// hold was in force when it began.
pub fn replay(attempts: &[Attempt], sizes: &BTreeMap<Place, Vec<Size>>, policy: &Policy) -> Findings {
    let mut by_beginning: Vec<_> = attempts.iter().enumerate().collect();
    by_beginning.sort_by_key(|(_, attempt)| attempt.began);
    let (mut beginning, mut was_held) = (by_beginning.into_iter().peekable(), vec![false; attempts.len()]);
    let mut replay = Replay { sizes, policy, keys: BTreeMap::new(), lookup: Lookup::default() };
    let (mut findings, mut rows) = (Findings::default(), Rows::new());
    for (index, ended) in attempts.iter().enumerate() {
        while let Some((index, begun)) = beginning.next_if(|(_, attempt)| attempt.began <= ended.at) {
            was_held[index] = replay.holds(begun);
        }
        match ended.failure() {
            Some(failure) => findings.count_failure(&failure, was_held[index], &mut rows),
            None => findings.count_success(ended, was_held[index]),
        }
        findings.holds += replay.learn_from(ended);
    }
    findings.by_cause = rows.into_values().collect();
    findings.by_cause.sort_by_key(|row| std::cmp::Reverse(row.failures));
    findings
}

/// By class and code, and then location, size and zone.
type Rows = BTreeMap<(Class, String, [Option<String>; 3]), Row>;

struct Replay<'a> {
    sizes: &'a BTreeMap<Place, Vec<Size>>,
    policy: &'a Policy,
    keys: BTreeMap<String, (Backoff, Streak)>,
    lookup: Lookup,
}

impl Replay<'_> {
    fn sizes_for(&self, attempt: &Attempt) -> &[Size] {
        attempt.place().and_then(|place| self.sizes.get(&place)).map_or(&[], |sizes| sizes)
    }

    fn answer(&self, attempt: &Attempt, now: Time) -> Answer {
        let question = attempt.question();
        let mut in_force = self.lookup.near(&question);
        in_force.retain(|backoff| now < backoff.until);
        question.answer(&in_force, self.sizes_for(attempt))
    }

    fn proposals(&self, attempt: &Attempt) -> Vec<Backoff> {
        let failures = attempt.failure().into_iter().flat_map(|failure| failure.by_zone());
        failures.filter_map(|it| backoff::propose(&it, self.sizes_for(attempt), self.policy, attempt.at)).collect()
    }

    fn holds(&self, attempt: &Attempt) -> bool {
        // A quota's error names no size, so the question may not show that it was held.
        let is_in_force = |it: &Backoff| self.keys.get(&it.key).is_some_and(|(held, _)| attempt.began < held.until);
        !self.answer(attempt, attempt.began).go || self.proposals(attempt).iter().any(is_in_force)
    }

    /// Says how many holds have begun.
    fn learn_from(&mut self, attempt: &Attempt) -> u64 {
        let mut announcements: Vec<_> =
            self.proposals(attempt).into_iter().map(|it| Announcement::Strike(Box::new(it))).collect();
        if attempt.diagnosis.is_none() && attempt.is_surely_a_creation {
            let keys = self.answer(attempt, attempt.at).backoffs.into_iter().map(|backoff| backoff.key);
            announcements.extend(keys.map(|key| Announcement::Disprove { key, created: attempt.began }));
        }
        announcements.iter().map(|announcement| u64::from(self.announce(announcement, attempt.at))).sum()
    }

    /// Says whether a hold has begun.
    fn announce(&mut self, announcement: &Announcement, now: Time) -> bool {
        let (earlier, streak) = self.keys.remove(&announcement.key()).unzip();
        let mut streak = streak.unwrap_or_default();
        let next = announcement.apply(earlier.as_ref(), &mut streak, self.policy, now).map(|(_, next)| next);
        let has_begun = next.as_ref().is_some_and(|next| earlier.as_ref().is_none_or(|it| it.since != next.since));
        next.iter().for_each(|next| self.lookup.add(next.clone()));
        self.keys.extend(next.or(earlier).map(|backoff| (backoff.key.clone(), (backoff, streak))));
        has_begun
    }
}

impl Findings {
    fn count_success(&mut self, attempt: &Attempt, is_held: bool) {
        let (all, delayed) = match attempt.is_surely_a_creation {
            true => (&mut self.successes, &mut self.successes_delayed),
            false => (&mut self.other_writes, &mut self.other_writes_delayed),
        };
        *all += 1;
        *delayed += u64::from(is_held);
    }

    fn count_failure(&mut self, failure: &Failure, is_held: bool, rows: &mut Rows) {
        let Failure { diagnosis, circumstances, .. } = failure;
        let new = Row {
            class: failure.class(),
            code: diagnosis.code.clone(),
            location: failure.location().map(str::to_owned),
            size: diagnosis.size.clone().or(circumstances.size.clone()),
            zone: circumstances.zone.clone(),
            failures: 1,
            inside_a_hold: is_held.into(),
        };
        self.failures += 1;
        self.failures_inside_a_hold += new.inside_a_hold;
        self.failures_of_unknown_size += u64::from(new.size.is_none());
        if diagnosis.fault == Fault::Unknown {
            *self.unclassified.entry(new.code.clone()).or_default() += 1;
        }
        let alike = (new.class, new.code.clone(), [&new.location, &new.size, &new.zone].map(Clone::clone));
        let row = rows.entry(alike).or_insert(Row { failures: 0, inside_a_hold: 0, ..new });
        row.failures += 1;
        row.inside_a_hold += u64::from(is_held);
    }
}
