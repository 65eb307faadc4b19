//! A deployment's case: it tells each failed resource's case the cause, and traces the parts that the run left.

use std::sync::Arc;

use super::{
    command::Command,
    draft::Draft,
    inquiry, linked, parts,
    snapshot::{Known, Snapshot, tried},
    task::{Planned, Task},
};
use crate::{
    model::{
        azure::{Kind, ResourceId, Run, RunState, RunWrite},
        case::{Claim, Heard, Outcome, Reason, Told, ToldRun, TracedRun},
        policy::Scope,
        time::{CLOCK_DOUBT, Time},
    },
    rules::{
        attempt, delays,
        lineage::{self, Lineage},
        machine::creation::EVENT_LAG,
        part::eligibility::OLDEST_EVENT,
        signals::classify,
    },
};

/// A part that an earlier run than these made stays.
const MOST_RUNS: usize = 8;

pub fn read(draft: &mut Draft<'_>, snapshot: &Snapshot, scope: &Scope) -> Planned {
    // The log has the cause of whatever the deployment cannot explain, even if that cannot be read.
    inquiry::prepare(draft, attempt::of_nic(&draft.resource, None, scope), false);
    let may_have_run = !draft.work.heard.runs.is_empty() || !draft.work.parts.is_empty();
    let run = if may_have_run { snapshot.run(&draft.resource)? } else { None };
    let mut tasks = match run {
        Some(run) => follow(draft, snapshot, &run)?,
        None => leave(draft, Reason::NoRun, "It was refused before it ran, or has been deleted, so nothing is traced."),
    };
    draft.note_read();
    tasks.extend([Task::StartInquiry, Task::FreeParts]);
    Ok(tasks)
}

fn follow(draft: &mut Draft<'_>, snapshot: &Snapshot, run: &Run) -> Planned {
    let is_heard = draft.work.heard.runs.iter().any(|(at, correlation)| is_event_of(run, *at, correlation.as_deref()));
    let has_parts = !draft.work.parts.is_empty();
    let since = draft.work.heard_at.unwrap_or(draft.now);
    match run.state {
        RunState::Failed if draft.work.traced.iter().any(|traced| traced.correlation == run.correlation) => {
            Ok(explain_events(draft, run))
        }
        RunState::Failed if is_heard || has_parts => tell_and_trace(draft, snapshot, run),
        // A read can lag behind the event.
        RunState::Running if is_heard && draft.now - since < draft.timing().cause_timeout => {
            draft.note(&draft.resource.clone(), Outcome::Wait, Reason::InTransition, "It is still running.");
            draft.read_again(delays::next_poll(draft.timing(), since, draft.now));
            Ok(Vec::new())
        }
        RunState::Failed | RunState::Running | RunState::Over => Ok(leave_replaced(draft)),
    }
}

fn is_event_of(run: &Run, at: Time, correlation: Option<&str>) -> bool {
    let is_near = || run.window.is_some_and(|window| (at - window.last_failure).abs() <= EVENT_LAG);
    correlation.map_or_else(is_near, |correlation| correlation == run.correlation)
}

fn leave_replaced(draft: &mut Draft<'_>) -> Vec<Task> {
    leave(draft, Reason::RunReplaced, "It shows another run than the one that failed, and nothing is traced from that.")
}

fn leave(draft: &mut Draft<'_>, reason: Reason, sentence: &str) -> Vec<Task> {
    draft.note(&draft.resource.clone(), Outcome::Keep, reason, sentence);
    Vec::new()
}

fn read_writes(draft: &Draft<'_>, snapshot: &Snapshot, run: &Run) -> Known<Arc<Vec<RunWrite>>> {
    if run.may_have_machines { snapshot.run_writes(&draft.resource) } else { Ok(Arc::default()) }
}

