//! `canary`: one real failure that costs nothing, followed through a running janitor.

mod bait;
mod findings;
mod links;
mod setup;
mod survey;
mod tidy;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use self::{
    bait::{Answer, Bait},
    findings::{Finding, Report},
    setup::Setup,
};
use super::{
    output::{Exit, Output, confirm, remark},
    setup::{settings::Settings, stop::stop_on_signal},
};
use crate::model::azure::is_name;

/// Ask Azure for a VM that it must reject, and follow that through a running janitor; exit 1 if a link is broken
#[derive(clap::Args)]
#[command(after_help = "It creates with your own credential, and removes what it made.

Examples:
  vm-janitor canary --sandbox --yes
  JANITOR_URL=https://<app>.azurewebsites.net JANITOR_API_KEY=<key> \\
    vm-janitor canary /subscriptions/<id>/resourceGroups/fleet")]
pub struct Canary {
    /// A group that the janitor watches: its id, or its name if the policy has only one subscription
    group: Option<String>,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    /// The NIC's name, which must be among the scope's nic_names
    #[arg(long, default_value = "{vm}-nic", value_name = "PATTERN", value_parser = nic_pattern)]
    nic_name: String,
    /// A tag for all that it creates, such as an owner tag
    #[arg(long = "tag", value_name = "NAME=value", value_parser = tag)]
    tags: Vec<(String, String)>,
    /// Put the NIC in this subnet, and create no network
    #[arg(long, value_name = "ID")]
    subnet: Option<String>,
    /// How long to follow the janitor. The Activity Log can lag by 20 minutes.
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

fn nic_pattern(text: &str) -> Result<String, &'static str> {
    let is_valid = text.matches("{vm}").count() == 1 && is_name(&text.replace("{vm}", "vm"));
    is_valid.then(|| text.to_owned()).ok_or("expected a name with {vm} in it once")
}

fn tag(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=value")
}

impl Canary {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let setup = Setup::new(settings, self.group.as_deref()).await?;
        let bait = Bait::choose(&setup, &self).await?;
        let leftovers = tidy::leftovers(&setup).await?;
        remark(&bait.describe());
        leftovers.iter().for_each(|left| remark(&format!("First it removes {}, which an earlier run left.", left.id)));
        if !confirm("Go ahead?", self.yes)? {
            bail!("nothing was created");
        }

        let stop = stop_on_signal()?;
        ensure!(tidy::remove(&setup, &leftovers, &stop).await, "what an earlier run left could not be removed");
        // An earlier hold would keep this one from being signalled.
        tidy::clear_holds(&setup).await;
        let findings = self.provoke(&setup, &bait, &stop).await;
        remark(
            "Removing what it made. Azure holds a NIC for three minutes; Ctrl-C now leaves the rest to the next run.",
        );
        let removed = tidy::remove(&setup, &bait.resources(), &stop_on_signal()?).await;
        let cleared = tidy::clear_holds(&setup).await;

        let report = Report::new(findings?, removed && cleared);
        out.show(&report, Report::tell)?;
        Ok(report.ok.into())
    }

    /// Ctrl-C never cuts a creation short, since it could then land after its own delete.
    async fn provoke(&self, setup: &Setup, bait: &Bait, stop: &CancellationToken) -> Result<Vec<Finding>> {
        bait.create_network(setup, stop).await?;
        let answer = bait.ask_for_vm(setup).await?;
        let mut findings = vec![survey::rejection(&answer)];
        let Answer::Rejected { at, .. } = answer else { return Ok(findings) };
        let observe = async {
            let (of_nic, links) =
                tokio::join!(survey::new_nic(setup, bait), links::follow(setup, bait, at, self.timeout));
            Ok::<_, anyhow::Error>([links?, of_nic, survey::subscription(setup, bait, at).await])
        };
        let Some(observed) = stop.run_until_cancelled(observe).await else {
            bail!("it was interrupted. The janitor may still set a hold for it, which the next run clears");
        };
        findings.extend(observed?.into_iter().flatten());
        Ok(findings)
    }
}
