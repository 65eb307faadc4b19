//! Which parts a template's run made for the VMs and NICs that it failed to make.

use std::collections::BTreeSet;

use crate::{
    model::{
        azure::{Kind, ResourceId, Run, RunWrite},
        case::Reason,
        signal::Fault,
        text::excerpt,
    },
    rules::signals::classify::classify,
};

/// What one failed VM or NIC depended on, directly or through its NICs.
#[derive(Debug, PartialEq)]
pub struct Lineage {
    /// The VM or NIC whose write failed.
    pub failed: ResourceId,
    /// The failed VM, or those that waited for the failed NIC.
    pub vms: Vec<ResourceId>,
    /// Those that nothing else of the run needs, NICs first.
    pub free: Vec<ResourceId>,
    pub needed: Vec<(ResourceId, Reason, String)>,
}

pub fn trace(deployment: &ResourceId, run: &Run, writes: &[RunWrite]) -> Vec<Lineage> {
    let never_ran = |write: &&RunWrite| write.error.as_ref().is_some_and(|error| classify(error).fault != Fault::Guest);
    let failed = writes.iter().filter(never_ran).filter_map(|write| write.resource.parse().ok());
    let failed: Vec<ResourceId> = failed.filter(|id: &ResourceId| matches!(id.kind(), Kind::Vm | Kind::NIC)).collect();
    let written: BTreeSet<_> = writes.iter().map(|write| write.resource.to_lowercase()).collect();

    // All that the run wrote and that stays. A NIC that stays is a reason to keep what it depends on, so NICs come first.
    let mut staying = written.clone();
    let left: Vec<_> = failed.iter().flat_map(|id| left_by(run, id, &failed, &written)).collect();
    let mut parts: Vec<_> = left.iter().flat_map(|(_, parts)| parts.clone()).collect();
    parts.sort_by_key(|part| part.kind() != Kind::NIC);
    for id in failed.iter().chain(&parts) {
        staying.remove(id.folded());
    }
    let mut needed = Vec::new();
    for part in parts {
        if let Some((reason, sentence)) = objection(&part, deployment, run, &written, &staying) {
            staying.insert(part.folded().to_owned());
            needed.push((part, reason, sentence));
        }
    }

    let lineage = |(id, mut free): (&ResourceId, Vec<ResourceId>)| {
        let needed: Vec<_> = needed.iter().filter(|(part, ..)| free.contains(part)).cloned().collect();
        free.retain(|part| !staying.contains(part.folded()));
        Lineage { failed: id.clone(), vms: vms_of(run, id), free, needed }
    };
    left.into_iter().map(lineage).collect()
}

/// The parts that a failed write leaves. A failed NIC also leaves the other NICs of a VM that waited for it in vain.
/// Those are listed apart, since their addresses have had a NIC and its own have not.
fn left_by<'a>(
    run: &Run,
    id: &'a ResourceId,
    failed: &[ResourceId],
    written: &BTreeSet<String>,
) -> Vec<(&'a ResourceId, Vec<ResourceId>)> {
    let unwritten = vms_of(run, id).into_iter().filter(|vm| !written.contains(vm.folded()));
    let other_nics =
        unwritten.flat_map(|vm| direct_parts(run, &vm)).filter(|it| it.kind() == Kind::NIC && !failed.contains(it));
    let with_its_parts = |nic: ResourceId| [vec![nic.clone()], parts_of(run, &nic)].concat();
    std::iter::once(parts_of(run, id)).chain(other_nics.map(with_its_parts)).map(|parts| (id, parts)).collect()
}

/// What the run wrote for its failed machines alone, of kinds that the janitor never deletes.
pub fn never_deleted(run: &Run, writes: &[RunWrite], lineages: &[Lineage]) -> Vec<String> {
    let sound = writes.iter().filter(|write| write.error.is_none());
    let sound_vms =
        sound.clone().filter_map(|write| write.resource.parse().ok()).filter(|id: &ResourceId| id.kind() == Kind::Vm);
    let in_use = needed_by(run, sound_vms.map(|vm| vm.folded().to_owned()).collect());
    let for_the_failed = needed_by(run, lineages.iter().map(|lineage| lineage.failed.folded().to_owned()).collect());
    let is_left = |id: String| for_the_failed.contains(&id) && !in_use.contains(&id);
    let of_other_kinds = sound.map(|write| &write.resource).filter(|id| ResourceId::owning(id).is_none());
    of_other_kinds.filter(|id| is_left(id.to_lowercase())).map(|id| short_name(id)).collect()
}

/// These ids and all that they depend on, in lower case.
fn needed_by(run: &Run, mut ids: Vec<String>) -> BTreeSet<String> {
    let mut needed = BTreeSet::new();
    while let Some(id) = ids.pop() {
        if needed.insert(id.clone()) {
            ids.extend(run.dependencies.get(&id).into_iter().flatten().map(|need| need.to_lowercase()));
        }
    }
    needed
}

fn short_name(id: &str) -> String {
    excerpt(id.rsplit("/providers/").next().unwrap_or(id))
}

fn objection(
    part: &ResourceId,
    deployment: &ResourceId,
    run: &Run,
    written: &BTreeSet<String>,
    staying: &BTreeSet<String>,
) -> Option<(Reason, String)> {
    if part.group_path() != deployment.group_path() {
        return Some((Reason::NotOwnPart, "It is in another group than the deployment.".into()));
    }
    if !written.contains(part.folded()) {
        return Some((Reason::NotOwnPart, "The deployment only referred to it.".into()));
    }
    // A part's own children, such as an NSG's rules, go with it.
    let other = run.dependents(part).find(|other| staying.contains(*other) && !part.contains(other))?;
    Some((Reason::DependedOn, format!("The same deployment made {}, which depends on it.", short_name(other))))
}

/// The NIC that tells where a failed VM was to be.
pub fn first_nic(run: &Run, vm: &ResourceId) -> Option<ResourceId> {
    direct_parts(run, vm).find(|part| part.kind() == Kind::NIC)
}

/// NICs first, and each once.
fn parts_of(run: &Run, id: &ResourceId) -> Vec<ResourceId> {
    let nics: Vec<_> = direct_parts(run, id).filter(|part| part.kind() == Kind::NIC && id.kind() == Kind::Vm).collect();
    let holders = std::iter::once(id).chain(&nics);
    let others: BTreeSet<_> =
        holders.flat_map(|it| direct_parts(run, it)).filter(|it| it.kind() != Kind::NIC).collect();
    nics.into_iter().chain(others).collect()
}

fn direct_parts<'a>(run: &'a Run, id: &ResourceId) -> impl Iterator<Item = ResourceId> + use<'a> {
    let ids = run.dependencies.get(id.folded()).into_iter().flatten();
    ids.filter_map(|id| id.parse().ok()).filter(|id: &ResourceId| id.kind().is_network())
}

fn vms_of(run: &Run, failed: &ResourceId) -> Vec<ResourceId> {
    if failed.kind() == Kind::Vm {
        return vec![failed.clone()];
    }
    run.dependents(failed).filter_map(|id| id.parse().ok()).filter(|id: &ResourceId| id.kind() == Kind::Vm).collect()
}