fn tell_and_trace(draft: &mut Draft<'_>, snapshot: &Snapshot, run: &Run) -> Planned {
    let writes = read_writes(draft, snapshot, run)?;
    let Some(window) = run.window else {
        return Ok(leave(draft, Reason::MissingFact, "Azure does not say when it ran, so nothing is traced."));
    };
    // The next run began between the two reads.
    if writes.iter().any(|write| write.ended.is_some_and(|ended| ended > window.last_failure + CLOCK_DOUBT)) {
        return Ok(leave_replaced(draft));
    }
    let lineages = lineage::trace(&draft.resource, run, &writes);
    let tell = |write: &RunWrite| {
        let resource: ResourceId = write.resource.parse().ok()?;
        let diagnosis = classify::of_write(&resource, write.error.as_ref()?);
        let at = write.ended.unwrap_or(window.last_failure);
        let nic = lineage::first_nic(run, &resource).filter(|_| resource.kind() == Kind::Vm);
        let of_it = lineages.iter().filter(|lineage| lineage.vms.contains(&resource));
        let depended_on =
            of_it.flat_map(|lineage| &lineage.needed).filter(|(_, reason, _)| *reason == Reason::DependedOn);
        let needed = depended_on.map(|(part, ..)| part.clone()).collect();
        let told = Told {
            resource,
            correlation: run.correlation.clone(),
            at,
            diagnosis,
            circumstances: None,
            run: Some(ToldRun { window, needed }),
        };
        has_a_case_to_tell(draft, &told.resource).then(|| Task::Tell { told: Box::new(told), nic })
    };
    let tells: Vec<_> = writes.iter().filter_map(tell).collect();
    let sentence = match tells.len() {
        0 => "No VM, scale set, NIC, public IP or nested deployment of it failed.".to_owned(),
        count => {
            format!("Each of its failed resources, {count} in all, has its own case, which has been told the cause.")
        }
    };
    draft.note(&draft.resource.clone(), Outcome::NoSignal, Reason::NotSignalled, sentence);
    let tells = if draft.preview.is_some() { Vec::new() } else { tells };
    Ok(vec![Task::SideBySide(tells), Task::TraceRun])
}

pub fn has_a_case_to_tell(draft: &Draft<'_>, failed: &ResourceId) -> bool {
    let signals = matches!(failed.kind(), Kind::Vm | Kind::ScaleSet | Kind::NIC | Kind::PUBLIC_IP | Kind::Deployment);
    signals && *failed != draft.resource && draft.policy.scope(failed).is_some()
}

/// One case signals a failure, however it was heard: that of the resource which failed.
pub fn tell(draft: &Draft<'_>, snapshot: &Snapshot, told: &Told, nic: Option<&ResourceId>) -> Planned {
    let nic = nic.map(|nic| tried(snapshot.part(nic))).transpose()?.and_then(Result::ok).flatten();
    let scope = draft.policy.scope(&told.resource);
    let circumstances = nic.zip(scope).map(|(nic, scope)| attempt::of_nic(&told.resource, Some(&nic), scope));
    let heard = Heard::from(Told { circumstances, ..told.clone() });
    Ok(vec![Task::command(Command::HandOver { case: told.resource.clone(), heard: Box::new(heard) })])
}

/// Saves the parts unread. Each is read when its turn comes, since a run can have hundreds.
pub fn trace(draft: &mut Draft<'_>, snapshot: &Snapshot) -> Planned {
    let Some(run) = snapshot.run(&draft.resource)? else { return Ok(Vec::new()) };
    let Some(window) = run.window else { return Ok(Vec::new()) };
    let lineages = lineage::trace(&draft.resource, &run, &read_writes(draft, snapshot, &run)?);

    let still_left_over = !draft.work.parts.is_empty();
    let traced = &mut draft.work.traced;
    // What an earlier run made may have served since, unless the case has been watching it.
    traced.retain(|earlier| still_left_over && window.began - earlier.window.last_failure < OLDEST_EVENT);
    traced.push(TracedRun { correlation: run.correlation.clone(), window });
    traced.drain(..traced.len().saturating_sub(MOST_RUNS));
    let runs: Vec<_> = traced.iter().map(|traced| traced.window).collect();
    drop_parts_that_are_wanted_now(draft, &lineages);
    if lineages.iter().all(|lineage| lineage.free.is_empty()) {
        leave(draft, Reason::NothingLeft, "It made no NIC, public IP or NSG for a failed machine alone.");
    }
    for Lineage { vms, free, needed } in lineages {
        for (part, reason, sentence) in needed {
            draft.note(&part, Outcome::Keep, reason, sentence);
        }
        let claim = Claim::Run { correlation: run.correlation.clone(), runs: runs.clone(), parts: free.clone() };
        free.iter().for_each(|part| linked::save_unread(draft, part, claim.clone(), &vms));
    }
    Ok(explain_events(draft, &run))
}

fn drop_parts_that_are_wanted_now(draft: &mut Draft<'_>, lineages: &[Lineage]) {
    let is_free = |id: &ResourceId| lineages.iter().any(|lineage| lineage.free.contains(id));
    let wanted = draft.work.parts.iter().filter(|part| !is_free(&part.id) && !part.deletion.is_in_flight());
    for id in wanted.map(|part| part.id.clone()).collect::<Vec<_>>() {
        parts::drop_kept(draft, &id);
        draft.note(&id, Outcome::Keep, Reason::RunReplaced, "A later run of its deployment did not leave it over.");
    }
}

/// The run has said all that the log could of its own events.
fn explain_events(draft: &mut Draft<'_>, run: &Run) -> Vec<Task> {
    draft.work.heard.unexplained.retain(|event| !is_event_of(run, event.at, event.correlation.as_deref()));
    Vec::new()
}
