//! `policy check`: the policy as the janitor would apply it.

pub mod starter;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;

use super::{
    output::{Exit, Output, remark},
    setup::settings::Settings,
};
use crate::{
    azure::actions::{Level, Role},
    model::{
        azure::{ResourceId, ScopePath},
        policy::{Extent, HoldOverride, Scope, Timing},
        signal::Class,
    },
    rules::warnings,
};

#[derive(clap::Subcommand)]
pub enum Policy {
    /// Print the effective policy, with every default and preset filled in, and warn of risky settings
    #[command(after_help = "Examples:
  vm-janitor policy check janitor.toml
  vm-janitor policy check janitor.toml --scope /subscriptions/<id>/resourceGroups/fleet")]
    Check {
        /// [default: the policy of the settings]
        file: Option<String>,
        /// Only what governs this subscription, resource group or resource
        #[arg(long, value_name = "ID")]
        scope: Option<String>,
    },
}

#[derive(Serialize)]
struct Effective<'a> {
    scope: Vec<&'a Scope>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    backoff: &'a BTreeMap<Class, HoldOverride>,
    timing: Timing,
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<&'a [String]>,
    /// The document as UTF-8, however it was saved, for a deployment to pass on.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    roles: Option<Vec<Grant>>,
}

/// A role of `infra/roles.json` that a scope calls for.
#[derive(Serialize)]
struct Grant {
    role: Role,
    /// The path of that scope.
    scope: Extent,
    level: Level,
    /// The subscription or group to assign it on. For a cluster's role, where that cluster's nodes are.
    on: ScopePath,
}

fn grants_for(scope: &Scope) -> Vec<Grant> {
    let Some(path) = &scope.path else { return Vec::new() };
    let grant = |role: Role| {
        let on = match role.level() {
            Level::Subscription => path.within().whole_subscription(),
            Level::Scope | Level::Cluster => path.within().clone(),
        };
        Grant { role, scope: path.clone(), level: role.level(), on }
    };
    Role::needed_by(scope).into_iter().map(grant).collect()
}

impl Policy {
    pub fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let Self::Check { file, scope } = self;
        let policy = file.map_or_else(|| settings.policy(), |file| settings.policy_in(&file))?;
        let path = |id: String| id.parse::<ResourceId>().map(|id| id.group_path()).or_else(|_| id.parse::<ScopePath>());
        let scope: Vec<_> = match scope.map(path).transpose().context("--scope")? {
            Some(path) => policy.scope_at(&path).into_iter().collect(),
            None => policy.scopes.iter().chain(&policy.fallback).collect(),
        };
        let mut warnings = [warnings::futile(&policy), warnings::risky(&policy)].concat();
        warnings.extend(scope.is_empty().then(|| "no scope covers it, so its events are ignored".into()));
        let effective = Effective {
            roles: out.json.then(|| scope.iter().flat_map(|scope| grants_for(scope)).collect()),
            scope,
            backoff: &policy.holds,
            timing: policy.timing,
            warnings: out.json.then_some(&warnings),
            text: out.json.then_some(&policy.text),
        };
        let text = toml::to_string(&effective)?;
        out.show(&effective, |_| text)?;
        warnings.iter().filter(|_| !out.json).for_each(|warning| remark(&format!("warning: {warning}")));
        Ok(Exit::Yes)
    }
}
