//! `ledger`: each resource that the janitor has removed.

use anyhow::Result;
use serde::Serialize;

use super::client::Client;
use crate::{
    cli::{
        money::{Bill, Prices},
        output::{Exit, Output, print, table},
        setup::settings::Settings,
    },
    engine::LedgerPage,
    model::{
        azure::Kind,
        case::{Footprint, Removal},
        text::inert,
    },
};

/// List each resource that `serve` or `clean` removed, newest first. Entries are kept for 400 days.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vm-janitor ledger --since 24h\n  vm-janitor ledger --since 2026-01-01 --csv > ledger.csv"
)]
pub struct ListLedger {
    /// 6h, 7d, 2026-01-15
    #[arg(long, default_value = "7d", value_name = "WHEN")]
    since: String,
    /// Only this subscription or resource group
    #[arg(long, value_name = "ID")]
    scope: Option<String>,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Add a month's list price, from Azure's public price list
    #[arg(long)]
    prices: bool,
}

impl ListLedger {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let client = Client::new(settings)?;
        let mut query = vec![("since", self.since)];
        query.extend(client.scope(self.scope).await?.map(|scope| ("scope", scope)));
        let entries = read_all(&client, &query).await?;
        let prices = if self.prices { Some(Prices::of(things(&entries), settings).await?) } else { None };
        let bill = |entries: &[Removal]| prices.as_ref().map(|prices| prices.bill(things(entries)));
        let priced = |it: &Removal| Entry { price: bill(std::slice::from_ref(it)), removal: it.clone() };
        let ledger = Listing { price: bill(&entries), entries: entries.iter().map(priced).collect(), next: None };
        match self.csv {
            true => print(&as_csv(&ledger)?)?,
            false => out.show(&ledger, tell)?,
        }
        Ok(Exit::Yes)
    }
}

pub async fn read_all(client: &Client, query: &[(&str, String)]) -> Result<Vec<Removal>> {
    let mut ledger: LedgerPage = client.get("ledger", query).await?;
    while let Some(next) = ledger.next.take() {
        let page: LedgerPage = client.get("ledger", &[query, &[("next", next)]].concat()).await?;
        ledger.entries.extend(page.entries);
        ledger.next = page.next;
    }
    Ok(ledger.entries)
}

pub fn things(entries: &[Removal]) -> impl Iterator<Item = (Kind, Footprint)> {
    entries.iter().map(|entry| (entry.resource.kind(), entry.footprint()))
}

#[derive(Serialize)]
struct Listing {
    entries: Vec<Entry>,
    next: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<Bill>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    removal: Removal,
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<Bill>,
}

fn tell(Listing { entries, price, .. }: &Listing) -> String {
    if entries.is_empty() {
        return "Nothing went.".into();
    }
    let row = |Entry { removal: it, price }: &Entry| {
        let price = price
            .filter(|price| price.usd_per_month != Some(0.0))
            .map(|price| format!("; {price}"))
            .unwrap_or_default();
        let why = format!("{}{}{price}", it.reason, if it.confirmed { "" } else { " (unconfirmed)" });
        let size = it.size.clone().unwrap_or(it.addresses.join(", "));
        [
            it.at.format("%F %T").to_string(),
            it.resource.group().to_owned(),
            it.resource.label(),
            size,
            it.by.to_string(),
            why,
        ]
    };
    table(["UTC", "GROUP", "RESOURCE", "SIZE", "BY", "WHY"], entries.iter().map(row))
        + &price.map(|price| format!("\n\nAt list prices: {price}")).unwrap_or_default()
}

fn as_csv(ledger: &Listing) -> Result<String> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let header = ["at", "resource", "kind", "reason", "by", "confirmed", "size", "location", "addresses", "tags"];
    csv.write_record(header.into_iter().chain(ledger.price.map(|_| "usd_per_month")))?;
    for Entry { removal: it, price } in &ledger.entries {
        let price = price.map(|price| price.usd_per_month.map_or("unknown".into(), |dollars| format!("{dollars:.2}")));
        let cells = [
            it.at.format("%FT%TZ").to_string(),
            it.resource.to_string(),
            it.resource.kind().noun().to_owned(),
            it.reason.to_string(),
            it.by.to_string(),
            it.confirmed.to_string(),
            it.size.clone().unwrap_or_default(),
            it.location.clone().unwrap_or_default(),
            it.addresses.join(" "),
            serde_json::to_string(&it.tags)?,
        ];
        csv.write_record(cells.iter().map(|cell| as_text(cell)).chain(price))?;
    }
    Ok(String::from_utf8(csv.into_inner()?)?)
}

/// A spreadsheet takes a cell for a formula by its first character, unless that is an apostrophe. Where it splits
/// at semicolons, each of those begins a cell too.
fn as_text(cell: &str) -> String {
    let cell = inert(cell);
    let quoted = |piece: &str| {
        format!(
            "{}{piece}",
            if piece.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) { "'" } else { "" }
        )
    };
    cell.split(';').map(quoted).collect::<Vec<_>>().join(";")
}

#[test]
fn no_cell_begins_a_formula() {
    let cells = ["=1+1", " @SUM(A1)", "\t-2", "a;=b", "plain"].map(as_text);
    assert_eq!(cells, ["'=1+1", "' @SUM(A1)", "' -2", "a;'=b", "plain"]);
}
