//! The HTTP face: the Functions host's envelopes, the API and the status page.

mod api;
mod envelope;
pub mod events;
pub mod explain;
pub mod explanation;
mod guard;
mod host;
mod intake;
pub mod keys;
pub mod listen;
mod problem;
mod question;
pub mod queued;
mod review;
mod schedulers;
mod status;
mod switches;
mod upload;
pub mod views;

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, rejection::BytesRejection},
    http::StatusCode,
    middleware,
    routing::{MethodRouter, get, post, put},
};
use serde::de::DeserializeOwned;

use self::{
    keys::{Keys, PREFIXES, Rights},
    problem::{Answer, Problem},
};
use crate::{
    doctor::Doctor,
    engine::Engine,
    model::{
        case::Hint,
        text::{decode_text, excerpt},
    },
};

/// Twice Event Grid's largest batch.
pub const LARGEST_BODY: usize = 2 << 20;

/// A parsed object or array takes up to a hundred times the space of its text. Real events have a handful each.
pub const MOST_CONTAINERS: usize = 50_000;

/// A body that is safe to parse.
fn bounded(body: Result<Bytes, BytesRejection>) -> Answer<Bytes> {
    let body = body?;
    match count_containers(&body) > MOST_CONTAINERS {
        true => Err(Problem(StatusCode::PAYLOAD_TOO_LARGE, "the body has over 50,000 objects and arrays".into())),
        false => Ok(body),
    }
}

/// No fewer than it has.
pub fn count_containers(json: &[u8]) -> usize {
    json.iter().filter(|byte| b"{[".contains(byte)).count()
}

/// A JSON body, whatever its content type.
fn json_of<T: DeserializeOwned>(body: Result<Bytes, BytesRejection>) -> Answer<T> {
    let refused =
        |why: serde_json::Error| Problem::bad_request(format!("the body was refused: {}", excerpt(&why.to_string())));
    serde_json::from_str(&decode_text(&bounded(body)?)).map_err(refused)
}

/// Sees every hint before intake does. The sandbox makes it come true.
pub type Rehearsal = Box<dyn Fn(&mut Hint) + Send + Sync>;

pub struct App {
    pub engine: Arc<Engine>,
    pub doctor: Doctor,
    pub keys: Keys,
    pub rehearsal: Option<Rehearsal>,
    /// Under the Functions host, where the work queue's instance may be asleep.
    pub takes_first_steps: bool,
}

/// `documents.rs` describes each.
fn api_routes() -> Vec<(&'static str, MethodRouter<Arc<App>>)> {
    vec![
        ("/api/events", post(intake::events).options(intake::handshake)),
        ("/api/cases", get(review::cases)),
        ("/api/cases/{id}", get(review::case)),
        ("/api/summary", get(review::summary)),
        ("/api/ledger", get(review::ledger)),
        ("/api/explain", get(explain::explain)),
        ("/api/names", get(explain::names)),
        ("/api/retry", post(switches::retry)),
        ("/api/backoffs", get(api::backoffs)),
        ("/api/backoffs/clear", post(switches::clear)),
        ("/api/check", get(schedulers::check)),
        ("/api/choose", post(schedulers::choose)),
        ("/api/failures", post(schedulers::failures)),
        ("/api/pools", get(api::pools)),
        ("/api/roster", put(api::roster)),
        ("/api/pause", post(switches::pause)),
        ("/api/resume", post(switches::resume)),
        ("/api/sweep", post(api::sweep)),
        ("/api/doctor", get(api::doctor)),
        ("/api/health", get(api::health)),
        ("/api/metrics", get(api::metrics)),
        ("/api/status", get(status::page)),
    ]
}

pub fn router(app: Arc<App>) -> Router {
    let mut router = Router::new();
    for (path, handlers) in api_routes() {
        for (prefix, _) in PREFIXES.iter().filter(|(_, rights)| *rights >= Rights::needed_for(path)) {
            router = router.route(&path.replace("/api/", prefix), handlers.clone());
        }
        router = router.route(path, handlers);
    }
    router
        .route("/", get(host::ready))
        .route("/intake", post(host::intake))
        .route("/queued", post(host::queued))
        .route("/delivered", post(host::queued))
        .route("/work", post(host::work))
        .route("/sweep", post(host::sweep))
        .fallback(problem::no_such_route)
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::from_fn_with_state(upload::Room::default(), upload::receive))
        .layer(middleware::from_fn_with_state(app.clone(), guard::admit))
        .with_state(app)
}

#[cfg(test)]
mod documents;
#[cfg(test)]
mod tests;
