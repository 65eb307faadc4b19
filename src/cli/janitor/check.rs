//! `check`: `/api/check` for shell scripts.

use anyhow::Result;

use super::{backoffs, client::Client};
use crate::{
    cli::{
        names,
        output::{Exit, Output, inert, remark},
        setup::settings::Settings,
    },
    model::pool::PoolId,
    rules::signals::question::Answer,
};

/// Ask whether a request is held; exit 0 for go, 1 for hold, 2 for an error
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vm-janitor check --subscription <id> --location eastus --size Standard_D8s_v5 --zone 2 && az vm create ...
  vm-janitor check --pool general")]
pub struct Check {
    #[arg(long, value_name = "ID", required_unless_present = "pool")]
    subscription: Option<String>,
    #[arg(long)]
    location: Option<String>,
    #[arg(long)]
    size: Option<String>,
    #[arg(long)]
    zone: Option<String>,
    /// regular or spot [default: regular]
    #[arg(long)]
    priority: Option<String>,
    /// A scale set or AKS node pool, which is a whole question by itself, or a resource group: its name or id
    #[arg(long, value_name = "ID")]
    pool: Option<String>,
    #[arg(long, value_name = "ID")]
    subnet: Option<String>,
    /// It draws on a capacity reservation or a dedicated host
    #[arg(long)]
    reserved: bool,
}

impl Check {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let Self { subscription, location, size, zone, priority, pool, subnet, reserved } = self;
        let client = Client::new(settings)?;
        let subscription =
            client.scope(subscription).await?.map(|id| id.split('/').nth(2).unwrap_or_default().to_owned());
        let pool = match pool {
            Some(pool) => Some(pool_named(&pool, subscription.as_deref(), &client).await?),
            None => None,
        };
        let subscription = subscription.or(pool.as_ref().and_then(|pool| pool.split('/').nth(2)).map(str::to_owned));
        let reserved = reserved.then(|| "true".into());
        let names = ["subscription", "location", "size", "zone", "priority", "pool", "subnet", "reserved"];
        let given = names.into_iter().zip([subscription, location, size, zone, priority, pool, subnet, reserved]);
        let query: Vec<_> = given.filter_map(|(name, value)| Some((name, value?))).collect();
        let answer: Answer = client.get("check", &query).await?;
        out.show(&answer, |answer| match answer.until {
            Some(until) => {
                format!("hold until {}\n{}", until.format("%Y-%m-%dT%H:%M:%SZ"), backoffs::listed(&answer.backoffs))
            }
            None => "go".into(),
        })?;
        answer.warnings.iter().filter(|_| !out.json).for_each(|it| remark(&format!("warning: {}", inert(it))));
        Ok(answer.go.into())
    }
}

async fn pool_named(text: &str, subscription: Option<&str>, client: &Client) -> Result<String> {
    if let Some(id) = names::id_of(text) {
        return Ok(id);
    }
    let is_wanted = |pool: PoolId| subscription.is_none_or(|it| it.eq_ignore_ascii_case(pool.group().subscription()));
    let mut ids = client.ids_named("resource", text).await?;
    ids.retain(|id| id.parse().is_ok_and(is_wanted));
    names::only(text, "pool", ids)
}
