//! `check`: `/api/check` for shell scripts.

use anyhow::Result;

use super::{backoffs, client::Client};
use crate::{
    cli::{
        output::{Exit, Output, inert, remark},
        setup::settings::Settings,
    },
    rules::signals::question::Answer,
};

/// Ask whether a request is held; exit 0 for go, 1 for hold, 2 for an error
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vm-janitor check --subscription <id> --location eastus --size Standard_D8s_v5 --zone 2 && az vm create ...
  vm-janitor check --pool <scale set id>")]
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
    /// A scale set's id, which is a whole question by itself, or a resource group's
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
        let reserved = reserved.then(|| "true".into());
        let names = ["subscription", "location", "size", "zone", "priority", "pool", "subnet", "reserved"];
        let given = names.into_iter().zip([subscription, location, size, zone, priority, pool, subnet, reserved]);
        let query: Vec<_> = given.filter_map(|(name, value)| Some((name, value?))).collect();
        let answer: Answer = Client::new(settings)?.get("check", &query).await?;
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
