//! Signs that a machine has booted or worked, before our verdict on it and after.

use chrono::TimeDelta;

use crate::{
    model::{
        azure::{Kind, Machine, Provisioning, ResourceId},
        case::{Action, Flight, Grounds, Stage, Target, Work},
        pool::PoolId,
        text::excerpt,
        time::{CLOCK_DOUBT, Time},
    },
    rules::signals::classify::{is_guest_code, is_late_guest_code, is_shortage},
};

/// An older machine is kept for its age, so nobody need remember that it worked.
pub const OLDEST_BOOTED: TimeDelta = TimeDelta::hours(6);

pub fn has_guest_code(machine: &Machine) -> bool {
    machine.failure().is_some_and(|failure| is_guest_code(&failure.code))
}

/// Whether its failure says only that the guest did not report in time.
pub fn guest_was_late(machine: &Machine) -> bool {
    machine.failure().is_some_and(|failure| is_late_guest_code(&failure.code))
}

/// Whether it is on a host, running or not.
pub fn has_power(machine: &Machine) -> bool {
    !matches!(machine.power(), None | Some("creating" | "deallocated"))
}

/// What shows that the machine has booted, as a sentence.
pub fn sign_of_boot(machine: &Machine) -> Option<String> {
    if let Some(power) = machine.power().filter(|_| has_power(machine)) {
        Some(format!("Its power state is {}, so it has booted.", excerpt(power)))
    } else if machine.agent_is_ready() {
        Some("Its guest agent is ready.".into())
    } else if has_guest_code(machine) {
        Some("It failed with a guest's code, so it has booted.".into())
    } else {
        None
    }
}

/// Whether a start, restart or redeploy of this machine, or of its whole scale set, is known to have failed.
pub fn start_failed(machine: &Machine, work: &Work) -> bool {
    let Some(created) = machine.created else { return false };
    work.heard.start_failures.iter().any(|(named, at)| *at >= created && is_named_by(machine, named))
}

/// Whether an event with this subject can be about the machine.
pub fn is_named_by(machine: &Machine, subject: &ResourceId) -> bool {
    let in_its_set = machine.set.as_ref() == Some(&subject.top_level());
    // A Flexible member whose name is a number is addressed under its set just as an instance is.
    let under_its_set = in_its_set && (subject.kind() == Kind::ScaleSet || subject.leaf() == machine.id.leaf());
    *subject == machine.id || under_its_set
}

/// Whether this read proves that a machine has worked, at an age where its times alone would not keep it.
pub fn is_young_and_working(machine: &Machine, work: &Work, now: Time) -> bool {
    let touched = work.target(machine.vm_id.as_ref()).filter(|target| target.stage != Stage::Untouched);
    let works = match (touched, machine.state) {
        (Some(target), _) => sign_of_life(target, machine, work).is_some(),
        (None, Provisioning::Succeeded) => true,
        (None, Provisioning::Failed) if has_guest_code(machine) => guest_was_late(machine) && machine.agent_is_ready(),
        (None, Provisioning::Failed) => sign_of_boot(machine).is_some() || was_written(machine, work),
        (None, _) => false,
    };
    works && machine.was_created_after(now - OLDEST_BOOTED)
}

/// A scale set's successful writes say nothing of one member.
pub fn was_written(machine: &Machine, work: &Work) -> bool {
    machine.set.is_none() && work.heard.written.zip(machine.created).is_some_and(|(written, created)| written > created)
}

/// What is left of a verdict once Azure has accepted a request of ours, which changes the machine's state.
#[derive(Debug, PartialEq)]
pub enum Standing {
    /// Nothing has happened to it but what we caused.
    Stands,
    /// It has come to life, as the sentence says.
    Void(String),
    /// It is to be judged as if for the first time.
    Lapsed,
}

pub fn standing(target: &Target, machine: &Machine, work: &Work) -> Standing {
    if target.stage == Stage::Untouched || machine.view.is_none() {
        return Standing::Lapsed;
    }
    if let Some(sign) = sign_of_life(target, machine, work) {
        return Standing::Void(sign);
    }
    if target.grounds != Grounds::Unregistered && work.worked.contains(&target.vm_id) {
        return Standing::Void("An earlier read showed that it had come to life.".into());
    }
    let explained_by_us = match machine.state {
        Provisioning::Unknown => false,
        Provisioning::Creating => target.grounds == Grounds::Unregistered,
        Provisioning::Updating => is_being_deallocated_by_us(target, machine),
        Provisioning::Failed => !failed_by_anothers_hand(target, machine),
        Provisioning::Succeeded | Provisioning::Deleting => true,
    };
    if explained_by_us { Standing::Stands } else { Standing::Lapsed }
}

