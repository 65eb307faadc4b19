//! `doctor`: the checks, as this machine's identity or as a running janitor's.

use std::time::Duration;

use anyhow::Result;

use crate::{
    cli::{
        janitor::client::Client,
        output::{Exit, Output, remark, table},
        setup::{
            assemble::{self, Purpose},
            settings::Settings,
        },
    },
    doctor::{Asker, Check, Report, Status},
};

/// Check the policy, storage, worker, timer, credential, rights, locks and deny assignments; exit 1 if any check fails
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vm-janitor doctor --policy-file janitor.toml
  JANITOR_URL=https://<app>.azurewebsites.net JANITOR_API_KEY=<key> vm-janitor doctor --remote")]
pub struct Doctor {
    /// Have the running janitor check itself, as its own identity
    #[arg(long)]
    remote: bool,
}

impl Doctor {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let report = if self.remote { remote(&Client::new(settings)?).await? } else { local(settings).await };
        let row = |check: &Check| {
            let remedy = check.remedy.as_ref().map(|remedy| format!(". {remedy}")).unwrap_or_default();
            [check.status.to_string(), format!("{}: {}{remedy}", check.name, check.detail.trim_end_matches('.'))]
        };
        out.show(&report, |report: &Report| table(["RESULT", "CHECK"], report.checks.iter().map(row)))?;
        Ok(report.ok.into())
    }
}

/// Asks until the janitor has decided, which takes three minutes if its worker is dead.
pub async fn remote(client: &Client) -> Result<Report> {
    let mut report: Report = client.get("doctor", &[]).await?;
    for _ in 0..10 {
        if !report.undecided {
            break;
        }
        remark("Waiting for a worker to wake.");
        tokio::time::sleep(Duration::from_secs(20)).await;
        report = client.get("doctor", &[]).await?;
    }
    Ok(report)
}

async fn local(settings: &Settings) -> Report {
    // A doctor must not save over the subscription of a sandbox that is running.
    match assemble::janitor(settings, if settings.sandbox { Purpose::Look } else { Purpose::Run }).await {
        Ok(app) => app.doctor.run_checks(Asker::Command).await,
        Err(error) => {
            let mut report = Report::default();
            report.add("settings", Status::Failed, format!("{error:#}"), "Mend that, then run the doctor again.");
            report
        }
    }
}
