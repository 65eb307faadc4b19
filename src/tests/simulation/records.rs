//! What the referee reads of stored cases. It has its own types for them, as an outside reader would.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

#[derive(Deserialize)]
struct Envelope<T> {
    record: T,
}

#[derive(Deserialize)]
struct Record<T> {
    work: T,
}

#[derive(Deserialize)]
pub struct Saved {
    pub targets: Vec<Target>,
    pub parts: Vec<Part>,
}

#[derive(Deserialize)]
pub struct Target {
    pub vm_id: String,
    pub deletion: Deletion,
}

#[derive(Deserialize)]
pub struct Deletion {
    pub state: DeletionState,
}

#[derive(Deserialize)]
pub struct DeletionState {
    pub is: String,
}

#[derive(Deserialize)]
pub struct Part {
    pub id: String,
}

#[derive(Deserialize)]
pub struct Timeline {
    pub decisions: Vec<Decision>,
}

#[derive(Deserialize)]
pub struct Decision {
    pub resource: String,
    pub outcome: String,
    pub sentence: String,
}

impl Timeline {
    /// Whether the last word on a resource says that it went or why it stays.
    pub fn has_ended(&self, resource: &str) -> bool {
        let last = self.decisions.iter().rfind(|decision| decision.resource == resource);
        last.is_some_and(|decision| matches!(decision.outcome.as_str(), "gone" | "keep" | "would-delete"))
    }
}

pub fn work<T: for<'a> Deserialize<'a>>(case: &[u8]) -> T {
    serde_json::from_slice::<Envelope<Record<T>>>(case).unwrap().record.work
}

/// An entry of the ledger.
#[derive(Deserialize)]
pub struct Entry {
    pub resource: String,
    pub identity: Option<String>,
    pub confirmed: bool,
}

#[derive(Deserialize)]
pub struct Promises {
    #[serde(default)]
    pub promises: BTreeMap<String, IgnoredAny>,
}

pub fn entry(stored: &[u8]) -> Entry {
    serde_json::from_slice::<Envelope<Entry>>(stored).unwrap().record
}
