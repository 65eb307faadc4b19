//! Whether a machine's failure is that of its creation, rather than of a later start or update.

use chrono::TimeDelta;

use super::{
    cascade::LinkedPart,
    life,
    ruling::{Finding, Found, keep, pass, wait},
};
use crate::model::{
    Time,
    case::Work,
    decision::Reason,
    id::Kind,
    observed::Machine,
    policy::Scope,
    removal::{Grounds, Window},
    spoken,
};

pub(super) const CREATION_WINDOW: TimeDelta = TimeDelta::minutes(10);
/// Guest provisioning takes up to 40 minutes to time out.
pub(super) const GUEST_WINDOW: TimeDelta = TimeDelta::hours(1);
const OLDEST_RETRIED: TimeDelta = TimeDelta::hours(1);
/// A creation has a median of 44 s, and shutting a machine down takes 35 s or more. None does both, and is started
/// again, in less than this.
const SHORTEST_LIFE: TimeDelta = TimeDelta::minutes(1);

/// Different services stamp an event and a machine.
pub const CLOCK_DOUBT: TimeDelta = TimeDelta::seconds(5);
/// Resource Manager announces a failure when its next poll of the operation shows it.
pub(super) const PROMPT_EVENT: TimeDelta = TimeDelta::minutes(1);
/// A scale set's failure is announced only when its slowest instance has finished.
pub const EVENT_LAG: TimeDelta = TimeDelta::minutes(10);

/// When a machine's own parts were made. One that never registered has no failure, so its creation stands in.
pub fn window(machine: &Machine) -> Option<Window> {
    let began = machine.created?;
    Some(Window { began, last_failure: machine.failed_at().unwrap_or(began) })
}

pub fn failed_at_creation(machine: &Machine, work: &Work) -> bool {
    let window = if life::has_guest_code(machine) { GUEST_WINDOW } else { CREATION_WINDOW };
    failed_within(window, machine, work).0 == Finding::Pass
}

pub(super) fn failed_within(window: TimeDelta, machine: &Machine, work: &Work) -> Found {
    let Some(took) = time_to_failure(machine) else {
        return keep(Reason::MissingFact, "Azure does not say when it was created or when it failed.");
    };
    let gap = spoken(took);
    if took.abs() > window {
        keep(Reason::FailedLater, format!("It failed {gap} after it was created, so this was not its creation."))
    } else if life::start_failed(machine, work) {
        keep(Reason::StartFailed, "A start, restart or redeploy of it failed, so it existed before.")
    } else if machine.vm_id.as_ref().is_some_and(|vm_id| work.worked.contains(vm_id)) {
        keep(Reason::SeenWorking, "An earlier read showed it working.")
    } else {
        pass(format!("It failed {gap} after it was created."))
    }
}

fn time_to_failure(machine: &Machine) -> Option<TimeDelta> {
    Some(machine.failed_at()? - machine.created?)
}

/// Whether a failed write of the machine, or of its scale set, was announced at its failure or up to `lag` later.
pub(super) fn write_failed_with_it(machine: &Machine, work: &Work, lag: TimeDelta) -> bool {
    let Some(failed) = machine.failed_at() else { return false };
    let mut writes = work.heard.write_failures.iter().filter(|(named, _)| life::is_named_by(machine, named));
    writes.any(|(_, times)| times.range(failed - CLOCK_DOUBT..=failed + lag).next().is_some())
}

/// Whether this is a later failure of a young VM whose creation we saw fail, and have watched ever since.
///
/// A Uniform instance never is one: its NICs, which would show that it has run, cannot be read.
pub(super) fn is_retried(machine: &Machine, work: &Work, now: Time) -> bool {
    let target = work.target(machine.vm_id.as_ref());
    target.is_some_and(|target| target.watched && target.grounds == Grounds::NeverBooted)
        && machine.id.kind() == Kind::Vm
        && time_to_failure(machine).is_some_and(|took| took > CREATION_WINDOW)
        && machine.was_created_after(now - OLDEST_RETRIED)
}

/// For a machine that [`is_retried`]: only a failed write says that the latest failure is another try at creating it.
pub(super) fn failed_at_a_retry(machine: &Machine, work: &Work, scope: &Scope) -> Found {
    let found = failed_within(OLDEST_RETRIED, machine, work);
    let grace_ends = machine.failed_at().map(|failed| failed + scope.failed_grace);
    if found.0 != Finding::Pass {
        found
    } else if write_failed_with_it(machine, work, PROMPT_EVENT) {
        pass("Its creation was seen to fail, and so was a write that tried it again.")
    } else if let Some(ends) = grace_ends.filter(|ends| machine.read.asked < *ends) {
        wait(Reason::FailedGrace, ends, "It has failed again, and no event says yet that this was a write.")
    } else {
        failed_within(CREATION_WINDOW, machine, work)
    }
}

/// A young machine that ran, was deallocated and failed to start looks like a failed creation, and the event that
/// says otherwise can be lost. This looks for other traces of a run.
pub(super) fn never_ran(machine: &Machine, work: &Work, parts: &[LinkedPart], retried: bool) -> Found {
    let had_time = time_to_failure(machine).is_none_or(|took| took > SHORTEST_LIFE);
    let could_have_run = retried || had_time && machine.power() == Some("deallocated");
    let served = parts.iter().filter_map(|linked| linked.part.as_ref()).find(|part| part.has_served);
    if !could_have_run {
        pass("It had no time to run, or has not been deallocated.")
    } else if let Some(nic) = served {
        keep(Reason::MayHaveRun, format!("Its {} has served, so it may have run.", nic.id.label()))
    } else if machine.id.kind() == Kind::Instance && !write_failed_with_it(machine, work, EVENT_LAG) {
        keep(Reason::MayHaveRun, "It is deallocated, and no failed write says that this was not a start.")
    } else {
        pass("Nothing shows that it has run.")
    }
}

/// For a machine whose delete is to be tried again: it may have been started and stopped between two reads.
pub(super) fn no_nic_has_served_since(work: &Work, parts: Option<&[LinkedPart]>) -> Found {
    let mut served =
        parts.into_iter().flatten().filter_map(|linked| linked.part.as_ref()).filter(|part| part.has_served);
    match served.find(|nic| work.part(&nic.id).is_none_or(|saved| !saved.had_served)) {
        Some(nic) => keep(Reason::MayHaveRun, format!("Its {} has served since it was judged.", nic.id.label())),
        None => pass("Nothing shows that it has run since it was judged."),
    }
}
