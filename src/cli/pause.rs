//! `pause` and `resume`.

use anyhow::Result;
use reqwest::Method;

use super::{Exit, client::Client, output::Output, settings::Settings};
use crate::http::views::Paused;

pub async fn run(settings: &Settings, out: Output, pause: bool) -> Result<Exit> {
    let client = Client::new(settings)?;
    let now: Paused =
        client.send(client.request(Method::POST, if pause { "pause" } else { "resume" }).json(&())).await?;
    out.show(&now, |now| match now.paused {
        true => format!("Paused {}. Signals go on; nothing is deleted until `vm-janitor resume`.", client.place()),
        false => format!("Resumed {}.", client.place()),
    })?;
    Ok(Exit::Yes)
}
