//! `clean`: show a plan, ask, and delete what it showed, with no server.

use std::{collections::BTreeSet, io::IsTerminal, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use futures::future::join_all;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::scopes::Scopes;
use crate::{
    cli::{
        janitor::{client::Client, summary},
        output::{Exit, Output, advance, confirm, print, progress_bar, remark, table},
        setup::{
            assemble::{self, Purpose, State},
            settings::Settings,
            stop::stop_on_signal,
        },
    },
    engine::{Ending, Judged, Outside, Plan},
    http::views::Paused,
    model::{
        case::{Outcome, Reason},
        policy::{Once, Pause, Policy},
    },
    ports::{Pauses, StoreError, StoreResult},
    rules::{review::Summary, warnings},
};

/// Show what the policy would delete, ask, and delete just that; exit 1 if you decline, or any of it is unread, paused or left
#[derive(clap::Args)]
#[command(after_help = "It uses your own credential, and sends no signals.

Examples:
  vm-janitor clean --sandbox
  az login && vm-janitor clean --policy-file janitor.toml")]
pub struct Clean {
    #[command(flatten)]
    scopes: Scopes,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    /// Show the plan, and stop there
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for graces, reservations and deletes
    #[arg(long, default_value = "45m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

#[derive(Serialize)]
struct Report<'a> {
    plan: &'a Plan,
    endings: Vec<Ending>,
    freed: Summary,
    unread: &'a [String],
}

impl Clean {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let policy = settings.policy()?;
        warnings::risky(&policy).iter().for_each(|warning| remark(&format!("warning: {warning}")));
        let arm = assemble::arm(settings, &assemble::subscription(settings, Purpose::Run).await?)?;
        let paths = self.scopes.paths(settings, &policy, &arm).await?;
        let given = State::open(settings, Purpose::Look)?;
        let planning = Policy { once: Some(Once::Planning), ..policy.clone() };
        let planner = assemble::silent_engine(&arm, &given, planning, Outside::default());

        let mut outside = Outside::default();
        if given.is_kept {
            remark(&format!(
                "It uses the janitor's state in {}: any pause, the cases and the ledger.",
                given.description
            ));
            remark("It shares that janitor's budget for each scope that has the same path in both policies.");
            outside = Outside { pauses: vec![planner.control.clone()], store: Some(given.store.clone()) };
        }
        if settings.url().is_some() && !settings.sandbox {
            let janitor = Client::new(settings)?;
            remark(&format!("It obeys the pause of the janitor at {}.", janitor.place()));
            outside.pauses.push(Arc::new(janitor));
        }
        let mut pauses = Vec::new();
        for source in &outside.pauses {
            pauses.extend(source.pauses().await.context("cannot tell whether deleting is paused")?);
        }

        let scan = self.scopes.scan(&paths, &planner).await?;
        // A lock that cannot be read still stops its deletes, which the run then reports.
        let locks: Vec<_> =
            join_all(paths.iter().map(|path| arm.locks(path))).await.into_iter().flatten().flatten().collect();
        let plan = planner.cleaner.plan(&scan, &pauses, &locks).await?;
        let told = tell_plan(&plan, outside.pauses.is_empty());
        if out.json {
            remark(&told)
        } else {
            // A closed pipe is otherwise no error, but here it means that nothing is cleaned.
            print(&told).map_err(|error| anyhow!("cannot show the plan, so nothing was deleted: {error}"))?
        }
        scan.unread.iter().for_each(|what| remark(&format!("This plan is partial. It could not read {what}")));
        if self.dry_run {
            let report = Report { plan: &plan, endings: Vec::new(), freed: Summary::default(), unread: &scan.unread };
            out.show(&report, |_| {
                format!(
                    "\nThis was a dry run. {}",
                    summary::freed(&plan.totals(|_| true)).replace("Freed", "It would free")
                )
            })?;
            return Ok(scan.unread.is_empty().into());
        }
        let needs_no_answer = plan.goes.is_empty() && std::io::stdin().is_terminal();
        if !needs_no_answer && !confirm(&format!("Delete these {}?", plan.goes.len()), self.yes)? {
            remark("Nothing was deleted.");
            return Ok(Exit::No);
        }

        let agreed = Policy { once: Some(plan.agreed()), ..policy };
        let stop = stop_on_signal()?;
        outside.pauses.push(Arc::new(stop.clone()));
        let worker = assemble::silent_engine(&arm, &State::embedded(None)?, agreed, outside);
        let histories = planner.cleaner.histories(&plan).await?;
        let (timer, timeout) = (stop.clone(), self.timeout);
        tokio::spawn(async move {
            tokio::time::sleep(timeout).await;
            remark(&format!("Stopping, since the --timeout of {} has passed.", humantime::format_duration(timeout)));
            timer.cancel();
        });
        let bar = progress_bar("deleting")?;
        let endings = worker.cleaner.carry_out(&plan, histories, stop, |done, all| advance(&bar, done, all)).await?;
        drop(bar);

        let was_paused = plan.stays.iter().any(|judged| judged.reason == Reason::Paused);
        let is_whole = endings.iter().all(|ending| ending.gone) && scan.unread.is_empty() && !was_paused;
        let gone: BTreeSet<_> = endings.iter().filter(|ending| ending.gone).map(|ending| &ending.resource).collect();
        let freed = plan.totals(|id| gone.contains(id));
        out.show(&Report { plan: &plan, endings, freed, unread: &scan.unread }, tell_endings)?;
        Ok(is_whole.into())
    }
}

