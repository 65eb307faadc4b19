//! `summary`: what a running janitor has done in a period.

use anyhow::Result;

use super::client::Client;
use crate::{
    cli::{
        output::{Exit, Output, table},
        setup::settings::Settings,
    },
    rules::review::Summary,
};

/// Total what went, what that freed, and the holds. The ledger is kept for 400 days.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vm-janitor summary\n  vm-janitor summary --since 24h --scope <id of a group> --json"
)]
pub struct Summarize {
    /// 6h, 7d, 2026-01-15
    #[arg(long, default_value = "7d", value_name = "WHEN")]
    since: String,
    /// Only this subscription or resource group
    #[arg(long, value_name = "ID")]
    scope: Option<String>,
}

impl Summarize {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let client = Client::new(settings)?;
        let mut query = vec![("since", self.since)];
        query.extend(self.scope.map(|scope| ("scope", scope)));
        let mut summary: Summary = client.get("summary", &query).await?;
        while let Some(next) = summary.next.take() {
            summary.add(client.get("summary", &[&query[..], &[("next", next)]].concat()).await?);
        }
        out.show(&summary, tell)?;
        Ok(Exit::Yes)
    }
}

fn tell(summary: &Summary) -> String {
    let Summary { went, would_go, vcpus, private_addresses, public_ips, gib, holds, .. } = summary;
    let rows = went.iter().flat_map(|(kind, reasons)| {
        reasons.iter().map(|(reason, count)| [count.to_string(), kind.clone(), reason.clone()])
    });
    let mut lines =
        vec![if went.is_empty() { "Nothing went.".into() } else { table(["WENT", "KIND", "WHY"], rows) + "\n" }];
    if !went.is_empty() {
        let counted = |count: &u64, one, several| format!("{count} {}", if *count == 1 { one } else { several });
        lines.push(format!(
            "Freed: {}, {}, {}, {gib} GiB",
            counted(vcpus, "vCPU", "vCPUs"),
            counted(private_addresses, "private address", "private addresses"),
            counted(public_ips, "public IP", "public IPs"),
        ));
    }
    if summary.machines_of_unknown_size > 0 {
        lines.push(format!("Machines whose vCPUs are unknown: {}", summary.machines_of_unknown_size));
    }
    if !would_go.is_empty() {
        let kinds: Vec<_> = would_go.iter().map(|(kind, count)| format!("{kind} {count}")).collect();
        lines.push(format!("Only report mode keeps: {}", kinds.join(", ")));
    }
    let classes: Vec<_> = holds.iter().map(|(class, count)| format!("{class} {count}")).collect();
    lines.push(format!(
        "Holds, in every scope and for 14 days at most: {}",
        if holds.is_empty() { "none".into() } else { classes.join(", ") }
    ));
    lines.join("\n")
}
