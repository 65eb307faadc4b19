//! `/api/cases`, `/api/summary` and `/api/ledger`.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::StatusCode,
};
use chrono::{NaiveDate, NaiveTime, TimeDelta};
use serde::Deserialize;

use super::{
    App,
    problem::{Answer, Problem},
    views::{CaseView, Cases},
};
use crate::{
    engine::LedgerPage,
    model::{
        case::{self, Outcome},
        policy::Extent,
        time::Time,
    },
    rules::review::{Filter, Search, Summary},
};

const PAGE: usize = 100;
const LEDGER_PAGE: usize = 500;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Asked {
    state: Option<case::State>,
    /// The start of a name, or a resource's id.
    q: Option<String>,
    /// Like 6h, 7d, 2026-01-15 or 2026-01-15T10:00:00Z.
    since: Option<String>,
    /// That of any of its decisions.
    outcome: Option<Outcome>,
    /// A subscription's or a group's id.
    scope: Option<Extent>,
    #[serde(default)]
    next: String,
    #[serde(rename = "code")]
    _key: Option<String>,
}

impl Asked {
    fn filter(&self, now: Time) -> Answer<Filter> {
        check_position(&self.next)?;
        let refusal = || Problem::bad_request("since must be like 6h, 7d, 2026-01-15 or 2026-01-15T10:00:00Z");
        let since = self.since.as_ref().map(|text| time_of(text.trim(), now).ok_or_else(refusal)).transpose()?;
        Ok(Filter { since, outcome: self.outcome, scope: self.scope.clone() })
    }

    fn period(&self, now: Time) -> Answer<Filter> {
        if self.state.is_some() || self.q.is_some() || self.outcome.is_some() {
            return Err(Problem::bad_request("this route takes only since, scope and next"));
        }
        self.filter(now)
    }
}

fn time_of(text: &str, now: Time) -> Option<Time> {
    let ago = || now.checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?);
    let day = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc());
    text.parse().ok().or_else(day).or_else(ago)
}

pub(super) fn check_position(next: &str) -> Answer<()> {
    let is_valid = next.len() <= 100 && next.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_valid.then_some(()).ok_or(Problem::bad_request("next must be the `next` of an earlier page"))
}

pub async fn cases(State(app): State<Arc<App>>, asked: Result<Query<Asked>, QueryRejection>) -> Answer<Json<Cases>> {
    let (Query(asked), reviewer) = (asked?, &app.engine.reviewer);
    let filter = asked.filter(app.engine.clock.now())?;
    let states = asked.state.map_or(case::State::ALL.to_vec(), |state| vec![state]);
    let mut page = match &asked.q {
        Some(text) => {
            let search = Search::parse(text).map_err(|why| Problem::bad_request(why.to_string()))?;
            reviewer.search(&search, asked.next.parse().unwrap_or_default(), PAGE).await?.page
        }
        None => reviewer.filter(&states, &filter, &asked.next).await?,
    };
    page.cases.retain(|case| states.contains(&case.state) && filter.lets_through(case));
    Ok(Json(Cases { cases: page.cases.into_iter().map(CaseView::brief).collect(), next: page.next }))
}

pub async fn case(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<Json<CaseView>> {
    let missing = || {
        Problem(
            StatusCode::NOT_FOUND,
            "no such case; a NIC, disk or address is in its VM's case, and finished cases go after 14 days".into(),
        )
    };
    app.engine.cases.get(&id).await?.map(|case| Json(CaseView::whole(case))).ok_or_else(missing)
}

pub async fn summary(
    State(app): State<Arc<App>>,
    asked: Result<Query<Asked>, QueryRejection>,
) -> Answer<Json<Summary>> {
    let Query(asked) = asked?;
    let filter = asked.period(app.engine.clock.now())?;
    Ok(Json(app.engine.reviewer.summary(&filter, &asked.next).await?))
}

pub async fn ledger(
    State(app): State<Arc<App>>,
    asked: Result<Query<Asked>, QueryRejection>,
) -> Answer<Json<LedgerPage>> {
    let Query(asked) = asked?;
    let filter = asked.period(app.engine.clock.now())?;
    Ok(Json(app.engine.ledger.page(&filter, &asked.next, LEDGER_PAGE).await?))
}
