//! When a case is stepped: what a wake-up is worth, how a step begins and ends, and when the next is due.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::{delays, pace::Urgency, part::eligibility::OLDEST_EVENT, removal::state::Development};
use crate::model::{
    azure::{Kind, ResourceId},
    case::{Case, Heard, Lease, NicSearch, PartState, Reason, SavedPart, State, WakeUp, Work},
    policy::{Policy, Timing},
    time::{CLOCKS_AGREE_WITHIN, Time, earliest, is_past, latest},
};

/// Short enough for another worker to take over within 30 s, long enough to renew twice.
pub const LEASE: TimeDelta = TimeDelta::seconds(20);
/// Two for each instance of the largest scale set.
const MOST_DECISIONS: usize = 2000;
/// A wake-up that seems later than this may be meeting a clock that has jumped ahead.
const SUSPICIOUSLY_LATE: TimeDelta = TimeDelta::minutes(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    /// `reads` is `None` if the step will not read the case's resource or its parts, and so need not wait its turn.
    Step {
        reads: Option<Urgency>,
    },
    /// Another wake-up carries the case's chain.
    Stale,
    /// Its step was saved, but may have been cut off before sending the next wake-up.
    Resend(Time),
    NotBefore(Time),
}

pub fn admit(case: &Case, wake_up: &WakeUp, timing: &Timing, now: Time) -> Admission {
    if wake_up.generation != case.generation {
        let cut_off = case.due.filter(|_| case.stepped_by.as_ref().is_some_and(|it| it.stands_for(wake_up)));
        return cut_off.map_or(Admission::Stale, Admission::Resend);
    }
    if case.due.is_none() {
        return Admission::Stale;
    }
    // A storm of events for one resource must not use up Azure's 12 reads a minute of it.
    let last_read = case.work.schedule.read_tried_at.filter(|at| case.inbox.is_some() && !is_from_the_future(*at, now));
    let not_before = latest(leased_until(case, now), last_read.map(|at| at + timing.poll));
    if let Some(until) = not_before.filter(|until| now < *until) {
        return Admission::NotBefore(until);
    }
    let reads = match &case.inbox {
        Some(heard) if heard.last_failure.is_some() || heard.reported.is_some() || !heard.unexplained.is_empty() => {
            Some(Urgency::NewFailure)
        }
        Some(_) => Some(Urgency::Routine),
        None => cleanup_due(&case.work).filter(|due| *due <= now).map(|_| Urgency::Routine),
    };
    let is_template = case.resource.kind() == Kind::Deployment;
    Admission::Step { reads: reads.map(|urgency| if is_template { Urgency::Template } else { urgency }) }
}

fn is_from_the_future(time: Time, now: Time) -> bool {
    time - now > CLOCKS_AGREE_WITHIN
}

/// A lease that was taken by a wrong clock would keep everyone away for as long as that clock was ahead.
fn leased_until(case: &Case, now: Time) -> Option<Time> {
    let lease = case.lease.as_ref()?;
    (now < lease.until && !is_from_the_future(lease.until - LEASE, now)).then_some(lease.until)
}

fn clock_went_back(case: &Case, now: Time) -> bool {
    case.work.schedule.planned_at.is_some_and(|at| is_from_the_future(at, now))
}

/// Takes the lease and the inbox.
pub fn begin_step(case: &mut Case, holder: &str, policy: &Policy, now: Time) {
    // A step that was cut off may have saved its work before scheduling what comes next. And where the clock is in
    // doubt, a read comes first, because Azure's answer sets it right.
    let cut_off = case.lease.is_some();
    let late = case.due.is_some_and(|due| now - due > SUSPICIOUSLY_LATE);
    if cut_off || late || clock_went_back(case, now) {
        make_everything_due(&mut case.work, now);
    }
    case.work.schedule.planned_at = Some(now);
    case.lease = Some(Lease { holder: holder.to_owned(), until: now + LEASE });
    // The sweep reopens only what had closed by the time the policy changed.
    if is_outdated(&case.work, policy) {
        case.inbox.get_or_insert_default();
        case.work.vm.search = NicSearch::default();
    }
    case.work.schedule.policy = Some(policy.fingerprint());
    if let Some(heard) = case.inbox.take() {
        take_news(&mut case.work, heard, now);
    }
}

/// Whether a case keeps something only because of a policy that has changed since.
pub fn is_outdated(work: &Work, policy: &Policy) -> bool {
    work.schedule.rests_on_policy && work.schedule.policy != Some(policy.fingerprint())
}

/// Azure's first answer to a process can set its clock back. What was due by the wrong clock is still due.
pub fn note_time(work: &mut Work, now: Time) {
    if work.schedule.planned_at.is_some_and(|at| is_from_the_future(at, now)) {
        make_everything_due(work, now);
    }
    work.schedule.planned_at = Some(now);
}

/// Azure has just answered, so the clock is right, whatever it said when the news arrived.
pub fn note_read(work: &mut Work, now: Time) {
    note_time(work, now);
    work.heard.clamp_to(now);
    if std::mem::take(&mut work.schedule.news_unread) {
        work.schedule.heard_at = Some(now);
    }
}

/// This skips no wait: the rules still measure each one.
fn make_everything_due(work: &mut Work, now: Time) {
    work.schedule.next_read = Some(now);
    for part in work.parts.iter_mut().filter(|part| part.state.due().is_some()) {
        part.state = PartState::Due { at: now };
    }
}

