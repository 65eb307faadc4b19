//! Keeping inside Azure's rate limits, which all instances share.
//!
//! Azure's limits are buckets of tokens, and so is a [`Pace`]. A process that is alone takes its share of a bucket's
//! size and refill. Azure's replies say what is left of the real bucket, and if that is less than this process would
//! have left, others are drawing on it too: the process then keeps only a part of what they all have left.

use std::collections::{BTreeMap, VecDeque};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::model::{
    azure::{ResourceId, ScopePath},
    time::{CLOCKS_AGREE_WITHIN, Time},
};

/// How many instances can draw on a bucket at once without emptying it.
const MOST_INSTANCES: f64 = 8.0;
/// The longest that others' calls make this process wait, in seconds. They may be a creator's, and never stop.
const LONGEST_DEBT: f64 = 4.0;
/// How long one sign of other instances is believed.
const CROWD_LASTS: TimeDelta = TimeDelta::seconds(3);
/// In tokens: the time between those that are turned away, while other instances turn as many away.
const GAP_IN_A_CROWD: f64 = 3.0;
/// A group is busy while it has asked for more turns than this, less one for each second since.
const QUIET_TURNS: f64 = 10.0;
/// By [`Pace::rank`]: the part of the reads that must be left for a step to begin.
const KEPT_FROM: [f64; 4] = [0.0, 0.15, 0.3, 0.5];
const KEPT_FROM_QUESTIONS: f64 = 0.5;
/// No group has this name.
const QUESTIONS: &str = "questions";

/// Calls that Azure limits together.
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
    /// Compute's lists, whose limit the creator shares.
    MachineList,
    ScaleSetRead,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    NewFailure,
    Routine,
    /// Most templates that fail have nothing to do with machines, which only a read can tell.
    Template,
    /// A scheduler's. It gets only what no signal could need, and does not come back.
    Question,
}

impl Lane {
    pub fn of_delete(resource: &ResourceId) -> Self {
        if resource.kind().is_network() { Self::NetworkDelete } else { Self::Delete }
    }

    /// The limit on all of a subscription's reads or deletes, which a call in this lane counts against too.
    pub fn widest(self) -> Self {
        match self {
            Self::Delete | Self::NetworkDelete => Self::Delete,
            Self::Read | Self::ActivityLog | Self::Catalog | Self::MachineList | Self::ScaleSetRead => Self::Read,
        }
    }

    /// The limits that a call in this lane counts against.
    pub fn counts_against(self) -> impl Iterator<Item = Self> {
        std::iter::once(self).chain(Some(self.widest()).filter(|widest| *widest != self))
    }

    /// The lane that waits when Azure throttles a call in this one.
    pub fn throttled_as(self) -> Self {
        if self == Self::NetworkDelete { Self::Delete } else { self }
    }

    /// The size of Azure's bucket for a subscription, and how long it takes to fill.
    fn limit(self) -> (f64, TimeDelta) {
        match self {
            Self::Read => (250.0, TimeDelta::seconds(10)),
            Self::Delete => (200.0, TimeDelta::seconds(20)),
            Self::NetworkDelete => (1000.0, TimeDelta::minutes(5)),
            Self::ActivityLog | Self::Catalog => (50.0, TimeDelta::minutes(1)),
            Self::MachineList => (900.0, TimeDelta::minutes(3)),
            Self::ScaleSetRead => (2400.0, TimeDelta::minutes(3)),
        }
    }
}

/// What one process may still take from one lane of one subscription.
#[derive(Debug)]
pub struct Pace {
    lane: Lane,
    size: f64,
    per_second: f64,
    /// What all instances together leave in Azure's bucket.
    reserve: f64,
    /// As of `at`. Below zero, it is a wait.
    tokens: f64,
    at: Time,
    /// Network counts the calls of the last five minutes, so for it a full bucket and its refill would be too many.
    window: VecDeque<Time>,
    /// By group: the turns that it has asked for lately.
    demand: BTreeMap<String, f64>,
    /// When a reply last showed that others draw on the bucket.
    crowded_at: Option<Time>,
    /// By [`Self::rank`]: when the last to be turned away will come back.
    last_return: [Option<Time>; KEPT_FROM.len()],
}

impl Pace {
    /// `percent` is the share of Azure's limit to take.
    pub fn new(lane: Lane, percent: u32, now: Time) -> Self {
        let (whole, fills_in) = lane.limit();
        let size = (whole * f64::from(percent) / 100.0).max(2.0);
        Self {
            lane,
            size,
            per_second: size / fills_in.as_seconds_f64(),
            reserve: (whole - size).max(0.0),
            tokens: size,
            at: now,
            window: VecDeque::new(),
            demand: BTreeMap::new(),
            crowded_at: None,
            last_return: Default::default(),
        }
    }

    pub fn charge(&mut self, now: Time) {
        self.advance(now);
        self.tokens -= 1.0;
        if self.lane == Lane::NetworkDelete {
            self.window.push_back(now);
        }
    }

