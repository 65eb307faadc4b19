//! Janitors on Azure Storage.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::Command,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{azurite::Azurite, rig::*};

#[tokio::test]
async fn with_storage_down_no_event_is_taken_for_delivered() {
    let mut desk = Desk::new();
    let down = format!("AccountName=acme;AccountKey=aHVudGVyMg==;BlobEndpoint={NOWHERE};QueueEndpoint={NOWHERE}");
    let janitor = desk.set("AzureWebJobsStorage", &down).serve(&[]).await;
    let event = read_json(repository("examples/events/quota.json"));
    for (path, body) in [("/api/events", event.clone()), ("/intake", json!({ "Data": { "event": event } }))] {
        assert_eq!(
            janitor.call(Method::POST, path, &body).await,
            (503, json!({ "error": "storage is unavailable: Azure Storage could not be reached" }))
        );
    }
    assert!(!json!(desk.log()).to_string().contains("sig="));
}

#[tokio::test]
#[ignore = "needs Azurite"]
async fn three_instances_share_200_failures_and_outlive_one_of_them() {
    let (azurite, (mut desk, sandbox)) = (Azurite::start(&[]), Desk::with_sandbox("").await);
    let policy = desk.env["JANITOR_POLICY_TOML"].replace("200ms", "2s").replace("\"3s\"", "\"5m\"");
    desk.set("AzureWebJobsStorage", &azurite.connection_string())
        .set("JANITOR_ARM_SHARE", "1000")
        .set("JANITOR_POLICY_TOML", &policy);
    let mut janitors = vec![desk.serve(&[]).await, desk.serve(&[]).await, desk.serve(&[]).await];

    let healthy: Vec<_> = (0..10).map(|n| json!({ "name": format!("healthy{n}") })).collect();
    let mut slander = sandbox.post("/sandbox/orders", &json!(healthy)).await;
    let untouched = names(&sandbox).await;
    let order = |n: usize| match n % 4 {
        0 => json!({ "name": format!("vm{n}"), "zone": (n % 3 + 1).to_string(), "failsWith": "ZonalAllocationFailed" }),
        _ => json!({ "name": format!("vm{n}"), "size": "Standard_E8s_v5" }),
    };
    let events = sandbox.post("/sandbox/orders", &(0..200).map(order).collect()).await;
    slander.as_array_mut().unwrap().iter_mut().for_each(|event| event["eventType"] = events[0]["eventType"].clone());
    for (n, batch) in events.as_array().unwrap().chunks(20).chain([&slander.as_array().unwrap()[..]]).enumerate() {
        for janitor in [n, n + 1].map(|turn| &janitors[turn % janitors.len()]) {
            until("a delivery", async || {
                (janitor.call(Method::POST, "/api/events", &json!(batch)).await.0 == 202).then_some(())
            })
            .await;
        }
        if n == 5 {
            until("a delete", async || (sandbox.get("/sandbox/report").await["writes"] != 0).then_some(())).await;
            janitors.pop();
        }
    }
    until("the leftovers to go", async || (names(&sandbox).await.len() <= untouched.len()).then_some(())).await;
    assert_eq!(names(&sandbox).await, untouched);

    let mut ids: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for signal in desk.signals(&[]) {
        ids.entry(signal["subject"].to_string()).or_default().insert(signal["id"].to_string());
    }
    assert_eq!(ids.values().map(BTreeSet::len).collect::<Vec<_>>(), [1; 4], "three zones and one quota: {ids:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite and openssl"]
async fn an_identity_reaches_storage_over_https_with_no_key() {
    let mut desk = Desk::new();
    let [certificate, key] = ["certificate.pem", "key.pem"].map(|name| desk.path(name).display().to_string());
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    Ran::of(Command::new("openssl").args(request.split(' ')).args(["-out", &certificate, "-keyout", &key]), b"").ok();
    let azurite = Azurite::start(&["--oauth", "basic", "--cert", &certificate, "--key", &key]);

    let token = async |uri: axum::http::Uri| {
        assert!(uri.query().unwrap().contains("client_id=storage-identity"));
        let now = chrono::Utc::now().timestamp();
        let claims = json!({ "aud": "https://storage.azure.com", "iss": "https://sts.windows.net/test/", "iat": now - 60, "nbf": now - 60, "exp": now + 3600 });
        let [header, claims] = [json!({ "alg": "HS256", "typ": "JWT" }), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        axum::Json(
            json!({ "access_token": format!("{header}.{claims}.c2ln"), "expires_on": (now + 3600).to_string(), "token_type": "Bearer", "resource": "storage" }),
        )
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    desk.set("IDENTITY_ENDPOINT", &format!("http://{}/", listener.local_addr().unwrap()))
        .set("SSL_CERT_FILE", &certificate);
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(token)).into_future());

    desk.set("AzureWebJobsStorage__blobServiceUri", &azurite.blobs)
        .set("AzureWebJobsStorage__queueServiceUri", &azurite.queues);
    let janitor = desk
        .set("AzureWebJobsStorage__clientId", "storage-identity")
        .set("AZURE_CLIENT_ID", "storage-identity-too")
        .serve(&[])
        .await;
    let case =
        janitor.post("/api/events", &read_json(repository("examples/events/quota.json"))).await["cases"][0].clone();
    assert_eq!(janitor.get("/api/cases").await["cases"][0]["id"], case);
}
