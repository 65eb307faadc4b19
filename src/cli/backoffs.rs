//! `backoffs`: what is held now.

use anyhow::Result;
use chrono::Utc;

use super::{
    Exit,
    client::Client,
    output::{Output, table},
    settings::Settings,
};
use crate::{
    http::views::Backoffs,
    model::{signal::Backoff, spoken},
};

pub async fn run(settings: &Settings, out: Output) -> Result<Exit> {
    let held: Backoffs = Client::new(settings)?.get("backoffs", &[]).await?;
    out.show(&held, |held| if held.backoffs.is_empty() { "Nothing is held.".into() } else { listed(&held.backoffs) })?;
    Ok(Exit::Yes)
}

pub fn listed(backoffs: &[Backoff]) -> String {
    let row = |it: &Backoff| {
        let person = if it.needs_person { "; waiting will not help" } else { "" };
        [
            it.class.to_string(),
            it.code.clone(),
            spoken(it.until - Utc::now()),
            format!("{}{person}", it.applies_to.label()),
        ]
    };
    table(["CLASS", "CODE", "LEFT", "HOLDS"], backoffs.iter().map(row))
}
