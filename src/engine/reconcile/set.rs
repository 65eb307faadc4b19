//! A scale set's case. It lists and signals. It batches a Uniform set's deletes, and wakes a Flexible member's own case.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, future::join_all, stream};

use super::{
    chosen::{Chosen, ChosenInstance},
    delete, inquiry,
    machine::{self, Prospect},
    signal,
};
use crate::{
    engine::{
        error::Error,
        gather::{Reader, SetFacts},
        observe::targets,
        step::Step,
        store::AT_ONCE,
    },
    model::{
        azure::{Kind, Machine, OperationStatus, ResourceId, ScaleSet},
        case::{Outcome, Reason},
        policy::Scope,
        pool::PoolId,
        signal::{Circumstances, Failure},
        time::Time,
    },
    ports::StoreResult,
    rules::{
        attempt, discovery,
        machine::members,
        removal::{
            flight::{self, Course},
            state::Development,
        },
        signals::{
            pool_review::PoolReview,
            shown::{self, ShownFailure},
        },
    },
};

pub async fn reconcile(step: &mut Step<'_>, scope: &Scope) -> Result<(), Error> {
    if let Some(next_poll) = batch_runs_until(step).await {
        step.work.read_again(next_poll);
        return Ok(());
    }
    let facts = SetFacts::listed(&step.reader, &step.resource, scope).await?;
    step.note_read();
    let (machines, now) = (facts.as_ref().map(|facts| facts.members.clone()).unwrap_or_default(), step.now());
    step.work.schedule.digest =
        discovery::digest(&machines, facts.as_ref().map(|it| it.uncounted()).as_ref(), scope, now);
    step.work.remember_who_worked(&machines, now);
    let set = facts.as_ref().map(|facts| &facts.set);
    signal_what_it_shows(step, set, &machines, scope).await?;
    // The sender of the event is waiting for this step, and a large set's cleanup can take long.
    if step.lease.is_early() {
        step.work.read_again(step.reader.now());
        return Ok(());
    }

    track_targets(step, set, &machines).await?;
    forget_starts(step, set, &machines).await;
    step.work.note_set(&step.resource, set.is_some(), &machines, step.reader.now());
    match facts {
        Some(facts) if facts.set.flexible => Ok(wake_members(step, &facts, scope).await?),
        Some(facts) => clean_up_instances(step, facts, scope).await,
        None => Ok(()),
    }
}

/// While nothing else is waiting, one poll of a running batch spares a list of the whole set.
async fn batch_runs_until(step: &mut Step<'_>) -> Option<Time> {
    let flight = members::sole_batch(&step.work, step.timing(), step.now())?;
    let status = targets::status_of(&step.reader, &mut step.work, &step.resource, &flight).await;
    match flight::course(&flight, &status, true, step.timing(), step.now()) {
        Course::Running(next) if status == OperationStatus::Running => Some(next),
        Course::Running(_) | Course::Over => None,
    }
}

async fn signal_what_it_shows(
    step: &mut Step<'_>,
    set: Option<&ScaleSet>,
    machines: &[Machine],
    scope: &Scope,
) -> Result<(), Error> {
    let set_never_worked = set.is_some_and(|set| attempt::never_worked(set, machines, step.now()));
    let known = set.map_or_else(|| attempt::of_resource(&step.resource, None, scope), attempt::of_set);
    step.work.prepare_inquiry(Circumstances { set_never_worked, ..known }, set.is_some(), step.reader.now());
    let mut failures = shown::failures(machines, &step.work, scope);
    failures.iter_mut().for_each(|(_, failure)| failure.circumstances.set_never_worked = set_never_worked);
    let counted = step.work.explain_by(machines, &failures, step.reader.now());
    match set.filter(|set| set.flexible) {
        // Each member's own case counts its failure.
        Some(set) => signal::strike(step, with_sizes(&step.reader, failures, set).await, &[]).await?,
        None => signal::strike(step, failures.into_iter().map(|(_, failure)| failure).collect(), &counted).await?,
    }
    inquiry::pursue(step, scope).await?;
    signal::clear_shortages(step, machines, scope).await
}

async fn with_sizes(reader: &Reader<'_>, failures: Vec<ShownFailure<'_>>, set: &ScaleSet) -> Vec<Failure> {
    let (mut complete, to_read) = shown::split_by_size(failures, reader.now());
    let reads: Vec<_> = to_read.iter().map(|(member, _)| signal::size_of(reader, member)).collect();
    let sizes = join_all(reads).await;
    for ((_, failure), size) in to_read.into_iter().zip(sizes) {
        complete.push(shown::with_size(failure, size, set));
    }
    complete
}

