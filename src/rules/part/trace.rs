//! The rules that `trace_parts` adds: for a deployment's parts, a stray NIC, and a disk whose creator deleted its VM.

use chrono::TimeDelta;

use super::origin;
use crate::{
    model::{
        azure::{Activity, Fetched, Part, ResourceId, Run, RunState},
        case::{Claim, Reason},
        policy::{Scope, Timing},
        text::excerpt,
        time::{CLOCK_DOUBT, Time, Window},
    },
    rules::{
        delays,
        ruling::{Found, keep, pass, wait},
    },
};

/// A disk's detachment can be stamped after its VM is gone. No other VM can start with it and end in this time.
pub const DETACHED_WITHIN: TimeDelta = TimeDelta::minutes(1);

pub fn is_allowed(claim: &Claim, scope: &Scope) -> Found {
    let (reason, what) = match claim {
        _ if scope.trace_parts => return pass("The scope has trace_parts."),
        Claim::Stray { .. } => (Reason::HoldsAddress, "It has a public IP, and was made just before a VM was rejected"),
        Claim::Machine { .. } => (Reason::MachineNotOurs, "Someone else deleted its machine, which never booted"),
        _ => (Reason::NotTraced, "A deployment made it for a machine that failed"),
    };
    keep(reason, format!("{what}. It goes only in a scope with trace_parts."))
}

/// No name or machine ties these parts to the attempt, so their times must, with none of the usual hour's allowance.
/// Says why a part is not the attempt's, if its age is known.
pub fn objection(claim: &Claim, id: &ResourceId, created: Option<Time>) -> Option<&'static str> {
    let is_within = |window: &Window| created.is_none_or(|created| origin::is_during(*window, created));
    match claim {
        Claim::Run { parts, .. } if !parts.contains(id) => {
            Some("Its deployment did not make it for the failed machine alone.")
        }
        Claim::Run { runs, .. } if !runs.iter().any(is_within) => {
            Some("It was not created during the deployment's run.")
        }
        Claim::Stray { window } if !is_within(window) => Some("It was not created just before the rejection."),
        _ => None,
    }
}

/// `run` is what the deployment shows now, if it still exists. `traced` is the correlation id of the run that was traced.
pub fn run_is_over(traced: &str, run: Option<&Run>, since: Time, timing: &Timing, now: Time) -> Found {
    let Some(run) = run.filter(|run| run.correlation != traced || run.state != RunState::Failed) else {
        return pass("No later run of its deployment shows.");
    };
    match run.state {
        RunState::Over => keep(Reason::RunReplaced, "A later run of its deployment did not fail, and may want it."),
        _ if now - since > delays::GIVE_UP_AFTER => {
            keep(Reason::RunReplaced, "Its deployment has run again for a day.")
        }
        // A later run that has failed is traced in turn, which renews the claim or ends it.
        RunState::Running | RunState::Failed => {
            wait(Reason::RunningAgain, delays::next_poll(timing, since, now), "Its deployment has been started again.")
        }
    }
}

/// A machine that was read unbooted, and that someone else then deleted.
#[derive(Clone, Copy)]
pub struct Abandoned<'a> {
    pub machines: &'a [ResourceId],
    pub set: Option<&'a ResourceId>,
    pub unbooted: Time,
    pub gone: Time,
}

/// When the Activity Log must have all that happened to a machine that was gone by then.
pub fn log_is_filled(gone: Time, timing: &Timing) -> Time {
    gone + timing.cause_timeout
}

/// Whether the machine stayed unbooted to its end. `log` is `None` unless all of its pages have been read.
pub fn never_ran(
    it: Abandoned<'_>,
    disk: &Part,
    log: Option<&Fetched<Vec<Activity>>>,
    timing: &Timing,
    now: Time,
) -> Found {
    let was_attached_since = |deleted: Time| disk.owner_changed.is_some_and(|at| at > deleted + DETACHED_WITHIN);
    let attached_since = || keep(Reason::MayHaveRun, "It has been attached to another machine since.");
    if was_attached_since(it.gone) {
        return attached_since();
    }
    let filled = log_is_filled(it.gone, timing);
    let Some(log) = log.filter(|log| log.at >= filled) else {
        if now >= filled + timing.cause_timeout + delays::shared_for(timing) {
            return keep(Reason::LogIncomplete, "The Activity Log could not be read to its end.");
        }
        let until = if now < filled { filled } else { now + delays::shared_for(timing) };
        return wait(Reason::LogFilling, until, "The Activity Log has yet to show whether its machine ran.");
    };
    let is_of_it = |activity: &&Activity| it.machines.iter().chain(it.set).any(|id| id.contains(&activity.resource));
    // Our clock stamped the read, so the end of the failed write itself may seem a moment later.
    let is_since = |activity: &&Activity| match activity.end {
        Some((ended, _)) if activity.is_write() && !activity.succeeded() => ended > it.unbooted + CLOCK_DOUBT,
        Some((ended, _)) => ended > it.unbooted,
        None => activity.is_write() || activity.is_start() || activity.began > it.unbooted,
    };
    let taken_on =
        log.value.iter().filter(is_of_it).filter(|activity| !(activity.is_write() && activity.was_refused()));
    let (deletes, others): (Vec<_>, Vec<_>) = taken_on.partition(|activity| activity.is_delete());
    if others.iter().any(|activity| shows_earlier_use(activity, it, disk)) {
        return keep(Reason::MayHaveRun, "The Activity Log shows that its machine had worked before it was read.");
    }
    if let Some(other) = others.into_iter().find(is_since) {
        return keep(
            Reason::MayHaveRun,
            format!("The Activity Log has {} since it was read.", excerpt(&other.operation)),
        );
    }
    let ends = deletes.iter().filter(|delete| delete.succeeded()).filter_map(|delete| delete.ended_at());
    match ends.filter(|at| *at > it.unbooted - CLOCK_DOUBT).min() {
        Some(deleted) if was_attached_since(deleted) => attached_since(),
        Some(_) => pass("Its machine never booted, and the Activity Log has nothing since but the delete."),
        None => keep(Reason::LogIncomplete, "The Activity Log lacks its machine's delete, so it may lack more."),
    }
}

/// A machine that ran, was deallocated and then failed a write reads as unbooted too.
fn shows_earlier_use(activity: &Activity, it: Abandoned<'_>, disk: &Part) -> bool {
    let had_the_disk = activity.ended_at().zip(disk.created).is_none_or(|(ended, created)| ended >= created);
    let is_its_own = it.machines.iter().any(|id| id.contains(&activity.resource));
    let worked = activity.is_write() && activity.succeeded() || activity.reached_a_guest;
    had_the_disk && (activity.is_start() || is_its_own && worked)
}
