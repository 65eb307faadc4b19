//! `scan`: what is lying around, what it holds, and what to do about it.

use anyhow::{Context, Result, bail};

use super::{
    findings::{Advised, ScanReport, things},
    scopes::Scopes,
};
use crate::{
    cli::{
        money::Prices,
        output::{Exit, Output, inert, remark},
        policy::starter,
        setup::{
            assemble::{self, Purpose},
            settings::Settings,
        },
    },
    engine::{self, Finding},
};

/// List failed and stuck machines and unattached parts, with their verdicts, read-only; exit 1 if partial
#[derive(clap::Args)]
#[command(after_help = "Examples:
  az login && vm-janitor scan /subscriptions/<id>/resourceGroups/fleet
  vm-janitor scan --policy-file janitor.toml
  vm-janitor scan --sandbox --write-policy sandbox.toml")]
pub struct Scan {
    #[command(flatten)]
    scopes: Scopes,
    /// Also save the starter policy as this new file
    #[arg(long, value_name = "FILE")]
    write_policy: Option<std::path::PathBuf>,
    /// Add a month's list price of disks, addresses and running machines, from Azure's public price list
    #[arg(long)]
    prices: bool,
}

impl Scan {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        if let Some(file) = self.write_policy.as_ref().filter(|file| file.exists()) {
            bail!("{} exists, and is left as it is; delete it or name another file", file.display());
        }
        let janitor = assemble::janitor(settings, Purpose::Look).await?;
        let paths = self.scopes.paths(settings, &janitor.engine.policy, &janitor.doctor.arm).await?;
        let engine::Scan { findings, totals, unread } = self.scopes.scan(&paths, &janitor.engine).await?;

        let prices =
            if self.prices { Some(Prices::of(findings.iter().flat_map(things), settings).await?) } else { None };
        let advise = |finding: Finding| Advised::of(finding, prices.as_ref());

        remark(&settings.policy_source());
        let report = ScanReport {
            starter_policy: starter::write(&paths, &findings, settings.sandbox)?,
            scope: paths.first(),
            scopes: &paths,
            partial: !unread.is_empty(),
            price: prices.as_ref().map(|prices| prices.bill(findings.iter().flat_map(things))),
            findings: findings.into_iter().map(advise).collect(),
            totals: &totals,
            unread: &unread,
        };
        out.show(&report, ScanReport::tell)?;
        for pause in janitor.engine.control.pauses().await.unwrap_or_default() {
            remark(&format!("{} Nothing is deleted there until `vm-janitor resume`.", inert(&pause.to_string())));
        }
        unread.iter().for_each(|what| remark(&format!("This scan is partial. It could not read {what}")));
        if let Some(file) = self.write_policy {
            let write =
                |mut file: std::fs::File| std::io::Write::write_all(&mut file, report.starter_policy.as_bytes());
            std::fs::File::create_new(&file)
                .and_then(write)
                .with_context(|| format!("cannot create {}", file.display()))?;
            remark(&format!("Saved the starter policy as {}.", file.display()));
        }
        Ok((!report.partial).into())
    }
}
