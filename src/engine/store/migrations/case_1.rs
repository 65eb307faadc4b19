//! Version 1 kept the lives of targets and parts in flags and optional times, and only the last failed write.

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::model::{
    case::Action,
    time::{Time, is_past},
};

pub fn upgrade(case: &mut Value) -> serde_json::Result<()> {
    let resource = case["resource"].as_str().unwrap_or_default().to_owned();
    for pointer in ["/inbox", "/work/heard"] {
        let Some(heard) = case.pointer_mut(pointer).and_then(Value::as_object_mut) else { continue };
        if let Some(at) = heard.remove("last_write_failure").filter(|at| !at.is_null()) {
            heard.insert("write_failures".into(), json!({ &resource: [at] }));
        }
    }
    let work = &mut case["work"];
    let old = OldWork::deserialize(&*work)?;
    work["next_read"] = work["look_at"].take();
    work["read_tried_at"] = work["looked_at"].take();
    work["news_unread"] = old.heard_at.is_some_and(|at| is_past(at, old.listed_at)).into();
    let guest_failed = work["cause"]["class"] == "provisioning";
    // Version 1 also noted as working a machine that our own deallocation had made `Succeeded`.
    let is_ours = |vm_id: &String| old.targets.iter().any(|target| target.vm_id == *vm_id && target.was_deallocated());
    work["worked"] = old.worked.iter().filter(|vm_id| !is_ours(vm_id)).cloned().collect();
    work["parts"] = old.parts.iter().map(|part| part.upgrade(&old)).collect();
    work["targets"] = old.targets.iter().map(|target| target.upgrade(guest_failed)).collect();
    Ok(())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldWork {
    heard_at: Option<Time>,
    listed_at: Option<Time>,
    worked: Vec<String>,
    targets: Vec<OldTarget>,
    parts: Vec<OldPart>,
    blocked: Map<String, Value>,
}

#[derive(Deserialize)]
struct OldTarget {
    vm_id: String,
    first_allowed: Time,
    unregistered: bool,
    accepted: Option<Action>,
    deallocation_tried: bool,
    removal: OldRemoval,
    #[serde(flatten)]
    unchanged: Map<String, Value>,
}

impl OldTarget {
    fn was_deallocated(&self) -> bool {
        self.deallocation_tried || self.accepted == Some(Action::Deallocate)
    }

    /// Version 1 did not keep the grounds, so of those that fit, these are the ones that more can void.
    fn upgrade(&self, guest_failed: bool) -> Value {
        let grounds = match (self.unregistered, guest_failed || self.was_deallocated()) {
            (true, _) => "unregistered",
            (false, true) => "guestLate",
            (false, false) => "neverBooted",
        };
        let flight = self.removal.flight.as_ref();
        let sent = flight.map(|flight| flight.since).or(self.removal.first_try).unwrap_or(self.first_allowed);
        let stage = match self.accepted {
            None => json!({ "is": "untouched" }),
            Some(Action::Deallocate) => json!({ "is": "deallocating", "done_by": sent + TimeDelta::minutes(10) }),
            Some(Action::Delete) if flight.is_some_and(|it| it.accepted) => json!({ "is": "deleting", "since": sent }),
            Some(Action::Delete) => json!({ "is": "deleteFailed", "since": sent }),
        };
        let changed = json!({
            "vm_id": self.vm_id, "first_allowed": self.first_allowed, "deallocation_tried": self.deallocation_tried,
            "grounds": grounds, "stage": stage, "watched": false, "deletion": self.removal.upgrade(),
        });
        joined(&self.unchanged, changed)
    }
}

#[derive(Deserialize)]
struct OldPart {
    id: String,
    claim: Map<String, Value>,
    machine_deleted: Option<Time>,
    kept_by_policy: bool,
    next: Option<Time>,
    removal: OldRemoval,
    #[serde(flatten)]
    unchanged: Map<String, Value>,
}

impl OldPart {
    fn upgrade(&self, work: &OldWork) -> Value {
        let is_its = |target: &OldTarget| self.claim.get("vm_id").is_some_and(|vm_id| *vm_id == target.vm_id);
        let fate = match self.machine_deleted {
            Some(at) => json!({ "is": "deletedByUs", "at": at, "confirmed": false }),
            None if work.targets.iter().any(is_its) => json!({ "is": "exists" }),
            None => json!({ "is": "deletedByOther" }),
        };
        let state = match self.next {
            Some(at) => json!({ "is": "due", "at": at }),
            None if self.kept_by_policy || work.blocked.contains_key(&self.id) => json!({ "is": "resting" }),
            None => json!({ "is": "attached" }),
        };
        // Neither `cascades` nor `had_served` was kept. With these, a machine's part goes as version 1 would have had it.
        let changed = json!({
            "id": self.id, "claim": joined(&self.claim, json!({ "fate": fate })), "state": state,
            "cascades": false, "had_served": true, "deletion": self.removal.upgrade(),
        });
        joined(&self.unchanged, changed)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldRemoval {
    first_try: Option<Time>,
    failures: u32,
    not_before: Option<Time>,
    flight: Option<OldFlight>,
}

#[derive(Deserialize)]
struct OldFlight {
    action: Action,
    since: Time,
    accepted: bool,
    operation: Option<String>,
}

impl OldRemoval {
    fn upgrade(&self) -> Value {
        let state = match (&self.flight, self.not_before) {
            // Version 1 sent its request straight after saving the flight.
            (Some(OldFlight { action, since, accepted, operation }), _) => {
                json!({ "is": if *accepted { "accepted" } else { "sent" }, "action": action, "at": since, "operation": operation })
            }
            (None, Some(until)) => json!({ "is": "postponed", "until": until }),
            (None, None) => json!({ "is": "notSent" }),
        };
        json!({ "state": state, "tries": self.first_try.map(|since| json!({ "since": since, "failures": self.failures })) })
    }
}

fn joined(unchanged: &Map<String, Value>, mut changed: Value) -> Value {
    if let Some(fields) = changed.as_object_mut() {
        fields.extend(unchanged.clone());
    }
    changed
}
