//! `explain`: why a pool does not grow, or why a resource goes or stays.

use anyhow::{Context, Result, anyhow};

use crate::{
    cli::{
        janitor::{backoffs, client::Client},
        names,
        output::{Exit, Output, inert, remark, table},
        setup::{
            assemble::{self, Purpose},
            settings::Settings,
        },
    },
    http::{
        explain::{Subject, explain_to},
        explanation::{Explanation, Growth, Judged, PastFailure, Rule},
    },
    model::{
        azure::ResourceId,
        case::{Outcome, Reason},
    },
};

const ANYTHING: &str = "VM, pool or part";

/// Show why a pool does not grow, or how each rule judges a machine or a part, read-only; exit 1 if it does not exist
#[derive(clap::Args)]
#[command(after_help = "It asks a running janitor, unless there is none or you give another policy than that one's.

Examples:
  vm-janitor explain general    a scale set, or an AKS node pool
  vm-janitor explain worker-7
  vm-janitor explain '<an id, or an address copied from the portal>'")]
pub struct Explain {
    /// A pool, VM, instance, deployment, NIC, disk, public IP or NSG: its name, id or address in the portal
    resource: String,
}

impl Explain {
    pub async fn run(self, settings: &Settings, out: Output) -> Result<Exit> {
        let explanation = match running_janitor(settings).await? {
            Some(janitor) => self.ask(&janitor).await?,
            None => Box::pin(self.work_out(settings)).await?,
        };
        out.show(&explanation, tell)?;
        Ok(explanation.exists.into())
    }

    async fn ask(&self, janitor: &Client) -> Result<Explanation> {
        let id = match names::id_of(&self.resource) {
            Some(id) => id,
            None => names::only(&self.resource, ANYTHING, janitor.ids_named("resource", &self.resource).await?)?,
        };
        let explanation = janitor.get("explain", &[("resource", id)]).await?;
        remark(&format!("This changes nothing. Policy and history: those of the janitor at {}.", janitor.place()));
        Ok(explanation)
    }

    async fn work_out(&self, settings: &Settings) -> Result<Explanation> {
        let engine = assemble::janitor(settings, Purpose::Look).await?.engine;
        let id = match names::id_of(&self.resource) {
            Some(id) => id,
            None => names::only(
                &self.resource,
                ANYTHING,
                engine.explainer.ids_named(&self.resource, &engine.reviewer).await?,
            )?,
        };
        let subject = Subject::parse(&id).map_err(|why| anyhow!(why))?;
        let explanation = explain_to(&engine, &subject).await.with_context(|| format!("cannot read {}", label(&id)))?;
        remark(&settings.policy_source());
        Ok(explanation)
    }
}

/// `None` if none answers, or if it has another policy than the one that the user has given.
async fn running_janitor(settings: &Settings) -> Result<Option<Client>> {
    let given = settings.has_policy().then(|| settings.policy()).transpose()?.map(|policy| policy.fingerprint());
    let Ok(janitor) = Client::new(settings) else { return Ok(None) };
    match janitor.get::<serde_json::Value>("health", &[]).await {
        Ok(health) => {
            Ok(health["policy"].as_str().filter(|its| given.is_none_or(|given| given == *its)).map(|_| janitor))
        }
        Err(error) => {
            settings.url().inspect(|_| remark(&format!("warning: {error}")));
            Ok(None)
        }
    }
}

fn label(id: &str) -> String {
    id.parse::<ResourceId>().map_or_else(|_| inert(id), |id| id.label())
}