#[async_trait]
impl Pauses for Client {
    async fn pauses(&self) -> StoreResult<Vec<Pause>> {
        let health: Paused =
            self.get("health", &[]).await.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        // Without a key, it does not say where.
        let everywhere = Pause { scope: None, since: chrono::Utc::now(), why: Some("its janitor says no more".into()) };
        Ok(if health.paused && health.pauses.is_empty() { vec![everywhere] } else { health.pauses })
    }
}

/// The steps that are under way at Ctrl-C finish, and must send no further delete.
#[async_trait]
impl Pauses for CancellationToken {
    async fn pauses(&self) -> StoreResult<Vec<Pause>> {
        let stopped = Pause { scope: None, since: chrono::Utc::now(), why: Some("this run was stopped".into()) };
        Ok(self.is_cancelled().then_some(stopped).into_iter().collect())
    }
}

fn tell_plan(plan: &Plan, knows_of_no_janitor: bool) -> String {
    let row = |it: &Judged| {
        let why = format!("{} [{}]", it.sentence, it.reason);
        [it.verdict.to_string(), it.resource.group().to_owned(), it.resource.label(), why]
    };
    let mut parts = Vec::new();
    if !plan.stays.is_empty() {
        parts.push(table(["STAYS", "GROUP", "RESOURCE", "WHY"], plan.stays.iter().map(row)));
    }
    parts.push(match plan.goes.is_empty() {
        true => "Nothing goes.".into(),
        false => table(["GOES", "GROUP", "RESOURCE", "WHY"], plan.goes.iter().map(|item| row(&item.judged))),
    });
    if plan.stays.iter().any(|judged| judged.verdict == Outcome::WouldDelete) {
        parts.push("What is marked would-delete stays because its scope is in report mode.".into());
    }
    if knows_of_no_janitor {
        parts.push("With neither a janitor's store nor JANITOR_URL, it cannot know of a pause.".into());
    }
    parts.join("\n\n")
}

fn tell_endings(Report { endings, freed, .. }: &Report<'_>) -> String {
    if endings.is_empty() {
        return String::new();
    }
    let left: Vec<_> = endings.iter().filter(|ending| !ending.gone).collect();
    let count = format!("\nGone: {} of {}. {}", endings.len() - left.len(), endings.len(), summary::freed(freed));
    if left.is_empty() {
        return count;
    }
    let row = |it: &&Ending| {
        let why = it.last.as_ref().map(|last| format!("{} [{}]", last.sentence, last.reason));
        [it.resource.to_string(), why.unwrap_or("It has changed, or its turn had not come.".into())]
    };
    let advice = "Run it again for these. A disk or an address whose machine is gone by now must be deleted by hand.";
    format!("{count}\n\n{}\n\n{advice}", table(["LEFT", "WHY"], left.iter().map(row)))
}
