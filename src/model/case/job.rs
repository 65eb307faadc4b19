//! The messages of the work queue.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "job", rename_all = "camelCase")]
pub enum Job {
    Step(WakeUp),
    /// Go on with a sweep that did not fit into one invocation.
    Sweep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WakeUp {
    pub case: String,
    pub generation: u64,
    /// Tells it from other wake-ups of its generation, but not from its own redelivery.
    pub token: String,
}

impl WakeUp {
    /// The token of one that is in no queue, for a step that is taken ahead of its generation's wake-ups.
    pub const EARLY: &str = "early";
    const NO_CASE: &str = "probe";

    /// One that only tests the queue.
    pub fn for_no_case(token: String) -> Self {
        Self { case: Self::NO_CASE.into(), generation: 0, token }
    }

    pub fn is_for_no_case(&self) -> bool {
        self.case == Self::NO_CASE
    }

    /// Whether a step by this one has done the other's work.
    pub fn stands_for(&self, other: &Self) -> bool {
        self == other || self.token == Self::EARLY && self.generation == other.generation
    }
}
