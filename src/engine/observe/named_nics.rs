//! Looking for the NICs that are named for a VM that does not exist.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use crate::{
    engine::gather::{ReadFor, Reader, linked},
    model::{
        azure::{CloudError, CloudResult, Nics, Part, ResourceId, ScopePath},
        case::{Claim, Inquiry, NicSearch, PartState, Work},
        policy::Scope,
        time::{Time, is_past},
    },
    rules::{attempt, part::names, signals::report},
};

/// What a search has claimed.
pub struct Claimed {
    pub nics: Vec<Part>,
    /// The time of the newest event that it covers.
    since: Time,
}

/// Saves the NICs, and prepares the inquiry with what they show. `None` if there is no search to make now.
pub async fn search(
    reader: &Reader<'_>,
    work: &mut Work,
    vm: &ResourceId,
    scope: &Scope,
) -> CloudResult<Option<Claimed>> {
    let (timing, group) = (&reader.policy.timing, vm.group_path());
    if let Some(reported) = report::unconfirmed(work, reader.now()) {
        let log = reader.shared(&group, |shared, wait| shared.log(&group, wait)).await;
        work.confirm_report(vm, reported, log.as_ref().map_or(&[], |log| &log.value), timing, reader.now());
    }
    let since = attempt::named_nics_since(work, scope).filter(|since| is_past(*since, work.vm.search.done_for));
    let Some(since) = since else {
        let Inquiry { circumstances, ask_usages, .. } = work.signalling.inquiry.clone();
        work.prepare_inquiry(
            circumstances.unwrap_or_else(|| attempt::of_resource(vm, None, scope)),
            ask_usages,
            reader.now(),
        );
        return Ok(None);
    };
    // Only the NIC can give the failure its location and its pool tag, so the inquiry waits for the search.
    work.put_off_inquiry();
    let list = match reader.shared(&group, |shared, wait| shared.nics(&group, wait)).await {
        Ok(list) => Some(list),
        Err(CloudError::Slow) if !reader.sources.shared.nics_are_overdue(&group) => {
            work.read_again(reader.now() + timing.poll);
            return Ok(None);
        }
        // In a very large group, reading each name is quicker.
        Err(CloudError::Slow | CloudError::TooLong) => None,
        Err(error) => {
            // With no pool tag to miss, a signal for the group is still exact.
            if scope.pool_tag.is_none() {
                work.prepare_inquiry(attempt::of_resource(vm, None, scope), false, reader.now());
            }
            return Err(error);
        }
    };
    let newer_list = list.as_ref().and_then(|list| names::newer_list_due(list.at, since, timing, reader.now()));
    if let Some(due) = newer_list.filter(|_| reader.read_for == ReadFor::Step) {
        work.read_again(due);
        return Ok(None);
    }
    let names = scope.nics_of(vm);
    let listed = list.map(|list| among(&list.value, &names)).unwrap_or_default();
    let repeat_at = (!listed.is_empty()).then_some(since + scope.nic_grace);
    let nics = if listed.is_empty() { read_each(reader, &names).await? } else { listed };

    let now = reader.now();
    work.vm.search = NicSearch { repeat_at, found: BTreeSet::new(), ..work.vm.search };
    work.prepare_inquiry(attempt::of_resource(vm, nics.first(), scope), true, now);
    if nics.is_empty() && work.parts.is_empty() && work.targets.is_empty() {
        work.note_absent(vm, "It does not exist, and no NIC is named for it.", now);
    }
    Ok(Some(Claimed { nics: work.claim_by_name(vm, nics, scope, reader.policy, now), since }))
}

/// Ends a search. The creator may delete a NIC itself, and then nothing would point at its address.
pub async fn save_addresses(reader: &Reader<'_>, work: &mut Work, claimed: &Claimed) -> CloudResult<()> {
    for nic in &claimed.nics {
        let Some(saved) = work.part(&nic.id).filter(|it| matches!(it.claim, Claim::Name { .. })).cloned() else {
            continue;
        };
        let addresses = linked::of_nic(reader, work, nic).await?;
        work.save_linked(&addresses, &saved.claim, &saved.vms, reader.policy, reader.now());
        if saved.state == PartState::Resting {
            work.note_attachments_stay(&nic.id, reader.now());
        }
    }
    work.vm.search.done_for = Some(claimed.since);
    Ok(())
}

/// A list can miss a new NIC, so a search that relied on one checks a later list too. Returns what that adds.
pub async fn search_again(
    reader: &Reader<'_>,
    work: &mut Work,
    vm: &ResourceId,
    scope: &Scope,
) -> CloudResult<Vec<Part>> {
    let Some(due) = work.vm.search.repeat_at.filter(|at| *at <= reader.now()) else { return Ok(Vec::new()) };
    let mut missing = scope.nics_of(vm);
    missing.retain(|id| !work.vm.search.found.contains(id));
    let nics =
        if missing.is_empty() { Vec::new() } else { find_after(due, reader, &vm.group_path(), &missing).await? };
    work.vm.search.repeat_at = None;
    Ok(work.claim_by_name(vm, nics, scope, reader.policy, reader.now()))
}

async fn find_after(
    time: Time,
    reader: &Reader<'_>,
    group: &ScopePath,
    names: &[ResourceId],
) -> CloudResult<Vec<Part>> {
    // A storm's cleanup takes minutes, and one list from its beginning serves all of it.
    let list = match reader.sources.shared.nics_at_hand(group).await.filter(|list| list.at >= time) {
        Some(list) => Ok(list),
        None => reader.shared(group, |shared, wait| shared.nics(group, wait)).await,
    };
    match list {
        Ok(list) => Ok(among(&list.value, names)),
        Err(_) => read_each(reader, names).await,
    }
}

fn among(list: &Nics, names: &[ResourceId]) -> Vec<Part> {
    names.iter().filter_map(|id| list.get(id)).map(|nic| Part::clone(nic)).collect()
}

async fn read_each(reader: &Reader<'_>, names: &[ResourceId]) -> CloudResult<Vec<Part>> {
    let reads: Vec<_> = names.iter().map(|id| reader.part(id)).collect();
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}
