//! `explain`: every rule, what it saw, and what would change the verdict.

use anyhow::{Context, Result};
use serde::Serialize;

use crate::{
    cli::{
        output::{Exit, Output, inert, remark, table},
        setup::{
            assemble::{self, Purpose},
            settings::Settings,
        },
    },
    model::{
        azure::{Kind, ResourceId},
        case::{Outcome, Reason},
        policy::Pause,
        time::Time,
    },
    rules::ruling::{Check, Finding, Ruling},
};

/// Show how each rule judges a machine, a scale set's members or a part, read-only; exit 1 if it does not exist
#[derive(clap::Args)]
#[command(after_help = "Example:
  vm-janitor explain /subscriptions/<id>/resourceGroups/fleet/providers/Microsoft.Compute/virtualMachines/vm-1")]
pub struct Explain {
    /// The id of a VM, scale set, instance, deployment, NIC, disk, public IP or NSG
    resource: String,
}

#[derive(Serialize)]
struct Explanation {
    resource: ResourceId,
    exists: bool,
    paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause: Option<Pause>,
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
    /// What would become of its parts after it.
    parts: Vec<Judged>,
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
        let explained = engine.explainer.explain(&resource).await;
        let explained = explained.with_context(|| format!("cannot read {}", resource.label()))?;
        remark(&settings.policy_source());
        let exists = explained.is_some();
        let (mut rulings, sound_members) = explained.map(|it| (it.rulings, it.sound_members)).unwrap_or_default();
        if resource.kind() == Kind::ScaleSet {
            let routine = rulings.extract_if(.., |(ruling, _)| ruling.keeps() && ruling.checks.iter().any(is_routine));
            let staying = sound_members + routine.count();
            remark(&format!("A scale set is never deleted. Members that have not failed, and stay: {staying}."));
        }
        let pause = engine.control.pauses().await?.into_iter().find(|pause| pause.covers(&resource.group_path()));
        let verdicts = rulings.into_iter().map(|(ruling, forecasts)| judged(ruling, forecasts)).collect();
        out.show(&Explanation { resource, exists, paused: pause.is_some(), pause, verdicts }, tell)?;
        Ok(exists.into())
    }
}

fn is_routine(check: &Check) -> bool {
    matches!(check.finding, Finding::Keep(Reason::NotFailed | Reason::Registered))
}

fn judged(ruling: Ruling, forecasts: Vec<Ruling>) -> Judged {
    let rule = |check: &Check| {
        let result = match check.finding {
            Finding::Pass => "pass",
            Finding::Wait(..) => "wait",
            Finding::Block(_) => "blocked",
            Finding::Keep(_) => "keep",
        };
        Rule { rule: check.rule, result, fact: check.fact.clone(), setting: check.setting }
    };
    Judged {
        verdict: ruling.outcome(),
        until: ruling.waits_until(),
        setting: ruling.setting,
        rules: ruling.checks.iter().map(rule).collect(),
        parts: forecasts.into_iter().map(|forecast| judged(forecast, Vec::new())).collect(),
        resource: ruling.resource,
        reason: ruling.reason,
        sentence: ruling.sentence,
    }
}

fn tell_parts(parts: &[Judged]) -> String {
    if parts.is_empty() {
        return String::new();
    }
    let row = |it: &Judged| [it.resource.label(), it.verdict.to_string(), format!("{} [{}]", it.sentence, it.reason)];
    format!("{}\n\n", table(["ITS PARTS", "VERDICT", "WHY"], parts.iter().map(row)))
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
            "{}: {}{until} [{}]\n{sentence} {change}\n\n{rules}\n\n{}",
            judged.resource.label(),
            judged.verdict,
            judged.reason,
            tell_parts(&judged.parts)
        )
    };
    let mut text: String = explanation.verdicts.iter().map(one).collect();
    if !explanation.exists {
        text = format!(
            "{} does not exist. If the janitor deleted it, its case says why: see `vm-janitor cases`.\n",
            explanation.resource.label()
        );
    }
    text + &explanation.pause.as_ref().map_or(String::new(), |pause| inert(&pause.to_string()))
}
