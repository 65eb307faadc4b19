//! `pause` and `resume`.

use anyhow::{Result, ensure};
use reqwest::Method;

use super::client::Client;
use crate::{
    cli::{
        output::{Exit, Output, inert, remark},
        setup::settings::Settings,
    },
    http::views::{PauseBody, Paused},
    model::{azure::ScopePath, policy::resume_command},
};

/// Stop deleting, on every instance; signals go on
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vm-janitor pause
  vm-janitor pause --scope /subscriptions/<id>/resourceGroups/fleet --why \"support is looking at vm-7\"")]
pub struct Pause {
    /// Only in this subscription or resource group
    #[arg(long, value_name = "ID")]
    scope: Option<String>,
    /// The reason, shown wherever the pause is
    #[arg(long, value_name = "TEXT")]
    why: Option<String>,
}

/// Lift every pause, and wake what waited
#[derive(clap::Args)]
pub struct Resume {
    /// Only the pauses of this subscription or resource group
    #[arg(long, value_name = "ID")]
    scope: Option<String>,
}

impl Pause {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let client = Client::new(settings)?;
        let scope = scope_named(self.scope, &client).await?;
        let now = post(&client, "pause", PauseBody { scope: scope.clone(), why: self.why }).await?;
        ensure!(now.paused, "someone resumed {} at once", client.place());
        let done = format!(
            "Paused {}. Signals go on, and deleting waits for `{}`.",
            client.place(),
            resume_command(scope.as_ref())
        );
        out.show(&now, |now| with_pauses(done, now))?;
        now.warning.iter().for_each(|warning| remark(&inert(warning)));
        Ok(Exit::Yes)
    }
}

impl Resume {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let client = Client::new(settings)?;
        let now =
            post(&client, "resume", PauseBody { scope: scope_named(self.scope, &client).await?, why: None }).await?;
        let but = if now.paused { " Other pauses remain." } else { "" };
        out.show(&now, |now| with_pauses(format!("Resumed {}.{but}", client.place()), now))?;
        Ok(Exit::Yes)
    }
}

async fn scope_named(text: Option<String>, client: &Client) -> Result<Option<ScopePath>> {
    Ok(client.scope(text).await?.map(|id| id.parse()).transpose()?)
}

async fn post(client: &Client, route: &str, body: PauseBody) -> Result<Paused> {
    client.send(client.request(Method::POST, route).json(&body)).await
}

fn with_pauses(first_line: String, now: &Paused) -> String {
    now.pauses.iter().fold(first_line, |text, pause| format!("{text}\n{}", inert(&pause.to_string())))
}
