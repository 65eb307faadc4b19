//! How one process shares its workers, so that a storm or a hanging call in one place cannot take them all.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use crate::model::{
    azure::{Kind, ResourceId, ScopePath},
    time::{CLOCKS_AGREE_WITHIN, Time},
};

/// The jobs that a process has under way at most. `host.json` gives the Functions host the same number.
pub const SEATS: usize = 64;
/// Enough to use a subscription's whole share of the limits when a call takes half a second.
const SEATS_OF_A_GROUP: usize = 16;
const SEATS_OF_A_SUBSCRIPTION: usize = 24;
/// Deployments have seats of their own, so that a storm of unrelated templates keeps no machine waiting.
const SEATS_OF_A_GROUPS_TEMPLATES: usize = 8;
const SEATS_OF_A_SUBSCRIPTIONS_TEMPLATES: usize = 12;
/// Steps that are turned away come back after this, and then one in each `GAP`.
const FIRST_RETURN: TimeDelta = TimeDelta::seconds(1);
const GAP: TimeDelta = TimeDelta::milliseconds(20);

/// The steps that share seats and a line: a group's deployments, or its other cases.
#[derive(Clone, PartialEq)]
pub struct Party {
    group: ScopePath,
    of_templates: bool,
}

impl Party {
    pub fn of(case: &ResourceId) -> Self {
        Self { group: case.group_path(), of_templates: case.kind() == Kind::Deployment }
    }

    fn key(&self) -> (String, bool) {
        (self.group.folded(), self.of_templates)
    }
}

#[derive(Default)]
pub struct Seating {
    /// The party of each step that is under way.
    seated: Vec<Party>,
    /// By party: when a step was last turned away, and when it will come back.
    lines: BTreeMap<(String, bool), (Time, Time)>,
}

impl Seating {
    /// Says whether a step got a seat.
    pub fn sit(&mut self, party: &Party) -> bool {
        let (for_group, for_subscription) = match party.of_templates {
            true => (SEATS_OF_A_GROUPS_TEMPLATES, SEATS_OF_A_SUBSCRIPTIONS_TEMPLATES),
            false => (SEATS_OF_A_GROUP, SEATS_OF_A_SUBSCRIPTION),
        };
        let alike = self.seated.iter().filter(|other| other.of_templates == party.of_templates);
        let of_subscription = alike.filter(|other| other.group.subscription() == party.group.subscription());
        let of_group = of_subscription.clone().filter(|other| *other == party);
        let is_free = of_group.count() < for_group && of_subscription.count() < for_subscription;
        if is_free {
            self.seated.push(party.clone());
        }
        is_free
    }

    pub fn leave(&mut self, party: &Party) {
        if let Some(seat) = self.seated.iter().position(|other| other == party) {
            self.seated.swap_remove(seat);
        }
    }

    /// Whether steps of this party have been turned away and have yet to come back.
    pub fn has_a_line(&mut self, party: &Party, now: Time) -> bool {
        self.lines.retain(|_, (turned_away, returns)| now < *returns && *turned_away - now <= CLOCKS_AGREE_WITHIN);
        self.lines.contains_key(&party.key())
    }

    /// Says when a step that found no seat is to come back.
    pub fn turn_away(&mut self, party: &Party, now: Time) -> Time {
        let next_in_line = self.lines.get(&party.key()).map_or(now, |(_, last)| *last + GAP);
        let returns = next_in_line.max(now + FIRST_RETURN);
        self.lines.insert(party.key(), (now, returns));
        returns
    }
}
