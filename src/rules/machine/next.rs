//! What comes next for a machine that a read has shown: whether to judge it, and what follows from the ruling.

use super::life;
use crate::{
    model::{
        azure::{Kind, Machine, Provisioning},
        case::{Action, Grounds, Reason, Stage, Target, Work},
        policy::{Scope, Timing},
        time::{Time, latest},
    },
    rules::{
        attempt,
        delays::{self, GIVE_UP_AFTER},
        notes::JUDGEMENT_LASTS,
        ruling::{Approval, Ruling, Verdict},
    },
};

/// Whether a machine is worth a ruling now.
#[derive(Debug, PartialEq)]
pub enum Readiness {
    /// A request of ours is at work on it, or it waits for a person.
    Busy,
    /// It is in motion, which says nothing yet. If it vanishes, what was saved for it or its name is still wanted.
    InTransition {
        until: Time,
    },
    /// It is a target, and this read does not show its state.
    Unreadable,
    Ready,
}

pub fn readiness(machine: &Machine, work: &Work, timing: &Timing, now: Time) -> Readiness {
    if work.is_in_flight(machine) || work.blocked.contains_key(&machine.id) {
        return Readiness::Busy;
    }
    let is_its = |target: &&Target| target.id == machine.id && target.could_be(machine);
    let since = match work.targets.iter().find(is_its) {
        Some(_) if machine.state == Provisioning::Unknown || machine.view.is_none() => return Readiness::Unreadable,
        Some(target) => {
            let since = latest(Some(target.first_allowed), work.schedule.heard_at);
            since.filter(|since| is_moved_by_another(machine, target) && now - *since < GIVE_UP_AFTER)
        }
        None => {
            work.schedule.heard_at.filter(|since| may_yet_fail(machine, work) && now - *since < timing.cause_timeout)
        }
    };
    since.map_or(Readiness::Ready, |since| Readiness::InTransition { until: delays::next_poll(timing, since, now) })
}

fn is_moved_by_another(machine: &Machine, target: &Target) -> bool {
    match machine.state {
        Provisioning::Deleting => !matches!(target.stage, Stage::Deleting { .. }),
        // One that never registered may go in any state.
        Provisioning::Creating | Provisioning::Updating => {
            target.grounds != Grounds::Unregistered && !life::is_being_deallocated_by_us(target, machine)
        }
        Provisioning::Succeeded | Provisioning::Failed | Provisioning::Unknown => false,
    }
}

fn may_yet_fail(machine: &Machine, work: &Work) -> bool {
    match machine.state {
        // The instance view can lag behind the state.
        Provisioning::Failed => machine.failure().is_none(),
        Provisioning::Creating | Provisioning::Updating | Provisioning::Deleting => {
            machine.id.kind() == Kind::Vm && (attempt::rejected(work).is_some() || !work.parts.is_empty())
        }
        Provisioning::Succeeded | Provisioning::Unknown => false,
    }
}

#[derive(Debug)]
pub enum MachineNext {
    Keep,
    Wait(Time),
    /// Only report mode keeps it.
    Report,
    Block,
    Request(Action, Box<Approval>),
}

pub fn next_for_machine(ruling: &Ruling, machine: &Machine, work: &Work, scope: &Scope, now: Time) -> MachineNext {
    if let Some(approval) = ruling.approval() {
        let is_untried = work.target(machine.vm_id.as_ref()).is_some_and(|target| !target.deallocation_tried);
        let deallocates = scope.deallocate_first && life::has_power(machine) && is_untried;
        return MachineNext::Request(
            if deallocates { Action::Deallocate } else { Action::Delete },
            Box::new(approval.clone()),
        );
    }
    match ruling.verdict {
        Verdict::Keep => MachineNext::Keep,
        Verdict::WouldDelete => MachineNext::Report,
        Verdict::Wait(until) => MachineNext::Wait(until),
        Verdict::Block => MachineNext::Block,
        // Only a screening lacks its approval.
        Verdict::Delete => MachineNext::Wait(now),
    }
}

/// Until when report mode's word on a machine holds, even if no list shows a change.
pub fn promised_until(machine: &Machine, ruling: &Ruling, timing: &Timing, now: Time) -> Time {
    match (ruling.motive, machine.created) {
        // It can register at any moment.
        (Reason::NeverRegistered, _) => now + timing.sweep_every,
        (Reason::FailedProvisioning, Some(created)) => created + life::OLDEST_BOOTED,
        _ => now + JUDGEMENT_LASTS,
    }
}
