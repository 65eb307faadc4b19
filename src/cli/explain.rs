//! `explain`: every rule, what it saw, and what would change the verdict.

use anyhow::{Context, Result};
use serde::Serialize;

use super::{
    Exit,
    assemble::{self, Purpose},
    output::{Output, inert, remark, table},
    settings::Settings,
};
use crate::{
    model::{
        Time,
        decision::{Outcome, Reason},
        id::{Kind, ResourceId},
    },
    rules::ruling::{Check, Finding, Ruling, Verdict},
};

/// Show how each rule judges a machine, a scale set's members or a part, read-only; exit 1 if it does not exist
#[derive(clap::Args)]
#[command(after_help = "Example:
  vm-janitor explain /subscriptions/<id>/resourceGroups/fleet/providers/Microsoft.Compute/virtualMachines/vm-1")]
pub struct Explain {
    /// The id of a VM, scale set, instance, NIC, disk or public IP
    resource: String,
}

#[derive(Serialize)]
struct Explanation {
    resource: ResourceId,
    exists: bool,
    paused: bool,
    verdicts: Vec<Judged>,
}

#[derive(Serialize)]
struct Judged {
    resource: ResourceId,
    verdict: Outcome,
    reason: Reason,
    sentence: String,
    until: Option<Time>,
    setting: Option<&'static str>,
    rules: Vec<Rule>,
}

#[derive(Serialize)]
struct Rule {
    rule: &'static str,
    result: &'static str,
    fact: String,
    setting: Option<&'static str>,
}

impl Explain {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let resource: ResourceId = self.resource.parse()?;
        let engine = assemble::janitor(settings, Purpose::Look).await?.engine;
        let rulings = engine.explain(&resource).await.with_context(|| format!("cannot read {}", resource.label()))?;
        remark(&settings.policy_source());
        let (exists, mut rulings) = (rulings.is_some(), rulings.unwrap_or_default());
        if resource.kind() == Kind::ScaleSet {
            let all = rulings.len();
            rulings.retain(|ruling| !(ruling.keeps() && ruling.checks.iter().any(is_routine)));
            remark(&format!(
                "A scale set is never deleted. Members that have not failed, and stay: {}.",
                all - rulings.len()
            ));
        }
        let paused = engine.paused_since().await?.is_some();
        out.show(&Explanation { resource, exists, paused, verdicts: rulings.into_iter().map(judged).collect() }, tell)?;
        Ok(exists.into())
    }
}

fn is_routine(check: &Check) -> bool {
    matches!(check.finding, Finding::Keep(Reason::NotFailed | Reason::Registered))
}

fn judged(ruling: Ruling) -> Judged {
    let rule = |check: &Check| {
        let (result, reason) = match check.finding {
            Finding::Pass => ("pass", None),
            Finding::Wait(reason, _) => ("wait", Some(reason)),
            Finding::Block(reason) => ("blocked", Some(reason)),
            Finding::Keep(reason) => ("keep", Some(reason)),
        };
        Rule { rule: check.rule, result, fact: check.fact.clone(), setting: reason.and_then(Reason::setting) }
    };
    let rules: Vec<_> = ruling.checks.iter().map(rule).collect();
    // One setting changes the verdict only if no other rule keeps it too.
    let alone = rules.iter().filter(|rule| rule.result == "keep").count() <= 1;
    Judged {
        verdict: ruling.outcome(),
        until: if let Verdict::Wait(until) = ruling.verdict { Some(until) } else { None },
        setting: ruling.reason.setting().filter(|_| alone),
        resource: ruling.resource,
        reason: ruling.reason,
        sentence: ruling.sentence,
        rules,
    }
}

fn tell(explanation: &Explanation) -> String {
    let one = |judged: &Judged| {
        let row = |it: &Rule| {
            [
                it.rule.into(),
                it.result.into(),
                format!("{}{}", it.fact, it.setting.map(|key| format!(" [{key}]")).unwrap_or_default()),
            ]
        };
        let until = judged.until.map(|at| format!(" until {} UTC", at.format("%H:%M:%S"))).unwrap_or_default();
        let change = judged
            .setting
            .map_or("No single setting changes this.".into(), |key| format!("The policy's `{key}` changes this."));
        let (rules, sentence) =
            (table(["RULE", "RESULT", "SEEN"], judged.rules.iter().map(row)), inert(&judged.sentence));
        let change =
            if judged.verdict == Outcome::Delete { "The tag vm-janitor-keep changes this.".into() } else { change };
        format!(
            "{}: {}{until} [{}]\n{sentence} {change}\n\n{rules}\n\n",
            judged.resource.label(),
            judged.verdict,
            judged.reason
        )
    };
    let mut text: String = explanation.verdicts.iter().map(one).collect();
    if !explanation.exists {
        text = format!(
            "{} does not exist. If the janitor deleted it, its case says why: see `vm-janitor cases`.\n",
            explanation.resource.label()
        );
    }
    text + if explanation.paused { "The janitor is paused, so nothing is deleted for now." } else { "" }
}
