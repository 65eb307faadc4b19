//! The simulated subscription on loopback: Resource Manager, an identity endpoint, and routes to steer it.

use std::{
    io,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{
    Extension, Json, Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{AppendHeaders, IntoResponse, Response},
    routing::{get, post, put},
};
use chrono::Utc;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    creator::Order,
    shortages::Shortage,
    sign_in::{self, TOKEN},
    stories,
    tls::Https,
    world::{Conditions, Reply, Request, World},
};

const VERSION: u32 = 3;
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Sandbox {
    world: Arc<Mutex<World>>,
    /// Where every change is saved, if anywhere.
    file: Option<PathBuf>,
    pub address: SocketAddr,
}

impl Sandbox {
    /// Serves a subscription with nothing in it.
    pub async fn empty(address: SocketAddr) -> io::Result<Self> {
        Self::serve(World::default(), None, address).await
    }

    /// Serves the subscription saved in `file`, or else the opening one. Changes go back there if `keep`.
    pub async fn stories(file: Option<PathBuf>, keep: bool) -> io::Result<Self> {
        let world: World = match file.as_ref().filter(|file| file.exists()) {
            Some(file) => serde_json::from_slice(&std::fs::read(file)?)?,
            None => stories::opening(Utc::now()),
        };
        if world.version > VERSION {
            return Err(io::Error::other("it was saved by a newer vm-janitor"));
        }
        let file = file.filter(|_| keep);
        file.iter().filter_map(|file| file.parent()).try_for_each(std::fs::create_dir_all)?;
        let sandbox = Self::serve(world, file, ([127, 0, 0, 1], 0).into()).await?;
        sandbox.save(&mut sandbox.world());
        Ok(sandbox)
    }

    async fn serve(world: World, file: Option<PathBuf>, address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let sandbox = Self { world: Arc::new(Mutex::new(world)), file, address: listener.local_addr()? };
        tokio::spawn(axum::serve(listener, sandbox.routes(format!("http://{}", sandbox.address))).into_future());
        tokio::spawn(sandbox.clone().keep_time());
        Ok(sandbox)
    }

    /// Serves the same over HTTPS. Gives its address, and the certificate that a client must trust.
    pub async fn serve_https(&self, port: u16) -> io::Result<(SocketAddr, String)> {
        let https = Https::bind(port).await?;
        let (address, certificate) = (https.address, https.certificate.clone());
        tokio::spawn(https.serve(self.routes(format!("https://{address}"))));
        Ok((address, certificate))
    }

    fn routes(&self, origin: String) -> Router {
        Router::new()
            .route("/token", get(sign_in::managed_identity))
            .route("/{tenant}/oauth2/v2.0/token", post(sign_in::client_secret))
            .route("/metadata/endpoints", get(sign_in::endpoints).with_state(origin.clone()))
            .route("/sandbox/orders", post(orders))
            .route("/sandbox/conditions", put(conditions))
            .route("/sandbox/shortage", post(shortage))
            .route("/sandbox/report", get(report))
            .fallback(resource_manager)
            .layer(Extension(origin))
            .with_state(self.clone())
    }

    /// Operations end, and their events go out, although nobody asks.
    async fn keep_time(self) {
        loop {
            tokio::time::sleep(TICK).await;
            self.world().deliver_events(Utc::now());
        }
    }

    pub fn rehearse(&self, subject: &str, verb: &'static str, correlation: Option<&str>) {
        let mut world = self.world();
        world.rehearse(subject, verb, correlation, Utc::now());
        self.save(&mut world);
    }

    pub fn deliver_events_to(&self, url: String) {
        self.world().janitor_url = Some(url);
    }

    /// The ids of everything that exists.
    pub fn resources(&self) -> Vec<String> {
        self.world().resources.values().map(|resource| resource.id.clone()).collect()
    }

    fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        if world.advance(Utc::now()) {
            self.save(&mut world);
        }
        world
    }

    fn save(&self, world: &mut World) {
        let Some(file) = &self.file else { return };
        world.version = VERSION;
        let draft = file.with_extension("draft");
        let write = || std::fs::write(&draft, serde_json::to_vec(world)?).and_then(|()| std::fs::rename(&draft, file));
        if let Err(error) = write() {
            tracing::warn!(%error, "could not save the sandbox");
        }
    }
}

async fn orders(State(sandbox): State<Sandbox>, Json(orders): Json<Vec<Order>>) -> Json<Vec<Value>> {
    let mut world = sandbox.world();
    Json(orders.iter().map(|order| world.order(order, Utc::now()).to_json()).collect())
}

async fn conditions(State(sandbox): State<Sandbox>, Json(conditions): Json<Conditions>) {
    sandbox.world().conditions = conditions;
}

async fn shortage(State(sandbox): State<Sandbox>, Json(shortage): Json<Shortage>) -> Json<Result<String, String>> {
    let mut world = sandbox.world();
    let said = world.bring_about(shortage);
    sandbox.save(&mut world);
    Json(said)
}

async fn report(State(sandbox): State<Sandbox>) -> Json<Value> {
    let (resources, world) = (sandbox.resources(), sandbox.world());
    let deleted: Vec<_> = world.deleted.iter().map(|resource| &resource.id).collect();
    let throttled = world.calls.iter().filter(|call| call.status == 429).count();
    let writes = world.calls.iter().filter(|call| call.method != "GET").count();
    Json(
        json!({ "resources": resources, "deleted": deleted, "calls": world.calls.len(), "writes": writes, "throttled": throttled }),
    )
}

async fn resource_manager(
    State(sandbox): State<Sandbox>,
    Extension(origin): Extension<String>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let ((least, most), one_hangs_in) = {
        let conditions = &sandbox.world().conditions;
        (conditions.latency_ms, conditions.one_hangs_in)
    };
    let (one, other) = uuid::Uuid::new_v4().as_u64_pair();
    if other.checked_rem(one_hangs_in) == Some(0) {
        return std::future::pending().await;
    }
    if most > 0 {
        tokio::time::sleep(Duration::from_millis(least + (one >> 32) % most.saturating_sub(least).max(1))).await;
    }
    let signed_in = headers.get("authorization").is_some_and(|value| *value == format!("Bearer {TOKEN}"));
    let reply = match format!("{origin}{uri}").parse() {
        Ok(url) if signed_in => {
            let mut world = sandbox.world();
            let reply = world.answer(&Request { method: method.as_str(), url: &url, body: &body, now: Utc::now() });
            if method != Method::GET {
                sandbox.save(&mut world);
            }
            reply
        }
        _ => Reply::error(401, "AuthenticationFailed"),
    };
    let status = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    match reply.body {
        Some(body) => (status, AppendHeaders(reply.headers), Json(body)).into_response(),
        None => (status, AppendHeaders(reply.headers)).into_response(),
    }
}
