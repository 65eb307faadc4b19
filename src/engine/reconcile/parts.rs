//! A case's saved parts: each is judged when it is due, and deleted if it may go.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;

use super::{chosen::Chosen, delete};
use crate::{
    engine::{
        error::Error,
        gather::part::{PartReading, read_part},
        observe::{named_nics, targets},
        step::Step,
    },
    model::{
        azure::{CloudResult, ResourceId, Run, RunState},
        case::{Action, Claim, Flight, Heard, PartState, Reason, SavedPart, Work},
        policy::Scope,
    },
    ports::StoreResult,
    rules::{
        pace::{Lane, Urgency},
        part::{
            forecast,
            next::{PartNext, is_going, next_for_part},
            ownership,
        },
        promises,
        removal::{flight::Sign, state::Development},
        ruling::{Ruling, settings::Judge},
    },
};

/// The parts of one VM share the read that showed it gone, for this long.
const READS_SERVE: TimeDelta = TimeDelta::seconds(5);
const LATER_RUN: &str = "A later run of its deployment did not leave it over.";

pub async fn reconcile_all(step: &mut Step<'_>, scope: &Scope) -> Result<(), Error> {
    let mut begun = BTreeSet::new();
    if let Some(first) = next_due(step, &begun) {
        // If the search fails, this part waits, and so brings it round again.
        let searched = named_nics::search_again(&step.reader, &mut step.work, &step.resource, scope).await;
        for nic in step.retry_if_failed(&first, searched)?.unwrap_or_default() {
            step.work.screen_part(&nic, step.reader.policy, step.reader.now());
        }
    }
    // A part that goes can make another due.
    while let Some(id) = next_due(step, &begun) {
        step.reader.forget_before(step.now() - READS_SERVE);
        step.reader.forget(&id);
        let reconciled = reconcile_one(step, &id).await;
        step.retry_if_failed(&id, reconciled)?;
        begun.insert(id);
    }
    Ok(())
}

fn next_due(step: &Step<'_>, begun: &BTreeSet<ResourceId>) -> Option<ResourceId> {
    let is_due = |part: &&SavedPart| part.state.due().is_some_and(|at| at <= step.now());
    step.work.parts.iter().filter(is_due).map(|part| &part.id).find(|id| !begun.contains(id)).cloned()
}

async fn reconcile_one(step: &mut Step<'_>, id: &ResourceId) -> Result<(), Error> {
    if step.work.part(id).is_some_and(SavedPart::is_unread) {
        let part = step.reader.part(id).await?;
        if let Some(part) = step.work.identify_part(id, part, step.reader.policy, step.reader.now()) {
            step.work.screen_part(&part, step.reader.policy, step.reader.now());
        }
    }
    let is_due = |saved: &&SavedPart| saved.state.due().is_some_and(|at| at <= step.now());
    let Some(saved) = step.work.part(id).filter(is_due).cloned() else { return Ok(()) };
    match next_for_part(&saved, &step.work, step.policy(), step.now()) {
        PartNext::InFlight(flight) => track_delete(step, &saved, &flight).await?,
        PartNext::Attached => step.work.set_part_state(id, PartState::Attached),
        PartNext::NotBefore(later) => step.work.revisit(id, later),
        // Its reads are spared while its delete could not start anyway.
        PartNext::Judge => {
            match step.reader.sources.cloud.turn(&id.group_path(), Lane::of_delete(id), Urgency::Routine) {
                Some(later) => step.work.revisit(id, later),
                None => judge(step, &saved).await?,
            }
        }
    }
    Ok(())
}

async fn track_delete(step: &mut Step<'_>, saved: &SavedPart, flight: &Flight) -> CloudResult<()> {
    let Some(part) = step.reader.part(&saved.id).await?.filter(|part| part.uid == saved.uid) else {
        step.work.drop_gone_part(&saved.id, step.reader.now());
        return Ok(());
    };
    let status = targets::status_of(&step.reader, &mut step.work, &part.id, flight).await;
    let (sign, timing, now) = (if part.deleting { Sign::Arrival } else { Sign::Nothing }, step.timing(), step.now());
    if step.work.track_flight(&part.id, &status, sign, timing, now) {
        step.work.end_failed_delete(&part.id, &status, sign, timing, now);
    }
    Ok(())
}

