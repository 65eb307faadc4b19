//! Following a request that was sent, until its resource is gone or the request must be sent again.

use chrono::TimeDelta;

use super::{
    draft::Draft,
    flight::{self, Progress},
    snapshot::{Halt, Known, Snapshot, tried},
    task::Planned,
};
use crate::{
    model::{
        azure::{CloudError, CloudResult, Kind, Machine, OperationStatus, Part, Provisioning, ResourceId, VmId},
        case::{Action, Claim, DeletionState, Fate, Flight, Grounds, Outcome, Reason, Stage, Target, Tries},
        time::{CLOCK_DOUBT, Time},
    },
    rules::{
        delays::{self, GIVE_UP_AFTER},
        machine::life,
        signals::freeze::Setback,
    },
};

/// How long after a deallocation was last seen under way its end may be stamped: twice the longest usual delay.
const DEALLOCATION_ENDS_WITHIN: TimeDelta = TimeDelta::minutes(10);

/// Most deletes of a machine have ended by then.
const USUAL_DELETE: TimeDelta = TimeDelta::minutes(1);

pub fn follow_machine(draft: &mut Draft<'_>, snapshot: &Snapshot, vm_id: &VmId) -> Planned {
    let Some(target) = draft.work.target(Some(vm_id)).cloned() else { return Ok(Vec::new()) };
    let is_it = |machine: &Machine| machine.vm_id.as_ref().is_none_or(|other| other == vm_id);
    let listed = draft.scene.machine(&target.id).filter(|listed| is_it(listed));
    // Each Flexible member has an operation of its own, and a step for any one of them must not poll them all.
    let is_under_way =
        listed.is_some_and(|it| it.state == Provisioning::Deleting) && draft.scene.flexible_set().is_some();
    if let Some(next) = target.next_judgement.filter(|next| is_under_way && draft.now < *next && has_operation(&target))
    {
        draft.read_again(next);
        return Ok(Vec::new());
    }
    let machine = match listed {
        Some(listed) => Some(listed.clone()),
        // A list of VMs can miss one, so only a read of its own says that a Flexible member is gone.
        None if target.id.kind() == Kind::Vm => snapshot.machine(&target.id)?.filter(is_it),
        None => None,
    };
    match machine {
        Some(machine) => follow_request(draft, snapshot, &target, &machine)?,
        None => release(draft, snapshot, &target)?,
    }
    Ok(Vec::new())
}

fn has_operation(target: &Target) -> bool {
    target.deletion.flight().is_some_and(|flight| flight.operation.is_some())
}

fn follow_request(draft: &mut Draft<'_>, snapshot: &Snapshot, target: &Target, machine: &Machine) -> Known<()> {
    if let Some(flight) = target.deletion.flight() {
        let shown = if life::shows_failed_delete(target, machine, &flight) {
            Shown::Failure
        } else if flight::undergoing(machine) == Some(flight.action) {
            Shown::Arrival
        } else {
            Shown::Nothing
        };
        match (follow_flight(draft, snapshot, &target.id, &flight, shown)?, flight.action) {
            (None, _) => {}
            (Some(status), Action::Deallocate) => end_deallocation(draft, machine, &status),
            (Some(status), Action::Delete) => end_delete(draft, machine, &flight, &status),
        }
    }
    let now = draft.now;
    if let Some(target) = draft.work.target_at(&target.id) {
        target.stage = next_stage(target, machine, now);
        if machine.state == Provisioning::Deleting {
            target.seen_deleting = Some(now);
        }
    }
    Ok(())
}

/// What a new read of the machine adds to what our requests are known to have done to it.
fn next_stage(target: &Target, machine: &Machine, now: Time) -> Stage {
    let deallocated_at = machine.changed_at().filter(|_| is_deallocated(machine));
    let delete_is_over = machine.state != Provisioning::Deleting && !target.deletion.is_in_flight();
    // A read that lags behind our delete's failure still shows the first one.
    let ended = machine.failed_at().filter(|_| !life::is_as_judged(target, machine));
    match target.stage {
        Stage::Deallocating { .. } if machine.state == Provisioning::Updating => {
            Stage::Deallocating { done_by: now + DEALLOCATION_ENDS_WITHIN }
        }
        Stage::Deallocating { done_by } => {
            deallocated_at.filter(|at| *at <= done_by).map_or(target.stage, |at| Stage::Deallocated { at })
        }
        Stage::Deleting { since } if delete_is_over => Stage::DeleteFailed { since, ended },
        Stage::DeleteFailed { since, ended: None } => Stage::DeleteFailed { since, ended },
        Stage::Untouched | Stage::Deallocated { .. } | Stage::Deleting { .. } | Stage::DeleteFailed { .. } => {
            target.stage
        }
    }
}

