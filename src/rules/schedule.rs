//! When a case is stepped: every retry delay, and what a wake-up is worth.

use chrono::TimeDelta;

use crate::model::{
    Time,
    case::{Case, State, Work},
    job::WakeUp,
    policy::Timing,
};

/// Short enough for another worker to take over within 30 s, long enough to renew twice.
pub const LEASE: TimeDelta = TimeDelta::seconds(20);
/// Event Grid gives up after a day too.
pub const GIVE_UP_AFTER: TimeDelta = TimeDelta::hours(24);

/// The delay after this many failures in a row: `poll`, doubling up to 60 times that.
pub fn retry_delay(timing: &Timing, failures: u32) -> TimeDelta {
    timing.poll * (1 << failures.saturating_sub(1).min(6)).min(60)
}

/// When to ask again about something that began at `since`. The delay grows with the wait, within the same bounds.
pub fn next_poll(timing: &Timing, since: Time, now: Time) -> Time {
    now + ((now - since) / 2).clamp(timing.poll, retry_delay(timing, u32::MAX))
}

/// How long a shared read serves every case that needs it.
pub fn shared_for(timing: &Timing) -> TimeDelta {
    timing.poll * 6
}

/// The delay before asking again for a shared read, which cannot have changed any sooner.
pub fn retry_after_waiting(timing: &Timing, waited: TimeDelta) -> TimeDelta {
    (waited / 4).clamp(shared_for(timing), shared_for(timing) * 2)
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    Step,
    /// Another wake-up carries the case's chain.
    Stale,
    /// Its step was saved, but may have been cut off before sending the next wake-up.
    Resend(Time),
    NotBefore(Time),
}

pub fn admit(case: &Case, wake_up: &WakeUp, timing: &Timing, now: Time) -> Admission {
    if wake_up.generation != case.generation {
        let cut_off = case.due.filter(|_| case.stepped_by.as_ref() == Some(wake_up));
        return cut_off.map_or(Admission::Stale, Admission::Resend);
    }
    if case.due.is_none() {
        return Admission::Stale;
    }
    let leased = case.lease.as_ref().map(|lease| lease.until);
    // A storm of events for one resource must not use up Azure's 12 reads a minute of it.
    let rested = case.work.looked_at.filter(|_| case.inbox.is_some()).map(|at| at + timing.poll);
    leased.max(rested).filter(|until| now < *until).map_or(Admission::Step, Admission::NotBefore)
}

/// When cleanup next needs a step.
pub fn cleanup_due(work: &Work) -> Option<Time> {
    work.parts.iter().filter_map(|part| part.next).chain(work.look_at).min()
}

/// The state that a step leaves its case in, and when the next one is due.
pub fn after_step(case: &Case, timing: &Timing, now: Time) -> (State, Option<Time>) {
    let work = &case.work;
    let dirty = case.inbox.as_ref().map(|_| now);
    let cleanup = cleanup_due(work).into_iter().chain(dirty).min();
    let resend = (!work.unsent.is_empty()).then(|| next_poll(timing, work.heard_at.unwrap_or(now), now));
    let due = [cleanup, work.inquiry.next, resend].into_iter().flatten().min();
    let state = match due {
        _ if cleanup.is_none() && !work.blocked.is_empty() => State::Blocked,
        Some(_) => State::Open,
        None => State::Closed,
    };
    (state, due)
}

/// Whether a case's wake-up has been lost. A live lease shows that it has not.
pub fn is_overdue(case: &Case, timing: &Timing, now: Time) -> bool {
    let leased = case.lease.as_ref().is_some_and(|lease| now < lease.until);
    !leased && case.due.is_some_and(|due| now - due >= timing.poll * 2)
}
