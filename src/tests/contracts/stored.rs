//! What earlier versions stored still opens, and what later ones stored is left alone.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::tests::support::rig::*;
use crate::{
    engine::WORK_QUEUE,
    model::case::State,
    ports::{Etag, Queues},
};

const KEYS: &str = "owner_tags = { team = \"ci\" }\ndelete_unregistered = true\nmachines_per_hour = 3";

/// Never regenerate these files: each is what its version wrote, in the middle of its work.
const VERSION_1: &str = include_str!("../../../tests/fixtures/version-1.json");
const VERSION_2: &str = include_str!("../../../tests/fixtures/version-2.json");
const VERSION_3: &str = include_str!("../../../tests/fixtures/version-3.json");
const VERSION_4: &str = include_str!("../../../tests/fixtures/version-4.json");
const VERSION_5: &str = include_str!("../../../tests/fixtures/version-5.json");

/// Up to version 4, the fields of a case's work were not in groups.
fn ungrouped(mut case: Value) -> Value {
    let work = &mut case["work"];
    for group in ["schedule", "signalling", "vm"] {
        let fields = work[group].as_object().unwrap().clone();
        work.as_object_mut().unwrap().extend(fields);
    }
    work["vm_seen"] = work["seen"].clone();
    work["kept_by_policy"] = if work["rests_on_policy"] == true { work["policy"].clone() } else { Value::Null };
    case
}

/// The new value may have more fields. `next_judgement` only spared a ruling, which every read now makes.
fn assert_has_all(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "next_judgement")
            .for_each(|(name, old)| assert_has_all(old, &new[name], &format!("{path}/{name}"))),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, old)| assert_has_all(old, &new[index], path)),
        _ => assert_eq!(old, new, "{path}"),
    }
}

/// For versions 2 to 4. Three lists of theirs are now on the targets and parts, or are shorter.
async fn assert_cases_open_whole(rig: &Rig, saved: &Value) {
    for (key, stored) in saved["records"].as_object().unwrap().iter().filter(|(key, _)| key.starts_with("cases/")) {
        let (mut old, new) =
            (stored["record"].clone(), ungrouped(json!(rig.engine.cases.get(&key[6..]).await.unwrap())));
        let [footprints, charged, traced] = ["footprints", "charged", "traced"]
            .map(|list| old["work"].as_object_mut().unwrap().remove(list).unwrap_or_default());
        assert_has_all(&old, &new, key);
        for held in ["targets", "parts"].iter().flat_map(|list| new["work"][list].as_array().unwrap()) {
            let footprint = &footprints[held["id"].as_str().unwrap()];
            assert!(footprint.is_null() || *footprint == held["footprint"], "{held}");
            let was_paid =
                charged.as_array().is_some_and(|paid| paid.contains(&held["vm_id"]) || paid.contains(&held["uid"]));
            assert_eq!(held["deletion"]["paid"] == true, was_paid, "{held}");
        }
        for (index, run) in traced.as_array().into_iter().flatten().enumerate() {
            assert_eq!(run["correlation"], new["work"]["traced"][index]);
        }
    }
}

/// Every field of a version 1 case is there: as it was, or where version 2 has it.
fn assert_opens_whole(old: &Value, new: &Value) {
    let same_but = |old: &Value, new: &Value, moved: &[&str]| {
        let kept = old.as_object().unwrap().iter().filter(|(field, _)| !moved.contains(&field.as_str()));
        kept.for_each(|(field, value)| assert_eq!(value, &new[field], "{field}"));
    };
    same_but(old, new, &["work"]);
    let (old, new) = (&old["work"], &new["work"]);
    same_but(old, new, &["heard", "look_at", "looked_at", "listed_at", "targets", "parts", "charged"]);
    same_but(&old["heard"], &new["heard"], &["last_write_failure"]);
    assert!(new["heard"]["write_failures"].to_string().contains(&old["heard"]["last_write_failure"].to_string()));
    assert_eq!((&old["look_at"], &old["looked_at"]), (&new["next_read"], &new["read_tried_at"]));
    for (index, old) in old["targets"].as_array().unwrap().iter().enumerate() {
        let (new, flight) = (&new["targets"][index], &old["removal"]["flight"]);
        same_but(old, new, &["unregistered", "accepted", "removal"]);
        let accepted =
            json!({ "is": "accepted", "action": "delete", "at": flight["since"], "operation": flight["operation"] });
        assert_eq!((&new["deletion"]["state"], &new["stage"]["is"]), (&accepted, &json!("deleting")));
    }
    for (index, old) in old["parts"].as_array().unwrap().iter().enumerate() {
        let new = &new["parts"][index];
        same_but(old, new, &["claim", "machine_deleted", "kept_by_policy", "next", "removal"]);
        same_but(&old["claim"], &new["claim"], &[]);
        assert_eq!(old["next"], new["state"]["at"]);
    }
}

