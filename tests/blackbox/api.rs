//! The HTTP API, held to its documents.

use crate::rig::*;

/// Forbids fields that a schema does not name, so that none goes undocumented.
fn strict(schema: &mut Value) {
    if schema["type"] == "object" && schema.get("additionalProperties").is_none() {
        schema["additionalProperties"] = json!(false);
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(strict),
        Value::Array(items) => items.iter_mut().for_each(strict),
        _ => {}
    }
}

fn conforms(mut schema: Value, value: &Value) {
    strict(&mut schema);
    let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
    assert_eq!(validator.iter_errors(value).map(|error| error.to_string()).collect::<Vec<_>>(), [""; 0], "{value}");
}

#[tokio::test]
async fn every_route_and_signal_is_as_documented() {
    let (desk, sandbox) = Desk::with_sandbox("max_machines = 0").await;
    let janitor = desk.serve(&[]).await;
    let orders =
        json!([failing("vm"), { "name": "big", "size": "Standard_E8s_v5" }, { "name": "pool", "instances": 1 }]);
    let events = sandbox.post("/sandbox/orders", &orders).await;
    let case = janitor.post("/api/events", &events).await["cases"][0].clone();
    janitor.settle().await;

    let (api, signal) = (read_json(repository("docs/openapi.json")), read_json(repository("docs/signal.schema.json")));
    let pool = events[2]["subject"].as_str().unwrap();
    for (route, methods) in api["paths"].as_object().unwrap() {
        let path = route.replace("{id}", case.as_str().unwrap()).replace("check", &format!("check?pool={pool}"));
        let path = path.replace("explain", &format!("explain?resource={pool}")).replace("names", "names?resource=pool");
        let body = match route.trim_start_matches("/api/") {
            "roster" => json!({ "pool": pool, "registered": ["0"] }),
            "choose" => json!({ "candidates": [{ "pool": pool }, { "subscription": SUBSCRIPTION }] }),
            "failures" => json!({ "resource": vm("reported"), "error": { "code": "ImageNotFound" } }),
            "backoffs/clear" => json!({ "key": janitor.get("/api/backoffs").await["backoffs"][1]["key"] }),
            "pause" => json!({ "scope": GROUP, "why": "a test" }),
            "retry" => json!({ "case": case }),
            "resume" => json!({ "scope": GROUP }),
            _ => events.clone(),
        };
        for method in [Method::GET, Method::POST, Method::PUT, Method::DELETE] {
            let (status, reply) = janitor.call(method.clone(), &path, &body).await;
            let Some(operation) = methods.get(method.as_str().to_lowercase()) else {
                assert_eq!(status, 405, "{method} {route}");
                continue;
            };
            let content = operation["responses"][status.to_string()]["content"].as_object().expect(route);
            conforms(
                json!({ "allOf": [content.values().next().unwrap()["schema"]], "components": api["components"] }),
                &reply,
            );
        }
    }

    janitor.post("/api/events", &sandbox.post("/sandbox/orders", &json!([{ "name": "proof" }])).await).await;
    janitor.settle().await;
    let signals = desk.signals(&[]);
    signals.iter().for_each(|event| conforms(signal.clone(), event));
    for (kind, class) in [("set", "capacity"), ("set", "quota"), ("set", "frozen"), ("cleared", "capacity")] {
        assert!(
            signals
                .iter()
                .any(|it| it["type"] == format!("vm-janitor.backoff.{kind}.v1") && it["data"]["class"] == class),
            "{kind} {class}"
        );
    }
}

