//! Finding the NICs that are named for a VM that does not exist.

use super::{
    draft::Draft,
    inquiry, linked, parts, reported,
    snapshot::{Halt, Known, Shared, Snapshot, all, tried},
    task::{Planned, Task},
};
use crate::{
    model::{
        azure::{CloudError, Nics, Part},
        case::{Claim, Outcome, PartState, Reason},
        policy::Scope,
        time::{Time, is_past},
    },
    rules::{attempt, delays},
};

/// In a storm, the list that is at hand can spare each VM its first read: a NIC of its name that was free after the
/// failure, and has never served, says that it was rejected. Returns when to read the VM, which comes before any delete.
pub fn looks_rejected(draft: &Draft<'_>, snapshot: &Snapshot, scope: &Scope) -> Known<Option<Time>> {
    let work = &draft.work;
    let is_first_look = work.decisions.is_empty() && work.heard.start_failures.is_empty() && draft.preview.is_none();
    let Some(failed) = work.heard.last_failure.filter(|_| is_first_look && work.heard.written.is_none()) else {
        return Ok(None);
    };
    let Some(list) = snapshot.nics_at_hand(draft.resource.group_path())?.filter(|list| list.at >= failed) else {
        return Ok(None);
    };
    let nics: Vec<_> = scope.nics_of(&draft.resource).iter().filter_map(|id| list.value.get(id)).collect();
    let all_free = !nics.is_empty() && nics.iter().all(|nic| nic.user.is_none() && !nic.has_served);
    let grace_ends = failed + scope.nic_grace;
    Ok((all_free && draft.now < grace_ends).then_some(grace_ends))
}

pub fn find_nics(draft: &mut Draft<'_>, snapshot: &Snapshot) -> Planned {
    let Some(scope) = draft.scope() else { return Ok(Vec::new()) };
    let vm = draft.resource.clone();
    reported::confirm(draft, snapshot)?;
    let since =
        attempt::named_nics_since(&draft.work, scope).filter(|since| is_past(*since, draft.work.search.done_for));
    let Some(since) = since else {
        let known = draft.work.inquiry.circumstances.clone().unwrap_or_else(|| attempt::of_nic(&vm, None, scope));
        inquiry::prepare(draft, known, draft.work.inquiry.ask_usages);
        return Ok(Vec::new());
    };
    // Only the NIC can give the failure its location and its pool tag, so the inquiry waits for the search.
    inquiry::put_off(draft);
    let list = match tried(snapshot.nics(vm.group_path()))? {
        Ok(list) => Some(list),
        // In a very large group, reading each name is quicker.
        Err(CloudError::Slow) => None,
        Err(error) => {
            // With no pool tag to miss, a signal for the group is still exact.
            if scope.pool_tag.is_none() {
                inquiry::prepare(draft, attempt::of_nic(&vm, None, scope), false);
            }
            return Err(Halt::Failed(error));
        }
    };
    if let Some(list) = list.as_ref().filter(|list| list.at < since && draft.preview.is_none()) {
        // A list from before the event could show a NIC's predecessor.
        let outdated_at = list.at + delays::shared_for(draft.timing());
        draft.read_again(if draft.now < outdated_at { outdated_at } else { draft.now + draft.timing().poll });
        return Ok(Vec::new());
    }
    let names = scope.nics_of(&vm);
    let listed: Vec<Part> =
        names.iter().filter_map(|id| list.as_ref()?.value.get(id).map(|nic| Part::clone(nic))).collect();
    let from_the_list = !listed.is_empty();
    let nics = match from_the_list {
        true => listed,
        false => all(names.iter().map(|id| snapshot.part(id)))?.into_iter().flatten().collect(),
    };

    draft.work.search.repeat_at = from_the_list.then_some(since + scope.nic_grace);
    draft.work.search.found.clear();
    inquiry::prepare(draft, attempt::of_nic(&vm, nics.first(), scope), true);
    if nics.is_empty() && draft.work.parts.is_empty() && draft.work.targets.is_empty() {
        draft.note(&vm, Outcome::Keep, Reason::NothingLeft, "It does not exist, and no NIC is named for it.");
    }
    claim(draft, &nics, scope);
    Ok(vec![Task::StartInquiry, Task::SaveAddresses { nics, since }])
}

/// The creator may delete a NIC itself, and then nothing would point at its address.
pub fn save_addresses(draft: &mut Draft<'_>, snapshot: &Snapshot, nics: &[Part], since: Time) -> Planned {
    let by_name = |nic: &Part| draft.work.part(&nic.id).filter(|it| matches!(it.claim, Claim::Name { .. })).cloned();
    let read = |nic: &Part| {
        let saved = by_name(nic)?;
        Some(linked::read(draft, snapshot, &nic.attachments, Some(&nic.id)).map(|addresses| (saved, addresses)))
    };
    for (nic, addresses) in all(nics.iter().filter_map(read))? {
        linked::save_all(draft, &addresses, &nic.claim, &nic.vms);
        if nic.state == PartState::Resting {
            parts::note_attachments_stay(draft, &nic.id);
        }
    }
    draft.work.search.done_for = Some(since);
    Ok(Vec::new())
}

/// A list can miss a new NIC, so a search that relied on one checks a later list too.
pub fn find_nics_again(draft: &mut Draft<'_>, snapshot: &Snapshot) -> Planned {
    let due = draft.work.search.repeat_at.filter(|at| *at <= draft.now);
    let Some((scope, due)) = draft.scope().zip(due) else { return Ok(Vec::new()) };
    let mut missing = scope.nics_of(&draft.resource);
    missing.retain(|id| !draft.work.search.found.contains(id));
    if !missing.is_empty() {
        let nics: Vec<_> = match tried(nics_since(draft, snapshot, due))? {
            Ok(list) => missing.iter().filter_map(|id| list.value.get(id).map(|nic| Part::clone(nic))).collect(),
            Err(_) => tried(all(missing.iter().map(|id| snapshot.part(id))))?.into_iter().flatten().flatten().collect(),
        };
        claim(draft, &nics, scope);
    }
    draft.work.search.repeat_at = None;
    Ok(Vec::new())
}

/// A storm's cleanup takes minutes, and one list from its beginning serves all of it.
fn nics_since(draft: &Draft<'_>, snapshot: &Snapshot, since: Time) -> Known<Shared<Nics>> {
    let group = draft.resource.group_path();
    match snapshot.nics_at_hand(group.clone())?.filter(|list| list.at >= since) {
        Some(list) => Ok(list),
        None => snapshot.nics(group),
    }
}

fn claim(draft: &mut Draft<'_>, nics: &[Part], scope: &Scope) {
    for nic in nics {
        draft.work.search.found.insert(nic.id.clone());
        let known = draft.work.part(&nic.id).filter(|known| known.uid == nic.uid);
        let of_a_machine = known.is_some_and(|known| matches!(known.claim, Claim::Machine { .. }));
        if let Some(claim) = attempt::claim_by_name(nic, &draft.work, scope).filter(|_| !of_a_machine) {
            let vms = [draft.resource.clone()];
            linked::save(draft, nic, claim, &vms);
            parts::screen(draft, nic);
        }
    }
}
