//! Reads the [`Background`] of a ruling. Each read is made only where a rule needs it.

use std::{collections::BTreeMap, sync::Arc};

use chrono::{DurationRound, TimeDelta};

use super::reader::Reader;
use crate::{
    model::{
        azure::{Activity, CloudError, CloudResult, Fetched, Group, Kind, Machine, Part, ResourceId, ScopePath},
        case::{Claim, Fate, SavedPart, Work},
        time::{CLOCK_DOUBT, Time},
    },
    rules::{
        machine::{history, life},
        part::{cascade::LinkedPart, trace},
        ruling::{background::Background, runs::Runs},
    },
};

/// Queries of the log begin and end on these marks, so that a storm's cases share them.
const LOG_GRID: TimeDelta = TimeDelta::minutes(5);

type Log = Option<Arc<Fetched<Vec<Activity>>>>;
/// By their paths in lower case.
type Groups = BTreeMap<String, ScopePath>;

pub async fn of_machine(
    reader: &Reader<'_>,
    work: &Work,
    machine: &Machine,
    parts: &[LinkedPart],
) -> CloudResult<Background> {
    let forecasts = reader.forecasts(&machine.id);
    // The rest are judged when their turn comes.
    let judged_now: Vec<_> = parts.iter().filter(|linked| linked.cascades || forecasts).collect();
    let needs_runs = |part: &Part| part.can_be_relied_on() || part.id.kind().is_network() && forecasts;
    let needs_runs = judged_now.iter().any(|linked| linked.part.as_ref().is_some_and(needs_runs));
    let target = work.target(machine.vm_id.as_ref());
    let verdict_stands = target.is_some_and(|target| life::standing(target, machine, work) == life::Standing::Stands);
    let scope = reader.policy.scope(&machine.id).filter(|_| !verdict_stands);
    let span = scope.and_then(|scope| history::span(machine, scope, reader.now()));
    let needs_nics = span.is_some() && machine.id.kind() == Kind::Instance && !life::has_guest_code(machine);

    let paths = groups_of(judged_now.iter().map(|linked| &linked.id).chain([&machine.id]));
    let (groups, runs, log, instance_served) = tokio::join!(
        groups(reader, &paths),
        async { if needs_runs { runs(reader, work, &paths).await.map(Some) } else { Ok(None) } },
        log(reader, machine.id.group_path(), span),
        async { if needs_nics { instance_served(reader, &machine.id).await } else { Ok(None) } },
    );
    Ok(Background { groups: groups?, runs: runs?, log: log?, instance_served: instance_served? })
}

pub async fn of_part(
    reader: &Reader<'_>,
    work: &Work,
    saved: &SavedPart,
    attachments: &[LinkedPart],
) -> CloudResult<Background> {
    let paths = groups_of(attachments.iter().map(|linked| &linked.id).chain([&saved.id]));
    let with_those_of_its_vms =
        groups_of(attachments.iter().map(|linked| &linked.id).chain([&saved.id]).chain(&saved.vms));
    let needs_runs = saved.id.kind().is_network() && saved.claim.window().is_some();
    let (groups, runs, log) = tokio::join!(
        groups(reader, &paths),
        async { if needs_runs { runs(reader, work, &with_those_of_its_vms).await.map(Some) } else { Ok(None) } },
        log_of_abandoned(reader, saved),
    );
    Ok(Background { groups: groups?, runs: runs?, log, instance_served: None })
}

fn groups_of<'a>(ids: impl Iterator<Item = &'a ResourceId>) -> Groups {
    ids.map(ResourceId::group_path).map(|path| (path.folded(), path)).collect()
}

async fn groups(reader: &Reader<'_>, paths: &Groups) -> CloudResult<BTreeMap<String, Group>> {
    let mut groups = BTreeMap::new();
    for (name, path) in paths {
        let read = reader.shared(path, |shared, wait| shared.group(path, wait)).await?;
        groups.extend(read.value.clone().map(|group| (name.clone(), group)));
    }
    Ok(groups)
}

async fn runs(reader: &Reader<'_>, work: &Work, paths: &Groups) -> CloudResult<Runs> {
    let mut lists = Vec::new();
    for path in paths.values() {
        lists.push(reader.shared(path, |shared, wait| shared.runs(path, wait)).await?);
    }
    Ok(Runs::new(lists, work))
}

/// `None` also if Azure refuses the query, as it does beyond 90 days. Any other failure is tried again.
async fn log(reader: &Reader<'_>, group: ScopePath, span: Option<(Time, Time)>) -> CloudResult<Log> {
    let Some((from, to)) = span else { return Ok(None) };
    log_between(reader, &group, from, to).await
}

/// Cases that ask about nearly the same time share the query.
pub async fn log_between(reader: &Reader<'_>, group: &ScopePath, from: Time, to: Time) -> CloudResult<Log> {
    let on_grid = |time: Time| time.duration_trunc(LOG_GRID).unwrap_or(time);
    let (from, to) = (on_grid(from), on_grid(to + LOG_GRID));
    match reader.shared(group, |shared, wait| shared.activity(group, from, to, wait)).await {
        Err(CloudError::Refused { status: 400..=404, .. }) => Ok(None),
        read => read.map(Some),
    }
}

/// For a disk whose machine someone else deleted: the log of that machine's last moments, once it has had time to fill.
async fn log_of_abandoned(reader: &Reader<'_>, saved: &SavedPart) -> Log {
    let Claim::Machine { fate: Fate::Abandoned { unbooted, gone }, window, .. } = saved.claim else { return None };
    let is_traced = reader.policy.scope(&saved.id).is_some_and(|scope| scope.trace_parts);
    if !is_traced || reader.now() < trace::log_is_filled(gone, &reader.policy.timing) {
        return None;
    }
    // From a little earlier, so that a write which was under way then is not taken for one that Azure refused.
    let from = window.map_or(unbooted, |window| window.began) - CLOCK_DOUBT;
    log(reader, saved.vms.first()?.group_path(), Some((from, gone + LOG_GRID))).await.ok()?
}

/// One list serves the whole set. An instance that it leaves out is asked for by itself.
async fn instance_served(reader: &Reader<'_>, instance: &ResourceId) -> CloudResult<Option<(bool, Time)>> {
    let (mut read, mut nics) = reader.instance_nics(&instance.top_level()).await?;
    if nics.iter().all(|nic| nic.instance != *instance) {
        (read, nics) = reader.instance_nics(instance).await?;
    }
    let served = nics.iter().filter(|nic| nic.instance == *instance).map(|nic| nic.has_served).max();
    Ok(served.map(|served| (served, read.asked)))
}
