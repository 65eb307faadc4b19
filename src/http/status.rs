//! The status page: one document with no scripts, links or outside assets, so it works behind a function key.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use askama::Template;
use axum::{
    extract::State,
    http::StatusCode,
    response::{Html, IntoResponse},
};
use chrono::{DurationRound, TimeDelta};

use super::{
    App,
    problem::{Answer, Problem},
    views::CaseView,
};
use crate::{
    engine::Counts,
    model::{
        Time,
        case::{self, Case},
        decision::{Decision, Outcome},
        pause::Pause,
        policy::{Mode, Policy},
        signal::{Backoff, Class},
        spoken,
    },
};

const MOST_CASES: usize = 30;
const MOST_ROWS: usize = 50;

#[derive(Template)]
#[template(path = "status.html")]
struct Page {
    now: Time,
    mode: &'static str,
    scopes: Vec<(String, Mode)>,
    pauses: Vec<Pause>,
    swept: Option<Time>,
    /// `None` where no scope is in report mode.
    would_delete: Option<Vec<Decision>>,
    blocked: Vec<CaseView>,
    recent: Vec<CaseView>,
    grid: Grid,
    other_backoffs: Vec<Backoff>,
    chart: Chart,
}

impl Page {
    fn ago(&self, time: &Time) -> String {
        format!("{} ago", spoken((self.now - *time).max(TimeDelta::seconds(1))))
    }

    fn left(&self, until: &Time) -> String {
        spoken((*until - self.now).max(TimeDelta::seconds(1)))
    }

    /// The end of a timeline, and how many decisions came before it.
    fn timeline<'a>(&self, case: &'a CaseView) -> (usize, &'a [Decision]) {
        let all = case.decisions.as_deref().unwrap_or_default();
        let earlier = all.len().saturating_sub(MOST_ROWS);
        (earlier, &all[earlier..])
    }
}

/// Until when each size is held in each zone.
struct Grid {
    zones: Vec<String>,
    rows: Vec<GridRow>,
}

struct GridRow {
    size: String,
    place: String,
    cells: Vec<Option<Time>>,
}

impl Grid {
    /// The rest hold less than a cell would say, or no size at all.
    fn shows(backoff: &Backoff) -> bool {
        backoff.applies_to.pool.is_none() && backoff.sizes.as_ref().is_some_and(|sizes| !sizes.is_empty())
    }

    fn of(backoffs: &[Backoff]) -> Self {
        let named = backoffs.iter().filter_map(|backoff| backoff.applies_to.zone.clone());
        let zones: Vec<_> =
            named.chain(["1", "2", "3"].map(String::from)).collect::<BTreeSet<_>>().into_iter().collect();
        let several = backoffs.iter().any(|it| it.applies_to.subscription != backoffs[0].applies_to.subscription);
        let mut rows = BTreeMap::new();
        for backoff in backoffs.iter().filter(|backoff| Self::shows(backoff)) {
            let held = &backoff.applies_to;
            let place = [
                several.then(|| held.subscription.clone()),
                held.location.clone(),
                held.priority.map(|it| it.to_string()),
            ];
            let place = place.into_iter().flatten().collect::<Vec<_>>().join(", ");
            for size in backoff.sizes.iter().flatten() {
                let cells: &mut Vec<_> =
                    rows.entry((place.clone(), size.clone())).or_insert_with(|| vec![None; zones.len()]);
                let covered =
                    cells.iter_mut().zip(&zones).filter(|(_, zone)| held.zone.as_ref().is_none_or(|it| it == *zone));
                covered.for_each(|(cell, _)| *cell = Some(backoff.until).max(*cell));
            }
        }
        Self { zones, rows: rows.into_iter().map(|((place, size), cells)| GridRow { size, place, cells }).collect() }
    }
}

/// Failures by class, one stacked bar an hour.
struct Chart {
    tallest: u64,
    totals: BTreeMap<Class, u64>,
    bars: Vec<(Time, BTreeMap<Class, u64>)>,
}

impl Chart {
    fn of(mut tally: Counts, now: Time) -> Self {
        let this_hour = now.duration_trunc(TimeDelta::hours(1)).unwrap_or(now);
        let hours = (0..24).rev().map(|back| this_hour - TimeDelta::hours(back));
        let bars: Vec<_> = hours.map(|hour| (hour, tally.hours.remove(&hour).unwrap_or_default())).collect();
        let mut totals = BTreeMap::new();
        bars.iter()
            .flat_map(|(_, counts)| counts)
            .for_each(|(class, count)| *totals.entry(*class).or_default() += count);
        Self { tallest: bars.iter().map(|(_, counts)| counts.values().sum()).max().unwrap_or(0), totals, bars }
    }

    fn percent(&self, count: &u64) -> f64 {
        *count as f64 * 100.0 / self.tallest.max(1) as f64
    }
}

fn has_mode(policy: &Policy, mode: Mode) -> bool {
    policy.scopes.iter().chain(&policy.fallback).any(|scope| scope.mode == mode)
}

fn would_delete(case: &Case) -> impl Iterator<Item = Decision> {
    let stands = |decision: &&Decision| case.work.last_word(&decision.resource) == Some(decision);
    case.work.decisions.iter().filter(|decision| decision.outcome == Outcome::WouldDelete).filter(stands).cloned()
}

pub async fn page(State(app): State<Arc<App>>) -> Answer<impl IntoResponse> {
    let (engine, now) = (&app.engine, app.engine.clock.now());
    let policy = &engine.policy;
    let recent = engine.cases.page(&[case::State::Open, case::State::Closed], "", MOST_CASES).await?.cases;
    let blocked = engine.cases.page(&[case::State::Blocked], "", MOST_CASES).await?.cases;
    let backoffs = engine.in_force.list().await?;
    let page = Page {
        now,
        mode: match (has_mode(policy, Mode::Delete), has_mode(policy, Mode::Report)) {
            (true, true) => "Delete and report mode",
            (true, false) => "Delete mode",
            (false, _) => "Report mode",
        },
        scopes: policy.listed().map(|(path, scope)| (path.to_string(), scope.mode)).collect(),
        pauses: engine.control.pauses().await?,
        swept: engine.sweeper.last_finished().await?,
        would_delete: has_mode(policy, Mode::Report)
            .then(|| recent.iter().flat_map(would_delete).take(MOST_ROWS).collect()),
        blocked: blocked.into_iter().map(CaseView::whole).collect(),
        recent: recent.into_iter().map(CaseView::whole).collect(),
        grid: Grid::of(&backoffs),
        other_backoffs: backoffs.into_iter().filter(|backoff| !Grid::shows(backoff)).collect(),
        chart: Chart::of(engine.tally.counts().await?, now),
    };
    let html = page.render().map_err(|error| Problem(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let headers = [
        (
            "content-security-policy",
            "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
        ),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ];
    Ok((headers, Html(html)))
}
