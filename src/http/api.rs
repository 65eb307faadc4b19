//! The plain routes of `/api`.

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{
        Query, State,
        rejection::{BytesRejection, QueryRejection},
    },
    response::IntoResponse,
};
use serde::Deserialize;

use super::{
    App,
    keys::Rights,
    problem::{Answer, Problem},
    views::{Backoffs, Health, Pool, Pools, Registered, RosterBody},
};
use crate::{
    doctor::{Asker, Report},
    engine::Gauges,
    model::{
        azure::{Kind, ScopePath},
        case,
        pool::Roster,
        text::{decode_text, excerpt},
    },
};

pub async fn backoffs(State(app): State<Arc<App>>) -> Answer<Json<Backoffs>> {
    Ok(Json(Backoffs { backoffs: app.engine.in_force.list().await?.to_vec() }))
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PoolsQuery {
    scope: Option<ScopePath>,
}

pub async fn pools(
    State(app): State<Arc<App>>,
    query: Result<Query<PoolsQuery>, QueryRejection>,
) -> Answer<Json<Pools>> {
    let listed = app.engine.advisor.pools(query?.scope.as_ref()).await?;
    let pools = listed.pools.into_iter().map(|(set, answer)| Pool {
        name: set.id.name().to_owned(),
        id: set.id,
        flexible: set.flexible,
        location: set.location,
        size: set.size,
        zones: set.zones,
        priority: set.priority,
        held: !answer.go,
        until: answer.until,
        backoffs: answer.backoffs.into_iter().map(|backoff| backoff.key).collect(),
    });
    Ok(Json(Pools { pools: pools.collect(), warnings: listed.unread }))
}

/// Five times the largest scale set.
const MOST_REGISTERED: usize = 5000;

pub async fn roster(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Registered>> {
    let refused = |why: String| Problem::bad_request(format!("the roster was refused: {}", excerpt(&why)));
    let RosterBody { pool, registered } =
        serde_json::from_str(&decode_text(&body?)).map_err(|why| refused(why.to_string()))?;
    if pool.kind() != Kind::ScaleSet || app.engine.policy.scope(&pool).is_none() {
        return Err(refused("its pool is not a scale set in a scope of the policy".into()));
    }
    if registered.len() > MOST_REGISTERED {
        return Err(refused(format!("it has {} entries, and the limit is {MOST_REGISTERED}", registered.len())));
    }
    let members: BTreeSet<_> =
        registered.iter().map(|entry| Roster::member(&pool, entry)).collect::<Result<_, _>>().map_err(refused)?;
    app.engine.pools.take_roster(&pool, &members).await?;
    Ok(Json(Registered { registered: members.len() }))
}

pub async fn sweep(State(app): State<Arc<App>>) -> Answer<impl IntoResponse> {
    Ok(Json(app.engine.sweeper.sweep().await?))
}

pub async fn doctor(State(app): State<Arc<App>>) -> Json<Report> {
    Json(app.doctor.run_checks(Asker::RunningJanitor).await)
}

/// Ready means that an event could be stored.
pub async fn health(State(app): State<Arc<App>>, Extension(rights): Extension<Option<Rights>>) -> Answer<Json<Health>> {
    app.engine.probe.can_store_events().await?;
    let pauses = app.engine.control.pauses().await?;
    Ok(Json(Health {
        status: "ok",
        version: env!("CARGO_PKG_VERSION"),
        paused: !pauses.is_empty(),
        policy: rights.map(|_| app.engine.policy.fingerprint()),
        pauses: if rights.is_some() { pauses } else { Vec::new() },
    }))
}

pub async fn metrics(State(app): State<Arc<App>>) -> Answer<impl IntoResponse> {
    /// A gauge stops counting cases here, so that a scrape stays cheap in any storm.
    const MOST_CASES: usize = 10_000;
    let engine = &app.engine;
    let mut cases = Vec::new();
    for state in [case::State::Open, case::State::Blocked] {
        cases.push((state, engine.cases.entries(state, "", MOST_CASES).await?.len()));
    }
    let gauges = Gauges {
        cases,
        backoffs: engine.in_force.list().await?.to_vec(),
        pauses: engine.control.pauses().await?,
        hooks: engine.outages.list().await?,
        last_sweep: engine.sweeper.last_finished().await?,
    };
    let content_type = [("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok((content_type, engine.counters.render(&gauges)))
}
