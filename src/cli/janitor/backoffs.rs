//! `backoffs`: what is held now, and ending a hold by hand.

use anyhow::Result;
use chrono::Utc;
use reqwest::Method;
use serde_json::json;

use super::client::Client;
use crate::{
    cli::{
        output::{Exit, Output, inert, table},
        setup::settings::Settings,
    },
    http::views::Backoffs,
    model::{signal::Backoff, time::spoken},
};

/// List the backoffs in force, or end one
#[derive(clap::Args)]
#[command(
    alias = "holds",
    after_help = "Examples:\n  vm-janitor backoffs --json\n  vm-janitor backoffs clear 3fa94c1e"
)]
pub struct Held {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// End a backoff now, and tell every consumer
    Clear {
        /// Its id, as `vm-janitor backoffs` shows it, or its whole key in quotes
        #[arg(value_name = "ID")]
        key: String,
    },
}

impl Held {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let client = Client::new(settings)?;
        if let Some(Action::Clear { key }) = self.action {
            let request = client.request(Method::POST, "backoffs/clear").json(&json!({ "key": key }));
            out.show(&client.send::<Backoffs>(request).await?, |_| format!("Cleared {}.", inert(&key)))?;
            return Ok(Exit::Yes);
        }
        out.show(&client.get::<Backoffs>("backoffs", &[]).await?, |held| {
            if held.backoffs.is_empty() { "Nothing is held.".into() } else { listed(&held.backoffs) }
        })?;
        Ok(Exit::Yes)
    }
}

pub fn listed(backoffs: &[Backoff]) -> String {
    let row = |it: &Backoff| {
        let person = if it.needs_person { "; waiting will not help" } else { "" };
        let figures = it.figures().map(|figures| format!(" ({figures})")).unwrap_or_default();
        let has_more = it.applies_to.size.is_some() && it.sizes.as_ref().is_some_and(|sizes| sizes.len() > 1);
        let larger = if has_more { ", and larger sizes" } else { "" };
        [
            it.short_id(),
            it.class.to_string(),
            it.code.clone(),
            spoken(it.until - Utc::now()),
            format!("{}{larger}{figures}; {}{person}", it.applies_to.label(), it.applies_to.whereabouts()),
        ]
    };
    table(["ID", "CLASS", "CODE", "LEFT", "HOLDS"], backoffs.iter().map(row))
}