/// A set's case has its whole pool before it, so it also decides whether stuck deletes freeze that.
async fn track_targets(step: &mut Step<'_>, set: Option<&ScaleSet>, machines: &Arc<Vec<Machine>>) -> Result<(), Error> {
    let by_id: BTreeMap<_, _> = machines.iter().map(|machine| (&machine.id, machine)).collect();
    let mut setbacks = Vec::new();
    for target in step.work.targets.clone() {
        let setback = targets::track(&step.reader, &mut step.work, &target, by_id.get(&target.id).copied(), set).await;
        setbacks.extend(setback.map(|setback| (target.vm_id, setback)));
    }
    let review =
        PoolReview { pool: PoolId::ScaleSet(step.resource.clone()), setbacks, machines: Some(machines.clone()) };
    signal::review_pool(step, &review).await
}

/// A list can miss a machine, so only a read of its own says that one with a failed start is gone.
async fn forget_starts(step: &mut Step<'_>, set: Option<&ScaleSet>, machines: &[Machine]) {
    for named in step.work.unmatched_starts(machines) {
        // A Flexible member whose name is a number cannot be read under the id that its event had.
        let can_be_read =
            named.kind() == Kind::Vm || named.kind() == Kind::Instance && !set.is_some_and(|set| set.flexible);
        if set.is_none() && named.kind() != Kind::Vm {
            step.work.forget_start(&named, None);
        } else if can_be_read && let Ok(namesake) = step.reader.machine(&named).await {
            step.work.forget_start(&named, namesake.as_ref());
        }
    }
}

async fn wake_members(step: &mut Step<'_>, facts: &SetFacts, scope: &Scope) -> StoreResult<()> {
    let leaving = match facts.minimum(scope) {
        Some(_) => Some(step.reader.sources.pools.leaving(&facts.set.id).await?),
        None => None,
    };
    let is_candidate = |member: &&Machine| members::is_candidate(member, &facts.uncounted(), scope, step.now());
    let candidates: Vec<_> = facts.members.iter().filter(is_candidate).collect();
    if !candidates.is_empty() {
        step.work.related = candidates.iter().map(|member| member.id.fingerprint()).collect();
    }
    let mut wakes = Vec::new();
    for member in candidates {
        let staying = leaving.as_ref().map_or(0, |leaving| leaving.staying(&facts.members, member));
        wakes.push(wake_member(
            step,
            &member.id,
            members::digest_for(member, &facts.fleet(staying), scope, step.now()),
        ));
    }
    stream::iter(wakes).buffer_unordered(AT_ONCE).try_collect().await
}

async fn wake_member(step: &Step<'_>, member: &ResourceId, digest: String) -> StoreResult<()> {
    match step.reader.sources.cases.get(&member.fingerprint()).await {
        Ok(case) if members::needs_waking(case.as_ref(), &digest) => step.effects.intake.reopen(member).await,
        Err(error) if !error.is_unreadable() => Err(error),
        Ok(_) | Err(_) => Ok(()),
    }
}

async fn clean_up_instances(step: &mut Step<'_>, mut facts: SetFacts, scope: &Scope) -> Result<(), Error> {
    let instances = facts.members.clone();
    let to_judge = members::to_judge(&facts.uncounted(), &step.work, scope, step.now());
    if !to_judge.is_empty() {
        facts.read_node_pool(&step.reader, scope).await?;
    }
    let (mut staying, mut wanted) = (members::count_staying(&instances, &step.work), Vec::new());
    for instance in instances.iter().filter(|instance| to_judge.contains(&instance.id)) {
        let judged = machine::judge(step, instance, Some(facts.fleet(staying)), scope).await;
        match step.retry_if_failed(&instance.id, judged)? {
            Some(Prospect::Goes(action, approval)) => {
                wanted.push((action, ChosenInstance { judged: instance.clone(), staying, approval: *approval }))
            }
            Some(Prospect::GoesLater) => {}
            Some(Prospect::Stays | Prospect::Undecided) | None => continue,
        }
        // One that will go, now or after a wait, is not there to keep the minimum for those after it.
        staying = staying.saturating_sub(members::counts(instance).into());
    }

    let (action, batch, later) = members::batch(wanted, &step.work);
    let now = step.now();
    // Tracking an operation that is under way reads the set again. One that has yet to start may be refused.
    if !later.is_empty() && !members::is_busy(&step.work) {
        step.work.read_again(now + step.timing().poll);
    }
    for ChosenInstance { judged, .. } in later {
        // This wait can outlast the hour in which it was paid for.
        step.work.develop(&judged.id, Development::Shelved, now);
        step.work.note(
            &judged.id,
            Outcome::Wait,
            Reason::SetBusy,
            "Its scale set takes one operation of ours at a time.",
            now,
        );
    }
    delete::send(step, Chosen::Instances(Box::new(facts), batch), action, scope).await
}
