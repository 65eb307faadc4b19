//! What earlier versions stored still opens, and what later ones stored is left alone.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::rig::*;
use crate::{
    engine::WORK_QUEUE,
    model::case::State,
    ports::{Etag, Queues},
};

const KEYS: &str = "owner_tags = { team = \"ci\" }\ndelete_unregistered = true\nmachines_per_hour = 3";

/// Never regenerate this file: it is what version 1 wrote, in the middle of its work.
const VERSION_1: &str = include_str!("../../tests/fixtures/version-1.json");

#[tokio::test(start_paused = true)]
async fn version_1_opens_whole_and_its_work_is_finished() {
    let (rig, saved) = (Rig::new(KEYS), serde_json::from_str::<Value>(VERSION_1).unwrap());
    *rig.world() = serde_json::from_value(saved["subscription"].clone()).unwrap();
    for (key, record) in saved["records"].as_object().unwrap() {
        let bytes = if record.is_null() { Vec::new() } else { record.to_string().into() };
        rig.memory.stored.lock().unwrap().records.insert(key.clone(), (bytes, Etag("saved".into())));
    }
    rig.run(seconds(21)).await;
    for (key, stored) in saved["records"].as_object().unwrap().iter().filter(|(key, _)| key.starts_with("cases/")) {
        assert_eq!(json!(rig.engine.case(&key[6..]).await.unwrap()), stored["record"]);
    }
    assert_eq!((rig.engine.backoffs().await.unwrap().len(), rig.engine.tally().await.unwrap().hours.len()), (2, 1));
    assert!(rig.engine.paused_since().await.unwrap().is_some() && rig.engine.last_sweep().await.unwrap().is_some());
    for job in saved["jobs"].as_array().unwrap() {
        rig.line.send(WORK_QUEUE, BASE64_STANDARD.encode(job.to_string()), seconds(0)).await.unwrap();
    }
    rig.run(minutes(1)).await;
    assert_eq!(
        (rig.signals().len(), rig.last_word(&id(VMS, "vm")).await.as_str()),
        (2, "gone deleted"),
        "the jobs ran, and the outbox was sent"
    );
    rig.engine.resume().await.unwrap();
    rig.provoke(failing("next").tagged("team", "ci")).await;
    rig.run(minutes(20)).await;
    assert_eq!(rig.last_word(&id(VMS, "next")).await, "wait budget-spent");
    assert!(rig.engine.sweep().await.unwrap().errors.is_empty());
    rig.run(minutes(5)).await;
    assert_eq!(rig.deleted(), ["0", "1", "rejected-nic", "vm", "vm-nic", "vm-os"]);
}

#[tokio::test(start_paused = true)]
async fn a_record_from_a_newer_version_is_left_untouched_and_hides_no_other() {
    let rig = Rig::new("");
    let event = rig.order(failing("newer"));
    rig.send(&event).await;
    let (key, newer) =
        (format!("cases/{}", parsed(&event.subject).fingerprint()), br#"{"version":2,"layout":"unknown"}"#);
    rig.memory.stored.lock().unwrap().records.get_mut(&key).unwrap().0 = newer.into();
    rig.provoke(failing("vm")).await;
    rig.sweep_for(minutes(90)).await;
    let hint = crate::http::events::read(&event.to_json(), rig.now()).unwrap();
    assert!(rig.engine.receive(vec![hint]).await.unwrap_err().to_string().contains("version 2, which is newer"));
    assert!(rig.engine.work(r#"{"version":2}"#).await.is_err(), "a newer job waits for a newer worker");
    assert_eq!(rig.memory.stored.lock().unwrap().records[&key].0, newer);
    assert_eq!((rig.deleted().len(), rig.cases(State::Closed).await.len()), (3, 1));
}
