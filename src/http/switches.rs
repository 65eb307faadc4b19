//! The routes with which a person steps in: the pause, and the end of a backoff.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{State, rejection::BytesRejection},
    http::StatusCode,
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    App, bounded, json_of,
    problem::{Answer, Problem},
    question::parse,
    views::{Backoffs, PauseBody, Paused},
};
use crate::model::{decode_text, excerpt, id::ScopePath};

pub async fn pause(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Paused>> {
    let PauseBody { scope, why } = pause_body(body)?;
    let policy = &app.engine.policy;
    let is_watched =
        |scope: &ScopePath| policy.scope_at(scope).is_some() || policy.listed().any(|it| scope.covers(it.0.within()));
    if let Some(scope) = scope.as_ref().filter(|scope| !is_watched(scope)) {
        return Err(Problem::bad_request(format!("no scope of the policy is in {scope}, so nothing was paused")));
    }
    let why = why.map(|why| excerpt(why.trim())).filter(|why| !why.is_empty());
    app.engine.control.pause(scope, why).await?;
    Ok(Json(Paused::of(app.engine.control.pauses().await?)))
}

pub async fn resume(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Paused>> {
    app.engine.sweeper.resume(pause_body(body)?.scope.as_ref()).await?;
    Ok(Json(Paused::of(app.engine.control.pauses().await?)))
}

/// These routes take any body, and only a JSON object says anything.
fn pause_body(body: Result<Bytes, BytesRejection>) -> Answer<PauseBody> {
    let object = serde_json::from_str(&decode_text(&bounded(body)?)).ok().filter(Value::is_object);
    object.map_or(Ok(PauseBody::default()), parse).map_err(Problem::bad_request)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Key {
    key: String,
}

pub async fn clear(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Backoffs>> {
    let Key { key } = json_of(body)?;
    let cleared = app.engine.holds.clear(key.trim()).await?;
    let missing =
        || Problem(StatusCode::NOT_FOUND, "no backoff of that key is in force; see `vm-janitor backoffs`".into());
    Ok(Json(Backoffs { backoffs: vec![cleared.ok_or_else(missing)?] }))
}
