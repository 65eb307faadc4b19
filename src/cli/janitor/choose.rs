//! `choose`: `/api/choose` for shell scripts.

use std::io::Read;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};

use super::client::Client;
use crate::{
    cli::{
        output::{Exit, Output, inert, remark, table},
        setup::settings::Settings,
    },
    http::views::Choices,
    model::text::decode_text,
    rules::signals::advice::Choice,
};

/// Pick the first candidate that is not held, is offered and has quota; exit 1 if there is none
#[derive(clap::Args)]
#[command(after_help = r#"A candidate has the fields of `check`, and "count". Example:
  echo '[{"subscription": "<id>", "location": "eastus", "size": "D8s_v5", "zone": "2", "count": 4}]' | vm-janitor choose"#)]
pub struct Choose {
    /// JSON: a list of candidates in the order of preference, or {"candidates": [...]}
    #[arg(default_value = "-")]
    file: String,
}

impl Choose {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let client = Client::new(settings)?;
        let (name, bytes) = match self.file.as_str() {
            "-" => ("standard input", std::io::stdin().lock().bytes().collect()),
            file => (file, std::fs::read(file)),
        };
        let bytes: Vec<u8> = bytes.with_context(|| format!("cannot read {name}"))?;
        let given: Value = serde_json::from_str(&decode_text(&bytes)).with_context(|| format!("{name} is not JSON"))?;
        let body = if given.is_array() { json!({ "candidates": given }) } else { given };
        let choices: Choices = client.send(client.request(Method::POST, "choose").json(&body)).await?;
        out.show(&choices, |choices| tell(choices, &body["candidates"]))?;
        for (index, choice) in choices.candidates.iter().enumerate().filter(|_| !out.json) {
            choice
                .warnings
                .iter()
                .for_each(|warning| remark(&format!("warning: candidate {index}: {}", inert(warning))));
        }
        Ok(choices.best.is_some().into())
    }
}

fn tell(choices: &Choices, asked: &Value) -> String {
    let row = |(index, choice): (usize, &Choice)| {
        let fields = ["pool", "location", "size", "zone", "priority"].iter().filter_map(|name| asked[index].get(name));
        let words = fields.map(|value| value.as_str().map_or(value.to_string(), str::to_owned));
        [
            index.to_string(),
            words.map(|word| word.rsplit('/').next().unwrap_or_default().to_owned()).collect::<Vec<_>>().join(" "),
            choice.reason.map_or("go".into(), |reason| reason.to_string()),
            choice.room.map_or(String::new(), |room| room.to_string()),
            choice.until.map_or(String::new(), |until| until.format("%FT%TZ").to_string()),
        ]
    };
    let rows =
        table(["#", "CANDIDATE", "ANSWER", "ROOM", "HELD UNTIL"], choices.candidates.iter().enumerate().map(row));
    format!("{rows}\n\nBest: {}", choices.best.map_or("none".into(), |index| index.to_string()))
}
