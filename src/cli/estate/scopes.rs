//! Where `scan`, `backtest` and `clean` look.

use anyhow::{Context, Result, ensure};

use crate::{
    azure::Arm,
    cli::{
        names,
        output::{advance, progress_bar},
        setup::settings::Settings,
    },
    engine::{Engine, Scan},
    model::{
        azure::{ResourceId, ScopePath},
        policy::Policy,
    },
};

const HOW_TO_NAME: &str = "a group is given by its id, which `az group show --name <group> --query id` prints";

#[derive(clap::Args)]
pub struct Scopes {
    /// Subscriptions or resource groups: ids, addresses in the portal, or subscriptions' names [default: the policy's scopes]
    #[arg(value_name = "SCOPE")]
    named: Vec<String>,
}

impl Scopes {
    /// Never empty, and none lies in another.
    pub async fn paths(&self, settings: &Settings, policy: &Policy, arm: &Arm) -> Result<Vec<ScopePath>> {
        let mut paths: Vec<ScopePath> = Vec::new();
        for named in &self.named {
            let path: ScopePath = names::scope(named, arm).await.context(HOW_TO_NAME)?.parse().context(HOW_TO_NAME)?;
            if !paths.iter().any(|earlier| earlier.covers(&path)) {
                paths.retain(|earlier| !path.covers(earlier));
                paths.push(path);
            }
        }
        #[cfg(feature = "sandbox")]
        if paths.is_empty() && settings.sandbox {
            crate::cli::output::remark("Looking at the sandbox's group fleet. For every group, add the word Sandbox.");
            paths.push(crate::sandbox::stories::group().parse()?);
        }
        if paths.is_empty() && !settings.sandbox {
            paths.extend(policy.outermost_paths().into_iter().cloned());
        }
        ensure!(!paths.is_empty(), "name a subscription or resource group by its id, give a policy, or use --sandbox");
        ensure_they_exist(&paths, arm).await?;
        Ok(paths)
    }

    /// The policy's own scopes can be patterns, and have ignored groups in them.
    pub fn include(&self, id: &ResourceId, policy: &Policy) -> bool {
        !self.named.is_empty() || policy.scope(id).is_some()
    }

    pub async fn scan(&self, paths: &[ScopePath], engine: &Engine) -> Result<Scan> {
        let bar = progress_bar("reading")?;
        let is_wanted = |id: &ResourceId| self.include(id, &engine.policy);
        Ok(engine.scanner.scan(paths, is_wanted, |done, all| advance(&bar, done, all)).await?)
    }
}

/// A misspelt group has no failures, which would pass for a clean bill. One that cannot be read shows as unread later.
async fn ensure_they_exist(paths: &[ScopePath], arm: &Arm) -> Result<()> {
    for path in paths {
        ensure!(arm.is_missing(path).await != Ok(true), "{path} does not exist; {HOW_TO_NAME}");
    }
    Ok(())
}
