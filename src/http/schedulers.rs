//! The routes for schedulers: `check`, `choose` and `failures`.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{
        Query, State,
        rejection::{BytesRejection, QueryRejection},
    },
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    App, json_of,
    problem::{Answer, Problem},
    question::{Fields, invalid, parse, take},
    views::{Choices, Reported},
};
use crate::{
    model::{
        azure::{AzureError, Kind, ResourceId},
        pool::PoolId,
    },
    rules::signals::{
        printed,
        question::{self, Asked},
        report::Report,
    },
};

const MOST_CANDIDATES: usize = 200;

pub async fn check(
    State(app): State<Arc<App>>,
    query: Result<Query<Fields>, QueryRejection>,
) -> Answer<Json<question::Answer>> {
    let asked = query?.0.read().map_err(Problem::bad_request)?;
    Ok(Json(app.engine.advisor.check(&asked).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Candidates {
    candidates: Vec<Value>,
}

pub async fn choose(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Choices>> {
    let Candidates { candidates } = json_of(body)?;
    if candidates.len() > MOST_CANDIDATES {
        return Err(Problem::bad_request(format!("there are {} candidates, and the limit is 200", candidates.len())));
    }
    let read = |(index, it)| candidate(it).map_err(|why| Problem::bad_request(format!("candidate {index}: {why}")));
    let candidates: Vec<_> = candidates.into_iter().enumerate().map(read).collect::<Answer<_>>()?;
    let candidates = app.engine.advisor.choose(&candidates).await?;
    Ok(Json(Choices { best: candidates.iter().position(|choice| choice.go), candidates }))
}

fn candidate(mut object: Value) -> Result<(Asked, u64), String> {
    let count = take(&mut object, "count").unwrap_or(1.into());
    let machines = count.as_u64().filter(|count| *count > 0);
    let machines = machines.ok_or_else(|| invalid("count", &count.to_string(), "a whole number above 0"))?;
    Ok((parse::<Fields>(object)?.read()?, machines))
}

pub async fn failures(State(app): State<Arc<App>>, body: Result<Bytes, BytesRejection>) -> Answer<Json<Reported>> {
    let report = report(json_of(body)?).map_err(Problem::bad_request)?;
    let Some(error) = printed::of_azure(&report.error) else {
        let warning = "The error is not one of Azure's, so nothing was signalled. Give Azure's code and message.";
        return Ok(Json(Reported { backoffs: Vec::new(), warnings: vec![warning.into()] }));
    };
    let backoffs = app.engine.holds.report(&Report { error, ..report }).await?;
    let outside = backoffs.is_none().then(|| "The resource is outside every scope, so nothing was signalled.".into());
    Ok(Json(Reported { backoffs: backoffs.unwrap_or_default(), warnings: outside.into_iter().collect() }))
}

/// No error quotes Azure's, which can hold a guest's output or a caller's name.
fn report(mut object: Value) -> Result<Report, String> {
    let resource: ResourceId = parse(take(&mut object, "resource").ok_or("resource is missing")?)?;
    let error = AzureError::from_json(&take(&mut object, "error").unwrap_or_default());
    if error == AzureError::default() {
        return Err("error is missing; give Azure's, with its code and message".into());
    }
    // A scheduler can send back the candidate that it tried.
    take(&mut object, "count");
    let mut fields: Fields = parse(object)?;
    fields.subscription.get_or_insert(resource.subscription().to_owned());
    if resource.top_level().kind() == Kind::ScaleSet {
        fields.pool = Some(resource.top_level().to_string());
    }
    let asked = fields.read()?;
    let is_its_own = |pool: &String| pool.parse::<PoolId>().is_ok_and(|pool| pool.group() == resource.group_path());
    if asked.subscription != resource.subscription() || !asked.pool.as_ref().is_none_or(is_its_own) {
        return Err("subscription and pool must be those of the resource".into());
    }
    Ok(Report { resource, asked, error })
}
