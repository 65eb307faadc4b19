//! Chromium, and a person at the status page.

use std::{
    os::unix::fs::MetadataExt,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    extract::{Request, State},
    http::StatusCode,
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};

use crate::rig::*;

/// The page is in a frame as wide as a phone. Time passes at once.
const PERSON: &str = r#"<iframe style="width: 320px; height: 500px"></iframe><pre></pre><script>
const frame = document.querySelector("iframe");
const one = selector => frame.contentDocument.querySelector(selector);
const texts = selector => [...frame.contentDocument.querySelectorAll(selector)].map(it => it.textContent.replace(/\s+/g, " ").trim());
const loaded = act => new Promise(done => { frame.onload = done; act(); });
const visit = query => loaded(() => frame.src = "/api/status" + query);
const click = selector => loaded(() => one(selector).click());
const wait = seconds => new Promise(done => setTimeout(done, seconds * 1000));
const send = (path, body) => fetch(path, { method: "POST", body: JSON.stringify(body) });
(async () => { STEPS })().catch(String).then(found => document.querySelector("pre").textContent = JSON.stringify(found));
</script>"#;

pub fn chromium(desk: &Desk, arguments: &[&str]) -> String {
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let mut command = Command::new("chromium");
    command
        .args(quiet.split(' '))
        .args(["--hide-scrollbars", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]);
    command.args((desk.folder.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    Ran::of(command.arg(format!("--user-data-dir={}", desk.path("browser").display())).args(arguments), b"").ok()
}

/// Runs `steps`, the body of a function in JavaScript, and gives what that returns. `send("/outage")` fails the next page.
pub async fn at_the_page(desk: &Desk, janitor: &Server, steps: &str) -> Value {
    let relay = Arc::new(Relay { url: janitor.url.clone(), http: janitor.http.clone(), is_down: false.into() });
    let outage = async |State(relay): State<Arc<Relay>>| relay.is_down.store(true, Ordering::Relaxed);
    let routes =
        axum::Router::new().route("/", get(Html(PERSON.replace("STEPS", steps)))).route("/outage", post(outage));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes.fallback(pass_on).with_state(relay)).into_future());

    let dom = tokio::task::block_in_place(|| chromium(desk, &["--virtual-time-budget=200000", "--dump-dom", &url]));
    let found = dom.split_once("<pre>").unwrap().1.split_once("</pre>").unwrap().0;
    serde_json::from_str(found).unwrap_or_else(|_| panic!("{dom}"))
}

struct Relay {
    url: String,
    http: reqwest::Client,
    is_down: AtomicBool,
}

/// The page keeps its rules for scripts, and may be framed.
async fn pass_on(State(relay): State<Arc<Relay>>, request: Request) -> Response {
    const RULES: &str = "content-security-policy";
    if request.uri().path() == "/api/status" && relay.is_down.swap(false, Ordering::Relaxed) {
        return (StatusCode::SERVICE_UNAVAILABLE, r#"{"error": "the store is down"}"#).into_response();
    }
    let passed = relay.http.request(request.method().clone(), format!("{}{}", relay.url, request.uri()));
    let body = axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap();
    let reply = passed.header("accept", "text/html").body(body).send().await.unwrap();
    let rules = reply.headers().get(RULES).map_or("", |it| it.to_str().unwrap()).replace("frame-ancestors 'none'", "");
    (reply.status(), [(RULES, rules)], Html(reply.text().await.unwrap())).into_response()
}
