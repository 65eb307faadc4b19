//! The `sandbox` command, and the welcome of `serve --sandbox`.

use std::{collections::BTreeMap, fmt::Write, net::SocketAddr};

use anyhow::{Context, Result, anyhow, ensure};
use chrono::Utc;

use super::clients::Addresses;
use crate::{
    azure::wire::http_client,
    cli::{
        janitor::client::{ADDRESS_FILE, reachable},
        output::{Exit, Output, inert, print},
        setup::{
            settings::{Settings, own_keys},
            stop::stop_on_signal,
        },
    },
    sandbox::{Sandbox, Shortage, stories},
};

/// Point real clients at the subscription of `serve --sandbox`, and give it a bad day
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vm-janitor serve --sandbox --https-port 7443
  eval \"$(vm-janitor sandbox env)\"
  vm-janitor sandbox sell-out --size D4s_v5 --zone 1")]
pub struct SandboxCommand {
    #[command(subcommand)]
    action: Option<Action>,
    /// With no command: serve an empty subscription here, for tests, and print the settings of a janitor for it
    #[arg(default_value = "127.0.0.1:0")]
    address: SocketAddr,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the settings for Microsoft's SDKs, az and Terraform, as shell commands
    Env,
    /// Have a size, a zone, or a size in one zone run out of capacity
    #[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
    SellOut {
        /// Such as D4s_v5 [default: every size]
        #[arg(long, group = "what")]
        size: Option<String>,
        /// 1, 2 or 3 [default: every zone]
        #[arg(long, group = "what")]
        zone: Option<String>,
    },
    /// Leave no room in a quota
    FillQuota {
        /// A size such as D4s_v5, for its family's quota; or cores, or lowPriorityCores
        quota: String,
    },
    /// End every stock-out, and make room in every quota. The janitor's holds run their course.
    Restore,
}

impl SandboxCommand {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        match self.action {
            None => serve_alone(self.address).await?,
            Some(Action::Env) => show_settings(settings, out)?,
            Some(Action::SellOut { size, zone }) => {
                bring_about(Shortage::SoldOut { size, zone }, settings, out).await?
            }
            Some(Action::FillQuota { quota }) => bring_about(Shortage::FullQuota(quota), settings, out).await?,
            Some(Action::Restore) => bring_about(Shortage::None, settings, out).await?,
        }
        Ok(Exit::Yes)
    }
}

async fn serve_alone(address: SocketAddr) -> Result<()> {
    ensure!(address.ip().is_loopback(), "the sandbox listens only on loopback");
    let stop = stop_on_signal()?;
    let address = Sandbox::empty(address).await.with_context(|| format!("cannot listen on {address}"))?.address;
    print(&format!(
        "JANITOR_ARM_ENDPOINT=http://{address}\nIDENTITY_ENDPOINT=http://{address}/token\nIDENTITY_HEADER=sandbox"
    ))?;
    stop.cancelled().await;
    Ok(())
}

fn show_settings(settings: &Settings, out: Output) -> Result<()> {
    let folder = settings.sandbox_folder()?;
    let by_client = Addresses::read(&folder)?.settings(&folder)?;
    let export = |(name, value): &(&str, String)| format!("\nexport {name}='{}'", value.replace('\'', r"'\''"));
    let sections =
        by_client.iter().map(|(client, all)| format!("# {client}{}", all.iter().map(export).collect::<String>()));
    let script = sections.collect::<Vec<_>>().join("\n\n");
    out.show(&by_client.into_iter().flat_map(|(_, all)| all).collect::<BTreeMap<_, _>>(), |_| script.clone())
}

async fn bring_about(shortage: Shortage, settings: &Settings, out: Output) -> Result<()> {
    let url = format!("http://{}/sandbox/shortage", Addresses::read(&settings.sandbox_folder()?)?.plain).parse()?;
    let reply = http_client(&url)?.post(url).json(&shortage).send().await;
    let reply =
        reply.map_err(|_| anyhow!("the sandbox does not answer; start it with `vm-janitor serve --sandbox`"))?;
    let said = reply.json::<Result<String, String>>().await?.map_err(|why| anyhow!(inert(&why)))?;
    out.show(&said, String::clone)
}

/// Notes the addresses for other commands, and prints what to try.
pub async fn welcome(
    sandbox: &Sandbox,
    https_port: Option<u16>,
    address: SocketAddr,
    settings: &Settings,
) -> Result<()> {
    let (address, folder) = (reachable(address), settings.sandbox_folder()?);
    std::fs::write(folder.join(ADDRESS_FILE), address.to_string())?;
    Addresses::open(sandbox, https_port, address, &folder).await?;
    if https_port.is_some() {
        return print(&format!(
            "# This janitor watches a simulated subscription. Point a client at it from another terminal:\n\
             eval \"$(vm-janitor sandbox env)\"\n# Then see http://{address}/api/status"
        ));
    }
    let keyed = !own_keys()?.is_empty();
    let curl = if keyed { "curl -sS -H \"x-functions-key: $JANITOR_API_KEY\"" } else { "curl -sS" };
    let mut text = String::from("# This janitor watches a simulated subscription. Try these in another terminal.\n");
    for (story, event) in stories::events(Utc::now()) {
        write!(text, "\n# {story}:\n{curl} http://{address}/api/events -d '{}'\n", event.to_json())?;
    }
    write!(text, "\n# What came of it (or open http://{address}/api/status):\n")?;
    write!(text, "{curl} http://{address}/api/cases\n{curl} http://{address}/api/backoffs")?;
    print(&text)
}
