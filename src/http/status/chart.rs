//! The chart of the last day's failures.

use std::collections::BTreeMap;

use chrono::{DurationRound, TimeDelta};

use crate::{
    engine::Counts,
    model::{signal::Class, time::Time},
};

/// Failures by class, one stacked bar an hour.
pub struct Chart {
    pub tallest: u64,
    pub totals: BTreeMap<Class, u64>,
    pub bars: Vec<(Time, BTreeMap<Class, u64>)>,
}

impl Chart {
    pub fn of(mut tally: Counts, now: Time) -> Self {
        let this_hour = now.duration_trunc(TimeDelta::hours(1)).unwrap_or(now);
        let hours = (0..24).rev().map(|back| this_hour - TimeDelta::hours(back));
        let bars: Vec<_> = hours.map(|hour| (hour, tally.hours.remove(&hour).unwrap_or_default())).collect();
        let mut totals = BTreeMap::new();
        bars.iter()
            .flat_map(|(_, counts)| counts)
            .for_each(|(class, count)| *totals.entry(*class).or_default() += count);
        Self { tallest: bars.iter().map(|(_, counts)| counts.values().sum()).max().unwrap_or(0), totals, bars }
    }

    pub fn percent(&self, count: &u64) -> f64 {
        *count as f64 * 100.0 / self.tallest.max(1) as f64
    }
}
