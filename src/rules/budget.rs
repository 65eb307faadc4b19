//! Hourly delete budgets.

use std::collections::BTreeMap;

use chrono::{DurationRound, TimeDelta};
use serde::{Deserialize, Serialize};

use crate::model::time::Time;

/// An hourly limit, and the name under which all instances keep its spending.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub name: String,
    pub limit: u64,
    /// What a case says then.
    pub when_spent: String,
}

/// Deletes in the last hour, by the end of the minute in which they were charged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    minutes: BTreeMap<Time, u64>,
}

impl Spending {
    /// Whether it has no charge that still counts.
    pub fn is_empty(&self, now: Time) -> bool {
        self.minutes.keys().all(|end| now - *end >= TimeDelta::hours(1))
    }

    /// Charges as many of `wanted` as the limit leaves room for, and says how many.
    pub fn charge(&mut self, wanted: u64, limit: u64, now: Time) -> u64 {
        self.minutes.retain(|end, _| now - *end < TimeDelta::hours(1));
        let granted = wanted.min(limit.saturating_sub(self.minutes.values().sum()));
        if granted > 0 {
            *self.minutes.entry(now.duration_round_up(TimeDelta::minutes(1)).unwrap_or(now)).or_default() += granted;
        }
        granted
    }
}
