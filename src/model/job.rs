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
