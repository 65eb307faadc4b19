//! `policy check`: the policy as the janitor would apply it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;

use super::{
    Exit,
    output::{Output, remark},
    settings::Settings,
};
use crate::{
    model::{
        id::{ResourceId, ScopePath},
        policy::{HoldOverride, Scope, Timing},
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
