//! How one process shares its workers, so that a storm or a hanging call in one place cannot take them all.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use crate::model::{CLOCKS_AGREE_WITHIN, Time, id::ScopePath};

/// The jobs that a process has under way at most. `host.json` gives the Functions host the same number.
pub const SEATS: usize = 64;
/// Enough to use a subscription's whole share of the limits when a call takes half a second.
const SEATS_OF_A_GROUP: usize = 16;
const SEATS_OF_A_SUBSCRIPTION: usize = 24;
/// Steps that are turned away come back after this, and then one in each `GAP`.
const FIRST_RETURN: TimeDelta = TimeDelta::seconds(1);
const GAP: TimeDelta = TimeDelta::milliseconds(20);

#[derive(Default)]
pub struct Seating {
    /// The group of each step that is under way.
    seated: Vec<ScopePath>,
    /// By group: when a step was last turned away, and when it will come back.
    lines: BTreeMap<String, (Time, Time)>,
}

impl Seating {
    /// Says whether a step got a seat.
    pub fn sit(&mut self, group: &ScopePath) -> bool {
        let of_subscription = self.seated.iter().filter(|other| other.subscription() == group.subscription());
        let of_group = of_subscription.clone().filter(|other| *other == group);
        let is_free = of_group.count() < SEATS_OF_A_GROUP && of_subscription.count() < SEATS_OF_A_SUBSCRIPTION;
        if is_free {
            self.seated.push(group.clone());
        }
        is_free
    }

    pub fn leave(&mut self, group: &ScopePath) {
        if let Some(seat) = self.seated.iter().position(|other| other == group) {
            self.seated.swap_remove(seat);
        }
    }

    /// Whether steps of this group have been turned away and have yet to come back.
    pub fn has_a_line(&mut self, group: &ScopePath, now: Time) -> bool {
        self.lines.retain(|_, (turned_away, returns)| now < *returns && *turned_away - now <= CLOCKS_AGREE_WITHIN);
        self.lines.contains_key(&group.folded())
    }

    /// Says when a step that found no seat is to come back.
    pub fn turn_away(&mut self, group: &ScopePath, now: Time) -> Time {
        let next_in_line = self.lines.get(&group.folded()).map_or(now, |(_, last)| *last + GAP);
        let returns = next_in_line.max(now + FIRST_RETURN);
        self.lines.insert(group.folded(), (now, returns));
        returns
    }
}
