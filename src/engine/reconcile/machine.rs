//! Judging one machine, and acting on any ruling but a delete.

use crate::{
    engine::{
        gather::machine::{Surroundings, as_needed},
        step::Step,
    },
    model::{
        azure::{CloudError, CloudResult, Machine},
        case::{Action, Reason},
        policy::Scope,
    },
    rules::{
        machine::{
            fleet::Fleet,
            next::{MachineNext, Readiness, next_for_machine, promised_until, readiness},
        },
        part::forecast,
        promises,
        ruling::{Approval, Ruling, settings::Judge},
    },
};

pub enum Prospect {
    Stays,
    /// It is in motion, or a request or a block is at work on it.
    Undecided,
    /// After a wait, or in delete mode.
    GoesLater,
    /// The caller sends the request, which a whole batch may share.
    Goes(Action, Box<Approval>),
}

pub async fn judge(
    step: &mut Step<'_>,
    machine: &Machine,
    fleet: Option<Fleet<'_>>,
    scope: &Scope,
) -> CloudResult<Prospect> {
    let (id, judge) = (&machine.id, Judge::plain(step.policy()));
    let readiness = readiness(machine, &step.work, step.timing(), step.now());
    if readiness != Readiness::Busy {
        step.work.note_life(machine, step.reader.now());
    }
    match readiness {
        Readiness::Busy => return Ok(Prospect::Undecided),
        Readiness::Unreadable => return Err(CloudError::Unavailable("its state could not be read".into())),
        Readiness::InTransition { until } => {
            step.work.note_wait(
                id,
                Reason::InTransition,
                format!("It is {}.", machine.state),
                until,
                step.reader.now(),
            );
            return Ok(Prospect::Undecided);
        }
        Readiness::Ready => {}
    }

    let screening = Surroundings::default().rule(machine, fleet, &step.work, judge, step.now());
    if screening.keeps() {
        return Ok(act(step, machine, &screening, &Surroundings::default(), scope));
    }
    let target = step.work.target(machine.vm_id.as_ref());
    if let Some(until) = target.and_then(|target| target.deletion.postponed_past(step.now())) {
        step.work.revisit(id, until);
        return Ok(Prospect::GoesLater);
    }
    let surroundings = as_needed(&step.reader, &step.work, machine, fleet, &screening).await?;
    let ruling = surroundings.rule(machine, fleet, &step.work, judge, step.now());
    if !ruling.keeps() {
        step.work.save_target(machine, &ruling, fleet.map(|fleet| fleet.set), scope);
        if let Some(parts) = &surroundings.parts {
            step.work.save_parts_of(machine, parts, judge.policy, step.reader.now());
        }
    }
    Ok(act(step, machine, &ruling, &surroundings, scope))
}

fn act(
    step: &mut Step<'_>,
    machine: &Machine,
    ruling: &Ruling,
    surroundings: &Surroundings,
    scope: &Scope,
) -> Prospect {
    let (policy, now) = (step.policy(), step.now());
    let (work, soon) = (&mut step.work, now + policy.timing.poll);
    let prospect = match next_for_machine(ruling, machine, work, scope, now) {
        MachineNext::Request(action, approval) => return Prospect::Goes(action, approval),
        MachineNext::Keep => {
            work.let_stay(machine, now);
            Prospect::Stays
        }
        MachineNext::Wait(until) => {
            work.revisit(&machine.id, until.max(soon));
            Prospect::GoesLater
        }
        MachineNext::Block => Prospect::GoesLater,
        MachineNext::Report => {
            let (parts, background) = (surroundings.parts(), surroundings.background.as_ref());
            let forecasts = forecast::all_after(ruling, parts, background, work, Judge::plain(policy), now);
            if let Some(until) = work.note_forecasts(&forecasts, parts, now) {
                work.revisit(&machine.id, until.max(soon));
            }
            let until = promised_until(machine, ruling, &policy.timing, now);
            work.promise(&machine.id, promises::mark_of_machine(machine), until, now);
            Prospect::GoesLater
        }
    };
    work.record(ruling.decision(now));
    prospect
}
