//! The faults that the simulation itself injected, which alone can excuse a leak.

use std::collections::BTreeMap;

use crate::{model::time::Time, tests::support::rig::seconds};

/// A worker records that a request has left, and how it was answered, by saving its case around that moment.
#[derive(Default)]
pub struct Mishaps {
    /// By worker: from when until when it was dead, stalled, unanswered, or unable to save a case or to keep its lease.
    struck: Vec<(usize, Time, Time)>,
    /// By the uid of what they named.
    requests: BTreeMap<String, Vec<(usize, Time)>>,
}

impl Mishaps {
    pub fn strike(&mut self, worker: usize, from: Time, until: Time) {
        self.struck.push((worker, from, until));
    }

    pub fn note_request(&mut self, worker: usize, uid: &str, now: Time) {
        self.requests.entry(uid.to_owned()).or_default().push((worker, now));
    }

    pub fn has_just_ended(&self, worker: usize, now: Time) -> bool {
        self.struck.iter().any(|(struck, _, until)| *struck == worker && (now - *until).abs() < seconds(1))
    }

    /// Whether a fault could have kept a worker from recording a request of its own for this resource.
    pub fn hid_a_request_for(&self, uid: &str) -> bool {
        let was_struck = |(worker, sent): &(usize, Time)| {
            let is_near = |from: &Time, until: &Time| *from <= *sent + seconds(15) && *sent - seconds(1) <= *until;
            self.struck.iter().any(|(struck, from, until)| struck == worker && is_near(from, until))
        };
        self.requests.get(uid).is_some_and(|requests| requests.iter().any(was_struck))
    }
}
