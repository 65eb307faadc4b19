//! When creations of VMs were rejected in one group. A NIC that was made just before is taken to have been for one.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::model::time::{Time, Window};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rejections {
    /// In order: the first and the last of each series whose rejections are at most [`Self::LEAD`] apart.
    series: Vec<(Time, Time)>,
}

impl Rejections {
    /// How long before asking for its VM a creator makes a NIC.
    const LEAD: TimeDelta = TimeDelta::minutes(10);
    /// Forgetting one can only keep more.
    const MOST_SERIES: usize = 256;

    pub fn add(&mut self, at: Time) {
        let is_near = |(first, last): &mut (Time, Time)| (*first - Self::LEAD..=*last + Self::LEAD).contains(&at);
        let joined = self.series.extract_if(.., is_near).fold((at, at), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.series.push(joined);
        self.series.sort();
        self.series.drain(..self.series.len().saturating_sub(Self::MOST_SERIES));
    }

    pub fn newest(&self) -> Option<Time> {
        self.series.last().map(|(_, last)| *last)
    }

    /// If a rejection followed within ten minutes of `created`: the time in which that attempt's parts were made.
    pub fn attempt_of(&self, created: Time) -> Option<Window> {
        let (first, last) =
            self.series.iter().find(|(first, last)| (*first - Self::LEAD..=*last).contains(&created))?;
        Some(Window { began: created.max(*first) - Self::LEAD, last_failure: (created + Self::LEAD).min(*last) })
    }
}
