//! `summary`: what a running janitor has done in a period.

use anyhow::Result;
use serde::Serialize;

use super::{client::Client, ledger};
use crate::{
    cli::{
        money::{Bill, Prices},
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
    /// Add a month's list price of what went, from Azure's public price list
    #[arg(long)]
    prices: bool,
}

impl Summarize {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let client = Client::new(settings)?;
        let mut query = vec![("since", self.since)];
        query.extend(client.scope(self.scope).await?.map(|scope| ("scope", scope)));
        let mut summary: Summary = client.get("summary", &query).await?;
        while let Some(next) = summary.next.take() {
            summary.add(client.get("summary", &[&query[..], &[("next", next)]].concat()).await?);
        }
        let mut price = None;
        if self.prices {
            let entries = ledger::read_all(&client, &query).await?;
            price = Some(Prices::of(ledger::things(&entries), settings).await?.bill(ledger::things(&entries)));
        }
        out.show(&Priced { summary, price }, tell)?;
        Ok(Exit::Yes)
    }
}

#[derive(Serialize)]
struct Priced {
    #[serde(flatten)]
    summary: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<Bill>,
}

fn tell(Priced { summary, price }: &Priced) -> String {
    let Summary { went, would_go, holds, .. } = summary;
    let rows = went.iter().flat_map(|(kind, reasons)| {
        reasons.iter().map(|(reason, count)| [count.to_string(), kind.clone(), reason.clone()])
    });
    let mut lines = vec![if went.is_empty() {
        "Nothing was deleted.".into()
    } else {
        table(["DELETED", "KIND", "WHY"], rows) + "\n"
    }];
    if !went.is_empty() {
        lines.push(freed(summary));
    }
    lines.extend(price.map(|price| format!("At list prices: {price}")));
    if summary.machines_of_unknown_size > 0 {
        lines.push(format!("Machines whose vCPUs are unknown: {}", summary.machines_of_unknown_size));
    }
    if !would_go.is_empty() {
        let kinds: Vec<_> = would_go.iter().map(|(kind, count)| format!("{kind} {count}")).collect();
        lines.push(format!("Only report mode keeps: {}", kinds.join(", ")));
    }
    let classes: Vec<_> = holds.iter().map(|(class, count)| format!("{class} {count}")).collect();
    lines.push(format!(
        "Holds begun: {} (in all scopes; this history goes back 14 days)",
        if holds.is_empty() { "none".into() } else { classes.join(", ") }
    ));
    lines.join("\n")
}

pub fn freed(Summary { vcpus, private_addresses, public_ips, gib, .. }: &Summary) -> String {
    let counted = |count: &u64, one, several| format!("{count} {}", if *count == 1 { one } else { several });
    format!(
        "Freed: {}, {}, {}, {gib} GiB",
        counted(vcpus, "vCPU", "vCPUs"),
        counted(private_addresses, "private address", "private addresses"),
        counted(public_ips, "public IP", "public IPs"),
    )
}
