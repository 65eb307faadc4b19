use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{api_routes, envelope::unwrap};

#[test]
fn the_openapi_document_has_exactly_the_apis_routes() {
    let document: Value = serde_json::from_str(include_str!("../../docs/openapi.json")).unwrap();
    let documented: BTreeSet<_> = document["paths"].as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(api_routes().into_iter().map(|(path, _)| path).collect::<BTreeSet<_>>(), documented);
}

#[test]
fn a_binding_is_found_however_often_it_is_quoted() {
    for content in [json!({ "version": 1 }), json!("aaaaa")] {
        let mut quoted = content.clone();
        for _ in 0..3 {
            assert_eq!(
                unwrap(json!({ "Data": { "job": quoted } }).to_string().as_bytes(), "job"),
                Some(content.clone())
            );
            quoted = json!(quoted.to_string());
        }
    }
}

#[test]
fn a_damaged_envelope_gives_no_other_binding() {
    let (envelope, mut random) =
        (json!({ "Data": { "job": "\"a\"", "event": 7 } }).to_string(), fastrand::Rng::with_seed(7));
    for _ in 0..5000 {
        let mut damaged = envelope.clone().into_bytes();
        damaged[random.usize(..envelope.len())] = random.u8(..);
        assert!(unwrap(&damaged, "job").is_none_or(|value| value != 7));
    }
}

#[test]
fn each_prefix_is_a_function_whose_name_sorts_before_the_one_that_takes_every_route() {
    for (prefix, _) in super::keys::PREFIXES {
        let name = prefix.trim_start_matches("/api/").trim_end_matches('/');
        let file = format!("{}/function/{name}/function.json", env!("CARGO_MANIFEST_DIR"));
        let trigger = serde_json::from_slice::<Value>(&std::fs::read(file).unwrap()).unwrap()["bindings"][0].take();
        let route = trigger["route"].as_str().unwrap();
        // A catch-all would let through `..`, in some encoding that the host undoes as it forwards.
        assert!(route.starts_with(&format!("{name}/")) && !route.contains('*') && trigger["authLevel"] == "function");
        assert!(name < "api", "some versions of the host try routes in the order of their functions' names");
    }
}
