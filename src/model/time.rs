//! Moments and spans.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

pub type Time = DateTime<Utc>;

/// Instances whose clocks follow Azure's differ by less. A stored time further in the future shows a wrong clock.
pub const CLOCKS_AGREE_WITHIN: TimeDelta = TimeDelta::seconds(10);

/// Different services stamp an event and a machine.
pub const CLOCK_DOUBT: TimeDelta = TimeDelta::seconds(5);

/// A creator and Azure date one failure within this of each other.
pub const SAME_FAILURE_WITHIN: TimeDelta = TimeDelta::minutes(2);

/// The later of two times, either of which may be unknown.
pub fn latest(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    one.into_iter().chain(other).max()
}

/// The earlier of two times, either of which may be unknown.
pub fn earliest(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    one.into_iter().chain(other).min()
}

/// Whether `time` is past a high-water mark. Everything is past one that has not been set.
pub fn is_past(time: Time, mark: Option<Time>) -> bool {
    mark.is_none_or(|mark| time > mark)
}

/// A span as a sentence says it, in its two largest units: `3m 20s`.
pub fn spoken(span: TimeDelta) -> String {
    if span.num_days().abs() >= 2 {
        return format!("{} days", span.num_days().abs());
    }
    let whole = match span.num_seconds().abs() {
        0 => TimeDelta::milliseconds(span.num_milliseconds().abs()),
        seconds => TimeDelta::seconds(seconds),
    };
    let text = humantime::format_duration(whole.to_std().unwrap_or_default()).to_string();
    text.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// When an attempt began and last failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub began: Time,
    pub last_failure: Time,
}

impl Window {
    /// Whether a part created then was made for this attempt. Creators make NICs ahead, and clocks differ.
    pub fn covers(&self, created: Time) -> bool {
        (self.began - TimeDelta::hours(1)..=self.last_failure + TimeDelta::minutes(1)).contains(&created)
    }
}