fn is_deallocated(machine: &Machine) -> bool {
    machine.state == Provisioning::Succeeded && machine.power() == Some("deallocated")
}

/// However it ended, the delete comes next.
fn end_deallocation(draft: &mut Draft<'_>, machine: &Machine, status: &OperationStatus) {
    let (now, soon) = (draft.now, draft.now + draft.timing().poll);
    let Some(target) = draft.work.target_at(&machine.id) else { return };
    let read_before_its_end = matches!(target.stage, Stage::Deallocating { .. }) && !is_deallocated(machine);
    if *status == OperationStatus::Succeeded && read_before_its_end {
        // From now on, running is a sign of life. This read cannot show that, so the request is followed once more.
        target.stage = Stage::Deallocated { at: now + CLOCK_DOUBT };
        return draft.revisit(&machine.id, soon);
    }
    target.deallocation_tried = true;
    target.deletion.state = DeletionState::NotSent;
    target.next_judgement = None;
}

/// Our delete is over, and its machine is still there.
fn end_delete(draft: &mut Draft<'_>, machine: &Machine, flight: &Flight, status: &OperationStatus) {
    let setback = match status {
        OperationStatus::Preempted => Some(Setback::Preempted),
        OperationStatus::Failed { .. } => Some(Setback::Failed),
        OperationStatus::Running | OperationStatus::Succeeded | OperationStatus::Unknown => None,
    };
    let Some(target) = draft.work.target_at(&machine.id) else { return };
    target.force_refused |= matches!(status, OperationStatus::Failed { code } if flight::refuses_force(code));
    if let Some(setback) = setback {
        // If it is `Deleting` all the same, that is someone else's delete.
        target.stage = Stage::DeleteFailed { since: flight.since, ended: None };
        draft.round.setbacks.push((target.pool.clone(), target.vm_id.clone(), setback));
    }
    retry_or_give_up(draft, &machine.id, why_over(status, machine.state == Provisioning::Deleting));
}

pub fn follow_part(draft: &mut Draft<'_>, snapshot: &Snapshot, part: &Part, flight: &Flight) -> Known<()> {
    let shown = if part.deleting { Shown::Arrival } else { Shown::Nothing };
    if let Some(status) = follow_flight(draft, snapshot, &part.id, flight, shown)? {
        retry_or_give_up(draft, &part.id, why_over(&status, part.deleting));
    }
    Ok(())
}

fn why_over(status: &OperationStatus, deleting: bool) -> &str {
    match status {
        OperationStatus::Preempted => "OperationPreempted",
        OperationStatus::Failed { code } => code,
        _ if deleting => "it is stuck",
        _ => "no answer",
    }
}

/// What a resource's own state shows of our request.
#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Nothing,
    Arrival,
    Failure,
}

/// For a resource that still exists. Schedules the next read while the request runs, and returns the operation's last
/// status once it is over.
fn follow_flight(
    draft: &mut Draft<'_>,
    snapshot: &Snapshot,
    id: &ResourceId,
    flight: &Flight,
    shown: Shown,
) -> Known<Option<OperationStatus>> {
    // A poll that fails is no news: the resource's own state then has to tell.
    let status = poll(draft, snapshot, flight)?.unwrap_or(OperationStatus::Unknown);
    let arrived = shown != Shown::Nothing;
    if arrived && !flight.accepted {
        note_arrived(draft, id, flight.action);
    }
    if shown == Shown::Failure && status == OperationStatus::Unknown {
        return Ok(Some(status));
    }
    let flight = Flight { accepted: flight.accepted || arrived, ..flight.clone() };
    let deleting = shown == Shown::Arrival && flight.action == Action::Delete;
    match flight::progress(&flight, &status, deleting, draft.timing(), draft.now) {
        Progress::Over => return Ok(Some(status)),
        Progress::Running(_) if draft.now - flight.since >= GIVE_UP_AFTER => {
            let sentence = "Its delete has been running for 24 hours. Ask Azure support.";
            draft.note(id, Outcome::Blocked, Reason::GaveUp, sentence);
        }
        Progress::Running(next) => draft.revisit(id, next),
    }
    Ok(None)
}

