//! `/api/events`, and the handshakes that Event Grid makes before it delivers to a webhook.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{State, rejection::BytesRejection},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    App, bounded,
    events::{self, Skip, SplitError},
    problem::{Answer, Problem},
    views::{Intake, Remark},
};
use crate::{engine::Receipt, ports::StoreResult};

/// Twice Event Grid's largest batch.
pub const MOST_EVENTS: usize = 10_000;

pub async fn events(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Answer<Response> {
    let mut events = events::split(&bounded(body)?, MOST_EVENTS).map_err(|error| {
        let too_many = matches!(error, SplitError::TooMany(_));
        Problem(
            if too_many { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST },
            format!("the body was refused: {error}"),
        )
    })?;
    if headers.contains_key("ce-specversion") {
        events = vec![events::structured(&headers, events.pop().unwrap_or_default())];
    }
    if let [only] = &events[..]
        && let Some(code) = events::validation_code(only)
    {
        return Ok(Json(json!({ "validationResponse": code })).into_response());
    }
    let mut intake = take(&app, &events).await?;
    if let Some(why) = intake.unstored.take_if(|_| intake.accepted == 0) {
        return Err(Problem(StatusCode::SERVICE_UNAVAILABLE, why));
    }
    if intake.accepted + intake.ignored == 0 {
        intake.error = Some(intake.rejected.first().map_or("the body holds no event".into(), |it| it.reason.clone()));
    }
    Ok((if intake.error.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::ACCEPTED }, Json(intake))
        .into_response())
}

pub async fn handshake(headers: HeaderMap) -> Answer<impl IntoResponse> {
    let origin = headers
        .get("webhook-request-origin")
        .ok_or(Problem::bad_request("a handshake needs WebHook-Request-Origin"))?;
    Ok(([("webhook-allowed-origin", origin.clone())], [("webhook-allowed-rate", "*"), ("allow", "POST, OPTIONS")]))
}

/// Records a batch. One bad event does not sink the others.
pub async fn take(app: &App, events: &[Value]) -> StoreResult<Intake> {
    let (mut intake, mut indexes, mut hints) = (Intake::default(), Vec::new(), Vec::new());
    for (index, event) in events.iter().enumerate() {
        match events::read(event, app.engine.clock.now()) {
            Ok(mut hint) => {
                app.rehearsal.iter().for_each(|rehearse| rehearse(&mut hint));
                indexes.push(index);
                hints.push(hint);
            }
            Err(Skip::Ignored(reason)) => intake.notes.push(Remark { index, reason }),
            Err(Skip::Rejected(reason)) => intake.rejected.push(Remark { index, reason }),
        }
    }
    for (index, receipt) in indexes.into_iter().zip(app.engine.intake.receive(hints).await?) {
        match receipt {
            Receipt::Accepted { case } => intake.cases.push(case),
            Receipt::Ignored(reason) => intake.notes.push(Remark { index, reason: reason.into() }),
            Receipt::Unstored(reason) => {
                intake.unstored = Some(reason.clone());
                intake.rejected.push(Remark { index, reason });
            }
        }
    }
    (intake.accepted, intake.ignored) = (intake.cases.len(), intake.notes.len());
    let mut seen = std::collections::HashSet::new();
    intake.cases.retain(|case| seen.insert(case.clone()));
    intake.notes.sort_by_key(|note| note.index);
    intake.rejected.sort_by_key(|remark| remark.index);
    app.engine.counters.count_events(intake.accepted, intake.ignored, intake.rejected.len());
    if app.takes_first_steps {
        app.engine.worker.take_first_steps(&intake.cases).await;
    }
    Ok(intake)
}
