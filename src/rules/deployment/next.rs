//! What a deployment's case makes of the run that Azure shows.

use std::collections::BTreeMap;

use super::lineage::Lineage;
use crate::{
    model::{
        azure::{ResourceId, Run, RunState, RunWrite},
        case::{Claim, Nominated, PartState, Reason, SavedPart, Told, ToldRun, Work},
        policy::Timing,
        time::{CLOCK_DOUBT, Time, Window},
    },
    rules::{delays, machine::creation::EVENT_LAG, signals::classify},
};

/// How many traced runs a case remembers, and how many things that are never deleted it names.
const MOST_TRACED: usize = 8;
const MOST_NAMED: usize = 10;

#[derive(Debug, PartialEq)]
pub enum RunStanding {
    /// It is the failed run that an event told of.
    ToTrace,
    Traced,
    /// A read can lag behind the event.
    StillRunning {
        until: Time,
    },
    Replaced,
}

pub fn run_standing(run: &Run, work: &Work, timing: &Timing, now: Time) -> RunStanding {
    let is_heard = work.heard.runs.iter().any(|(at, correlation)| is_event_of(run, *at, correlation.as_deref()));
    let since = work.schedule.heard_at.unwrap_or(now);
    match run.state {
        RunState::Failed if work.traced.contains(&run.correlation) => RunStanding::Traced,
        RunState::Failed if is_heard => RunStanding::ToTrace,
        RunState::Running if is_heard && now - since < timing.cause_timeout => {
            RunStanding::StillRunning { until: delays::next_poll(timing, since, now) }
        }
        RunState::Failed | RunState::Running | RunState::Over => RunStanding::Replaced,
    }
}

fn is_event_of(run: &Run, at: Time, correlation: Option<&str>) -> bool {
    let is_near = || run.window.is_some_and(|window| (at - window.last_failure).abs() <= EVENT_LAG);
    correlation.map_or_else(is_near, |correlation| correlation == run.correlation)
}

/// Whether the next run began between the read of the deployment and that of its writes.
pub fn are_of_a_later_run(writes: &[RunWrite], window: Window) -> bool {
    writes.iter().any(|write| write.ended.is_some_and(|ended| ended > window.last_failure + CLOCK_DOUBT))
}

/// What the case of each failed write is to be told.
pub fn causes_in_run(run: &Run, window: Window, writes: &[RunWrite], lineages: &[Lineage]) -> Vec<Told> {
    let tell = |write: &RunWrite| {
        let resource: ResourceId = write.resource.parse().ok()?;
        let needed = lineages.iter().filter(|lineage| lineage.vms.contains(&resource)).flat_map(|it| &it.needed);
        let needed = needed.filter(|(_, reason, _)| *reason == Reason::DependedOn).map(|(part, ..)| part.clone());
        Some(Told {
            diagnosis: classify::of_write(&resource, write.error.as_ref()?),
            correlation: run.correlation.clone(),
            at: write.ended.unwrap_or(window.last_failure),
            circumstances: None,
            run: Some(ToldRun { window, needed: needed.collect() }),
            resource,
        })
    };
    writes.iter().filter(|write| write.error.is_some()).filter_map(tell).collect()
}

/// The free parts of each lineage, by the case that is to decide them: their VM's, or else the failed NIC's.
pub fn nominations(
    deployment: &ResourceId,
    run: &Run,
    window: Window,
    lineages: &[Lineage],
    now: Time,
) -> BTreeMap<ResourceId, Nominated> {
    let mut by_case = BTreeMap::<_, Nominated>::new();
    for Lineage { failed, vms, free, .. } in lineages.iter().filter(|lineage| !lineage.free.is_empty()) {
        let (deployment, correlation) = (deployment.clone(), run.correlation.clone());
        let claim = Claim::Run { deployment, correlation, runs: vec![window], parts: free.clone() };
        let unread = |id: &ResourceId| SavedPart::unread(id.clone(), claim.clone(), vms.clone(), now);
        let due = free.iter().map(|id| SavedPart { state: PartState::Due { at: now }, ..unread(id) });
        by_case.entry(vms.first().unwrap_or(failed).clone()).or_default().parts.extend(due);
    }
    by_case
}

impl Work {
    /// Says what became of a run's parts. `never_deleted` names what else it made for the machines that failed.
    pub fn note_traced(
        &mut self,
        deployment: &ResourceId,
        run: &Run,
        lineages: &[Lineage],
        never_deleted: &[String],
        now: Time,
    ) {
        for (part, reason, sentence) in lineages.iter().flat_map(|lineage| &lineage.needed) {
            self.note_keep(part, *reason, sentence, now);
        }
        if lineages.iter().all(|lineage| lineage.free.is_empty()) {
            self.note_keep(
                deployment,
                Reason::NothingLeft,
                "It made no NIC, public IP or NSG for a failed machine alone.",
                now,
            );
        } else {
            self.note_keep(
                deployment,
                Reason::HandedOver,
                "The case of each failed machine decides the parts that were made for it.",
                now,
            );
        }
        if !never_deleted.is_empty() {
            let (named, others) = never_deleted.split_at(never_deleted.len().min(MOST_NAMED));
            let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            let sentence = format!(
                "For what failed, it also wrote {}{others}. The janitor never deletes those kinds.",
                named.join(", ")
            );
            self.note_keep(deployment, Reason::NeverDeleted, sentence, now);
        }
        self.traced.push(run.correlation.clone());
        self.traced.drain(..self.traced.len().saturating_sub(MOST_TRACED));
    }

    /// The run has said all that the log could of its own events.
    pub fn explain_events_of(&mut self, run: &Run) {
        self.heard.unexplained.retain(|event| !is_event_of(run, event.at, event.correlation.as_deref()));
    }
}
