//! Whether a machine's failure is that of its creation, rather than of a later start or update.

use chrono::TimeDelta;

use super::life;
use crate::{
    model::{
        azure::{Kind, Machine},
        case::{Grounds, Reason, Work},
        policy::Timing,
        time::{CLOCK_DOUBT, Time, Window, spoken},
    },
    rules::{
        part::cascade::LinkedPart,
        ruling::{Finding, Found, background::Background, keep, pass, wait},
    },
};

pub const CREATION_WINDOW: TimeDelta = TimeDelta::minutes(10);
/// Guest provisioning takes up to 40 minutes to time out.
pub const GUEST_WINDOW: TimeDelta = TimeDelta::hours(1);
pub const OLDEST_RETRIED: TimeDelta = TimeDelta::hours(1);
/// A creation has a median of 44 s, so a machine that fails sooner than this had no time to be of use.
pub const SHORTEST_LIFE: TimeDelta = TimeDelta::minutes(1);

/// Resource Manager announces a failure when its next poll of the operation shows it.
pub const PROMPT_EVENT: TimeDelta = TimeDelta::minutes(1);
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

pub fn failed_within(window: TimeDelta, machine: &Machine, work: &Work) -> Found {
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
    } else if life::was_written(machine, work) && !life::has_guest_code(machine) {
        keep(Reason::SeenWorking, "A write of it has succeeded.")
    } else {
        pass(format!("It failed {gap} after it was created."))
    }
}

/// Whether it failed so late that it could have worked first.
pub fn had_time_to_work(machine: &Machine) -> bool {
    time_to_failure(machine).is_none_or(|took| took > SHORTEST_LIFE)
}

fn time_to_failure(machine: &Machine) -> Option<TimeDelta> {
    Some(machine.failed_at()? - machine.created?)
}

/// Whether a failed write of the machine, or of its scale set, was announced at its failure or up to `lag` later.
pub fn write_failed_with_it(machine: &Machine, work: &Work, lag: TimeDelta) -> bool {
    let Some(failed) = machine.failed_at() else { return false };
    let mut writes = work.heard.write_failures.iter().filter(|(named, _)| life::is_named_by(machine, named));
    writes.any(|(_, times)| times.range(failed - CLOCK_DOUBT..=failed + lag).next().is_some())
}

/// Whether this is a later failure of a young VM whose creation we saw fail, and have watched ever since.
pub fn is_retried(machine: &Machine, work: &Work, now: Time) -> bool {
    let target = work.target(machine.vm_id.as_ref());
    target.is_some_and(|target| target.watched && target.grounds == Grounds::NeverBooted)
        && machine.id.kind() == Kind::Vm
        && time_to_failure(machine).is_some_and(|took| took > CREATION_WINDOW)
        && machine.was_created_after(now - OLDEST_RETRIED)
}

/// For a machine that [`had_time_to_work`]. A NIC gets its MAC address when its machine first starts, and keeps it.
pub fn no_nic_has_served(
    machine: &Machine,
    parts: &[LinkedPart],
    background: &Background,
    timing: &Timing,
    now: Time,
) -> Found {
    if let Some(nic) = parts.iter().filter_map(|linked| linked.part.as_ref()).find(|part| part.has_served) {
        return keep(Reason::MayHaveRun, format!("Its {} has served, so it may have run.", nic.id.label()));
    }
    match background.instance_served {
        Some((true, _)) => keep(Reason::MayHaveRun, "Its NIC has served, so it may have run."),
        Some((false, asked)) if machine.failed_at().is_some_and(|failed| failed > asked + CLOCK_DOUBT) => {
            wait(Reason::StaleRead, now + timing.poll, "Its NICs were read before it failed.")
        }
        None if machine.id.kind() == Kind::Instance || !machine.nics_listed => {
            keep(Reason::MissingFact, "Azure does not show its NICs.")
        }
        Some((false, _)) | None => pass("None of its NICs has served."),
    }
}

/// For a machine whose delete is to be tried again: it may have been started and stopped between two reads.
pub fn no_nic_has_served_since(work: &Work, parts: Option<&[LinkedPart]>) -> Found {
    let mut served =
        parts.into_iter().flatten().filter_map(|linked| linked.part.as_ref()).filter(|part| part.has_served);
    match served.find(|nic| work.part(&nic.id).is_none_or(|saved| !saved.had_served)) {
        Some(nic) => keep(Reason::MayHaveRun, format!("Its {} has served since it was judged.", nic.id.label())),
        None => pass("Nothing shows that it has run since it was judged."),
    }
}
