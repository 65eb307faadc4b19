//! `/api/check`: a scheduler's question, read strictly, since a parameter that is ignored would say "go".

use std::sync::Arc;

use axum::{
    Json,
    extract::{Query, State, rejection::QueryRejection},
};
use serde::Deserialize;

use super::{
    App,
    problem::{Answer, Problem},
};
use crate::{
    model::{
        excerpt,
        id::{Kind, ResourceId, is_name, subscription_id},
        observed::location_name,
        signal::Priority,
    },
    rules::signals::question::{self, Question},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    subscription: Option<String>,
    location: Option<String>,
    size: Option<String>,
    zone: Option<String>,
    priority: Option<String>,
    pool: Option<String>,
    subnet: Option<String>,
    #[serde(rename = "code")]
    _key: Option<String>,
}

pub async fn check(
    State(app): State<Arc<App>>,
    query: Result<Query<Parameters>, QueryRejection>,
) -> Answer<Json<question::Answer>> {
    let Query(Parameters { subscription, location, size, zone, priority, pool, subnet, .. }) = query?;
    let tidy = |value: Option<String>| {
        value.map(|text| text.trim().trim_end_matches('/').to_owned()).filter(|text| !text.is_empty())
    };
    let [subscription, location, size, zone, priority, pool, subnet] =
        [subscription, location, size, zone, priority, pool, subnet].map(tidy);

    let alone = [&location, &size, &zone, &priority, &subnet].iter().all(|field| field.is_none());
    let set = pool.as_ref().and_then(|pool| pool.parse::<ResourceId>().ok()).filter(|id| id.kind() == Kind::ScaleSet);
    let subscription = subscription.as_deref().or(set.as_ref().map(ResourceId::subscription));
    let subscription =
        subscription.ok_or(Problem::bad_request("subscription is missing; only a scale set as pool can do without"))?;
    let subscription = subscription_id(subscription).map_err(|_| invalid("subscription", subscription, "a GUID"))?;
    if set.as_ref().is_some_and(|set| set.subscription() != subscription) {
        return Err(Problem::bad_request("pool is in another subscription"));
    }
    if let Some(set) = set.filter(|_| alone) {
        return Ok(Json(app.engine.advisor.check_set(&set).await?));
    }
    let priority = match priority.map(|text| text.to_lowercase()).as_deref() {
        None | Some("regular") => Priority::Regular,
        Some("spot") => Priority::Spot,
        Some(other) => return Err(invalid("priority", other, "regular or spot")),
    };
    let location = location.map(|name| location_name(&name));
    for (name, value) in [("location", &location), ("size", &size), ("zone", &zone)] {
        value.as_ref().filter(|value| !is_name(value)).map_or(Ok(()), |odd| Err(invalid(name, odd, "one name")))?;
    }
    for (name, value) in [("pool", &pool), ("subnet", &subnet)] {
        let partial = value.as_ref().filter(|id| !id.to_lowercase().starts_with("/subscriptions/"));
        partial.map_or(Ok(()), |odd| Err(invalid(name, odd, "a whole id")))?;
    }
    let question = Question { subscription, location, size, zones: zone.into_iter().collect(), priority, pool, subnet };
    Ok(Json(app.engine.advisor.check(&question).await?))
}

fn invalid(name: &str, value: &str, expected: &str) -> Problem {
    Problem::bad_request(format!("{name} is `{}`, but must be {expected}", excerpt(value)))
}
