//! Every retry and polling delay.

use chrono::TimeDelta;

use crate::model::{policy::Timing, time::Time};

/// Event Grid gives up after a day too.
pub const GIVE_UP_AFTER: TimeDelta = TimeDelta::hours(24);

/// The delay after this many failures in a row: `poll`, doubling up to 60 times that.
pub fn retry_delay(timing: &Timing, failures: u32) -> TimeDelta {
    timing.poll * (1 << failures.saturating_sub(1).min(6)).min(60)
}

pub fn longest_delay(timing: &Timing) -> TimeDelta {
    retry_delay(timing, u32::MAX)
}

/// When to ask again about something that began at `since`. The delay grows with the wait, within the same bounds.
pub fn next_poll(timing: &Timing, since: Time, now: Time) -> Time {
    now + ((now - since) / 2).clamp(timing.poll, longest_delay(timing))
}

/// How long a shared read serves every case that needs it.
pub fn shared_for(timing: &Timing) -> TimeDelta {
    timing.poll * 6
}

/// The same for a read that a delete rests on, which must be under half as old as a permit allows.
pub fn recent_for(timing: &Timing) -> TimeDelta {
    (timing.poll * 3 / 2).min(TimeDelta::seconds(7))
}

/// The delay before asking again for a shared read, which cannot have changed any sooner.
pub fn retry_after_waiting(timing: &Timing, waited: TimeDelta) -> TimeDelta {
    (waited / 4).clamp(shared_for(timing), shared_for(timing) * 2)
}