/// Someone's write can overtake our deallocation, and makes the machine `Updating` too.
pub fn is_being_deallocated_by_us(target: &Target, machine: &Machine) -> bool {
    matches!(target.stage, Stage::Deallocating { .. }) && machine.power() == Some("deallocating")
}

/// Whether its failure is neither the one that it was judged on nor that of our request, as after someone's start.
fn failed_by_anothers_hand(target: &Target, machine: &Machine) -> bool {
    let failed_since_ours =
        matches!(target.stage, Stage::DeleteFailed { ended: Some(ended), .. } if machine.failed_at() != Some(ended));
    // No delete or deallocation fails for a shortage.
    !is_as_judged(target, machine) && (failed_since_ours || machine.failure().is_some_and(is_shortage))
}

/// Whether the machine shows that our delete has come and failed. If its answer was lost, nothing else can.
pub fn shows_failed_delete(target: &Target, machine: &Machine, flight: &Flight) -> bool {
    let failed_since = machine.failed_at().is_some_and(|at| at + CLOCK_DOUBT >= flight.since);
    let failed_anew = failed_since && !is_as_judged(target, machine);
    flight.action == Action::Delete && failed_anew && !machine.failure().is_some_and(is_shortage)
}

/// Whether it still shows the very failure that it was judged on.
pub fn is_as_judged(target: &Target, machine: &Machine) -> bool {
    target.window.is_some_and(|window| machine.failed_at() == Some(window.last_failure))
}

/// For a machine that is gone: whether a successful write or a failed start has named it since its failure.
pub fn was_heard_of_since(target: &Target, work: &Work) -> bool {
    let Some(window) = target.window else { return false };
    let written = work.heard.written.filter(|_| !matches!(target.pool, PoolId::ScaleSet(_)));
    let start_failed = work.heard.start_failures.get(&target.id).copied();
    written.into_iter().chain(start_failed).any(|at| at > window.last_failure)
}

fn sign_of_life(target: &Target, machine: &Machine, work: &Work) -> Option<String> {
    // A scale set's successful writes say nothing of one member.
    let written = work.heard.written.zip(target.window).filter(|_| machine.set.is_none());
    if start_failed(machine, work) {
        Some("A start, restart or redeploy of it has failed since.".into())
    } else if written.is_some_and(|(written, window)| written > window.last_failure) {
        Some("A write of it has succeeded since its failure.".into())
    } else if machine.state == Provisioning::Succeeded && !is_our_deallocation(target, machine) {
        Some("It has succeeded since it was judged.".into())
    } else if was_started(target, machine) {
        Some("It has been started since it was judged.".into())
    } else {
        match target.grounds {
            // On its way out, a machine that never ran may still pass through `stopping`.
            Grounds::NeverBooted if machine.state == Provisioning::Deleting && !machine.is_running() => None,
            Grounds::NeverBooted => sign_of_boot(machine),
            Grounds::GuestLate => machine.agent_is_ready().then(|| "Its guest agent is ready.".into()),
            Grounds::GuestFailed | Grounds::Unregistered => None,
        }
    }
}

fn is_our_deallocation(target: &Target, machine: &Machine) -> bool {
    let done_by = match target.stage {
        Stage::Deallocating { done_by } | Stage::Deallocated { at: done_by } => done_by,
        // A delete that did not get far leaves the status on which it was approved.
        Stage::Deleting { since } | Stage::DeleteFailed { since, .. } if target.deallocation_tried => since,
        Stage::Untouched | Stage::Deleting { .. } | Stage::DeleteFailed { .. } => return false,
    };
    machine.power() == Some("deallocated") && machine.changed_at().is_some_and(|at| at <= done_by)
}

/// A machine that was running when we judged it still is while our request is at work, or if that changed nothing.
fn was_started(target: &Target, machine: &Machine) -> bool {
    let at_work = matches!(target.stage, Stage::Deallocating { .. }) || machine.state == Provisioning::Deleting;
    machine.power() == Some("starting") || machine.is_running() && !at_work && !is_as_judged(target, machine)
}