fn poll(draft: &mut Draft<'_>, snapshot: &Snapshot, flight: &Flight) -> Known<CloudResult<OperationStatus>> {
    let operation = flight.operation.as_ref().and_then(|key| draft.work.operations.get_mut(key));
    let Some(operation) = operation else { return Ok(Ok(OperationStatus::Unknown)) };
    let polled = match snapshot.poll(draft.resource.subscription(), operation) {
        Err(Halt::Read(_)) if operation.not_before.is_some_and(|at| draft.now < at) => {
            return Ok(Ok(OperationStatus::Running));
        }
        polled => tried(polled)?,
    };
    if let Ok(polled) = &polled {
        operation.not_before = polled.retry_at;
    }
    Ok(polled.map(|polled| polled.status))
}

/// The request's answer was lost, so the timeline does not have it yet.
fn note_arrived(draft: &mut Draft<'_>, id: &ResourceId, action: Action) {
    note_accepted(draft, id, None);
    draft.note(id, outcome_of(action), Reason::DeleteUnfinished, "A read shows that our request has arrived.");
}

pub fn outcome_of(action: Action) -> Outcome {
    match action {
        Action::Delete => Outcome::Delete,
        Action::Deallocate => Outcome::Deallocate,
    }
}

/// Notes that Azure has the request that was sent. From here on, the state that this causes is no sign of life.
pub fn note_accepted(draft: &mut Draft<'_>, id: &ResourceId, operation: Option<String>) {
    let Some(Flight { action, since, .. }) = draft.work.deletion_mut(id).and_then(|it| it.flight()) else { return };
    draft.set_deletion(id, DeletionState::Accepted { action, at: since, operation });
    let stage = match action {
        Action::Deallocate => Stage::Deallocating { done_by: since + DEALLOCATION_ENDS_WITHIN },
        Action::Delete => Stage::Deleting { since },
    };
    draft.work.target_at(id).into_iter().for_each(|target| target.stage = stage);
}

pub fn has_tried_for_a_day(draft: &mut Draft<'_>, id: &ResourceId) -> bool {
    let tries = draft.work.deletion_mut(id).and_then(|deletion| deletion.tries);
    tries.is_some_and(|tries| draft.now - tries.since >= GIVE_UP_AFTER)
}

/// Counts a failed try, and schedules the next unless a day of them has passed.
pub fn retry_or_give_up(draft: &mut Draft<'_>, id: &ResourceId, why: &str) {
    let (now, timing) = (draft.now, draft.timing());
    let Some(deletion) = draft.work.deletion_mut(id) else { return };
    let tries = deletion.tries.get_or_insert(Tries { since: now, failures: 0 });
    tries.failures = tries.failures.saturating_add(1);
    let until = now + delays::retry_delay(timing, tries.failures);
    deletion.state = DeletionState::Postponed { until };
    if has_tried_for_a_day(draft, id) {
        let sentence = format!("Its delete has failed for 24 hours, last with: {why}. Ask Azure support.");
        draft.note(id, Outcome::Blocked, Reason::GaveUp, sentence);
    } else {
        draft.note(id, Outcome::Wait, Reason::Retrying, format!("Its delete failed, and will be tried again: {why}."));
        draft.revisit(id, until);
    }
}

/// The machine is gone, so its parts are free to follow once it is known whose delete removed it.
fn release(draft: &mut Draft<'_>, snapshot: &Snapshot, target: &Target) -> Known<()> {
    let Some(fate) = fate(draft, snapshot, target)? else { return Ok(()) };
    let by_us = matches!(fate, Fate::DeletedByUs { .. });
    note_gone(draft, &target.id, by_us);
    let abandoned = abandoned_disk(draft, target).filter(|_| !by_us);
    let released = match fate {
        Fate::DeletedByUs { at, .. } => end_of_delete(draft, snapshot, target).or(Some(likely_end(draft, target, at))),
        Fate::Exists | Fate::DeletedByOther | Fate::Abandoned { .. } => None,
    };
    for part in draft.work.parts.iter_mut().filter(|part| part.claim.is_by(&target.vm_id)) {
        part.released = released.filter(|_| part.id.kind().has_data());
        let fate = abandoned.filter(|(disk, _)| **disk == part.id).map_or(fate, |(_, fate)| fate);
        part.claim = Claim::Machine { vm_id: target.vm_id.clone(), window: target.window, fate };
        part.cascades &= by_us || part.via.is_some();
    }
    draft.work.targets.retain(|other| other.vm_id != target.vm_id);
    draft.work.charged.remove(target.vm_id.as_str());
    Ok(())
}

/// Where Azure does not say when our delete ended: by the read that was due next, however late that was made.
fn likely_end(draft: &Draft<'_>, target: &Target, sent: Time) -> Time {
    let next_read = delays::next_poll(draft.timing(), sent, target.seen_deleting.unwrap_or(sent));
    next_read.max(sent + USUAL_DELETE).min(draft.now)
}