fn tell(explanation: &Explanation) -> String {
    let Explanation { resource, exists, pause, verdicts, sound_members, last_word, pool, .. } = explanation;
    let mut sections: Vec<_> = verdicts.iter().map(tell_rules).collect();
    sections.extend(pause.as_ref().map(|pause| inert(&pause.to_string())));
    if let Some(pool) = pool {
        let staying = format!("Members that have not failed, and stay: {sound_members}.");
        sections.extend(resource.parse::<ResourceId>().is_ok().then_some(staying));
        sections.extend(tell_growth(pool));
    }
    let verdict = match (pool, &verdicts[..], last_word) {
        (Some(pool), ..) => format!("{}.", pool.verdict),
        (.., Some(word)) => {
            format!("it does not exist. Its case last said {}: {} [{}]", word.outcome, word.sentence, word.reason)
        }
        _ if !exists => "it does not exist, and no case has it. `vm-janitor ledger` goes further back.".into(),
        (_, [only], _) if only.verdict == Outcome::Delete && pause.is_some() => {
            format!("wait [{}] for `vm-janitor resume`.", Reason::Paused)
        }
        (_, [only], _) => format!("{} [{}] {} {}", only.verdict, only.reason, only.sentence, what_changes(only)),
        _ => format!("a deployment is never deleted. Parts that its last failed run left: {}.", verdicts.len()),
    };
    sections.push(inert(&format!("Verdict on {}: {verdict}", label(resource))));
    sections.join("\n\n")
}

fn tell_growth(Growth { backoffs, room, failures, what_to_do, warnings, .. }: &Growth) -> Vec<String> {
    let mut sections = Vec::from_iter((!backoffs.is_empty()).then(|| backoffs::listed(backoffs)));
    sections.extend(room.map(|room| format!("Its quotas have room for {room} more machines.")));
    let failure = |it: &PastFailure| {
        let correlation = it.correlation_id.as_ref().map(|id| format!(", correlation id {id}")).unwrap_or_default();
        let whose = if it.of_another_pool { " (in another pool; it set a hold)" } else { "" };
        let line = format!("  {} {}: {}{correlation}{whose}", it.at.format("%FT%TZ"), label(&it.resource), it.code);
        format!("\n{}\n    {}", inert(&line), inert(&it.command))
    };
    if !failures.is_empty() {
        let lines: String = failures.iter().map(failure).collect();
        sections.push(format!("Recent failures, each with the command that shows Azure's own message:{lines}"));
    }
    let steps = what_to_do.iter().chain(warnings).map(|step| format!("\n  {}", inert(step)));
    sections.push(format!("What to do:{}", steps.collect::<String>()));
    sections
}

fn what_changes(judged: &Judged) -> String {
    match (&judged.setting, judged.verdict) {
        (_, Outcome::Delete) => "To keep it, tag it vm-janitor-keep.".into(),
        (_, Outcome::Blocked) => format!("Then run `vm-janitor cases '{}' --retry`.", judged.resource),
        (Some(key), _) => format!("The policy's `{key}` changes this."),
        (None, _) => "No single setting changes this.".into(),
    }
}

fn tell_rules(judged: &Judged) -> String {
    let rule = |it: &Rule| {
        let setting = it.setting.as_ref().map(|key| format!(" [{key}]")).unwrap_or_default();
        [it.rule.clone(), it.result.clone(), format!("{}{setting}", it.fact)]
    };
    let part = |it: &Judged| [it.resource.label(), it.verdict.to_string(), format!("{} [{}]", it.sentence, it.reason)];
    let until = judged.until.map(|at| format!(" until {} UTC", at.format("%H:%M:%S"))).unwrap_or_default();
    let head = format!("{}: {}{until} [{}]", judged.resource.label(), judged.verdict, judged.reason);
    let rules = table(["RULE FOR DELETING", "RESULT", "SEEN"], judged.rules.iter().map(rule));
    let parts = table(["ITS PARTS", "VERDICT", "WHY"], judged.parts.iter().map(part));
    let parts = if judged.parts.is_empty() { String::new() } else { format!("\n\n{parts}") };
    format!("{head}\n{} {}\n\n{rules}{parts}", inert(&judged.sentence), inert(&what_changes(judged)))
}
