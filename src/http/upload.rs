//! Receiving a request's body: in bounded time, and with few large ones in memory at once.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::Response,
};
use futures::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{
    LARGEST_BODY,
    problem::{Answer, Problem},
};

const PATIENCE: Duration = Duration::from_secs(15);
/// A body up to this size, such as one event's, never waits for the large ones.
const SMALL_BODY: usize = 64 << 10;
const LARGE_BODIES_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Room(Arc<Semaphore>);

impl Default for Room {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(LARGE_BODIES_AT_ONCE)))
    }
}

pub async fn receive(State(room): State<Room>, request: Request, next: Next) -> Answer<Response> {
    let (head, body) = request.into_parts();
    let too_slow = Problem(StatusCode::REQUEST_TIMEOUT, "the body was not received within 15 s; send it again".into());
    let (bytes, _place) = tokio::time::timeout(PATIENCE, collect(body, &room)).await.or(Err(too_slow))??;
    Ok(next.run(Request::from_parts(head, bytes.into())).await)
}

/// Stops just past [`LARGEST_BODY`], which each route refuses in its own way.
async fn collect(body: Body, room: &Room) -> Answer<(Vec<u8>, Option<SemaphorePermit<'_>>)> {
    let (mut chunks, mut bytes, mut place) = (body.into_data_stream(), Vec::new(), None);
    while bytes.len() <= LARGEST_BODY
        && let Some(chunk) = chunks.next().await
    {
        let chunk = chunk.map_err(|_| Problem::bad_request("the body was cut off"))?;
        if place.is_none() && bytes.len() + chunk.len() > SMALL_BODY {
            place = room.0.acquire().await.ok();
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, place))
}