    /// `None` if one call may start now, else when.
    pub fn opens(&mut self, now: Time) -> Option<Time> {
        self.advance(now);
        self.reaches(1.0)
    }

    /// Whether work that takes a few calls may begin: `None` to go ahead, or when to come back. Those that are turned
    /// away get different times, and do not return as a herd.
    pub fn turn(&mut self, group: &ScopePath, urgency: Urgency, now: Time) -> Option<Time> {
        self.advance(now);
        if urgency == Urgency::Question {
            return self.turn_of_a_question();
        }
        let rank = self.rank(group, urgency);
        let needed = if self.lane == Lane::Read { self.size * KEPT_FROM[rank] } else { 1.0 };
        let opens = self.reaches(needed)?;
        let gap = self.time_for(if self.is_crowded(now) { GAP_IN_A_CROWD } else { 1.0 });
        let next_in_line = self.last_return[rank].map(|last| last + gap);
        let comes_back = next_in_line.map_or(opens, |next| next.max(opens));
        self.last_return[rank] = Some(comes_back);
        Some(comes_back)
    }

    /// Those that have just been let through count as if their calls had been made.
    fn turn_of_a_question(&mut self) -> Option<Time> {
        let let_through = self.demand.get(QUESTIONS).copied().unwrap_or_default();
        let opens = self.reaches(self.size * KEPT_FROM_QUESTIONS + let_through);
        if opens.is_none() {
            self.demand.insert(QUESTIONS.into(), let_through + 1.0);
        }
        opens
    }

    /// Takes note of what a reply says is left in Azure's bucket.
    pub fn follow(&mut self, remaining: u32, now: Time) {
        self.advance(now);
        let spare = f64::from(remaining) - self.reserve;
        // The reply is a moment old, and its number is rounded down.
        let others_are_drawing = spare + self.per_second.max(2.0) < self.tokens;
        if others_are_drawing || spare < -1.0 {
            self.crowded_at = Some(now);
        }
        if spare < -1.0 {
            self.tokens = self.tokens.min((spare * MOST_INSTANCES / 2.0).max(-LONGEST_DEBT * self.per_second));
        } else if self.is_crowded(now) {
            self.tokens = self.tokens.min(spare / MOST_INSTANCES);
        }
    }

    /// Azure has said to wait, so the bucket is empty until then.
    pub fn empty_until(&mut self, until: Time, now: Time) {
        self.advance(now);
        self.tokens = self.tokens.min(1.0 - (until - now).as_seconds_f64() * self.per_second);
    }

    fn is_crowded(&self, now: Time) -> bool {
        self.crowded_at.is_some_and(|at| (now - at).abs() < CROWD_LASTS)
    }

    /// 0 is a new failure in a quiet group, which may take the most. A group's templates do not make it busy.
    fn rank(&mut self, group: &ScopePath, urgency: Urgency) -> usize {
        let (asker, when_quiet, when_busy) = match urgency {
            Urgency::NewFailure => (group.folded(), 0, 1),
            Urgency::Routine => (group.folded(), 1, 2),
            Urgency::Template | Urgency::Question => (format!("{}/templates", group.folded()), 1, 3),
        };
        let demand = self.demand.entry(asker).or_default();
        *demand = (*demand + 1.0).min(QUIET_TURNS * 2.0);
        if *demand > QUIET_TURNS { when_busy } else { when_quiet }
    }

    /// When there will be so many tokens, unless there are now.
    fn reaches(&self, tokens: f64) -> Option<Time> {
        let refilled = (self.tokens < tokens).then(|| self.at + self.time_for(tokens - self.tokens));
        let oldest_of_too_many = self.window.len().checked_sub(self.size as usize).map(|index| self.window[index]);
        refilled.max(oldest_of_too_many.map(|oldest| oldest + self.lane.limit().1))
    }

    fn time_for(&self, tokens: f64) -> TimeDelta {
        TimeDelta::milliseconds((tokens / self.per_second * 1000.0).ceil() as i64)
    }

    fn advance(&mut self, now: Time) {
        // The clock has been set back, and these would count until it caught up.
        if self.at - now > CLOCKS_AGREE_WITHIN {
            self.window.clear();
            self.last_return = Default::default();
        }
        let seconds = (now - self.at).as_seconds_f64().max(0.0);
        self.at = now;
        self.tokens = (self.tokens + seconds * self.per_second).min(self.size);
        self.demand.values_mut().for_each(|demand| *demand -= seconds);
        self.demand.retain(|_, demand| *demand > 0.0);
        let expired = self.window.partition_point(|at| now - *at >= self.lane.limit().1);
        self.window.drain(..expired);
    }
}

/// How long to leave a resource alone whose own bucket has so many reads left. Its creator needs some too, and it
/// gains one in five seconds.
pub fn rest_of_resource(remaining: u32) -> TimeDelta {
    TimeDelta::seconds(5) * 7_i32.saturating_sub_unsigned(remaining).max(0) / 7
}
