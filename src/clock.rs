//! A clock that a jump of the wall clock cannot move, and that follows Azure's.
//!
//! It reads the wall clock once, at the start, and counts from there. Graces are measured against times that Azure
//! stamps, so whenever the `Date` of one of Azure's replies disagrees, Azure is taken to be right.

use std::sync::{Mutex, PoisonError};

use chrono::{TimeDelta, Utc};
use tokio::time::Instant;

use crate::{model::time::Time, ports::Clock};

/// Azure's front ends differ a little among themselves, and a clock that chased each would never be steady.
const TOLERANCE: TimeDelta = TimeDelta::seconds(2);
/// `Date` has no fractions of a second.
const RESOLUTION: TimeDelta = TimeDelta::seconds(1);

pub struct SteadyClock {
    /// What the time was at some instant.
    anchor: Mutex<(Time, Instant)>,
}

impl SteadyClock {
    pub fn from_wall_clock() -> Self {
        Self::starting_at(Utc::now())
    }

    pub fn starting_at(now: Time) -> Self {
        Self { anchor: Mutex::new((now, Instant::now())) }
    }
}

impl Clock for SteadyClock {
    fn now(&self) -> Time {
        let (time, instant) = *self.anchor.lock().unwrap_or_else(PoisonError::into_inner);
        time + instant.elapsed()
    }

    fn follow(&self, date: Time, round_trip: TimeDelta) {
        // The reply was stamped at some moment of its round trip, so the true time is in this range now.
        let (earliest, latest) = (date, date + RESOLUTION + round_trip);
        let now = self.now();
        if (earliest - TOLERANCE..=latest + TOLERANCE).contains(&now) {
            return;
        }
        let corrected = now.clamp(earliest, latest);
        tracing::warn!(seconds = (corrected - now).num_seconds(), "this machine's clock was off; following Azure's");
        *self.anchor.lock().unwrap_or_else(PoisonError::into_inner) = (corrected, Instant::now());
    }
}

#[tokio::test(start_paused = true)]
async fn it_moves_only_when_azures_date_rules_its_time_out() {
    let at = |seconds: i64| Time::UNIX_EPOCH + TimeDelta::seconds(1000 + seconds);
    let after_a_reply_dated = |date| {
        let clock = SteadyClock::starting_at(at(0));
        clock.follow(at(date), TimeDelta::seconds(4));
        clock.now()
    };
    assert_eq!([-8, -7, 0, 2, 3].map(after_a_reply_dated), [-3, 0, 0, 0, 3].map(at));
}
