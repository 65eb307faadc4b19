//! `backtest`: what the holds would have done in the last days.

use anyhow::Result;

use super::scopes::Scopes;
use crate::{
    backtest::{Backtester, Report},
    cli::{
        output::{Exit, Output, advance, inert, progress_bar, remark, table},
        setup::{
            assemble::{self, Purpose},
            settings::Settings,
        },
    },
    rules::backtest::Row,
};

/// Replay the Activity Log's last days through the rules for holds, read-only; exit 1 if partial
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vm-janitor backtest --sandbox\n  az login && vm-janitor backtest /subscriptions/<id> --days 30"
)]
pub struct Backtest {
    #[command(flatten)]
    scopes: Scopes,
    /// Azure keeps 90
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..=90))]
    days: u32,
}

impl Backtest {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let policy = settings.policy()?;
        let arm = assemble::arm(settings, &assemble::subscription(settings, Purpose::Look).await?)?;
        let paths = self.scopes.paths(settings, &policy, &arm).await?;
        let (tester, bar) = (Backtester { arm: &arm, policy: &policy, days: self.days }, progress_bar("days read")?);
        let report =
            tester.run(&paths, |id| self.scopes.include(id, &policy), |done, all| advance(&bar, done, all)).await?;
        drop(bar);
        out.show(&report, tell)?;
        report.unread.iter().for_each(|what| remark(&format!("This report is partial. It could not read {what}")));
        Ok(report.unread.is_empty().into())
    }
}

fn tell(Report { days, findings: it, .. }: &Report) -> String {
    let row = |row: &Row| {
        let [location, size, zone] =
            [&row.location, &row.size, &row.zone].map(|fact| fact.clone().unwrap_or("-".into()));
        [
            row.failures.to_string(),
            row.inside_a_hold.to_string(),
            location,
            size,
            zone,
            format!("{}: {}", row.class, row.code),
        ]
    };
    let mut lines = Vec::new();
    if it.failures > 0 {
        lines.push(table(["FAILED", "HELD", "LOCATION", "SIZE", "ZONE", "CAUSE"], it.by_cause.iter().map(row)) + "\n");
    }
    lines.push(format!("Days: {days}. Holds that would have been published: {}.", it.holds));
    lines.push(format!(
        "Failed creations: {}. Inside a hold, and so avoidable: {}.",
        it.failures, it.failures_inside_a_hold
    ));
    lines.push(format!("VMs created: {}. A hold would have delayed: {}.", it.successes, it.successes_delayed));
    if it.other_writes > 0 {
        let (all, delayed) = (it.other_writes, it.other_writes_delayed);
        lines.push(format!(
            "Other successful writes, which may have made machines: {all}. A hold would have delayed: {delayed}."
        ));
    }
    if it.failures_of_unknown_size > 0 {
        let count = it.failures_of_unknown_size;
        lines.push(format!(
            "Failures whose size the log does not show: {count}. Unless for a quota, they hold their pool alone."
        ));
    }
    if !it.unclassified.is_empty() {
        let codes: Vec<_> = it.unclassified.iter().map(|(code, count)| format!("{} ({count})", inert(code))).collect();
        lines.push(format!("Errors that could not be classified: {}.", codes.join(", ")));
    }
    lines.join("\n")
}
