//! Errors as the API gives them: a status and `{"error": "<what and why>"}`.

use axum::{
    Json,
    extract::rejection::{BytesRejection, QueryRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
};

use super::views::Refusal;
use crate::{engine, model::text::excerpt, ports::StoreError};

#[derive(Debug)]
pub struct Problem(pub StatusCode, pub String);

pub type Answer<T> = Result<T, Problem>;

impl Problem {
    pub fn bad_request(why: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, why.into())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(Refusal { error: self.1 })).into_response()
    }
}

/// A 503 makes Event Grid and the Functions host deliver again.
impl From<engine::Error> for Problem {
    fn from(error: engine::Error) -> Self {
        tracing::error!(%error, "a request failed");
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        engine::Error::from(error).into()
    }
}

impl From<BytesRejection> for Problem {
    fn from(rejection: BytesRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Self(status, "the body is over the limit of 2 MiB".into()),
            status => Self(status, rejection.body_text()),
        }
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(excerpt(&rejection.body_text()))
    }
}

pub async fn no_such_route() -> Problem {
    Problem(StatusCode::NOT_FOUND, "no such route; events go to POST /api/events".into())
}
