//! The status page. It has no scripts or outside assets, and its links differ only in their query, which has the key.

mod card;
mod chart;
mod lists;

use std::sync::Arc;

use askama::Template;
use axum::{
    extract::{Query, State, rejection::QueryRejection},
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use chrono::TimeDelta;
use serde::Deserialize;
use url::form_urlencoded;

use self::{
    card::{Line, what_went},
    chart::Chart,
    lists::{List, Section},
};
use super::{
    App,
    problem::{Answer, Problem},
    review::check_position,
};
use crate::{
    engine::Engine,
    model::{
        case::{Case, Decision},
        policy::{Mode, Pause, Policy},
        text::inert,
        time::{Time, spoken},
    },
    rules::review::Search,
};

/// How many cases or backoffs a list has on the overview, and on a page of its own.
const GLANCE: usize = 10;
const PAGE: usize = 50;
const DECISIONS: usize = 200;

#[derive(Deserialize)]
pub struct Asked {
    code: Option<String>,
    list: Option<List>,
    case: Option<String>,
    #[serde(default)]
    q: String,
    #[serde(default)]
    next: String,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page {
    asked: Asked,
    now: Time,
    mode: &'static str,
    scopes: Vec<(String, Mode)>,
    pauses: Vec<Pause>,
    swept: Option<Time>,
    sections: Vec<Section>,
    story: Option<Story>,
    /// Only the overview has it.
    chart: Option<Chart>,
    /// Why there is nothing to show.
    notice: Option<String>,
}

/// One case, whole.
struct Story {
    case: Case,
    went: Vec<Line>,
    reported: usize,
    decisions: Vec<Decision>,
    next: Option<String>,
}

impl Story {
    fn of(case: Case, after: &str) -> Self {
        let (all, skip) = (&case.work.decisions, after.parse::<usize>().unwrap_or_default());
        Self {
            went: what_went(all),
            reported: case.work.promises.len(),
            decisions: all.iter().skip(skip).take(DECISIONS).cloned().collect(),
            next: Some(skip.saturating_add(DECISIONS)).filter(|next| *next < all.len()).map(|next| next.to_string()),
            case,
        }
    }
}

impl Page {
    fn ago(&self, time: &Time) -> String {
        format!("{} ago", spoken((self.now - *time).max(TimeDelta::seconds(1))))
    }

    fn left(&self, until: &Time) -> String {
        spoken((*until - self.now).max(TimeDelta::seconds(1)))
    }

    fn link(&self, pairs: &[(&str, &str)]) -> String {
        let key = self.asked.code.as_deref().map(|code| ("code", code));
        let pairs = pairs.iter().copied().filter(|(_, value)| !value.is_empty()).chain(key);
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
    }

    fn home(&self) -> String {
        self.link(&[])
    }

    fn to_case(&self, case: &Case, next: &str) -> String {
        self.link(&[("case", &case.id()), ("next", next)])
    }

    /// From the overview, it leads to the list's first page.
    fn to_more(&self, section: &Section) -> Option<String> {
        let next = section.next.as_deref().map(|next| if self.chart.is_some() { "" } else { next })?;
        Some(self.link(&[("list", &section.list.to_string()), ("q", &self.asked.q), ("next", next)]))
    }

    async fn fill(&mut self, engine: &Engine) -> Answer<()> {
        let Asked { list, case, q, next, .. } = &self.asked;
        if let Some(id) = case {
            self.story = engine.cases.get(id).await?.map(|case| Story::of(case, next));
            self.notice = self.story.is_none().then(|| "There is no such case. Finished ones go after 14 days.".into());
        } else if !q.trim().is_empty() {
            match Search::parse(q) {
                Ok(search) => self.sections = Section::search(q, &search, engine, next, PAGE).await?,
                Err(why) => self.notice = Some(format!("That cannot be looked for: {why}.")),
            }
        } else if let Some(list) = list {
            self.sections = vec![Section::read(*list, engine, next, PAGE).await?];
        } else {
            for list in [List::WouldDelete, List::Blocked, List::Backoffs, List::Cases] {
                let section = Section::read(list, engine, "", GLANCE).await?;
                let is_expected =
                    list != List::Blocked && (list != List::WouldDelete || has_mode(&engine.policy, Mode::Report));
                self.sections.extend(Some(section).filter(|section| is_expected || section.total > 0));
            }
            self.chart = Some(Chart::of(engine.tally.counts().await?, self.now));
        }
        Ok(())
    }
}

fn has_mode(policy: &Policy, mode: Mode) -> bool {
    policy.scopes.iter().chain(&policy.fallback).any(|scope| scope.mode == mode)
}

pub async fn page(State(app): State<Arc<App>>, asked: Result<Query<Asked>, QueryRejection>) -> Answer<Response> {
    let (Query(asked), engine) = (asked?, &app.engine);
    check_position(&asked.next)?;
    let mut page = Page {
        asked,
        now: engine.clock.now(),
        mode: match (has_mode(&engine.policy, Mode::Delete), has_mode(&engine.policy, Mode::Report)) {
            (true, true) => "Delete and report mode",
            (true, false) => "Delete mode",
            (false, _) => "Report mode",
        },
        scopes: engine.policy.listed().map(|(path, scope)| (path.to_string(), scope.mode)).collect(),
        pauses: engine.control.pauses().await?,
        swept: engine.sweeper.last_finished().await?,
        sections: Vec::new(),
        story: None,
        chart: None,
        notice: None,
    };
    page.fill(engine).await?;
    respond(if page.notice.is_some() { StatusCode::NOT_FOUND } else { StatusCode::OK }, &page)
}

#[derive(Template)]
#[template(path = "key.html")]
struct KeyForm;

/// For a browser that has no key, or a wrong one.
pub fn ask_for_key() -> Answer<Response> {
    respond(StatusCode::UNAUTHORIZED, &KeyForm)
}

fn respond(status: StatusCode, template: &impl Template) -> Answer<Response> {
    let html = template.render().map_err(|error| Problem(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let allowed =
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'";
    let headers =
        [("content-security-policy", allowed), ("referrer-policy", "no-referrer"), ("cache-control", "no-store")];
    Ok((status, headers, Html(inert(&html))).into_response())
}
