//! What a group's deployments say of a network part: which run made it, and who else wants it.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{Found, keep, wait};
use crate::{
    model::{
        azure::{Fetched, Kind, ResourceId, Run, RunState},
        case::{Claim, Reason, ToldRun, Work},
        policy::Timing,
        text::excerpt,
        time::{CLOCK_DOUBT, Time, Window},
    },
    rules::delays,
};

/// A write's event can be stamped after the end of its run.
const EVENT_AFTER_RUN: TimeDelta = TimeDelta::minutes(1);

#[derive(Clone, Default)]
pub struct Runs {
    /// For the group of the VM, and that of each part.
    pub lists: Vec<Arc<Fetched<Vec<Run>>>>,
    /// Those of the case's failed writes. A template's modules all have the same one.
    pub correlations: Vec<String>,
    /// Failed runs that the case knows of, which may have been replaced or deleted since.
    pub told: Vec<ToldRun>,
}

impl Runs {
    pub fn new(lists: Vec<Arc<Fetched<Vec<Run>>>>, work: &Work) -> Self {
        let mut correlations: Vec<_> =
            work.heard.runs.iter().filter_map(|(_, correlation)| correlation.clone()).collect();
        let mut told: Vec<_> = work.heard.told.iter().filter_map(|told| told.run.clone()).collect();
        for part in &work.parts {
            if let Claim::Run { correlation, runs, .. } = &part.claim {
                correlations.push(correlation.clone());
                told.extend(runs.iter().map(|window| ToldRun { window: *window, needed: Vec::new() }));
            }
        }
        Self { lists, correlations, told }
    }

    fn listed(&self) -> impl Iterator<Item = &Run> {
        self.lists.iter().flat_map(|list| &list.value)
    }

    fn in_state(&self, state: RunState) -> impl Iterator<Item = &Run> {
        self.listed().filter(move |run| run.state == state)
    }

    /// When each failed run that was to create one of these VMs ran. Empty if all had ended before `since`. A later one
    /// counts, since it may have replaced an earlier run and all that this said of its parts.
    pub fn failed_for(&self, vms: &[ResourceId], since: Time) -> Vec<Window> {
        let naming = self.in_state(RunState::Failed).filter(|run| names_any(run, vms)).map(|run| &run.correlation);
        let correlations: Vec<_> = naming.chain(&self.correlations).collect();
        let listed = self.in_state(RunState::Failed).filter(|run| correlations.contains(&&run.correlation));
        let windows: Vec<_> =
            listed.filter_map(|run| run.window).chain(self.told.iter().map(|run| run.window)).collect();
        if windows.iter().all(|run| had_ended(*run, since)) { Vec::new() } else { windows }
    }

    /// A module that makes a VM need not name it. So with no event to say which run failed, any with modules may have.
    fn is_suspected(&self, run: &Run, attempt: Window) -> bool {
        let has_modules = || self.listed().filter(|other| other.correlation == run.correlation).count() > 1;
        self.correlations.is_empty() && run.window.is_some_and(|window| overlaps(window, attempt)) && has_modules()
    }

    pub fn suspected_failures(&self, attempt: Window) -> Vec<Window> {
        self.in_state(RunState::Failed)
            .filter(|run| self.is_suspected(run, attempt))
            .filter_map(|run| run.window)
            .collect()
    }

    /// The end of the last failed run that named one of these VMs.
    pub fn last_failure(&self, vms: &[ResourceId]) -> Option<Time> {
        let failed = self.in_state(RunState::Failed).filter(|run| names_any(run, vms));
        failed.filter_map(|run| run.window).map(|window| window.last_failure).max()
    }

    /// Why a part that was made for this attempt must stay or wait all the same.
    pub fn objection(&self, part: Subject<'_>, attempt: Window, timing: &Timing, now: Time) -> Option<Found> {
        self.claim_of_another(part).or_else(|| self.reason_to_wait(part, attempt, timing, now))
    }

    fn claim_of_another(&self, part: Subject<'_>) -> Option<Found> {
        let had_it = |run: Window| run.last_failure + CLOCK_DOUBT >= part.created;
        let mut runs = self.listed().filter(|run| run.window.is_none_or(had_it) && run.mentions(part.id));
        let depended_on = |by: &str| keep(Reason::DependedOn, format!("A deployment has {by}, which depends on it."));
        if self.told.iter().any(|run| had_it(run.window) && run.needed.contains(part.id)) {
            return Some(depended_on("something else"));
        }
        runs.find_map(|run| match run.dependents(part.id).find(|dependent| is_another_user(dependent, part)) {
            Some(other) => Some(depended_on(&excerpt(other.rsplit("/providers/").next().unwrap_or(other)))),
            None => self.did_not_fail(run).then(|| keep(Reason::RunReplaced, "A deployment that did not fail has it.")),
        })
    }

    /// A module can succeed in a run that fails.
    fn did_not_fail(&self, run: &Run) -> bool {
        let mut of_the_same_run = self.listed().filter(|other| other.correlation == run.correlation);
        of_the_same_run.all(|other| other.state == RunState::Over) && !self.correlations.contains(&run.correlation)
    }

    fn reason_to_wait(&self, part: Subject<'_>, attempt: Window, timing: &Timing, now: Time) -> Option<Found> {
        let may_want_it = |run: &Run| {
            let names_it = run.mentions(part.id) || names_any(run, part.vms);
            names_it || self.correlations.contains(&run.correlation) || self.is_suspected(run, attempt)
        };
        let until = now + delays::retry_after_waiting(timing, now - attempt.last_failure);
        if !self.in_state(RunState::Running).any(may_want_it) {
            let is_outdated = self.lists.iter().any(|list| list.at < attempt.last_failure.min(now - timing.poll));
            return is_outdated
                .then(|| wait(Reason::StaleRead, until, "The list of deployments is from before the failure."));
        }
        Some(match now - attempt.last_failure > delays::GIVE_UP_AFTER {
            true => keep(Reason::RunReplaced, "A deployment that may want it is running, a day after the failure."),
            false => wait(Reason::RunningAgain, until, "A deployment that may want it is running."),
        })
    }
}

fn overlaps(run: Window, attempt: Window) -> bool {
    run.began - CLOCK_DOUBT <= attempt.last_failure && !had_ended(run, attempt.began)
}

fn had_ended(run: Window, by: Time) -> bool {
    run.last_failure + EVENT_AFTER_RUN < by
}

/// A part, with the VMs that it was made for.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub id: &'a ResourceId,
    pub created: Time,
    pub vms: &'a [ResourceId],
}

fn names_any(run: &Run, vms: &[ResourceId]) -> bool {
    vms.iter().any(|vm| run.dependencies.contains_key(vm.folded()))
}

/// A NIC that uses a part shows on the part itself. The children of the part and of its VMs go with those.
fn is_another_user(dependent: &str, part: Subject<'_>) -> bool {
    let is_a_nic = ResourceId::owning(dependent).is_some_and(|id| id.kind() == Kind::NIC);
    !is_a_nic && !part.vms.iter().chain([part.id]).any(|id| id.contains(dependent))
}
