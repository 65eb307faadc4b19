//! `cases`: the list, or one case's timeline.

use std::str::FromStr;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use reqwest::Method;
use serde_json::json;
use strum::{ParseError, VariantNames};

use super::client::Client;
use crate::{
    cli::{
        names,
        output::{Exit, Output, remark, table, timeline},
        setup::settings::Settings,
    },
    http::views::{self, CaseView},
    model::{
        azure::{Kind, ResourceId},
        case::{Outcome, State},
    },
    rules::review::Search,
};

/// Without `--all`, it stops asking for pages once it has this many.
const ENOUGH: usize = 100;

/// List a running janitor's cases, or show one with every decision
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vm-janitor cases --state blocked
  vm-janitor cases --since 7d --outcome delete
  vm-janitor cases worker-7
  vm-janitor cases worker-7 --retry
  vm-janitor cases <id of a case, VM, scale set, NIC, disk or address>")]
pub struct Cases {
    /// A case's id, or a resource in it: the start of its name, its id or its address in the portal
    case: Option<String>,
    /// Only those in this state
    #[arg(long, ignore_case = true, value_parser = one_of::<State>())]
    state: Option<State>,
    /// Only those in which something has happened since: 6h, 7d, 2026-01-15
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Only those with such a decision
    #[arg(long, ignore_case = true, value_parser = one_of::<Outcome>())]
    outcome: Option<Outcome>,
    /// Only those in this subscription or resource group
    #[arg(long, value_name = "ID")]
    scope: Option<String>,
    /// Every page, not only the newest 100
    #[arg(long)]
    all: bool,
    /// Have the named case look at everything again now, even what is blocked
    #[arg(long, requires = "case")]
    retry: bool,
}

fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.to_lowercase().parse::<T>())
}

impl Cases {
    pub async fn run(mut self, settings: &Settings, out: Output) -> Result<Exit> {
        let client = Client::new(settings)?;
        self.scope = client.scope(self.scope).await?;
        if let Some(case) = self.named_by_id(&client).await? {
            return if self.retry {
                retry(&case, &client, out).await
            } else {
                out.show(&case, whole).map(|()| Exit::Yes)
            };
        }
        let mut found = self.list(&client).await?;
        if let Some(name) = self.case.as_ref().filter(|_| found.cases.is_empty()) {
            // A node pool's name is in no case.
            let sets = client.ids_named("resource", name).await.unwrap_or_default();
            for set in sets.iter().filter(|id| id.parse::<ResourceId>().is_ok_and(|id| id.kind() == Kind::ScaleSet)) {
                found.cases.extend(self.list_for(Some(set), &client).await?.cases);
            }
        }
        if let Some(name) = self.case.as_ref().filter(|_| self.retry) {
            return retry(the_one(name, &found.cases)?, &client, out).await;
        }
        match &found.cases[..] {
            [only] if self.case.is_some() && !out.json => {
                out.show(&client.get(&format!("cases/{}", only.id), &[]).await?, whole)?
            }
            [] => out.show(&found, |_| "No cases.".into())?,
            cases => out.show(&found, |_| listed(cases))?,
        }
        found.next.inspect(|_| remark("There are more; --all lists them."));
        Ok(Exit::Yes)
    }

    /// `None` unless it was given an id. A part's leads to the newest case that has it.
    async fn named_by_id(&self, client: &Client) -> Result<Option<CaseView>> {
        let resource = match self.case.as_deref().map(Search::parse).transpose()? {
            Some(Search::Case(id)) => return client.get(&format!("cases/{id}"), &[]).await.map(Some),
            Some(Search::Id(resource)) => resource,
            Some(Search::Instance { .. } | Search::StartOfName(_)) | None => return Ok(None),
        };
        if let Some(own) = client.find(&format!("cases/{}", resource.top_level().fingerprint())).await? {
            return Ok(Some(own));
        }
        let found = self.list(client).await?;
        let missing = || format!("no such case has {}; finished cases go after 14 days", resource.label());
        client.get(&format!("cases/{}", found.cases.first().with_context(missing)?.id), &[]).await.map(Some)
    }

    async fn list(&self, client: &Client) -> Result<views::Cases> {
        self.list_for(self.case.as_ref(), client).await
    }

    async fn list_for(&self, search: Option<&String>, client: &Client) -> Result<views::Cases> {
        let mut found = views::Cases { cases: Vec::new(), next: None };
        loop {
            let query = [
                ("q", search.cloned()),
                ("state", self.state.map(|state| state.to_string())),
                ("since", self.since.clone()),
                ("outcome", self.outcome.map(|outcome| outcome.to_string())),
                ("scope", self.scope.clone()),
                ("next", found.next),
            ];
            let query: Vec<_> = query.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
            let page: views::Cases = client.get("cases", &query).await?;
            found.cases.extend(page.cases);
            found.next = page.next;
            if found.next.is_none() || !self.all && found.cases.len() >= ENOUGH {
                return Ok(found);
            }
        }
    }
}

/// A whole name counts before the start of one.
fn the_one<'a>(name: &str, found: &'a [CaseView]) -> Result<&'a CaseView> {
    let exact: Vec<_> = found.iter().filter(|case| case.resource.name().eq_ignore_ascii_case(name.trim())).collect();
    let fitting = if exact.is_empty() { found.iter().collect() } else { exact };
    let id = names::only(name, "case", fitting.iter().map(|case| case.resource.to_string()).collect())?;
    fitting.into_iter().find(|case| case.resource.as_str() == id).context("no such case")
}

async fn retry(case: &CaseView, client: &Client, out: Output) -> Result<Exit> {
    let case: CaseView = client.send(client.request(Method::POST, "retry").json(&json!({ "case": case.id }))).await?;
    out.show(&case, |case| {
        format!("{} is being looked at again. See `vm-janitor cases {}`.", case.resource.label(), case.id)
    })?;
    Ok(Exit::Yes)
}

fn whole(case: &CaseView) -> String {
    format!("{} is {}\n{}", case.resource, case.state, timeline(case.decisions.as_deref().unwrap_or_default()))
}

pub fn listed(cases: &[CaseView]) -> String {
    let row = |case: &CaseView| {
        let cause = case.cause.as_ref().map_or("-".into(), |cause| cause.class.to_string());
        let word = case.blocked.first().or(case.latest.as_ref());
        let word =
            word.map(|it| format!("{} {}: {}", it.outcome, it.resource.label(), it.sentence)).unwrap_or_default();
        [case.id.clone(), case.state.to_string(), case.resource.label(), cause, word]
    };
    table(["CASE", "STATE", "RESOURCE", "CAUSE", "LATEST"], cases.iter().map(row))
}
