//! How far our requests for one resource have got. Only `rules/removal/state.rs` changes it.

use serde::{Deserialize, Serialize};

use super::decision::Outcome;
use crate::model::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Deallocate,
    Delete,
}

impl Action {
    /// What the timeline says once Azure has accepted it.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Delete => Outcome::Delete,
            Self::Deallocate => Outcome::Deallocate,
        }
    }
}

/// How the deletion of one resource is going.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deletion {
    pub state: DeletionState,
    /// `None` until a request has left.
    pub tries: Option<Tries>,
    /// It has been charged to its budgets, which happens once however many requests it takes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paid: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credit: Option<Credit>,
}

/// A delete of ours that Azure has not refused. If the resource goes now, it goes into the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Credit {
    /// When the delete was intended.
    pub at: Time,
    /// Azure's answer said so.
    pub accepted: bool,
    /// The delete was of its parent.
    pub taken_along: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum DeletionState {
    #[default]
    NotSent,
    /// Paid for and saved, but not sent. This is not our delete yet.
    Intended,
    /// It has left, and Azure's answer is unknown.
    Sent {
        action: Action,
        at: Time,
    },
    /// `operation` is a key of the case's `operations`, which a whole batch shares.
    Accepted {
        action: Action,
        at: Time,
        operation: Option<String>,
    },
    Postponed {
        until: Time,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tries {
    pub since: Time,
    pub failures: u32,
}

/// A request of ours that may still take effect.
#[derive(Clone, Debug, PartialEq)]
pub struct Flight {
    pub action: Action,
    pub since: Time,
    pub accepted: bool,
    pub operation: Option<String>,
}

impl Deletion {
    pub fn flight(&self) -> Option<Flight> {
        match self.state.clone() {
            DeletionState::Sent { action, at } => Some(Flight { action, since: at, accepted: false, operation: None }),
            DeletionState::Accepted { action, at, operation } => {
                Some(Flight { action, since: at, accepted: true, operation })
            }
            DeletionState::NotSent | DeletionState::Intended | DeletionState::Postponed { .. } => None,
        }
    }

    pub fn is_in_flight(&self) -> bool {
        self.flight().is_some()
    }

    pub fn postponed_past(&self, now: Time) -> Option<Time> {
        match self.state {
            DeletionState::Postponed { until } if now < until => Some(until),
            _ => None,
        }
    }
}