/// As our operation gives it, if that has been polled.
fn end_of_delete(draft: &Draft<'_>, snapshot: &Snapshot, target: &Target) -> Option<Time> {
    let operation = draft.work.operations.get(&target.deletion.flight()?.operation?)?;
    snapshot.poll(draft.resource.subscription(), operation).ok()?.ended
}

/// The OS disk of a machine that is gone, unless anything says that it booted. The Activity Log has the last word.
fn abandoned_disk<'t>(draft: &Draft<'_>, target: &'t Target) -> Option<(&'t ResourceId, Fate)> {
    let (disk, unbooted) = target.unbooted.as_ref().filter(|_| target.grounds == Grounds::NeverBooted)?;
    let showed_life = draft.work.worked.contains(&target.vm_id) || life::was_heard_of_since(target, &draft.work);
    (!showed_life).then_some((disk, Fate::Abandoned { unbooted: *unbooted, gone: draft.now }))
}

/// `None` while our operation has yet to say how it ended. It may have been pre-empted, and the machine repaired, used
/// and deleted by its owner, all since the last read. That matters only where a disk is left.
fn fate(draft: &mut Draft<'_>, snapshot: &Snapshot, target: &Target) -> Known<Option<Fate>> {
    let came_to_life = target.grounds != Grounds::Unregistered && draft.work.worked.contains(&target.vm_id);
    let unconfirmed = |at| if came_to_life { Fate::DeletedByOther } else { Fate::DeletedByUs { at, confirmed: false } };
    let Some(flight) = target.deletion.flight().filter(|flight| flight.action == Action::Delete) else {
        return Ok(Some(match target.stage {
            Stage::Deleting { since } => unconfirmed(since),
            Stage::Untouched | Stage::Deallocating { .. } | Stage::Deallocated { .. } | Stage::DeleteFailed { .. } => {
                Fate::DeletedByOther
            }
        }));
    };
    let mut its_parts = draft.work.parts.iter().filter(|part| part.claim.is_by(&target.vm_id));
    if !its_parts.any(|part| part.id.kind().has_data() && !part.cascades) {
        return Ok(Some(unconfirmed(flight.since)));
    }
    // With a disk at stake, an event is reason enough to doubt a delete that no operation confirms.
    let heard_of = life::was_heard_of_since(target, &draft.work);
    let unconfirmed = |at| if heard_of { Fate::DeletedByOther } else { unconfirmed(at) };
    let patient = draft.now < flight.since + draft.timing().stuck_after;
    Ok(Some(match poll(draft, snapshot, &flight)? {
        Ok(OperationStatus::Succeeded) => Fate::DeletedByUs { at: flight.since, confirmed: true },
        Ok(OperationStatus::Preempted | OperationStatus::Failed { .. }) => Fate::DeletedByOther,
        Ok(OperationStatus::Unknown) | Err(CloudError::Refused { .. }) => unconfirmed(flight.since),
        Ok(OperationStatus::Running) | Err(_) if patient => {
            draft.read_again(delays::next_poll(draft.timing(), flight.since, draft.now));
            return Ok(None);
        }
        Ok(OperationStatus::Running) | Err(_) => unconfirmed(flight.since),
    }))
}

pub fn note_gone(draft: &mut Draft<'_>, id: &ResourceId, by_us: bool) {
    match by_us {
        true => draft.note(id, Outcome::Gone, Reason::Deleted, "A read confirms that it is gone."),
        false => draft.note(id, Outcome::Gone, Reason::DeletedByOther, "It is gone without our asking."),
    }
}

/// While nothing else is waiting, one poll of a running batch spares a list of the whole set. Says when to poll next.
pub fn batch_runs_until(draft: &mut Draft<'_>, snapshot: &Snapshot) -> Known<Option<Time>> {
    let flights: Option<Vec<_>> = draft.work.targets.iter().map(|target| target.deletion.flight()).collect();
    let flights = flights.unwrap_or_default();
    let Some(flight) = flights.first().filter(|first| flights.iter().all(|other| other == *first)) else {
        return Ok(None);
    };
    let is_batch = draft.work.targets.iter().all(|target| target.id.kind() == Kind::Instance);
    let quiet = !draft.work.news_unread && draft.now < flight.since + draft.timing().stuck_after;
    if !is_batch || !quiet || poll(draft, snapshot, flight)? != Ok(OperationStatus::Running) {
        return Ok(None);
    }
    Ok(match flight::progress(flight, &OperationStatus::Running, true, draft.timing(), draft.now) {
        Progress::Running(next) => Some(next),
        Progress::Over => None,
    })
}
