//! Whether the work queue's consumer and the sweep's timer are alive, by what they last did.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::model::{policy::Timing, time::Time};

/// On Flex Consumption, a message has waited two minutes for an instance.
const SLOWEST_WAKE_UP: TimeDelta = TimeDelta::minutes(3);
/// The Functions host's timer, which `sweep_every` does not change.
const HOSTS_TIMER: TimeDelta = TimeDelta::minutes(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Liveness {
    Alive,
    TooEarlyToSay,
    /// It has done nothing for this long.
    Dead(TimeDelta),
}

/// What the doctor's visits have left in the store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Visits {
    first: Option<Time>,
    /// When the oldest wake-up was sent that no worker has followed with an answer.
    unanswered_since: Option<Time>,
}

impl Visits {
    pub fn note_sent(&mut self, now: Time) {
        self.first.get_or_insert(now);
        self.unanswered_since.get_or_insert(now);
    }

    pub fn note_answered(&mut self) {
        self.unanswered_since = None;
    }

    pub fn worker(&self, now: Time) -> Liveness {
        match self.unanswered_since {
            None => Liveness::Alive,
            Some(since) if now - since < SLOWEST_WAKE_UP => Liveness::TooEarlyToSay,
            Some(since) => Liveness::Dead(now - since),
        }
    }

    /// Nothing says when a janitor that has never swept was started, so its time counts from the first visit.
    pub fn timer(&self, last_sweep: Option<Time>, timing: &Timing, now: Time) -> Liveness {
        let silent_for = now - last_sweep.or(self.first).unwrap_or(now);
        match last_sweep {
            _ if silent_for > timing.sweep_every.max(HOSTS_TIMER) * 3 => Liveness::Dead(silent_for),
            Some(_) => Liveness::Alive,
            None => Liveness::TooEarlyToSay,
        }
    }
}
