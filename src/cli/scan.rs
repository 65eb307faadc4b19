//! `scan`: what is lying around in a scope, and a policy to start from.

use std::fmt::Write;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use strum::IntoEnumIterator;

use super::{
    Exit,
    assemble::{self, Purpose},
    output::{Output, inert, remark, table},
    settings::Settings,
};
use crate::{
    engine::{self, Finding, Judged},
    model::{id::ScopePath, policy::Scope, policy_file::Preset},
    rules::eligibility::guards::{is_aks_group, missing_owner_tag},
};

/// List failed machines, stuck deletes and unattached NICs with their verdicts, read-only; exit 1 if partial
#[derive(clap::Args)]
#[command(after_help = "Examples:
  az login && vm-janitor scan /subscriptions/<id>/resourceGroups/fleet
  vm-janitor scan --sandbox --write-policy sandbox.toml")]
pub struct Scan {
    /// The id of a subscription or a resource group; the sandbox needs none
    scope: Option<String>,
    /// Also save the starter policy as this new file
    #[arg(long, value_name = "FILE")]
    write_policy: Option<std::path::PathBuf>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    scope: ScopePath,
    partial: bool,
    #[serde(flatten)]
    scan: engine::Scan,
    starter_policy: String,
}

impl Scan {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let named = self
            .scope
            .or(settings.sandbox.then(sandbox::group))
            .context("name a subscription or resource group by its id, or use --sandbox")?;
        if let Some(file) = self.write_policy.as_ref().filter(|file| file.exists()) {
            bail!("{} exists, and is left as it is; delete it or name another file", file.display());
        }
        let scope: ScopePath =
            if named.contains('/') { named } else { format!("/subscriptions/{}", named.trim()) }.parse()?;
        let engine = assemble::janitor(settings, Purpose::Look).await?.engine;

        let bar = ProgressBar::no_length()
            .with_style(ProgressStyle::with_template("{spinner} reading {wide_bar} {pos}/{len}")?);
        bar.enable_steady_tick(std::time::Duration::from_millis(150));
        let progress = |done: usize, all: usize| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        };
        let scan = engine.scanner.scan(&scope, progress).await;
        bar.finish_and_clear();

        let scan = scan?;
        remark(&settings.policy_source());
        let report = Report {
            starter_policy: starter(&scope, &scan, settings.sandbox)?,
            partial: !scan.unread.is_empty(),
            scope,
            scan,
        };
        out.show(&report, |report| tell(report).unwrap_or_default())?;
        report.scan.unread.iter().for_each(|what| remark(&format!("This scan is partial. It could not read {what}")));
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

fn tell(Report { scan, starter_policy, scope, partial }: &Report) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    if scan.findings.is_empty() {
        let seen = if *partial { "what could be read of " } else { "" };
        writeln!(text, "No failed machine, stuck delete or unattached NIC in {seen}{scope}.")?;
    } else {
        let row = |found: String, it: &Judged| {
            let place = match scope.group() {
                Some(_) => it.resource.label(),
                None => format!("{} in {}", it.resource.label(), it.resource.group()),
            };
            [found, place, it.verdict.to_string(), format!("{} [{}]", it.sentence, it.reason)]
        };
        let rows = scan.findings.iter().flat_map(|finding| {
            let parts = finding.parts.iter().map(|part| row("  its part".into(), part));
            std::iter::once(row(finding.what.to_string(), &finding.judged)).chain(parts)
        });
        writeln!(text, "{}\n\nThey hold:", table(["FOUND", "RESOURCE", "VERDICT", "WHY"], rows))?;
        let totals = &scan.totals;
        totals.vcpus.iter().try_for_each(|(quota, count)| writeln!(text, "  vCPUs of {}: {count}", inert(quota)))?;
        for (subnet, count) in &totals.subnet_addresses {
            writeln!(
                text,
                "  addresses in {}: {count}",
                inert(subnet.split("/virtualNetworks/").last().unwrap_or_default())
            )?;
        }
        writeln!(text, "  public IPs: {}\n  disks: {}", totals.public_ips, totals.disks)?;
    }
    write!(text, "\n{starter_policy}")?;
    Ok(text)
}

fn starter(path: &ScopePath, scan: &engine::Scan, in_sandbox: bool) -> Result<String, std::fmt::Error> {
    let owns = |preset: &Preset| {
        let scope = preset.over(Scope::default());
        let has_its_tags = |tags| !scope.owner_tags.is_empty() && missing_owner_tag(tags, &scope).is_none();
        scan.findings.iter().filter(|finding| has_its_tags(&finding.tags)).count()
    };
    let mut text = format!(
        "# A starter policy. It deletes nothing until mode is \"delete\".\n[[scope]]\npath = \"{path}\"\nmode = \"report\"\n\
         trace_parts = true  # also what templates and other creators made for a failed VM\n"
    );
    let preset = Preset::iter().filter(|preset| owns(preset) > 0).max_by_key(owns);
    match preset {
        Some(preset) => writeln!(text, "preset = \"{preset}\"  # {} of the findings have its tags", owns(&preset))?,
        None => writeln!(text, "any_owner = true  # or narrow it: owner_tags = {{ team = \"ci\" }}")?,
    }
    let is_of_aks =
        |it: &Finding| is_aks_group(it.judged.resource.group()) || it.tags.matching("aks-managed-*").next().is_some();
    if preset != Some(Preset::Aks) && scan.findings.iter().any(is_of_aks) {
        text.push_str(
            "# AKS manages some of these. For its node pools, give the node group a scope with preset = \"aks\".\n",
        );
        text.push_str("# allow_aks_managed = true  # for the rest; AKS does not support changes from outside\n");
    }
    Ok(text + &if in_sandbox { sandbox::waits() } else { String::new() })
}

#[cfg(feature = "sandbox")]
mod sandbox {
    pub use crate::sandbox::stories::group;
    use crate::sandbox::stories::{QUICK_SCOPE, QUICK_TIMING};

    pub fn waits() -> String {
        format!(
            "# The sandbox is quick, so these waits are short. Leave them out for Azure.\n{QUICK_SCOPE}\n{QUICK_TIMING}sweep_every = \"10s\"\n"
        )
    }
}

#[cfg(not(feature = "sandbox"))]
mod sandbox {
    pub fn group() -> String {
        String::new()
    }

    pub fn waits() -> String {
        String::new()
    }
}
