//! A key's last backoff as it is stored, with the signals that have yet to reach every sink.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    engine::store::{Record, migrations, newest_first},
    model::{
        signal::{Backoff, Signal},
        text::fingerprint,
    },
    rules::signals::streak::Streak,
};

/// Lists the backoffs by when they end.
pub const INDEX: &str = "index/held/";

/// Kept for good, so that a key's `sequence` never goes back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackoffRecord {
    pub backoff: Backoff,
    #[serde(default)]
    pub streak: Streak,
    pub outbox: Vec<Pending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub signal: Signal,
    /// The names of the sinks that it has yet to reach.
    pub sinks: BTreeSet<String>,
}

impl BackoffRecord {
    pub fn mark_sent(&mut self, signal: &str, sink: &str) {
        for pending in self.outbox.iter_mut().filter(|pending| pending.signal.id == signal) {
            pending.sinks.remove(sink);
        }
        self.outbox.retain(|pending| !pending.sinks.is_empty());
    }
}

impl Record for BackoffRecord {
    const VERSION: u64 = 2;
    const REMEMBERED: bool = true;

    fn migrate(_version: u64, json: &str) -> serde_json::Result<Self> {
        serde_json::from_value(migrations::backoff(serde_json::from_str(json)?))
    }

    fn index_entry(&self) -> Option<String> {
        let Backoff { key, sequence, until, .. } = &self.backoff;
        Some(format!("{INDEX}{}-{sequence}-{}", newest_first(*until), fingerprint(key)))
    }
}

/// The sequence that an entry of the index was written for.
pub fn sequence_of(entry: &str) -> Option<u64> {
    entry.rsplit('-').nth(1)?.parse().ok()
}

/// `name` is the fingerprint of the backoff's key.
pub fn record_key(name: &str) -> String {
    format!("backoffs/{name}")
}
