//! The Functions host's invocations. The host retries any error, so input that can never succeed gets a 200.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{State, rejection::BytesRejection},
    http::StatusCode,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    App, bounded,
    envelope::unwrap,
    intake,
    problem::{Answer, Problem},
    queued,
};

pub async fn ready() -> &'static str {
    "vm-janitor is running; see /api/status\n"
}

pub async fn intake(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Value>> {
    let events = match binding(body, "event") {
        Some(Value::Array(events)) if events.len() <= intake::MOST_EVENTS => events,
        event => event.into_iter().collect(),
    };
    let intake = intake::take(&app, &events).await?;
    intake.rejected.iter().for_each(|it| tracing::warn!(reason = it.reason, "rejected an event"));
    intake.notes.iter().for_each(|it| tracing::debug!(reason = it.reason, "ignored an event"));
    // Nobody reads this answer, so only an error keeps the event: Event Grid sends it again, and then to dead letters.
    intake.unstored.map_or_else(|| Ok(done()), |why| Err(Problem(StatusCode::SERVICE_UNAVAILABLE, why)))
}

pub async fn queued(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Value>> {
    if let Some(event) = binding(body, "event") {
        // The host has decoded it. If it is set aside, it must be fit for a queue again.
        queued::take(&app, &BASE64_STANDARD.encode(text_of(&event))).await?;
    }
    Ok(done())
}

pub async fn work(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Value>> {
    if let Some(job) = binding(body, "job") {
        app.engine.worker.work(&text_of(&job)).await?;
    }
    Ok(done())
}

pub async fn sweep(State(app): State<Arc<App>>, _timer: Result<Bytes, BytesRejection>) -> Answer<Json<Value>> {
    queued::take_poisoned(&app).await;
    app.engine.sweeper.sweep().await?;
    // The alert `sweeps-stopped` fires when this line is missing.
    tracing::info!("the timer ran a sweep");
    Ok(done())
}

fn binding(body: Result<Bytes, BytesRejection>, name: &str) -> Option<Value> {
    let value = bounded(body).ok().and_then(|body| unwrap(&body, name));
    if value.is_none() {
        tracing::warn!(binding = name, "dropped an invocation that is too large, is not JSON, or lacks this binding");
    }
    value
}

fn text_of(message: &Value) -> String {
    message.as_str().map_or_else(|| message.to_string(), str::to_owned)
}

/// An empty answer would hang the invocation.
fn done() -> Json<Value> {
    Json(json!({ "Outputs": {}, "Logs": [], "ReturnValue": null }))
}
