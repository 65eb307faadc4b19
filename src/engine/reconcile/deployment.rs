//! A deployment's case. It owns nothing: it tells other cases why their resources failed, and what the run left.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    engine::{error::Error, gather::run::with_modules, step::Step},
    model::{
        azure::{Kind, ResourceId, Run},
        case::{Heard, Nominated, Outcome, Reason, Told},
        policy::Scope,
    },
    ports::StoreResult,
    rules::{
        attempt,
        deployment::{
            lineage,
            next::{RunStanding, are_of_a_later_run, causes_in_run, nominations, run_standing},
        },
        signals::causes,
    },
};

/// How many cases are told at a time. Each may take a read.
const TOLD_AT_ONCE: usize = 8;

pub async fn reconcile(step: &mut Step<'_>, scope: &Scope) -> Result<(), Error> {
    let id = step.resource.clone();
    // The log has the cause of whatever the deployment cannot explain, even if that cannot be read.
    step.work.prepare_inquiry(attempt::of_resource(&id, None, scope), false, step.reader.now());
    let run = if step.work.heard.runs.is_empty() { None } else { step.reader.run(&id).await?.1 };
    step.note_read();
    let now = step.now();
    let Some(run) = run else {
        step.work.note_keep(
            &id,
            Reason::NoRun,
            "It was refused before it ran, or has been deleted, so nothing is traced.",
            now,
        );
        return Ok(());
    };
    match run_standing(&run, &step.work, step.timing(), now) {
        RunStanding::ToTrace => trace(step, &run).await?,
        RunStanding::Traced => step.work.explain_events_of(&run),
        RunStanding::StillRunning { until } => {
            step.work.note_wait(&id, Reason::InTransition, "It is still running.", until, now)
        }
        RunStanding::Replaced => note_replaced(step),
    }
    Ok(())
}

fn note_replaced(step: &mut Step<'_>) {
    let sentence = "It shows another run than the one that failed, and nothing is traced from that.";
    step.work.note_keep(&step.resource, Reason::RunReplaced, sentence, step.reader.now());
}

async fn trace(step: &mut Step<'_>, run: &Run) -> Result<(), Error> {
    let id = step.resource.clone();
    let writes = step.reader.run_writes(&id, run).await?;
    let Some(window) = run.window else {
        step.work.note_keep(
            &id,
            Reason::MissingFact,
            "Azure does not say when it ran, so nothing is traced.",
            step.reader.now(),
        );
        return Ok(());
    };
    if are_of_a_later_run(&writes, window) {
        note_replaced(step);
        return Ok(());
    }
    let mut lineages = lineage::trace(&id, run, &writes);
    let mut to_tell = causes_in_run(run, window, &writes, &lineages);
    to_tell.retain(|told| causes::has_a_case_to_tell(&id, &told.resource, step.policy()));
    let sentence = match to_tell.len() {
        0 => "No VM, scale set, NIC, public IP or nested deployment of it failed.".to_owned(),
        count => {
            format!("Each of its failed resources, {count} in all, has its own case, which has been told the cause.")
        }
    };
    step.work.related = to_tell.iter().map(|told| told.resource.fingerprint()).collect();
    tell(step, run, to_tell, nominations(&id, run, window, &lineages, step.now())).await?;
    step.work.note(&id, Outcome::NoSignal, Reason::NotSignalled, sentence, step.reader.now());
    step.work.explain_events_of(run);

    // The signals have not waited for these reads.
    let flattened = with_modules(&step.reader, &id, run, &writes).await?;
    if let Some(flattened) = &flattened {
        lineages = lineage::trace(&id, &flattened.run, &flattened.writes);
        tell(step, run, Vec::new(), nominations(&id, run, window, &lineages, step.now())).await?;
    }
    let (whole_run, all_writes) = flattened.as_ref().map_or((run, &writes), |it| (&it.run, &it.writes));
    let left = lineage::never_deleted(whole_run, all_writes, &lineages);
    step.work.note_traced(&id, run, &lineages, &left, step.reader.now());
    Ok(())
}

/// Each case gets its cause and its parts in one message.
async fn tell(
    step: &Step<'_>,
    run: &Run,
    causes: Vec<Told>,
    mut parts: BTreeMap<ResourceId, Nominated>,
) -> StoreResult<()> {
    let mut messages = Vec::new();
    for told in causes {
        let nominated = parts.remove(&told.resource);
        messages.push(tell_one(step, run, told.resource.clone(), Some(told), nominated));
    }
    for (case, nominated) in parts {
        messages.push(tell_one(step, run, case, None, Some(nominated)));
    }
    stream::iter(messages).buffer_unordered(TOLD_AT_ONCE).try_collect().await
}

async fn tell_one(
    step: &Step<'_>,
    run: &Run,
    case: ResourceId,
    mut told: Option<Told>,
    nominated: Option<Nominated>,
) -> StoreResult<()> {
    let Some(scope) = step.policy().scope(&case) else { return Ok(()) };
    // A VM's NIC shows where it was to be.
    if let Some(told) = told.as_mut().filter(|_| case.kind() == Kind::Vm)
        && let Some(nic) = lineage::first_nic(run, &case)
        && let Ok(Some(nic)) = step.reader.part(&nic).await
    {
        told.circumstances = Some(attempt::of_resource(&case, Some(&nic), scope));
    }
    step.effects.intake.notify(&case, &Heard { nominated, ..told.map(Heard::from).unwrap_or_default() }).await
}
