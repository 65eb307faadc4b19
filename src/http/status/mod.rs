//! The status page. Its one script keeps it fresh, it has no outside assets, and its links differ only in their query, which has the key.

mod card;
mod chart;
mod lists;

use std::sync::Arc;

use askama::Template;
use axum::{
    extract::{Query, RawQuery, State, rejection::QueryRejection},
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use base64::{Engine as _, prelude::BASE64_STANDARD};
use chrono::TimeDelta;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::form_urlencoded;

use self::{
    card::{Line, what_waits, what_went},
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
        case::{self, Case, Decision},
        policy::{Mode, Pause, Policy, resume_command},
        text::inert,
        time::{Time, spoken},
    },
    rules::review::{Search, time_format},
};

/// How many cases or backoffs a list has on the overview, and on a page of its own.
const GLANCE: usize = 10;
const PAGE: usize = 50;
const DECISIONS: usize = 200;
/// Of the way back through the pages, which is in the address. Beyond it, the way leads to the first page.
const LONGEST_WAY_BACK: usize = 1000;
const REFRESH: &str = include_str!("refresh.js");

#[derive(Default, Deserialize)]
pub struct Asked {
    code: Option<String>,
    list: Option<List>,
    case: Option<String>,
    #[serde(default)]
    q: String,
    #[serde(default)]
    next: String,
    /// The `next` of each earlier page but the first, each followed by a dot.
    #[serde(default)]
    back: String,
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
    lines: Vec<Line>,
    reported: usize,
    decisions: Vec<Decision>,
    next: Option<String>,
}

impl Story {
    fn of(case: Case, after: &str) -> Self {
        let (all, skip) = (&case.work.decisions, after.parse::<usize>().unwrap_or_default());
        Self {
            lines: what_waits(if case.state == case::State::Open { all } else { &[] })
                .into_iter()
                .chain(what_went(all))
                .collect(),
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

    fn to_case(&self, case: &Case) -> String {
        self.link(&[("case", &case.id())])
    }

    fn to_search(&self, text: &str) -> String {
        self.link(&[("q", text)])
    }

    fn to_page(&self, next: &str, back: &str) -> String {
        let Asked { list, case, q, .. } = &self.asked;
        let (list, case) = (list.map(|list| list.to_string()).unwrap_or_default(), case.as_deref().unwrap_or_default());
        self.link(&[("list", &list), ("case", case), ("q", q), ("next", next), ("back", back)])
    }

    fn to_next(&self, next: &str) -> String {
        let Asked { next: here, back, .. } = &self.asked;
        let is_remembered = !here.is_empty() && back.len() < LONGEST_WAY_BACK;
        self.to_page(next, &if is_remembered { format!("{back}{here}.") } else { String::new() })
    }

    fn to_previous(&self) -> Option<String> {
        let earlier = self.asked.back.trim_end_matches('.');
        let (back, next) = earlier.split_at(earlier.rfind('.').map_or(0, |dot| dot + 1));
        (!self.asked.next.is_empty()).then(|| self.to_page(next, back))
    }

    fn how_to_resume(&self, pause: &Pause) -> String {
        resume_command(pause.scope.as_ref())
    }

    fn time_in(&self, story: &Story, time: &Time) -> String {
        time.format(time_format(&story.case.work.decisions, self.now)).to_string()
    }

    /// From the overview, it leads to the list's first page.
    fn to_more(&self, section: &Section) -> Option<String> {
        let next = section.next.as_deref()?;
        Some(if self.chart.is_some() { self.link(&[("list", &section.list.to_string())]) } else { self.to_next(next) })
    }

    async fn fill(&mut self, engine: &Engine) -> Answer<()> {
        self.pauses = engine.control.pauses().await?;
        self.swept = engine.sweeper.last_finished().await?;
        let Asked { list, case, q, next, .. } = &self.asked;
        check_position(next)?;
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
            for list in [List::WouldDelete, List::Blocked, List::Backoffs, List::Cases, List::Deleted] {
                let section = Section::read(list, engine, "", GLANCE).await?;
                let is_expected = match list {
                    List::Backoffs | List::Cases => true,
                    List::WouldDelete => has_mode(&engine.policy, Mode::Report),
                    List::Blocked | List::Deleted => false,
                };
                let has_any = section.total > Some(0) || !section.removals.is_empty();
                self.sections.extend((is_expected || has_any).then_some(section));
            }
            self.chart = Some(Chart::of(engine.tally.counts().await?, self.now));
        }
        Ok(())
    }
}

fn has_mode(policy: &Policy, mode: Mode) -> bool {
    policy.scopes.iter().chain(&policy.fallback).any(|scope| scope.mode == mode)
}

/// An error is a page too, which goes on refreshing.
pub async fn page(
    State(app): State<Arc<App>>,
    RawQuery(query): RawQuery,
    asked: Result<Query<Asked>, QueryRejection>,
) -> Answer<Response> {
    let (engine, code) =
        (&app.engine, pairs_of(query.as_deref()).find(|(name, _)| name == "code").map(|(_, code)| code));
    let (asked, misread) = match asked {
        Ok(Query(asked)) => (asked, None),
        Err(why) => (Asked { code, ..Asked::default() }, Some(Problem::from(why))),
    };
    let mut page = Page {
        asked,
        now: engine.clock.now(),
        mode: match (has_mode(&engine.policy, Mode::Delete), has_mode(&engine.policy, Mode::Report)) {
            (true, true) => "Delete and report mode",
            (true, false) => "Delete mode",
            (false, _) => "Report mode",
        },
        scopes: engine.policy.listed().map(|(path, scope)| (path.to_string(), scope.mode)).collect(),
        pauses: Vec::new(),
        swept: None,
        sections: Vec::new(),
        story: None,
        chart: None,
        notice: None,
    };
    let filled = match misread {
        Some(problem) => Err(problem),
        None => page.fill(engine).await,
    };
    if let Err(Problem(status, why)) = filled {
        return respond(
            status,
            &Page { notice: Some(format!("This cannot be shown now: {why}.")), sections: Vec::new(), ..page },
        );
    }
    respond(if page.notice.is_some() { StatusCode::NOT_FOUND } else { StatusCode::OK }, &page)
}

#[derive(Template)]
#[template(path = "key.html")]
struct KeyForm {
    /// The rest of the address, so that the key opens the page that was asked for.
    asked: Vec<(String, String)>,
}

/// For a browser that has no key, or a wrong one.
pub fn ask_for_key(query: Option<&str>) -> Answer<Response> {
    respond(StatusCode::UNAUTHORIZED, &KeyForm { asked: pairs_of(query).filter(|(name, _)| name != "code").collect() })
}

fn pairs_of(query: Option<&str>) -> impl Iterator<Item = (String, String)> {
    form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned()
}

fn respond(status: StatusCode, template: &impl Template) -> Answer<Response> {
    let html = template.render().map_err(|error| Problem(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let script = BASE64_STANDARD.encode(Sha256::digest(inert(REFRESH)));
    let allowed = &*format!(
        "default-src 'none'; script-src 'sha256-{script}'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; \
         form-action 'self'; frame-ancestors 'none'"
    );
    let headers =
        [("content-security-policy", allowed), ("referrer-policy", "no-referrer"), ("cache-control", "no-store")];
    Ok((status, headers, Html(inert(&html))).into_response())
}
