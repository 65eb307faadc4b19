//! `/api/explain` and `/api/names`. The command line asks the same of a janitor that it has put together itself.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    extract::{Query, State, rejection::QueryRejection},
    http::StatusCode,
};
use chrono::TimeDelta;
use serde::Deserialize;

use super::{
    App,
    explanation::{Explanation, Growth, Judged, PastFailure},
    problem::{Answer, Problem},
    views::Ids,
};
use crate::{
    engine::{Engine, Error},
    model::{
        azure::{Kind, ResourceId, ScopePath, typed},
        case::{self, Reason, RecentFailure},
        pool::PoolId,
        signal::Backoff,
    },
    rules::{
        review::{Filter, Search},
        ruling::{Check, Finding},
        signals::{growth, question::Asked, recent::MOST_RECENT},
    },
};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct About {
    resource: String,
    #[serde(rename = "code")]
    _key: Option<String>,
}

pub async fn explain(
    State(app): State<Arc<App>>,
    about: Result<Query<About>, QueryRejection>,
) -> Answer<Json<Explanation>> {
    let subject = Subject::parse(&about?.resource).map_err(Problem::bad_request)?;
    let policy = &app.engine.policy;
    let is_watched = policy.listed().any(|(path, _)| path.within().subscription() == subject.group().subscription());
    if !is_watched && policy.fallback.is_none() {
        return Err(Problem::bad_request("no scope of this janitor's policy is in that subscription"));
    }
    ensure_spare_reads(&app.engine, &subject.group())?;
    Ok(Json(Box::pin(explain_to(&app.engine, &subject)).await?))
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Name {
    resource: Option<String>,
    subscription: Option<String>,
    #[serde(rename = "code")]
    _key: Option<String>,
}

pub async fn names(State(app): State<Arc<App>>, name: Result<Query<Name>, QueryRejection>) -> Answer<Json<Ids>> {
    let (Query(name), engine) = (name?, &app.engine);
    let by_subscription: BTreeMap<_, _> =
        engine.policy.outermost_paths().into_iter().map(|it| (it.subscription(), it)).collect();
    by_subscription.into_values().try_for_each(|scope| ensure_spare_reads(engine, scope))?;
    let ids = match (name.resource, name.subscription) {
        (Some(name), None) => engine.explainer.ids_named(&name, &engine.reviewer).await?,
        (None, Some(name)) => {
            let found = app.doctor.arm.subscriptions_named(name.trim()).await.map_err(Error::from)?;
            found.iter().map(ToString::to_string).collect()
        }
        _ => return Err(Problem::bad_request("give either resource or subscription")),
    };
    Ok(Json(Ids { ids }))
}

fn ensure_spare_reads(engine: &Engine, scope: &ScopePath) -> Answer<()> {
    let busy = || {
        Problem(
            StatusCode::SERVICE_UNAVAILABLE,
            "the janitor needs its reads of Azure for signals; try again in a minute".into(),
        )
    };
    engine.explainer.has_spare_reads(scope).then_some(()).ok_or_else(busy)
}

pub enum Subject {
    Resource(ResourceId),
    /// A group's single VMs, or those of them with one pool tag.
    SingleVms(PoolId),
}

impl Subject {
    pub fn parse(text: &str) -> Result<Self, String> {
        let id = typed::id_in(text);
        match (id.parse::<ResourceId>(), id.parse::<PoolId>()) {
            (Ok(resource), _) => Ok(Self::Resource(resource)),
            (_, Ok(pool)) if pool.group().group().is_some() => Ok(Self::SingleVms(pool)),
            (Err(why), _) => Err(why.to_string()),
        }
    }

    fn group(&self) -> ScopePath {
        match self {
            Self::Resource(id) => id.group_path(),
            Self::SingleVms(pool) => pool.group(),
        }
    }
}

pub async fn explain_to(engine: &Engine, subject: &Subject) -> Result<Explanation, Error> {
    let explanation = match subject {
        Subject::Resource(id) => of_resource(engine, id).await?,
        Subject::SingleVms(pool) => Explanation {
            resource: pool.to_string(),
            exists: true,
            pool: Some(of_pool(engine, pool).await?),
            ..Explanation::default()
        },
    };
    let pause = engine.control.pauses().await?.into_iter().find(|pause| pause.covers(&subject.group()));
    Ok(Explanation { paused: pause.is_some(), pause, ..explanation })
}

async fn of_resource(engine: &Engine, id: &ResourceId) -> Result<Explanation, Error> {
    let mut explanation = Explanation { resource: id.to_string(), ..Explanation::default() };
    let cases = engine.reviewer.search(&Search::Id(id.clone()), 0, MOST_RECENT).await?.page.cases;
    let last_word =
        |id: &ResourceId| cases.iter().filter_map(|case| case.work.last_word(id)).max_by_key(|word| word.at);
    let Some(mut explained) = engine.explainer.explain(id).await? else {
        return Ok(Explanation { last_word: last_word(id).cloned(), ..explanation });
    };
    if id.kind() == Kind::ScaleSet {
        let is_routine = |check: &Check| matches!(check.finding, Finding::Keep(Reason::NotFailed | Reason::Registered));
        let routine =
            explained.rulings.extract_if(.., |(it, _)| it.keeps() && it.checks.iter().any(is_routine)).count();
        explanation.sound_members = explained.sound_members + routine;
        explanation.pool = Some(of_pool(engine, &PoolId::ScaleSet(id.clone())).await?);
    }
    for (ruling, forecasts) in explained.rulings {
        let mut judged = Judged::of(ruling, forecasts);
        last_word(&judged.resource).into_iter().for_each(|word| judged.held_back_by(word));
        explanation.verdicts.push(judged);
    }
    Ok(Explanation { exists: true, ..explanation })
}

async fn of_pool(engine: &Engine, pool: &PoolId) -> Result<Growth, Error> {
    let asked =
        Asked { subscription: pool.group().subscription().into(), pool: Some(pool.to_string()), ..Asked::default() };
    let Some(mut choice) = engine.advisor.choose(&[(asked, 1)]).await?.pop() else { return Ok(Growth::default()) };
    let is_its_own = |other: PoolId| {
        other.fingerprint() == pool.fingerprint() || other.resource().eq_ignore_ascii_case(&pool.to_string())
    };
    let cases = match pool {
        PoolId::ScaleSet(set) => Vec::from_iter(engine.cases.get(&set.fingerprint()).await?),
        PoolId::Group { group, .. } => {
            // Single VMs can ask for anything, so the holds that their own failures set are the ones to show.
            let in_force = engine.in_force.list().await?;
            let own = in_force.iter().filter(|backoff| backoff.pool.parse().is_ok_and(is_its_own));
            choice.backoffs.extend(own.filter(|it| !choice.backoffs.contains(it)).cloned().collect::<Vec<_>>());
            choice.warnings.clear();
            let since = Some(engine.clock.now() - TimeDelta::days(1));
            let filter = Filter { since, scope: Some(group.clone().into()), outcome: None };
            let cases = engine.reviewer.filter(&case::State::ALL, &filter, "").await?.cases;
            cases
                .into_iter()
                .filter(|case| case.resource.kind() != Kind::ScaleSet && case.work.vm.set.is_none())
                .collect()
        }
    };
    let mut failures: Vec<_> = cases.into_iter().flat_map(|case| case.work.signalling.recent).collect();
    // A hold can be for another pool's failure, or for one that was only reported.
    for backoff in &choice.backoffs {
        if !failures.iter().any(|known| known.resource == backoff.resource) {
            let (resource, code) = (backoff.resource.clone(), backoff.code.clone());
            failures.push(RecentFailure { at: backoff.failed_at, resource, code, correlation: None });
        }
    }
    let is_anothers = |it: &&Backoff| !it.pool.parse().is_ok_and(is_its_own);
    let of_others: Vec<_> = choice.backoffs.iter().filter(is_anothers).map(|it| it.resource.clone()).collect();
    failures.sort_by_key(|failure| Reverse(failure.at));
    let shown = |it: RecentFailure| PastFailure {
        command: it.command(),
        of_another_pool: of_others.contains(&it.resource),
        at: it.at,
        resource: it.resource,
        code: it.code,
        correlation_id: it.correlation,
    };
    Ok(Growth {
        verdict: growth::verdict(&choice),
        what_to_do: growth::what_to_do(&choice),
        failures: failures.into_iter().take(MOST_RECENT).map(shown).collect(),
        go: choice.go,
        room: choice.room,
        backoffs: choice.backoffs,
        warnings: choice.warnings,
    })
}
