//! What a group's deployments say of a network part: which run made it, and who else wants it.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{
    creation::CLOCK_DOUBT,
    ruling::{Found, keep, wait},
};
use crate::{
    model::{
        Time,
        decision::Reason,
        excerpt,
        id::{Kind, ResourceId},
        observed::Fetched,
        policy::Timing,
        removal::Window,
        run::{Run, RunState},
    },
    rules::delays,
};

/// A write's event can be stamped after the end of its run.
const EVENT_AFTER_RUN: TimeDelta = TimeDelta::minutes(1);

#[derive(Clone)]
pub struct Runs {
    pub listed: Arc<Fetched<Vec<Run>>>,
    /// Those of the case's failed writes. A template's modules all have the same one.
    pub correlations: Vec<String>,
    /// Failed runs that the case knows of, which may have been replaced since.
    pub told: Vec<Window>,
}

impl Runs {
    /// When each failed run that was to create one of these VMs ran. Empty unless the attempt was in one of them.
    pub(super) fn failed_for(&self, vms: &[ResourceId], attempt: Window) -> Vec<Window> {
        let windows: Vec<_> = self.failures(vms).collect();
        let had_the_attempt = |run: &Window| {
            run.began - CLOCK_DOUBT <= attempt.last_failure && attempt.began <= run.last_failure + EVENT_AFTER_RUN
        };
        if windows.iter().any(had_the_attempt) { windows } else { Vec::new() }
    }

    /// The end of the last failed run that named one of these VMs.
    pub(super) fn last_failure(&self, vms: &[ResourceId]) -> Option<Time> {
        let failed = self.listed.value.iter().filter(|run| run.state == RunState::Failed && names_any(run, vms));
        failed.filter_map(|run| run.window).map(|window| window.last_failure).max()
    }

    fn failures(&self, vms: &[ResourceId]) -> impl Iterator<Item = Window> {
        let failed = || self.listed.value.iter().filter(|run| run.state == RunState::Failed);
        let naming = failed().filter(|run| names_any(run, vms)).map(|run| &run.correlation);
        let correlations: Vec<_> = naming.chain(&self.correlations).collect();
        let listed = failed().filter(move |run| correlations.contains(&&run.correlation));
        listed.filter_map(|run| run.window).chain(self.told.iter().copied())
    }

    /// Why a part that was made for this attempt must stay or wait all the same.
    pub(super) fn objection(&self, part: Subject<'_>, attempt: Window, timing: &Timing, now: Time) -> Option<Found> {
        let is_since_it_was_made =
            |run: &&Run| run.window.is_none_or(|it| it.last_failure + CLOCK_DOUBT >= part.created);
        let runs = || self.listed.value.iter().filter(is_since_it_was_made);
        if let Some(other) = runs().flat_map(|run| run.dependents(part.id)).find(|it| is_another_user(it, part)) {
            let name = excerpt(other.rsplit("/providers/").next().unwrap_or(other));
            return Some(keep(Reason::DependedOn, format!("A deployment has {name}, which depends on it.")));
        }
        let is_later = |run: &Run| run.window.is_some_and(|window| window.began > attempt.last_failure);
        if runs().any(|run| run.state == RunState::Over && is_later(run) && run.mentions(part.id)) {
            return Some(keep(Reason::RunReplaced, "A later deployment that did not fail has it."));
        }
        let wants_it = |run: &&Run| {
            run.mentions(part.id) || names_any(run, part.vms) || self.correlations.contains(&run.correlation)
        };
        let is_running = self.listed.value.iter().filter(wants_it).any(|run| run.state == RunState::Running);
        if is_running && now - attempt.last_failure > delays::GIVE_UP_AFTER {
            return Some(keep(
                Reason::RunReplaced,
                "A deployment that may want it is running, a day after the failure.",
            ));
        }
        let until = now + delays::retry_after_waiting(timing, now - attempt.last_failure);
        if is_running {
            return Some(wait(Reason::RunningAgain, until, "A deployment that may want it is running."));
        }
        let is_outdated = self.listed.at < attempt.last_failure.min(now - timing.poll);
        is_outdated.then(|| wait(Reason::StaleRead, until, "The list of deployments is from before the failure."))
    }
}

/// A part, with the VMs that it was made for.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub id: &'a ResourceId,
    pub created: Time,
    pub vms: &'a [ResourceId],
}

fn names_any(run: &Run, vms: &[ResourceId]) -> bool {
    vms.iter().any(|vm| run.dependencies.contains_key(vm.folded()))
}

/// A VM or a NIC that uses a part shows on the part itself, and a part's own children go with it.
fn is_another_user(dependent: &str, part: Subject<'_>) -> bool {
    let shows_its_use = ResourceId::owning(dependent).is_some_and(|id| matches!(id.kind(), Kind::Vm | Kind::NIC));
    !shows_its_use && !part.id.contains(dependent)
}
