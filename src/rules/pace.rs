//! Keeping inside Azure's rate limits, which the creator shares, without ever sleeping.

use std::collections::VecDeque;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::model::{CLOCKS_AGREE_WITHIN, Time, id::ResourceId};

/// Calls that Azure limits together. When one is throttled, its whole lane waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Lane {
    Read,
    Delete,
    /// Network deletes have a limit of their own as well.
    NetworkDelete,
    ActivityLog,
    /// Usages and SKUs.
    Catalog,
}

/// A quarter of the reads is kept for new failures, so that they are signalled ahead of any backlog.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    NewFailure,
    Routine,
}

impl Lane {
    pub fn of_delete(resource: &ResourceId) -> Self {
        if resource.kind().is_network() { Self::NetworkDelete } else { Self::Delete }
    }

    /// The limits that a call in this lane counts against.
    pub fn counts_against(self) -> impl Iterator<Item = Self> {
        let also = match self {
            Self::NetworkDelete => Some(Self::Delete),
            Self::ActivityLog | Self::Catalog => Some(Self::Read),
            Self::Read | Self::Delete => None,
        };
        std::iter::once(self).chain(also)
    }

    /// The lane that waits when Azure throttles a call in this one.
    pub fn throttled_as(self) -> Self {
        if self == Self::NetworkDelete { Self::Delete } else { self }
    }

    /// Azure's limit for a subscription, as so many calls in any span of this length.
    fn limit(self) -> (u64, TimeDelta) {
        match self {
            Self::Read => (250, TimeDelta::seconds(10)),
            Self::Delete => (200, TimeDelta::seconds(20)),
            Self::NetworkDelete => (1000, TimeDelta::minutes(5)),
            Self::ActivityLog | Self::Catalog => (50, TimeDelta::minutes(1)),
        }
    }
}

/// The recent calls of one lane in one subscription.
#[derive(Debug)]
pub struct Pace {
    limit: usize,
    /// What work that is not urgent may use.
    routine_limit: usize,
    span: TimeDelta,
    calls: VecDeque<Time>,
    last_slot: Option<Time>,
}

impl Pace {
    pub fn new(lane: Lane, percent: u32) -> Self {
        let (limit, span) = lane.limit();
        let limit = usize::try_from(limit * u64::from(percent) / 100).unwrap_or(usize::MAX).max(2);
        let routine_limit = if lane == Lane::Read { limit * 3 / 4 } else { limit };
        Self { limit, routine_limit, span, calls: VecDeque::new(), last_slot: None }
    }

    pub fn charge(&mut self, calls: usize, now: Time) {
        self.forget(now);
        self.calls.extend(std::iter::repeat_n(now, calls));
    }

    /// `None` to go ahead, or when to come back. Routine work that is turned away gets different times, and does not
    /// return as a herd.
    pub fn delay(&mut self, urgency: Urgency, now: Time) -> Option<Time> {
        let urgent = urgency == Urgency::NewFailure;
        self.forget(now);
        let limit = if urgent { self.limit } else { self.routine_limit };
        let opens = *self.calls.get(self.calls.len().checked_sub(limit)?)? + self.span;
        let gap = self.span / i32::try_from(limit).unwrap_or(i32::MAX);
        let slot = self.last_slot.map_or(opens, |last| opens.max(last + gap));
        if urgent {
            return Some(opens);
        }
        self.last_slot = Some(slot);
        Some(slot)
    }

    fn forget(&mut self, now: Time) {
        // The clock has been set back, and these would count until it caught up.
        if self.calls.back().is_some_and(|last| *last - now > CLOCKS_AGREE_WITHIN) {
            self.calls.clear();
            self.last_slot = None;
        }
        let expired = self.calls.partition_point(|at| now - *at >= self.span);
        self.calls.drain(..expired);
    }
}
