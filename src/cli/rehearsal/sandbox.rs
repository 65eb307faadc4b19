//! The `sandbox` command, which serves the simulated subscription on its own, and the welcome of `serve --sandbox`.

use std::{fmt::Write, net::SocketAddr, path::Path};

use anyhow::{Context, Result, ensure};
use chrono::Utc;

use crate::{
    cli::{
        janitor::client::{ADDRESS_FILE, reachable},
        output::{Exit, print},
        setup::stop::stop_on_signal,
    },
    sandbox::{Sandbox, stories},
};

/// Serve an empty simulated subscription on its own, for tests and benchmarks
#[derive(clap::Args)]
#[command(
    after_help = "It prints the settings that point a janitor at it.\n\nExample:\n  vm-janitor sandbox 127.0.0.1:7080"
)]
pub struct Alone {
    #[arg(default_value = "127.0.0.1:0")]
    address: SocketAddr,
}

impl Alone {
    pub async fn run(self) -> Result<Exit> {
        ensure!(self.address.ip().is_loopback(), "the sandbox listens only on loopback");
        let stop = stop_on_signal()?;
        let address =
            Sandbox::empty(self.address).await.with_context(|| format!("cannot listen on {}", self.address))?.address;
        print(&format!(
            "JANITOR_ARM_ENDPOINT=http://{address}\nIDENTITY_ENDPOINT=http://{address}/token\nIDENTITY_HEADER=sandbox"
        ))?;
        stop.cancelled().await;
        Ok(Exit::Yes)
    }
}

/// Notes the address for other commands, and prints what to try.
pub fn welcome(folder: &Path, address: SocketAddr, keyed: bool) -> Result<()> {
    let address = reachable(address);
    std::fs::write(folder.join(ADDRESS_FILE), address.to_string())?;
    let curl = if keyed { "curl -sS -H \"x-functions-key: $JANITOR_API_KEY\"" } else { "curl -sS" };
    let mut text = String::from("# This janitor watches a simulated subscription. Try these in another terminal.\n");
    for (story, event) in stories::events(Utc::now()) {
        write!(text, "\n# {story}:\n{curl} http://{address}/api/events -d '{}'\n", event.to_json())?;
    }
    write!(text, "\n# What came of it (or open http://{address}/api/status):\n")?;
    write!(text, "{curl} http://{address}/api/cases\n{curl} http://{address}/api/backoffs")?;
    print(&text)
}