#[tokio::test]
async fn events_arrive_in_any_wrapping_and_bad_ones_are_answered_without_a_call() {
    let (desk, sandbox) = Desk::with_sandbox("").await;
    let janitor = desk.serve(&[]).await;
    let event = |subject: &str| json!({ "eventType": "Microsoft.Resources.ResourceWriteFailure", "subject": subject });
    let post = async |body: Vec<u8>| answer(janitor.request(Method::POST, "/api/events").body(body)).await;
    for (body, status, cause) in [
        (b"{not json".to_vec(), 400, "line 1 column 2"),
        (Vec::new(), 400, "no event"),
        (b"[".repeat(40_000), 400, "recursion limit"),
        (vec![b' '; (2 << 20) + 1], 413, "2 MiB"),
        (json!(vec![0; 10_001]).to_string().into(), 413, "10000 events"),
        (event(&vm("..")).to_string().into(), 400, "`..` is not a name"),
    ] {
        let (found, reply) = post(body).await;
        assert!(found == status && reply["error"].as_str().unwrap().contains(cause), "{found} {reply}");
    }
    let others = json!([
        event(&vm("*")),
        event(&vm("a").replace("fleet", "other")),
        event(&format!("{GROUP}/providers/Microsoft.Storage/storageAccounts/a"))
    ]);
    let reply = janitor.post("/api/events", &others).await;
    assert_eq!(
        (&reply["accepted"], &reply["ignored"], &reply["rejected"][0]["index"]),
        (&json!(0), &json!(2), &json!(0))
    );
    assert!(reply["notes"][0]["reason"].as_str().unwrap().contains("outside every scope"));
    for (path, data) in
        [("/intake", json!({ "event": 7 })), ("/work", json!({ "job": "\"junk\"" })), ("/work", json!(null))]
    {
        assert!(janitor.post(path, &json!({ "Data": data })).await["Outputs"].is_object());
    }
    assert_eq!(sandbox.get("/sandbox/report").await["calls"], 0);

    let handshake =
        json!([{ "eventType": "Microsoft.EventGrid.SubscriptionValidationEvent", "data": { "validationCode": "42" } }]);
    assert_eq!(
        janitor.call(Method::POST, "/api/events", &handshake).await,
        (200, json!({ "validationResponse": "42" }))
    );
    let allowed = janitor
        .request(Method::OPTIONS, "/api/events")
        .header("WebHook-Request-Origin", "grid.example")
        .send()
        .await
        .unwrap();
    assert_eq!(allowed.headers()["webhook-allowed-origin"], "grid.example");

    sandbox.post("/sandbox/orders", &json!([failing("a"), failing("b"), failing("c")])).await;
    assert_eq!(post(format!("\u{feff}{:#}\r\n", event(&vm("a"))).replace('\n', "\r\n").into()).await.0, 202);
    let attributes = [
        ("specversion", "1.0"),
        ("id", "1"),
        ("source", "/s"),
        ("type", "Microsoft.Resources.ResourceWriteFailure"),
        ("subject", &vm("b")),
    ];
    let binary = attributes.iter().fold(janitor.request(Method::POST, "/api/events"), |request, (name, value)| {
        request.header(format!("ce-{name}"), *value)
    });
    assert_eq!(answer(binary.json(&json!({}))).await.0, 202);
    janitor.post("/intake", &json!({ "Data": { "event": event(&vm("c")) } })).await;
    until_empty(&sandbox).await;
}

#[tokio::test]
async fn a_key_is_needed_when_set_and_another_origin_changes_nothing() {
    let (mut keyed, open) = (Desk::new(), Desk::new());
    let (keyed, open) = (keyed.set("JANITOR_API_KEY", "s3cret+key").serve(&[]).await, open.serve(&[]).await);
    for (path, header, status) in [
        ("/api/cases", "", 401),
        ("/api/cases", "s3cret", 401),
        ("/api/status?code=wrong", "", 401),
        ("/work", "", 401),
        ("/api/cases", "s3cret+key", 200),
        ("/api/cases?code=s3cret%2Bkey", "", 200),
        ("/api/health", "", 200),
    ] {
        assert_eq!(
            answer(keyed.request(Method::GET, path).header("x-functions-key", header)).await.0,
            status,
            "{path} {header}"
        );
    }
    for (origin, host) in
        [("https://site.example", &open.url[7..]), ("null", &open.url[7..]), ("http://site.example", "site.example")]
    {
        assert_eq!(
            answer(open.request(Method::POST, "/api/pause").header("origin", origin).header("host", host)).await.0,
            403
        );
    }
    assert_eq!(open.get("/api/health").await["paused"], false);
    assert_eq!(answer(open.request(Method::POST, "/api/pause").header("origin", &open.url)).await.0, 200);
}

#[tokio::test]
async fn a_question_or_a_roster_that_is_off_gets_400_naming_why() {
    let (desk, _sandbox) = Desk::with_sandbox("").await;
    let janitor = desk.serve(&[]).await;
    for (query, cause) in [
        ("size=a", "subscription"),
        ("subscription=mine", "GUID"),
        ("SUB&zones=2", "zones"),
        ("SUB&priority=low", "priority"),
        ("SUB&zone=1,2", "zone"),
        ("SUB&pool=workers", "pool"),
    ] {
        let (status, reply) = answer(janitor.request(
            Method::GET,
            &format!("/api/check?{}", query.replace("SUB", &format!("subscription={SUBSCRIPTION}"))),
        ))
        .await;
        assert!(status == 400 && reply["error"].as_str().unwrap().contains(cause), "{query}: {reply}");
    }
    let pool = format!("{GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets/pool");
    for (roster, cause) in [
        (json!({ "pool": pool }), "registered"),
        (json!({ "pool": vm("a"), "registered": [] }), "scale set"),
        (json!({ "pool": pool, "registered": ["node-1"] }), "node-1"),
    ] {
        let (status, reply) = janitor.call(Method::PUT, "/api/roster", &roster).await;
        assert!(status == 400 && reply["error"].as_str().unwrap().contains(cause), "{reply}");
    }
}
