//! What the sweep does to cases that exist: which it wakes, reopens or drops.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::plan::schedule;
use crate::model::{
    Time,
    case::{Case, State},
    policy::Policy,
};

const RETENTION: TimeDelta = TimeDelta::days(14);
const BLOCKED_REST: TimeDelta = TimeDelta::hours(1);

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
pub enum Remedy {
    Nothing,
    /// Send it a wake-up, in case its own was lost.
    Wake,
    /// Give it news, so that it judges everything again.
    Reopen,
    Remove,
}

impl Chore {
    pub fn of_a_sweep(policy_changed: bool) -> Vec<Self> {
        let outdated = policy_changed.then_some(Self::ReopenOutdated);
        [Self::WakeOverdue, Self::RetryBlocked, Self::Retire].into_iter().chain(outdated).collect()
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
    pub fn remedy(self, case: &Case, policy: &Policy, now: Time) -> Remedy {
        let reopen = match self {
            Self::Retire => return Remedy::Remove,
            Self::WakeOverdue => false,
            Self::RetryBlocked => now - case.since >= BLOCKED_REST,
            Self::ReopenOutdated => case.work.kept_by_policy.as_ref().is_some_and(|it| *it != policy.fingerprint()),
            Self::WakeAll => schedule::cleanup_due(&case.work).is_some() || case.lease.is_some(),
        };
        if reopen {
            Remedy::Reopen
        } else if schedule::is_overdue(case, &policy.timing, now) {
            Remedy::Wake
        } else {
            Remedy::Nothing
        }
    }
}

/// Whether an index entry that matches no case can go. A young one's case may be about to be written.
pub fn is_litter(written: Option<Time>, now: Time) -> bool {
    written.is_none_or(|written| now - written > TimeDelta::hours(1))
}
