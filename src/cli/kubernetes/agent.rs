//! `agent`: the consumer that runs in a Kubernetes cluster.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;

use crate::{
    agent::{self, Cluster, Janitor, Options},
    cli::{
        janitor::client::Client,
        output::{Exit, Output},
        setup::{
            settings::{Settings, variable},
            stop::stop_on_signal,
        },
    },
    http::views::{Pool, Pools, RosterBody},
    model::azure::{ScopePath, typed::id_in},
};

/// Enough for a Functions app's cold start, and short of the Lease's default duration.
const PATIENCE: Duration = Duration::from_secs(20);

/// Make cluster-autoscaler try held pools last, and send the rosters
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vm-janitor agent --dry-run    with your kubeconfig, JANITOR_URL and JANITOR_API_KEY
  vm-janitor agent --restore    once the agent is stopped

It changes the ConfigMap cluster-autoscaler-priority-expander, and only with the label vm-janitor/manage=true.")]
pub struct Agent {
    #[command(flatten)]
    place: Place,
    /// Log what would be done; write nothing, and send no roster
    #[arg(long)]
    dry_run: bool,
    /// Put the base priorities back, and exit; needs no janitor
    #[arg(long)]
    restore: bool,
    /// How often to ask the janitor, from 100ms to 1m
    #[arg(long, default_value = "5s", value_name = "DURATION", value_parser = interval)]
    interval: Duration,
    /// Send no rosters
    #[arg(long)]
    no_rosters: bool,
    /// The name or id of a scale set of this cluster's that is Flexible or scales from zero; can be repeated
    #[arg(long = "own-pool", value_name = "SET", conflicts_with = "no_rosters")]
    own_pools: Vec<String>,
    /// Where /healthz and /readyz are served
    #[arg(long, default_value = "127.0.0.1:7072", value_name = "ADDRESS")]
    health_listen: SocketAddr,
}

/// Where a cluster's autoscaler and its pools are.
#[derive(clap::Args)]
pub struct Place {
    /// cluster-autoscaler's namespace
    #[arg(long, default_value = "kube-system", value_parser = namespace)]
    pub namespace: String,
    /// /subscriptions/<id>/resourceGroups/<name> of the cluster's scale sets; can be repeated [default: its nodes']
    #[arg(long = "resource-group", value_name = "ID", value_parser = group)]
    pub groups: Vec<ScopePath>,
}

fn interval(text: &str) -> Result<Duration> {
    let interval = humantime::parse_duration(text)?;
    ensure!((Duration::from_millis(100)..=Duration::from_secs(60)).contains(&interval), "it must be from 100ms to 1m");
    Ok(interval)
}

fn namespace(text: &str) -> Result<String> {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    ensure!(!text.is_empty() && text.bytes().all(allowed), "it must be lower-case letters, digits and hyphens");
    Ok(text.to_owned())
}

fn group(text: &str) -> Result<ScopePath> {
    let path = id_in(text).parse::<ScopePath>().ok().filter(|path| path.group().is_some());
    path.context("it must be like /subscriptions/<id>/resourceGroups/<name>")
}

impl Agent {
    pub fn is_service(&self) -> bool {
        !self.restore
    }

    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let Self { place: Place { namespace, groups }, dry_run, interval, own_pools, health_listen, .. } = self;
        let cluster = Cluster::connect(&namespace).await?;
        if self.restore {
            let changes = agent::restore(&cluster, dry_run).await?;
            let sentence = match (changes, dry_run) {
                (false, _) => "The base priorities are in force already.",
                (true, true) => "The base priorities would be restored.",
                (true, false) => "The base priorities are restored. An agent that still runs will demote again.",
            };
            out.show(&json!({ "demoted": changes, "restored": changes && !dry_run }), |_| sentence.into())?;
            return Ok(Exit::Yes);
        }
        let (janitor, stop) = (Client::new(settings)?, stop_on_signal()?);
        let health = TcpListener::bind(health_listen).await;
        let health = health.with_context(|| format!("cannot listen on {health_listen} (--health-listen)"))?;
        let identity = format!("{}_{}", variable("HOSTNAME").unwrap_or("agent".into()), uuid::Uuid::new_v4());
        let (address, version) = (health.local_addr()?, env!("CARGO_PKG_VERSION"));
        tracing::info!(%address, janitor = janitor.place(), namespace, identity, dry_run, "vm-janitor {version} agent started");
        let options = Options { interval, groups, rosters: !self.no_rosters, own_pools, dry_run };
        agent::Agent::new(cluster, Box::new(janitor), options).run(identity, health, stop).await;
        tracing::info!("stopped");
        Ok(Exit::Yes)
    }
}

#[derive(Deserialize)]
struct RosterReceipt {
    #[serde(rename = "registered")]
    _count: usize,
}

#[async_trait]
impl Janitor for Client {
    async fn pools(&self, within: &ScopePath) -> Result<Vec<Pool>, String> {
        let request = self.request(Method::GET, "pools").query(&[("scope", within)]).timeout(PATIENCE);
        self.send(request).await.map(|Pools { pools, .. }| pools).map_err(|error| error.to_string())
    }

    async fn send_roster(&self, roster: RosterBody) -> Result<(), String> {
        let request = self.request(Method::PUT, "roster").json(&roster).timeout(PATIENCE);
        self.send::<RosterReceipt>(request).await.map(drop).map_err(|error| error.to_string())
    }
}
