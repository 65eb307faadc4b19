//! The envelope in which the Functions host hands over a binding's value.

use serde_json::Value;

use crate::model::text::decode_text;

/// The host quotes a queue's message twice, and its documentation once.
pub fn unwrap(envelope: &[u8], name: &str) -> Option<Value> {
    let mut envelope: Value = serde_json::from_str(&decode_text(envelope)).ok()?;
    let quoted = envelope.get_mut("Data")?.get_mut(name)?.take();
    std::iter::successors(Some(quoted), |value| serde_json::from_str(value.as_str()?).ok()).take(4).last()
}
