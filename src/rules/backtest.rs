//! Replaying past writes through the rules for holds, to see what those would have done.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use serde::Serialize;

use super::{
    attempt,
    signals::{backoff, classify, question::Question},
};
use crate::model::{
    azure::{Kind, Machine, Place, Priority, Request, ResourceId, ScaleSet, Size, WriteEntry, WriteStatus},
    policy::Policy,
    signal::{Backoff, Circumstances, Class, Diagnosis, Evidence, Failure, Fault},
    time::Time,
};

/// A creation ends within this of its machine's `timeCreated`.
const LONGEST_CREATION: TimeDelta = TimeDelta::hours(1);

/// The log's writes, each with all that its entries said, by resource and correlation id. Reading one twice changes nothing.
#[derive(Default)]
pub struct Writes(BTreeMap<(ResourceId, String), Write>);

#[derive(Default)]
struct Write {
    /// When it ended, and why it failed if it did.
    end: Option<(Time, Option<Diagnosis>)>,
    creates: bool,
    request: Option<Request>,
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
    at: Time,
    diagnosis: Option<Diagnosis>,
    circumstances: Circumstances,
    is_surely_a_creation: bool,
}

impl Attempt {
    fn place(&self) -> Option<Place> {
        let location = self.circumstances.location.clone().or(self.diagnosis.as_ref()?.location.clone())?;
        Some(Place { subscription: self.circumstances.subscription.clone(), location })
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
            (None, None) => attempt::of_nic(&resource, None, &scope),
        };
        if let Some(Request { location, size, zone, priority }) = write.request {
            circumstances =
                Circumstances { location: location.or(circumstances.location), size, zone, priority, ..circumstances };
        }
        let is_surely_a_creation = resource.kind() == Kind::Vm && (write.creates || vm.is_some());
        Some(Attempt { resource, at, diagnosis, circumstances, is_surely_a_creation })
    };
    let mut attempts: Vec<_> = writes.0.into_iter().filter_map(attempt).collect();
    attempts.sort_by_key(|attempt| attempt.at);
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

/// Each hold is taken to begin at its failure, as it does when the creator reports that.
pub fn replay(attempts: &[Attempt], sizes: &[(Place, Vec<Size>)], policy: &Policy) -> Findings {
    let (mut findings, mut backoffs) = (Findings::default(), BTreeMap::<String, Backoff>::new());
    for attempt in attempts {
        let listed = sizes.iter().find(|(place, _)| Some(place) == attempt.place().as_ref());
        let sizes = listed.map_or(&[][..], |(_, sizes)| sizes);
        let in_force: Vec<_> = backoffs.values().filter(|backoff| attempt.at < backoff.until).cloned().collect();
        let answer = attempt.question().answer(&in_force, sizes);
        let Some(diagnosis) = attempt.diagnosis.clone() else {
            findings.count_success(attempt, !answer.go);
            let disproved = answer
                .backoffs
                .iter()
                .filter(|it| attempt.is_surely_a_creation && backoff::is_disproved(it, attempt.at));
            backoffs.extend(disproved.filter_map(|it| backoff::clear(it, attempt.at)).map(|it| (it.key.clone(), it)));
            continue;
        };
        let (circumstances, resource) = (attempt.circumstances.clone(), attempt.resource.to_string());
        let failure = Failure { diagnosis, circumstances, resource, at: attempt.at, evidence: Evidence::ActivityLog };
        let proposals: Vec<_> =
            failure.by_zone().iter().filter_map(|it| backoff::propose(it, sizes, policy, attempt.at)).collect();
        // A quota's error names no size, so the question may not show that it was held.
        let is_a_repeat = proposals.iter().any(|new| in_force.iter().any(|old| old.key == new.key));
        findings.count_failure(&failure, !answer.go || is_a_repeat);
        for proposed in proposals {
            let Some(next) = backoff::strike(backoffs.get(&proposed.key), &proposed, policy) else { continue };
            findings.holds += u64::from(in_force.iter().all(|old| old.key != next.key));
            backoffs.insert(next.key.clone(), next);
        }
    }
    findings.by_cause.sort_by_key(|row| std::cmp::Reverse(row.failures));
    findings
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

    fn count_failure(&mut self, failure: &Failure, is_held: bool) {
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
        let is_alike = |row: &&mut Row| {
            (row.class, &row.code, &row.location, &row.size, &row.zone)
                == (new.class, &new.code, &new.location, &new.size, &new.zone)
        };
        match self.by_cause.iter_mut().find(is_alike) {
            Some(row) => {
                row.failures += 1;
                row.inside_a_hold += new.inside_a_hold;
            }
            None => self.by_cause.push(new),
        }
    }
}
