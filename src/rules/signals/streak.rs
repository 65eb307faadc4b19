//! What is remembered of a key's failures beside its backoff. None of it is announced.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::classify::is_guest_code;
use crate::model::{
    azure::{Machine, Provisioning},
    signal::{Backoff, Class, Evidence},
    time::{Time, latest},
};

/// A storm's failures are noted only this far apart, so that they need not each be written.
const NOTED_EVERY: TimeDelta = TimeDelta::seconds(5);
/// With no success between, so many strikes of a pool's own trouble need a person.
const LASTING: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Streak {
    /// No failure that is known is later than this.
    failures_until: Option<Time>,
    /// When the machine was created whose success ended the hold. A later failure is news, however early it came.
    pub disproved: Option<Time>,
    /// The failures that began the last few holds.
    strikes: Vec<Time>,
}

impl Streak {
    /// For the failure that begins this hold.
    pub fn note_strike(&mut self, backoff: &Backoff) {
        if backoff.strikes == 1 {
            self.strikes.clear();
        }
        self.strikes.push(backoff.failed_at);
        self.strikes.drain(..self.strikes.len().saturating_sub(LASTING));
        self.failures_until = latest(self.failures_until, Some(backoff.failed_at.min(backoff.since)));
        self.disproved = None;
    }

    /// For one that a hold covers already. Only a shortage's can be ended by a success.
    pub fn note_repeat(&mut self, proposed: &Backoff) {
        let at = proposed.failed_at.min(proposed.since);
        if proposed.class.is_shortage() && self.is_over_by(at) {
            self.failures_until = Some(at + NOTED_EVERY);
        }
    }

    pub fn is_over_by(&self, time: Time) -> bool {
        self.failures_until.is_none_or(|until| until < time)
    }

    /// Since when a hold's pool must have had no success for it to need a person. `None` if it cannot need one yet.
    pub fn lasting_since(&self, backoff: &Backoff) -> Option<Time> {
        let is_own_trouble = matches!(backoff.class, Class::Provisioning | Class::Network | Class::Other);
        let is_due = is_own_trouble && !backoff.needs_person && self.strikes.len() == LASTING;
        self.strikes.first().copied().filter(|_| is_due)
    }
}

/// Whether one of a pool's machines was created since then, and works.
pub fn has_succeeded(backoff: &Backoff, since: Time, machines: &[Machine]) -> bool {
    // A VM can read `Succeeded` although its extension failed.
    let shows_on_machines = backoff.evidence == Evidence::InstanceView || !is_guest_code(&backoff.code);
    shows_on_machines && machines.iter().any(|it| it.state == Provisioning::Succeeded && it.was_created_after(since))
}