async fn judge(step: &mut Step<'_>, saved: &SavedPart) -> Result<(), Error> {
    let reading = read_part(&step.reader, &step.work, saved).await?;
    let (id, policy, now) = (&saved.id, step.policy(), step.now());
    let Some(reading) = reading else {
        step.work.drop_gone_part(id, now);
        return Ok(());
    };
    if step.work.drop_removed_predecessor(&reading.part, now) {
        return Ok(());
    }
    let ruling = reading.rule(&step.work, Judge::plain(policy), now);
    if let Some(until) = is_going(saved, &reading.part, &policy.timing, now).filter(|_| !ruling.goes()) {
        step.work.note_wait(id, Reason::DeleteUnfinished, "It is being deleted, perhaps by us.", until, now);
        return Ok(());
    }
    if reading.namesakes.iter().any(|vm| step.work.is_undecided(&step.resource, vm, saved)) {
        step.work.develop(id, Development::Undone, now);
        step.work.set_part_state(id, PartState::Attached);
        let Work { targets, blocked, schedule, .. } = &step.work;
        if targets.is_empty() && blocked.is_empty() && schedule.next_read.is_none() {
            step.work.read_again(now);
        }
        return Ok(());
    }
    if reading.is_on_a_new_nic {
        step.work.let_go(id, Reason::InUse, "A new NIC of the old one's name has it.", now);
        return Ok(());
    }
    if reading.part.user.is_none() && promises::is_broken(&reading.part, saved, &step.work, now) {
        step.work.let_go(id, Reason::Detached, "Someone has changed it since it was reported.", now);
        return Ok(());
    }
    if reading.run.is_none() && has_been_run_again(step, saved).await? {
        step.work.let_go(id, Reason::RunReplaced, LATER_RUN, now);
        return Ok(());
    }
    if step.work.put_behind_its_nic(&reading.part, now) {
        return Ok(());
    }
    step.work.note_version_if_free(&reading.part);
    step.work.update_part(&reading.saved, reading.attachments.as_deref(), policy, now);
    act(step, &reading, &ruling).await
}

async fn act(step: &mut Step<'_>, reading: &PartReading, ruling: &Ruling) -> Result<(), Error> {
    let id = &reading.part.id;
    if ruling.goes() && !make_it_ours(step, id).await? {
        return Ok(());
    }
    if let Some((approval, scope)) = ruling.approval().zip(step.policy().scope(id)) {
        return delete::send(step, Chosen::Part(Box::new(approval.clone())), Action::Delete, scope).await;
    }
    let (judge, now) = (Judge::plain(step.policy()), step.now());
    step.work.settle_part(&reading.part, ruling, now);
    if ruling.goes() {
        let forecasts =
            forecast::all_after(ruling, reading.attachments(), Some(&reading.background), &step.work, judge, now);
        if let Some(until) = step.work.note_forecasts(&forecasts, reading.attachments(), now) {
            step.work.revisit(id, until);
        }
    }
    if let Some(until) = ruling.waits_until().filter(|_| ruling.has_finding(Reason::RunningAgain)) {
        // The new run may bring the VM, and its events can be lost.
        step.work.read_again(until);
        catch_up_with_its_deployment(step, reading).await?;
    }
    Ok(())
}

/// Says whether this case is the one that decides a part. If so, any other that has it is told to let go.
async fn make_it_ours(step: &mut Step<'_>, id: &ResourceId) -> StoreResult<bool> {
    // Only its own machine leads to a disk.
    if !id.kind().is_network() {
        return Ok(true);
    }
    let others = step.reader.sources.cases.having(id, Some(&step.resource)).await?;
    if let Some(rival) = ownership::rival(id, (&step.resource, &step.work), &others) {
        step.work.hand_over(id, rival, step.reader.now());
        return Ok(false);
    }
    let taken = Heard { taken: [(id.clone(), step.resource.clone())].into(), ..Heard::default() };
    for other in others {
        step.effects.intake.notify(&other.resource, &taken).await?;
    }
    Ok(true)
}

/// Once a part's deployment has been deleted, only that one's case knows of any later run.
async fn has_been_run_again(step: &Step<'_>, saved: &SavedPart) -> StoreResult<bool> {
    let Claim::Run { deployment, correlation, .. } = &saved.claim else { return Ok(false) };
    let traced = step.reader.work_of(deployment).await?.traced;
    Ok(traced.last().is_some_and(|newest| newest != correlation))
}

/// For a part whose deployment has failed again. Tracing that run renews the claim, if it left the part over too.
async fn catch_up_with_its_deployment(step: &mut Step<'_>, reading: &PartReading) -> Result<(), Error> {
    let Claim::Run { deployment, correlation, .. } = &reading.saved.claim else { return Ok(()) };
    let is_a_later_failure = |run: &&Arc<Run>| run.state == RunState::Failed && run.correlation != *correlation;
    let Some(run) = reading.run.as_ref().filter(is_a_later_failure) else { return Ok(()) };
    if !step.reader.work_of(deployment).await?.traced.contains(&run.correlation) {
        let event = Heard { runs: [(step.now(), Some(run.correlation.clone()))].into(), ..Heard::default() };
        return Ok(step.effects.intake.notify(deployment, &event).await?);
    }
    // Its nomination would be in the inbox by now.
    if step.save().await?.is_none() {
        step.work.let_go(&reading.part.id, Reason::RunReplaced, LATER_RUN, step.reader.now());
    }
    Ok(())
}
