//! `scan`: what is lying around, what it holds, and what to do about it.

use std::fmt::Write;

use anyhow::{Context, Result, bail};
use chrono::Utc;
use serde::Serialize;

use super::scopes::{Scopes, ensure_they_exist};
use crate::{
    cli::{
        output::{Exit, Output, inert, remark, table},
        policy::starter,
        setup::{
            assemble::{self, Purpose},
            settings::Settings,
        },
    },
    engine::{self, Finding, Judged, What},
    model::{azure::ScopePath, case::Outcome, text::excerpt, time::spoken},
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
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    /// The first of them.
    scope: Option<&'a ScopePath>,
    scopes: &'a [ScopePath],
    partial: bool,
    findings: Vec<Advised>,
    totals: &'a engine::Totals,
    unread: &'a [String],
    starter_policy: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Advised {
    #[serde(flatten)]
    finding: Finding,
    next_step: String,
}

impl Scan {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let paths = self.scopes.paths(settings, &settings.policy()?)?;
        if let Some(file) = self.write_policy.as_ref().filter(|file| file.exists()) {
            bail!("{} exists, and is left as it is; delete it or name another file", file.display());
        }
        let janitor = assemble::janitor(settings, Purpose::Look).await?;
        ensure_they_exist(&paths, &janitor.doctor.arm).await?;
        let engine::Scan { findings, totals, unread } = self.scopes.scan(&paths, &janitor.engine).await?;

        remark(&settings.policy_source());
        let report = Report {
            starter_policy: starter::write(&paths, &findings, settings.sandbox)?,
            scope: paths.first(),
            scopes: &paths,
            partial: !unread.is_empty(),
            findings: findings.into_iter().map(|finding| Advised { next_step: next_step(&finding), finding }).collect(),
            totals: &totals,
            unread: &unread,
        };
        out.show(&report, |report| tell(report).unwrap_or_default())?;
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

fn next_step(Finding { judged, what, running, .. }: &Finding) -> String {
    let step = match (judged.verdict, what) {
        (Outcome::Delete, _) => "A running janitor deletes it, and so does `vm-janitor clean`.",
        (Outcome::WouldDelete, _) => "Set its scope's mode to \"delete\"; then deploy, or run `vm-janitor clean`.",
        (Outcome::Wait, _) => "It goes after that wait, if its scope is in delete mode.",
        _ if *running => "It is running, and billed. Ask its owner to repair it, stop it or delete it.",
        (_, What::StuckDelete | What::StuckCreation) => {
            "Delete it by hand, and take it to Azure support if that hangs."
        }
        (_, What::UnattachedDisk) => "It is billed. If its owner does not want the data: az disk delete",
        (_, What::UnattachedPublicIp) => "It is billed. If nothing names its address: az network public-ip delete",
        _ if judged.reason.setting().is_some() => {
            return format!("To see whether a setting would let it go: vm-janitor explain {}", judged.resource);
        }
        (_, What::UnattachedNic) => "If its owner does not want it: az network nic delete",
        (_, What::FailedMachine | What::UnregisteredMachine) => "Ask its owner to start it again or delete it.",
    };
    step.into()
}

fn tell(report: &Report<'_>) -> Result<String, std::fmt::Error> {
    let Report { scopes, findings, totals, .. } = report;
    let mut text = String::new();
    if findings.is_empty() {
        let seen = if report.partial { "what could be read of " } else { "" };
        let scopes: Vec<_> = scopes.iter().map(ToString::to_string).collect();
        writeln!(text, "No failed or stuck machine, and no unattached part, in {seen}{}.", scopes.join(", "))?;
    } else {
        let in_one_group = matches!(scopes, [only] if only.group().is_some());
        let rows = findings.iter().flat_map(|advised| rows_of(advised, in_one_group));
        writeln!(text, "{}\n\nTogether they take up:", table(["FOUND", "RESOURCE", "VERDICT", "WHY"], rows))?;
        totals.vcpus.iter().try_for_each(|(quota, count)| writeln!(text, "  vCPUs of {}: {count}", inert(quota)))?;
        let in_one_subscription = scopes.iter().all(|scope| scope.subscription() == scopes[0].subscription());
        for (subnet, count) in &totals.subnet_addresses {
            writeln!(text, "  addresses in {}: {count}", subnet_label(subnet, in_one_subscription))?;
        }
        writeln!(text, "  public IPs: {}\n  disks: {}, with {} GiB", totals.public_ips, totals.disks, totals.disk_gib)?;
    }
    write!(text, "\n{}", report.starter_policy)?;
    Ok(text)
}

/// Its own row, one for its facts, one for the next step, and one for each part.
fn rows_of(Advised { finding, next_step }: &Advised, in_one_group: bool) -> Vec<[String; 4]> {
    let row = |found: String, it: &Judged| {
        let place = if in_one_group { String::new() } else { format!(" in {}", it.resource.group()) };
        [found, it.resource.label() + &place, it.verdict.to_string(), format!("{} [{}]", it.sentence, it.reason)]
    };
    let note = |text: String| [String::new(), String::new(), String::new(), text];
    let found = format!("{}{}", finding.what, if finding.running { ", RUNNING" } else { "" });
    let age = finding.created.map_or("age unknown".into(), |created| format!("{} old", spoken(Utc::now() - created)));
    let tags: Vec<_> = finding.tags.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let tags = if tags.is_empty() { "no tags".into() } else { excerpt(&tags.join(", ")) };
    let facts: Vec<_> =
        [Some(age), finding.size.clone(), finding.address.clone(), Some(tags)].into_iter().flatten().collect();

    let mut rows = vec![row(found, &finding.judged), note(facts.join("; ")), note(format!("Next: {next_step}"))];
    rows.extend(finding.parts.iter().map(|part| row("  its part".into(), part)));
    rows
}

/// Networks and subnets in different groups often have the same names.
fn subnet_label(id: &str, in_one_subscription: bool) -> String {
    match id.split('/').collect::<Vec<_>>()[..] {
        [_, _, _, _, group, _, _, _, network, _, subnet] if in_one_subscription => {
            inert(&format!("{group}/{network}/{subnet}"))
        }
        _ => inert(id),
    }
}
