//! The loop that keeps the ConfigMap in step with the holds. Each pass starts from nothing but what it reads.

use chrono::Utc;
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::{sync::watch, time::Instant};

use super::{
    Agent, Error,
    cluster::Cluster,
    expander::{self, Plan},
    health::Pulse,
    holds::Holds,
    lead::Lead,
};

pub struct Steering<'a> {
    agent: &'a Agent,
    lead: &'a mut Lead,
    leading: Option<bool>,
    /// What the last pass said, so that a lasting problem, or a dry run's plan, is told once.
    problems: Vec<String>,
    rehearsed: Option<ConfigMap>,
}

impl<'a> Steering<'a> {
    pub fn new(agent: &'a Agent, lead: &'a mut Lead) -> Self {
        Self { agent, lead, leading: None, problems: Vec::new(), rehearsed: None }
    }

    pub async fn run(mut self, pulse: watch::Sender<Pulse>, roster_trouble: watch::Receiver<Option<String>>) {
        loop {
            // Read first: a write that rests on an answer older than another agent's write then loses the swap.
            let current = self.agent.cluster.config_map().await;
            let holds = self.agent.holds().await;
            let (about, steered) = match current {
                Ok(current) => (Some(current.clone()), self.steer(current, holds.as_ref().ok()).await),
                Err(error) => (None, Err(error)),
            };
            // With the janitor down, that is reason enough.
            let withheld = roster_trouble.borrow().clone().filter(|_| holds.is_ok()).map(Error::RostersWithheld);
            let errors: Vec<_> = [holds.err(), steered.err(), withheld].into_iter().flatten().collect();
            self.report(&errors, about.as_ref()).await;
            // The operator's ConfigMap and nodes are no fault of this pod's, and must not stall its rollout.
            let harmless =
                |it: &Error| matches!(it, Error::Obstacle(_) | Error::NoConfigMap(_) | Error::RostersWithheld(_));
            let ready = errors.iter().all(harmless);
            pulse.send_replace(Pulse { at: Instant::now(), ready, problems: self.problems.clone() });
            tokio::time::sleep(self.agent.options.interval).await;
        }
    }

    /// Without an answer from the janitor, the holds on the ConfigMap run out.
    async fn steer(&mut self, current: ConfigMap, answer: Option<&Holds>) -> Result<(), Error> {
        let Agent { cluster, options, .. } = self.agent;
        let holds = answer.cloned().unwrap_or_else(|| expander::known_holds(&current));
        let plan = expander::opted_in(&current).and_then(|current| expander::plan(current, &holds, Utc::now()));
        // One that cannot reach the janitor lets its Lease lapse, in case another can.
        let needed = answer.is_some() || plan.as_ref().is_ok_and(|plan| plan.config_map != current);
        let leading = !options.dry_run && self.lead.claim(cluster, needed).await?;
        if self.leading.replace(leading) != Some(leading) && !options.dry_run {
            tracing::info!(leading, "{}", if leading { "leading" } else { "standing by: another agent has the Lease" });
            // An agent that stands by sends no Events, so what it only logged is news again.
            self.problems.clear();
        }
        let plan = plan?;
        if plan.config_map == current {
            self.rehearsed.take().inspect(|_| tracing::info!("dry run: there is nothing to change"));
        } else if leading {
            apply(cluster, &plan).await?;
        } else if options.dry_run && self.rehearsed.replace(plan.config_map.clone()).as_ref() != Some(&plan.config_map)
        {
            let priorities = plan.config_map.data.as_ref().and_then(|data| data.get(expander::PRIORITIES));
            tracing::info!(priorities, "dry run, so this was not done: {}", news(&plan).1);
        }
        Ok(())
    }

    async fn report(&mut self, errors: &[Error], about: Option<&ConfigMap>) {
        let told = std::mem::replace(&mut self.problems, errors.iter().map(Error::to_string).collect());
        for (error, sentence) in errors.iter().zip(&self.problems).filter(|(_, sentence)| !told.contains(sentence)) {
            tracing::warn!("{sentence}");
            if let Some(about) = about.filter(|_| self.leading != Some(false) && !self.agent.options.dry_run) {
                self.agent.cluster.tell(about, "Warning", error.into(), sentence).await;
            }
        }
        if errors.is_empty() && !told.is_empty() {
            tracing::info!("all is well again");
        }
    }
}

/// `false` if someone else changed the ConfigMap first.
async fn apply(cluster: &Cluster, plan: &Plan) -> Result<bool, Error> {
    let written = cluster.write_config_map(&plan.config_map).await?;
    if written {
        if let Some(replaced) = &plan.replaced {
            let sentence = format!("A new document in `priorities` is the base now. The one before was:\n{replaced}");
            tracing::info!(reason = "BaseReplaced", "{sentence}");
            cluster.tell(&plan.config_map, "Normal", "BaseReplaced", &sentence).await;
        }
        let (reason, sentence) = news(plan);
        tracing::info!(reason, "{sentence}");
        cluster.tell(&plan.config_map, "Normal", reason, &sentence).await;
    }
    Ok(written)
}

fn news(plan: &Plan) -> (&'static str, String) {
    match plan.demoted.is_empty() {
        true => ("PrioritiesRestored", "Restored the base priorities.".into()),
        false => ("PoolsDemoted", format!("Demoted {}.", plan.demoted.join(", "))),
    }
}

/// Puts the base back whatever is held, and says whether that is a change.
pub async fn restore(cluster: &Cluster, dry_run: bool) -> Result<bool, Error> {
    loop {
        let current = cluster.config_map().await?;
        let plan = expander::plan(expander::opted_in(&current)?, &Holds::default(), Utc::now())?;
        let changes = plan.config_map != current;
        if !changes || dry_run || apply(cluster, &plan).await? {
            return Ok(changes);
        }
    }
}
