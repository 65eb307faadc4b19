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
#[command(after_help = "Examples:\n  vm-janitor backoffs --json\n  vm-janitor backoffs clear '<key>'")]
pub struct Held {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// End a backoff now, and tell every consumer
    Clear {
        /// As `vm-janitor backoffs` shows it. Quote it, since it has `|` in it.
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
        out.show(&client.get::<Backoffs>("backoffs", &[]).await?, |held| with_keys(&held.backoffs))?;
        Ok(Exit::Yes)
    }
}

fn with_keys(backoffs: &[Backoff]) -> String {
    if backoffs.is_empty() {
        return "Nothing is held.".into();
    }
    let keys: Vec<_> = backoffs.iter().map(|backoff| format!(" '{}'", inert(&backoff.key))).collect();
    format!("{}\n\nTheir keys, for `vm-janitor backoffs clear`\n{}", listed(backoffs), keys.join("\n"))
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
