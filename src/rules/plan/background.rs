//! Reads the [`Background`] of a ruling. Each read is made only where a rule needs it.

use std::collections::BTreeMap;

use chrono::{DurationRound, TimeDelta};

use super::{
    draft::Draft,
    linked,
    snapshot::{Halt, Known, Shared, Snapshot, all, both, tried},
};
use crate::{
    model::{
        azure::{Activity, CloudError, Group, Kind, Machine, ResourceId, ScopePath},
        case::{Claim, Fate, SavedPart, ToldRun},
        time::{CLOCK_DOUBT, Time},
    },
    rules::{
        machine::{
            history,
            life::{self, Standing},
        },
        part::{cascade::LinkedPart, trace},
        ruling::{background::Background, runs::Runs},
    },
};

/// Queries of the log begin and end on these marks, so that a storm's cases share them.
const LOG_GRID: TimeDelta = TimeDelta::minutes(5);

pub fn of_machine(
    draft: &Draft<'_>,
    snapshot: &Snapshot,
    machine: &Machine,
    parts: &[LinkedPart],
) -> Known<Background> {
    // The rest are judged when their turn comes.
    let judged_now = || parts.iter().filter(|linked| linked.cascades || linked::are_forecast(draft));
    let needs_runs = judged_now()
        .filter_map(|linked| linked.part.as_ref())
        .any(|part| part.can_be_relied_on() || part.id.kind().is_network() && linked::are_forecast(draft));
    let target = draft.work.target(machine.vm_id.as_ref());
    let verdict_stands = target.is_some_and(|target| life::standing(target, machine, &draft.work) == Standing::Stands);
    let span = draft.scope().and_then(|scope| history::span(machine, scope, draft.now)).filter(|_| !verdict_stands);
    let needs_nics = span.is_some() && machine.id.kind() == Kind::Instance && !life::has_guest_code(machine);

    let paths = paths_of(judged_now().map(|linked| &linked.id).chain([&machine.id]));
    let runs = needs_runs.then(|| runs(draft, snapshot, &paths)).transpose();
    let log = span.map_or(Ok(None), |(from, to)| log(draft, snapshot, from, to));
    let served = if needs_nics { instance_served(snapshot, &machine.id) } else { Ok(None) };
    let ((groups, runs), (log, instance_served)) = both(both(groups(snapshot, &paths), runs), both(log, served))?;
    Ok(Background { groups, runs, log, instance_served })
}

pub fn of_part(
    draft: &Draft<'_>,
    snapshot: &Snapshot,
    saved: &SavedPart,
    attachments: &[LinkedPart],
) -> Known<Background> {
    let paths = paths_of(attachments.iter().map(|linked| &linked.id).chain([&saved.id]));
    let needs_runs = saved.id.kind().is_network() && saved.claim.window().is_some();
    let runs = needs_runs.then(|| runs(draft, snapshot, &paths)).transpose();
    let ((groups, runs), log) = both(both(groups(snapshot, &paths), runs), log_of_abandoned(draft, snapshot, saved))?;
    Ok(Background { groups, runs, log, instance_served: None })
}

type Paths = BTreeMap<String, ScopePath>;

fn paths_of<'a>(ids: impl Iterator<Item = &'a ResourceId>) -> Paths {
    ids.map(ResourceId::group_path).map(|path| (path.folded(), path)).collect()
}

fn groups(snapshot: &Snapshot, paths: &Paths) -> Known<BTreeMap<String, Group>> {
    let read = all(paths.values().map(|path| snapshot.group(path.clone())))?;
    Ok(paths.keys().zip(read).filter_map(|(path, group)| Some((path.clone(), group.value.clone()?))).collect())
}

fn runs(draft: &Draft<'_>, snapshot: &Snapshot, paths: &Paths) -> Known<Runs> {
    let (heard, mut paths) = (&draft.work.heard, paths.clone());
    paths.extend(paths_of(std::iter::once(&draft.resource)));
    let traced = draft.work.traced.iter().map(|run| ToldRun { window: run.window, needed: Vec::new() });
    Ok(Runs {
        lists: all(paths.into_values().map(|path| snapshot.runs(path)))?,
        correlations: heard.runs.iter().filter_map(|(_, correlation)| correlation.clone()).collect(),
        told: heard.told.iter().filter_map(|told| told.run.clone()).chain(traced).collect(),
    })
}

/// `None` if Azure refuses the query, as it does beyond 90 days. Any other failure is tried again.
fn log(draft: &Draft<'_>, snapshot: &Snapshot, from: Time, to: Time) -> Known<Option<Shared<Vec<Activity>>>> {
    let on_grid = |time: Time| time.duration_trunc(LOG_GRID).unwrap_or(time);
    match snapshot.activity(draft.resource.group_path(), on_grid(from), on_grid(to + LOG_GRID)) {
        Err(Halt::Failed(CloudError::Refused { status: 400..=404, .. })) => Ok(None),
        read => read.map(Some),
    }
}

/// For a disk whose machine someone else deleted: the log of that machine's last moments, once it has had time to fill.
fn log_of_abandoned(draft: &Draft<'_>, snapshot: &Snapshot, saved: &SavedPart) -> Known<Option<Shared<Vec<Activity>>>> {
    let Claim::Machine { fate: Fate::Abandoned { unbooted, gone }, .. } = saved.claim else { return Ok(None) };
    let is_traced = draft.policy.scope(&saved.id).is_some_and(|scope| scope.trace_parts);
    if !is_traced || draft.now < trace::log_is_filled(gone, draft.timing()) {
        return Ok(None);
    }
    // From a little earlier, so that a write which was under way then is not taken for one that Azure refused.
    let from = saved.claim.window().map_or(unbooted, |window| window.began) - CLOCK_DOUBT;
    Ok(tried(log(draft, snapshot, from, gone + LOG_GRID))?.ok().flatten())
}

/// One list serves the whole set. An instance that it leaves out is asked for by itself.
fn instance_served(snapshot: &Snapshot, instance: &ResourceId) -> Known<Option<(bool, Time)>> {
    let (mut nics, mut asked) = snapshot.instance_nics(&instance.top_level())?;
    if nics.iter().all(|nic| nic.instance != *instance) {
        (nics, asked) = snapshot.instance_nics(instance)?;
    }
    let served = nics.iter().filter(|nic| nic.instance == *instance).map(|nic| nic.has_served).max();
    Ok(served.map(|served| (served, asked)))
}
