//! Accepting connections: only so many, and none that never finishes its request's header.

use std::{sync::Arc, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Half of the usual limit on a process's open files. Any more wait to be accepted.
const MOST_CONNECTIONS: usize = 512;
const LONGEST_HEADER: usize = 64 << 10;
/// An idle connection is closed after this too.
const PATIENCE_FOR_A_HEADER: Duration = Duration::from_secs(15);

/// Serves until `stop`, and then finishes the requests that are under way.
pub async fn serve(mut listener: TcpListener, router: Router, stop: CancellationToken) {
    let (room, connections) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), TaskTracker::new());
    while let Some(Ok(place)) = stop.run_until_cancelled(room.clone().acquire_owned()).await
        && let Some((stream, _)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await
    {
        let served = serve_one(stream, router.clone(), stop.clone());
        connections.spawn(async move {
            served.await.unwrap_or_else(|error| tracing::debug!(%error, "a connection ended early"));
            drop(place);
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn serve_one(stream: TcpStream, router: Router, stop: CancellationToken) -> hyper::Result<()> {
    // Without this, a small reply is only slower.
    let _ = stream.set_nodelay(true);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE_FOR_A_HEADER).max_buf_size(LONGEST_HEADER);
    let mut connection =
        std::pin::pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    if let Some(ended) = stop.run_until_cancelled(connection.as_mut()).await {
        return ended;
    }
    connection.as_mut().graceful_shutdown();
    connection.await
}
