//! What must hold of each parser, whatever it is given. `PARSER` picks one.

#![no_main]

use std::sync::LazyLock;

use probes::{
    http::{envelope, events},
    model::{
        azure::{AzureError, ResourceId, ScopePath, is_instance_number, is_name},
        policy::{Policy, file::Switches},
        pool::{PoolId, Roster},
        signal::{Circumstances, Evidence, Failure},
        time::Time,
    },
    rules::signals::{backoff::propose, classify::classify},
};
use serde_json::{Value, json};

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("id") => id,
    Ok("event") => event,
    Ok("envelope") => envelope,
    Ok("error") => error,
    _ => panic!("PARSER is id, event, envelope or error"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));

fn id(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    match text.parse::<ResourceId>() {
        Ok(id) => {
            is_sound(&id);
            let member = Roster::member(&id.top_level(), &format!("azure://{text}"));
            assert!(member.is_err() || id.kind().is_machine());
        }
        Err(error) => is_one_line(&error.to_string()),
    }
    if let Ok(scope) = text.parse::<ScopePath>() {
        assert_eq!(scope.to_string().parse().as_ref(), Ok(&scope));
    }
}

/// It reads back from the store, and names the same path in a URL.
fn is_sound(id: &ResourceId) {
    assert_eq!(id.as_str().parse().as_ref(), Ok(id));
    assert!(id.top_level().contains(id.as_str()) && (id.leaf() == id.name() || is_instance_number(id.leaf())));
    let url = url::Url::parse(&format!("http://127.0.0.1{id}")).expect("a URL");
    assert_eq!(percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy(), id.as_str());
}

fn is_one_line(reason: &str) {
    assert!(!reason.is_empty() && reason.chars().count() < 500 && !reason.contains(char::is_control), "{reason:?}");
}

fn event(bytes: &[u8]) {
    for event in events::split(bytes, 100).unwrap_or_default() {
        events::validation_code(&event);
        match events::read(&event, Time::UNIX_EPOCH) {
            Ok(hint) => {
                is_sound(&hint.resource);
                assert_eq!(serde_json::from_value(json!(hint.at)).ok(), Some(hint.at));
            }
            Err(events::Skip::Ignored(why) | events::Skip::Rejected(why)) => is_one_line(&why),
        }
    }
}

fn envelope(bytes: &[u8]) {
    let Some(value @ Value::Object(_)) = envelope::unwrap(bytes, "event") else { return };
    let quoted_twice = json!({ "Data": { "event": json!(value.to_string()).to_string() } });
    let again = envelope::unwrap(quoted_twice.to_string().as_bytes(), "event").expect("the binding");
    assert_eq!(events::read(&again, Time::UNIX_EPOCH), events::read(&value, Time::UNIX_EPOCH));
}

/// Only names and figures come out of an error's text, and a signal made of them stays in its subscription.
fn error(bytes: &[u8]) {
    let diagnosis = classify(&AzureError::from_json(&String::from_utf8_lossy(bytes).into()));
    assert!(is_name(&diagnosis.code) && diagnosis.code.len() <= 100);
    for fact in [&diagnosis.location, &diagnosis.size, &diagnosis.family].into_iter().flatten() {
        assert!(is_name(&fact.replace(' ', "")) && fact.len() <= 60, "{fact:?}");
    }
    let group = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/fleet".parse().expect("a group");
    let of_pool = Circumstances::of_pool(PoolId::Group { group, tag: None });
    let circumstances = Circumstances { subscription: "ours".into(), ..of_pool };
    let (at, evidence) = (Time::UNIX_EPOCH, Evidence::ActivityLog);
    let failure = Failure { diagnosis, circumstances, resource: String::new(), at, evidence };
    if let Some(backoff) = propose(&failure, &[], &Policy::report_only(Switches::default()), at) {
        assert_eq!(backoff.key.split('|').nth(1), Some("ours"));
        assert!(backoff.key.split('|').count() > 2 && backoff.key.len() < 1000 && backoff.until > at, "{backoff:?}");
    }
}
