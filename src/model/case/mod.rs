//! A case: everything known about one resource's failure, and what is being done about it.

mod decision;
mod deletion;
mod footprint;
mod hint;
mod job;
mod ledger;
mod saved_part;
mod target;
mod work;

pub use self::{decision::*, deletion::*, footprint::*, hint::*, job::*, ledger::*, saved_part::*, target::*, work::*};

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{azure::ResourceId, time::Time};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum State {
    Open,
    Closed,
    /// A person must act.
    Blocked,
}

impl State {
    pub const ALL: [Self; 3] = [Self::Open, Self::Closed, Self::Blocked];
}

/// Intake writes `inbox` at any time; only the holder of the lease writes `work`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub resource: ResourceId,
    pub state: State,
    /// When it entered that state.
    pub since: Time,
    /// How often its state has changed.
    pub moves: u64,
    pub opened: Time,
    pub events: u64,
    /// Goes up with each finished step. A wake-up of an earlier generation is stale.
    pub generation: u64,
    /// The wake-up whose step ended the last generation.
    pub stepped_by: Option<WakeUp>,
    pub due: Option<Time>,
    pub lease: Option<Lease>,
    /// Hints that no step has seen. While there are any, the case is dirty and cannot close.
    pub inbox: Option<Heard>,
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: String,
    pub until: Time,
}

impl Case {
    pub fn new(resource: ResourceId, now: Time) -> Self {
        Self {
            resource,
            state: State::Open,
            since: now,
            moves: 0,
            opened: now,
            events: 0,
            generation: 0,
            stepped_by: None,
            due: None,
            lease: None,
            inbox: None,
            work: Work::default(),
        }
    }

    pub fn id(&self) -> String {
        self.resource.fingerprint()
    }

    pub fn enter(&mut self, state: State, now: Time) {
        if self.state != state {
            self.state = state;
            self.since = now;
            self.moves += 1;
        }
    }

    /// Its work, as if the events in its inbox had been heard.
    pub fn with_inbox(mut self) -> Work {
        self.work.heard.absorb(Heard { nominated: None, taken: BTreeMap::new(), ..self.inbox.unwrap_or_default() });
        self.work
    }

    pub fn wake_up(&self, token: String) -> WakeUp {
        WakeUp { case: self.id(), generation: self.generation, token }
    }
}
