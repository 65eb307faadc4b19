//! What the sweep does to cases that exist: which it wakes, reopens or drops.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::schedule;
use crate::model::{
    case::{Case, State},
    policy::Policy,
    pool::Rejections,
    time::Time,
};

pub const RETENTION: TimeDelta = TimeDelta::days(14);
const BLOCKED_REST: TimeDelta = TimeDelta::hours(1);
/// From the time stamped on a closed case until the store shows it.
const SLOWEST_SAVE: TimeDelta = TimeDelta::minutes(2);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Chore {
    WakeOverdue,
    RetryBlocked,
    /// Of cases that only an earlier policy kept.
    ReopenOutdated,
    Retire,
    /// After a pause.
    WakeAll,
}

#[derive(Debug, PartialEq)]
pub enum ChoreAction {
    Nothing,
    /// Send it a wake-up, in case its own was lost.
    Wake,
    /// Give it news, so that it judges everything again.
    Reopen,
    Remove,
}

impl Chore {
    pub const OF_A_SWEEP: [Self; 4] = [Self::WakeOverdue, Self::RetryBlocked, Self::Retire, Self::ReopenOutdated];

    /// If it is only about cases that entered its state after some time, the rest need not be read. `compared` is when
    /// a sweep last compared the closed cases with today's policy. During a deploy, a process that still has the old
    /// policy can close more of them.
    pub fn only_after(self, compared: Option<Time>, now: Time) -> Option<Time> {
        let compared = compared.filter(|at| self == Self::ReopenOutdated && *at <= now)?;
        Some(compared - SLOWEST_SAVE)
    }

    /// The state of the cases that it is about.
    pub fn state(self) -> State {
        match self {
            Self::WakeOverdue | Self::WakeAll => State::Open,
            Self::RetryBlocked => State::Blocked,
            Self::ReopenOutdated | Self::Retire => State::Closed,
        }
    }

    /// If it is only about cases that entered that state before some time, the rest need not be read.
    pub fn only_before(self, now: Time) -> Option<Time> {
        (self == Self::Retire).then(|| now - RETENTION)
    }

    /// For a case that [`Self::state`] and [`Self::only_before`] select.
    pub fn action(self, case: &Case, policy: &Policy, now: Time) -> ChoreAction {
        let reopen = match self {
            // What report mode has promised goes when delete mode comes, however much later.
            Self::Retire if !case.work.promises.is_empty() => false,
            Self::Retire if case.work.heard.start_failures.is_empty() => return ChoreAction::Remove,
            // A failed start is the only proof that a machine worked. A step forgets it once that machine is gone.
            Self::Retire => true,
            Self::WakeOverdue => false,
            Self::RetryBlocked => now - case.since >= BLOCKED_REST,
            Self::ReopenOutdated => schedule::is_outdated(&case.work, policy),
            Self::WakeAll => schedule::cleanup_due(&case.work).is_some() || case.lease.is_some(),
        };
        if reopen {
            ChoreAction::Reopen
        } else if schedule::is_overdue(case, &policy.timing, now) {
            ChoreAction::Wake
        } else {
            ChoreAction::Nothing
        }
    }
}

/// Whether an index entry that matches no case can go. A young one's case may be about to be written.
pub fn is_litter(written: Option<Time>, now: Time) -> bool {
    written.is_none_or(|written| now - written > TimeDelta::hours(1))
}

/// Whether a group's rejections can go: the longest `orphan_grace` has passed since the newest.
pub fn are_forgotten(rejections: &Rejections, now: Time) -> bool {
    rejections.newest().is_none_or(|newest| now - newest > TimeDelta::days(31))
}

/// Whether a shared read or a roster that was last written then can go. Neither serves for more than a day.
pub fn is_unused(written: Time, now: Time) -> bool {
    now - written > TimeDelta::days(2)
}
