//! The routes with which a person steps in: the pause, the end of a backoff, and another try of a case.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    body::Bytes,
    extract::{RawQuery, State, rejection::BytesRejection},
    http::StatusCode,
};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    App, bounded, json_of,
    problem::{Answer, Problem},
    question::parse,
    views::{Backoffs, CaseView, PauseBody, Paused},
};
use crate::model::{
    azure::ScopePath,
    text::{decode_text, excerpt},
};

/// A pause is wanted at once.
const PATIENCE_FOR_AZURE: Duration = Duration::from_secs(3);

/// It takes any body, so that an alert's webhook can call it. Only a JSON object says anything.
pub async fn pause(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Paused>> {
    let object = serde_json::from_str(&decode_text(&bounded(body)?)).ok().filter(Value::is_object);
    let PauseBody { scope, why } = object.map_or(Ok(PauseBody::default()), parse).map_err(Problem::bad_request)?;
    let warning = match &scope {
        Some(scope) => check_scope(&app, scope).await?,
        None => None,
    };
    let why = why.map(|why| excerpt(why.trim())).filter(|why| !why.is_empty());
    app.engine.control.pause(scope, why).await?;
    Ok(Json(Paused { warning, ..Paused::of(app.engine.control.pauses().await?) }))
}

/// A misspelt group must not seem paused. If Azure cannot say whether it exists, this gives a warning.
async fn check_scope(app: &App, scope: &ScopePath) -> Answer<Option<String>> {
    let policy = &app.engine.policy;
    let is_watched = policy.scope_at(scope).is_some() || policy.listed().any(|it| scope.covers(it.0.within()));
    if !is_watched {
        return Err(Problem::bad_request(format!("no scope of the policy is in {scope}, so nothing was paused")));
    }
    match tokio::time::timeout(PATIENCE_FOR_AZURE, app.doctor.arm.is_missing(scope)).await {
        Ok(Ok(false)) => Ok(None),
        Ok(Ok(true)) => Err(Problem::bad_request(format!("{scope} does not exist, so nothing was paused"))),
        Ok(Err(_)) | Err(_) => {
            Ok(Some(format!("Azure could not be asked whether {scope} exists. Check its spelling.")))
        }
    }
}

/// Only a request that says nothing lifts every pause, so a mistake in one that names a scope lifts none.
pub async fn resume(
    State(app): State<Arc<App>>,
    RawQuery(query): RawQuery,
    body: Result<Bytes, BytesRejection>,
) -> Answer<Json<Paused>> {
    let refused = |why: &str| {
        Problem::bad_request(format!(
            r#"{why}, so nothing was resumed; send {{"scope": "<id>"}}, or no body to lift every pause"#
        ))
    };
    // `code` is the Functions host's key.
    if url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()).any(|(name, _)| name != "code") {
        return Err(refused("this route takes no query"));
    }
    let body = bounded(body)?;
    let text = decode_text(&body);
    let text = if text.trim().is_empty() { "{}" } else { &text };
    let object: Map<_, _> = serde_json::from_str(text).map_err(|_| refused("the body is not a JSON object"))?;
    let is_empty = object.is_empty();
    let PauseBody { scope, .. } = parse(object.into()).map_err(|why| refused(&why))?;
    if scope.is_none() && !is_empty {
        return Err(refused("the body names no scope"));
    }
    app.engine.sweeper.resume(scope.as_ref()).await?;
    Ok(Json(Paused::of(app.engine.control.pauses().await?)))
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "BackoffKey"))]
#[serde(deny_unknown_fields)]
pub struct Key {
    key: String,
}

pub async fn clear(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Backoffs>> {
    let Key { key } = json_of(body)?;
    let in_force = app.engine.in_force.list().await?;
    let by_short_id = in_force.iter().find(|backoff| backoff.short_id().eq_ignore_ascii_case(key.trim()));
    let cleared = app.engine.holds.clear(by_short_id.map_or(key.trim(), |backoff| &backoff.key)).await?;
    let missing =
        || Problem(StatusCode::NOT_FOUND, "no backoff of that key is in force; see `vm-janitor backoffs`".into());
    Ok(Json(Backoffs { backoffs: vec![cleared.ok_or_else(missing)?] }))
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Retry {
    case: String,
}

/// It permits nothing: the case reads and judges everything again.
pub async fn retry(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<CaseView>> {
    let Retry { case } = json_of(body)?;
    let missing = || Problem(StatusCode::NOT_FOUND, "no such case; see `vm-janitor cases`".into());
    let case = app.engine.cases.get(case.trim()).await?.ok_or_else(missing)?;
    app.engine.intake.reopen(&case.resource).await?;
    Ok(Json(CaseView::brief(case)))
}
