//! When a case is stepped: what a wake-up is worth, how a step begins and ends, and when the next is due.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use crate::{
    model::{
        azure::Kind,
        case::{Case, Heard, Lease, PartState, Search, State, WakeUp, Work},
        policy::{Policy, Timing},
        time::{CLOCKS_AGREE_WITHIN, Time, earliest, is_past, latest},
    },
    rules::{delays, pace::Urgency, part::eligibility::OLDEST_EVENT},
};

/// Short enough for another worker to take over within 30 s, long enough to renew twice.
pub const LEASE: TimeDelta = TimeDelta::seconds(20);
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
    let last_read = case.work.read_tried_at.filter(|at| case.inbox.is_some() && !is_from_the_future(*at, now));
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
    case.work.planned_at.is_some_and(|at| is_from_the_future(at, now))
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
    case.lease = Some(Lease { holder: holder.to_owned(), until: now + LEASE });
    // The sweep reopens only what had closed by the time the policy changed.
    if case.work.kept_by_policy.as_ref().is_some_and(|kept_by| *kept_by != policy.fingerprint()) {
        case.inbox.get_or_insert_default();
        case.work.search = Search::default();
    }
    if let Some(heard) = case.inbox.take() {
        take_news(&mut case.work, heard, now);
    }
}

/// This skips no wait: the rules still measure each one.
pub(super) fn make_everything_due(work: &mut Work, now: Time) {
    work.next_read = Some(now);
    for target in &mut work.targets {
        target.next_judgement = None;
    }
    for part in work.parts.iter_mut().filter(|part| part.state.due().is_some()) {
        part.state = PartState::Due { at: now };
    }
}

/// News has everything that was waiting, blocked or kept by the policy judged again.
pub(super) fn take_news(work: &mut Work, mut heard: Heard, now: Time) {
    heard.unexplained.retain(|failure| is_past(failure.at, work.inquiry.explained_until));
    work.heard.absorb(heard);
    work.heard_at = Some(now);
    work.news_unread = true;
    work.kept_by_policy = None;
    work.judged.clear();
    // A part that has rested for a day may have served since.
    if work.targets.is_empty() && work.blocked.is_empty() {
        work.parts.retain(|part| part.state.due().is_some() || now - part.seen <= OLDEST_EVENT);
    }
    work.blocked.clear();
    for part in work.parts.iter_mut().filter(|part| part.state == PartState::Resting) {
        part.state = PartState::Attached;
    }
    make_everything_due(work, now);
}

/// Gives up the lease, and sets the case's state and when its next step is due.
pub fn end_step(case: &mut Case, wake_up: &WakeUp, timing: &Timing, now: Time) {
    let (state, due) = after_step(case, timing, now);
    case.enter(state, now);
    case.due = due;
    case.lease = None;
    case.stepped_by = Some(wake_up.clone());
    case.generation += 1;

    let work = &mut case.work;
    let polled: Vec<_> = work.deletions().filter_map(|deletion| deletion.flight()?.operation).collect();
    work.operations.retain(|key, _| polled.contains(key));
    let saved: BTreeSet<_> = work.targets.iter().map(|it| &it.id).chain(work.parts.iter().map(|it| &it.id)).collect();
    work.footprints.retain(|id, _| saved.contains(id));
    if state != State::Open {
        work.targets.iter_mut().for_each(|target| target.watched = false);
    }
    if state == State::Closed {
        work.charged.clear();
        work.judged.clear();
    }
}

fn after_step(case: &Case, timing: &Timing, now: Time) -> (State, Option<Time>) {
    let work = &case.work;
    let cleanup = earliest(cleanup_due(work), case.inbox.as_ref().map(|_| now));
    let signals_are_owed = !work.unsent.is_empty() || !work.undetailed.is_empty();
    let resend = signals_are_owed.then(|| delays::next_poll(timing, work.heard_at.unwrap_or(now), now));
    let due = [cleanup, work.inquiry.next, resend].into_iter().flatten().min();
    let state = match due {
        _ if cleanup.is_none() && !work.blocked.is_empty() => State::Blocked,
        Some(_) => State::Open,
        None => State::Closed,
    };
    (state, due)
}

/// When cleanup next needs a step.
pub fn cleanup_due(work: &Work) -> Option<Time> {
    work.parts.iter().filter_map(|part| part.state.due()).chain(work.next_read).min()
}

/// Whether a case's wake-up may have been lost. A live lease shows that it has not.
pub fn is_overdue(case: &Case, timing: &Timing, now: Time) -> bool {
    let Some(due) = case.due.filter(|_| leased_until(case, now).is_none()) else { return false };
    // News, and a step that was cut off, are due at once, whatever a wrong clock stamped on them.
    let at_once = case.inbox.is_some() || case.lease.is_some();
    now - due >= timing.poll * 2 || at_once && is_from_the_future(due, now) || clock_went_back(case, now)
}