/// A janitor whose store and subscription are a fixture's, after `change`.
fn restored(fixture: &str, change: impl FnOnce(&mut Value)) -> (Rig, Value) {
    let (rig, mut saved) = (Rig::new(KEYS), serde_json::from_str::<Value>(fixture).unwrap());
    change(&mut saved);
    *rig.world() = serde_json::from_value(saved["subscription"].clone()).unwrap();
    for (key, record) in saved["records"].as_object().unwrap() {
        let bytes = if record.is_null() { Vec::new() } else { record.to_string().into() };
        rig.memory.stored.lock().unwrap().records.insert(key.clone(), (bytes, Etag("saved".into())));
    }
    (rig, saved)
}

async fn queue_jobs(rig: &Rig, saved: &Value) {
    for job in saved["jobs"].as_array().unwrap() {
        rig.line.send(WORK_QUEUE, BASE64_STANDARD.encode(job.to_string()), seconds(0)).await.unwrap();
    }
}

fn stored_version(rig: &Rig, key: &str) -> Value {
    serde_json::from_slice::<Value>(&rig.memory.stored.lock().unwrap().records[key].0).unwrap()["version"].take()
}

#[tokio::test(start_paused = true)]
async fn version_1_opens_whole_and_its_work_is_finished() {
    let (rig, saved) = restored(VERSION_1, |_| {});
    rig.run(seconds(21)).await;
    for (key, stored) in saved["records"].as_object().unwrap().iter().filter(|(key, _)| key.starts_with("cases/")) {
        assert_opens_whole(&stored["record"], &ungrouped(json!(rig.engine.cases.get(&key[6..]).await.unwrap())));
    }
    assert_eq!(
        (rig.engine.in_force.list().await.unwrap().len(), rig.engine.tally.counts().await.unwrap().hours.len()),
        (2, 1)
    );
    assert!(
        rig.engine.control.pauses().await.unwrap().len() == 1
            && rig.engine.sweeper.last_finished().await.unwrap().is_some()
    );
    queue_jobs(&rig, &saved).await;
    rig.run(minutes(1)).await;
    assert_eq!(
        (rig.signals().len(), rig.last_word(&id(VMS, "vm")).await.as_str()),
        (2, "gone deleted"),
        "the jobs ran, and the outbox was sent"
    );
    rig.engine.sweeper.resume(None).await.unwrap();
    rig.provoke(failing("next").tagged("team", "ci")).await;
    rig.run(minutes(20)).await;
    assert_eq!(rig.last_word(&id(VMS, "next")).await, "wait budget-spent");
    assert!(rig.engine.sweeper.sweep().await.unwrap().errors.is_empty());
    rig.run(minutes(5)).await;
    assert_eq!(rig.deleted(), ["0", "1", "rejected-nic", "vm", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn a_record_from_a_newer_version_is_left_untouched_and_hides_no_other() {
    let rig = Rig::new("");
    let event = rig.order(failing("newer"));
    rig.send(&event).await;
    let (key, newer) =
        (format!("cases/{}", parsed(&event.subject).fingerprint()), br#"{"version":6,"layout":"unknown"}"#);
    rig.memory.stored.lock().unwrap().records.get_mut(&key).unwrap().0 = newer.into();
    rig.provoke(failing("vm")).await;
    rig.sweep_for(minutes(90)).await;
    let hint = crate::http::events::read(&event.to_json(), rig.now()).unwrap();
    assert!(rig.engine.intake.receive(vec![hint]).await.unwrap_err().to_string().contains("version 6, which is newer"));
    assert!(rig.engine.worker.work(r#"{"version":2}"#).await.is_err(), "a newer job waits for a newer worker");
    assert_eq!(rig.memory.stored.lock().unwrap().records[&key].0, newer);
    assert_eq!((rig.deleted().len(), rig.cases(State::Closed).await.len()), (3, 1));
}

const VM_CASE: &str = "cases/d2a6db77863e5a6c1f6bbaa7";

#[tokio::test(start_paused = true)]
async fn a_step_of_the_old_release_keeps_its_case_until_its_lease_ends_and_is_then_taken_over() {
    let (rig, saved) = restored(VERSION_1, |saved| {
        let case = &mut saved["records"][VM_CASE]["record"];
        case["lease"] = json!({ "holder": "old", "until": "2027-01-15T08:00:30Z" });
        // It has saved its intent and sent its request, and has yet to save the answer.
        case["work"]["targets"][0]["accepted"] = Value::Null;
        case["work"]["targets"][0]["removal"]["flight"]["accepted"] = json!(false);
        case["work"]["targets"][0]["removal"]["flight"]["operation"] = Value::Null;
    });
    queue_jobs(&rig, &saved).await;
    rig.run(seconds(29)).await;
    assert_eq!(stored_version(&rig, VM_CASE), 1, "the old instance can still write it");
    rig.engine.sweeper.resume(None).await.unwrap();
    rig.run(minutes(20)).await;
    assert_eq!(rig.deleted(), ["0", "1", "rejected-nic", "vm", "vm-nic", "vm-os"]);
    assert_eq!(stored_version(&rig, VM_CASE), 5);
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_was_repaired_under_the_old_release_stays_under_this_one() {
    let (rig, saved) = restored(VERSION_1, |_| {});
    rig.world().provision(&id(VMS, "vm"), "Updating", None, rig.now());
    rig.edit_machine(&id(VMS, "vm"), |vm| vm.power = Some("stopped".into()));
    queue_jobs(&rig, &saved).await;
    rig.engine.sweeper.resume(None).await.unwrap();
    rig.sweep_for(minutes(60)).await;
    assert_eq!(rig.deleted(), ["0", "1", "rejected-nic"]);
}

#[tokio::test(start_paused = true)]
async fn what_an_old_timeline_says_went_is_carried_into_the_ledger_once() {
    let (rig, saved) = restored(VERSION_2, |saved| {
        let decisions = saved["records"][VM_CASE]["record"]["work"]["decisions"].as_array_mut().unwrap();
        for (outcome, reason) in [("delete", "left-by-rejection"), ("gone", "deleted")] {
            let (at, resource) = ("2027-01-15T07:00:00Z", id(NICS, "earlier"));
            decisions.insert(
                usize::from(outcome == "gone"),
                json!({ "at": at, "resource": resource, "outcome": outcome, "reason": reason, "sentence": "" }),
            );
        }
    });
    rig.wait(seconds(20)).await;
    queue_jobs(&rig, &saved).await;
    rig.sweep_for(minutes(60)).await;
    let ledger = rig.ledger().await;
    assert_eq!(
        (ledger.len(), ledger.contains(&"earlier left-by-rejection".into())),
        (rig.deleted().len() + 1, true),
        "{ledger:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn version_2_opens_whole_and_its_work_is_finished() {
    let (rig, saved) = restored(VERSION_2, |_| {});
    rig.run(seconds(20)).await;
    assert_cases_open_whole(&rig, &saved).await;
    queue_jobs(&rig, &saved).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["0", "rejected-nic", "slow", "slow-nic", "slow-os", "vm", "vm-ip", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn version_3_opens_whole_and_its_work_is_finished() {
    let (mut rig, saved) = restored(VERSION_3, |_| {});
    rig.restart(TRACING);
    rig.wait(seconds(302)).await;
    assert_cases_open_whole(&rig, &saved).await;
    queue_jobs(&rig, &saved).await;
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm", "vm-nic", "vm-os", "web-ip", "web-nsg", "web548_z1"]);
}

#[tokio::test(start_paused = true)]
async fn what_an_old_release_claimed_on_a_report_alone_is_looked_for_again() {
    let (rig, saved) = restored(VERSION_2, |saved| {
        let cases = saved["records"].as_object_mut().unwrap().values_mut().map(|stored| &mut stored["record"]);
        let case = cases.into_iter().find(|case| case["resource"] == id(VMS, "rejected")).unwrap();
        let heard = &mut case["work"]["heard"];
        heard["reported"] = json!([heard["last_failure"], crate::model::signal::Fault::FamilyQuota]);
        heard["write_failures"] = json!({});
        saved["subscription"]["log"] = json!([]);
    });
    rig.wait(seconds(20)).await;
    queue_jobs(&rig, &saved).await;
    rig.run_to_rest().await;
    assert!(rig.world().get(&id(NICS, "rejected-nic")).is_some());
    assert_eq!(rig.last_word(&id(VMS, "rejected")).await, "keep unconfirmed");
}

#[tokio::test(start_paused = true)]
async fn version_4_opens_whole_and_its_work_is_finished() {
    let (mut rig, saved) = restored(VERSION_4, |_| {});
    rig.restart("");
    rig.wait(seconds(90)).await;
    assert_cases_open_whole(&rig, &saved).await;
    queue_jobs(&rig, &saved).await;
    rig.engine.sweeper.resume(None).await.unwrap();
    rig.run_to_rest().await;
    assert_eq!(rig.deleted(), ["vm-ip", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn version_5_opens_whole_and_its_work_is_finished() {
    let (mut rig, saved) = restored(VERSION_5, |_| {});
    rig.restart(TRACING);
    rig.wait(seconds(200)).await;
    for (key, stored) in saved["records"].as_object().unwrap().iter().filter(|(key, _)| key.starts_with("cases/")) {
        assert_has_all(&stored["record"], &json!(rig.engine.cases.get(&key[6..]).await.unwrap()), key);
    }
    assert_eq!((rig.ledger().await.len(), rig.engine.control.pauses().await.unwrap().len()), (2, 1));
    queue_jobs(&rig, &saved).await;
    rig.engine.sweeper.resume(None).await.unwrap();
    rig.sweep_for(minutes(60)).await;
    assert_eq!(rig.deleted(), ["pool_2", "pool_2-nic", "pool_2-os", "vm-nic", "web-ip", "web-nsg", "web548_z1"]);
    assert_eq!(rig.ledger().await.len(), 9);
}
