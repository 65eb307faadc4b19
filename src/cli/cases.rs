//! `cases`: the list, or one case's timeline.

use anyhow::Result;

use super::{
    Exit,
    client::Client,
    output::{Output, remark, table, timeline},
    settings::Settings,
};
use crate::{
    http::views::{self, CaseView},
    model::{case::State, id::ResourceId},
};

/// List a running janitor's cases, or show one with every decision
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vm-janitor cases --state blocked\n  vm-janitor cases <id of a case, VM or scale set>"
)]
pub struct Cases {
    /// A case's id, or its resource's
    case: Option<String>,
    /// open, closed or blocked
    #[arg(long, conflicts_with = "case")]
    state: Option<State>,
    /// Every page, not only the newest 100
    #[arg(long, conflicts_with = "case")]
    all: bool,
}

impl Cases {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let client = Client::new(settings)?;
        if let Some(named) = self.case {
            let is_case_id = named.bytes().all(|byte| byte.is_ascii_hexdigit()) && !named.is_empty();
            let resource = (!is_case_id).then(|| named.parse::<ResourceId>()).transpose()?;
            let id = resource.map_or(named, |resource| resource.top_level().fingerprint());
            let case: CaseView = client.get(&format!("cases/{id}"), &[]).await?;
            out.show(&case, |case| {
                format!(
                    "{} is {}\n{}",
                    case.resource,
                    case.state,
                    timeline(case.decisions.as_deref().unwrap_or_default())
                )
            })?;
            return Ok(Exit::Yes);
        }
        let mut found = views::Cases { cases: Vec::new(), next: None };
        loop {
            let query = [self.state.map(|state| ("state", state.to_string())), found.next.map(|next| ("next", next))];
            let page: views::Cases = client.get("cases", &query.into_iter().flatten().collect::<Vec<_>>()).await?;
            found.cases.extend(page.cases);
            found.next = page.next;
            if found.next.is_none() || !self.all {
                break;
            }
        }
        out.show(&found, |found| if found.cases.is_empty() { "No cases.".into() } else { listed(&found.cases) })?;
        found.next.inspect(|_| remark("There are more; --all lists them."));
        Ok(Exit::Yes)
    }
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
