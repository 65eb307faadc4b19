//! Reading what earlier versions stored. A record is rewritten in the new form only when something else changes it.
//!
//! Each step turns one version's JSON into the next one's, so none of them changes when the types do.

mod case_1;
mod case_4;

use serde::de::Error;
use serde_json::{Value, json};

use crate::model::case::Case;

/// Versions 3 and 4 only added optional fields, and kinds of resource, claim and reason.
pub fn case(version: u64, mut case: Value) -> serde_json::Result<Case> {
    if !case["work"].is_object() {
        return Err(Error::missing_field("work"));
    }
    if version == 1 {
        case_1::upgrade(&mut case)?;
    }
    case_4::upgrade(case, version)
}

/// Up to version 2, the pause of everything had fields of its own.
pub fn control(old: Value) -> Value {
    let everywhere = Some(&old["paused_since"]).filter(|since| !since.is_null());
    let everywhere = everywhere.map(|since| json!({ "scope": null, "since": since, "why": old["why"] }));
    let pauses: Vec<_> =
        everywhere.into_iter().chain(old["paused_scopes"].as_array().cloned().unwrap_or_default()).collect();
    with_field(old, "pauses", pauses.into())
}

/// Version 1 called a pending signal's sinks its queues, and marked a creator's report with `reported`.
pub fn backoff(mut record: Value) -> Value {
    for pending in record.get_mut("outbox").and_then(Value::as_array_mut).into_iter().flatten() {
        *pending = with_field(pending.clone(), "sinks", pending["queues"].clone());
        pending.pointer_mut("/signal/backoff").into_iter().for_each(name_its_evidence);
    }
    record.get_mut("backoff").into_iter().for_each(name_its_evidence);
    record
}

fn name_its_evidence(backoff: &mut Value) {
    if backoff["reported"] == true {
        backoff["evidence"] = "report".into();
    }
}

/// Version 1 had another name for one task. The pass over all cases is made again, for the ledger and the parts' index.
pub fn sweep(mut progress: Value) -> Value {
    let tasks = progress.get_mut("todo").and_then(Value::as_array_mut).into_iter().flatten();
    tasks.filter(|task| task["task"] == "outboxes").for_each(|task| *task = json!({ "task": "backoffs" }));
    with_field(progress, "indexing", json!({ "is": "neverDone" }))
}

/// What is no object stays as it is, and is refused when it is read.
fn with_field(mut object: Value, name: &str, value: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.insert(name.into(), value);
    }
    object
}