/// News has everything that was waiting, blocked or kept by the policy judged again.
pub fn take_news(work: &mut Work, mut heard: Heard, now: Time) {
    forget_rested_parts(work, now);
    if let Some(nominated) = heard.nominated.take() {
        work.adopt(nominated);
    }
    for (part, owner) in std::mem::take(&mut heard.taken) {
        work.hand_over(&part, &owner, now);
    }
    if let Some((until, cause)) = heard.shown.take() {
        work.take_shown_cause(until, cause);
    }
    heard.unexplained.retain(|failure| is_past(failure.at, work.signalling.inquiry.explained_until));
    work.heard.absorb(heard);
    work.schedule.heard_at = Some(now);
    work.schedule.news_unread = true;
    work.schedule.rests_on_policy = false;
    work.blocked.clear();
    // After the next read, `free_parts` makes those due that have no holder.
    for part in work.parts.iter_mut().filter(|part| part.state == PartState::Resting) {
        part.state = PartState::Attached;
    }
    make_everything_due(work, now);
}

/// A part that has rested for a day may have served since, unless the sweep has been watching it.
fn forget_rested_parts(work: &mut Work, now: Time) {
    if !work.targets.is_empty() || !work.blocked.is_empty() {
        return;
    }
    let is_current = |part: &SavedPart| {
        part.state.due().is_some() || now - part.seen <= OLDEST_EVENT || work.promises.contains_key(&part.id)
    };
    let is_behind_a_due_nic = |part: &SavedPart| {
        part.state == PartState::Attached
            && work.parts.iter().any(|nic| part.is_on(&nic.id) && nic.state.due().is_some())
    };
    work.parts = work.parts.iter().filter(|part| is_current(part) || is_behind_a_due_nic(part)).cloned().collect();
}

/// The policy no longer covers this case. What was saved stays, in case it does again.
pub fn stand_down(resource: &ResourceId, work: &mut Work, now: Time) {
    let parts = work.parts.iter().map(|part| &part.id);
    let ids: BTreeSet<_> = parts.chain(work.promises.keys()).chain([resource]).cloned().collect();
    for id in &ids {
        work.note_keep(id, Reason::OutOfScope, "It is outside every scope of the policy now.", now);
        work.set_part_state(id, PartState::Resting);
    }
    work.schedule.next_read = None;
    work.signalling.inquiry.next = None;
    work.signalling.undetailed.clear();
}

/// Gives up the lease, and sets the case's state and when its next step is due.
pub fn end_step(case: &mut Case, wake_up: &WakeUp, timing: &Timing, now: Time) {
    let (state, due) = after_step(case, timing, now);
    case.enter(state, now);
    case.due = due;
    case.lease = None;
    case.stepped_by = Some(wake_up.clone());
    case.generation += 1;

    tidy(&mut case.work, state, now);
}

fn tidy(work: &mut Work, state: State, now: Time) {
    let polled: Vec<_> = work.deletions().filter_map(|deletion| deletion.flight()?.operation).collect();
    work.operations.retain(|key, _| polled.contains(key));
    if state != State::Open {
        work.targets.iter_mut().for_each(|target| target.watched = false);
        for id in work.promises.keys().filter(|id| !work.has(id)).cloned().collect::<Vec<_>>() {
            work.note_keep(&id, Reason::NothingLeft, "It has gone or changed, or has a case of its own now.", now);
        }
    }
    if state == State::Closed {
        work.targets.iter_mut().for_each(|target| target.deletion.after(Development::Shelved, now));
        work.parts.iter_mut().for_each(|part| part.deletion.after(Development::Shelved, now));
    }
    work.decisions.drain(..work.decisions.len().saturating_sub(MOST_DECISIONS));
}

fn after_step(case: &Case, timing: &Timing, now: Time) -> (State, Option<Time>) {
    let work = &case.work;
    let cleanup = earliest(cleanup_due(work), case.inbox.as_ref().map(|_| now));
    let signals_are_owed = !work.signalling.unsent.is_empty() || !work.signalling.undetailed.is_empty();
    let resend = signals_are_owed.then(|| delays::next_poll(timing, work.schedule.heard_at.unwrap_or(now), now));
    let due = [cleanup, work.signalling.inquiry.next, resend].into_iter().flatten().min();
    let state = match due {
        _ if cleanup.is_none() && !work.blocked.is_empty() => State::Blocked,
        Some(_) => State::Open,
        None => State::Closed,
    };
    (state, due)
}

/// When cleanup next needs a step.
pub fn cleanup_due(work: &Work) -> Option<Time> {
    work.parts.iter().filter_map(|part| part.state.due()).chain(work.schedule.next_read).min()
}

/// Whether a case's wake-up may have been lost. A live lease shows that it has not.
pub fn is_overdue(case: &Case, timing: &Timing, now: Time) -> bool {
    let Some(due) = case.due.filter(|_| leased_until(case, now).is_none()) else { return false };
    // News, and a step that was cut off, are due at once, whatever a wrong clock stamped on them.
    let at_once = case.inbox.is_some() || case.lease.is_some();
    now - due >= timing.poll * 2 || at_once && is_from_the_future(due, now) || clock_went_back(case, now)
}
