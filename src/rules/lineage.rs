//! Which parts a template's run made for the VMs and NICs that it failed to make.

use std::collections::BTreeSet;

use super::signals::classify::classify;
use crate::model::{
    azure::{Kind, ResourceId, Run, RunWrite},
    case::Reason,
    signal::Fault,
    text::excerpt,
};

/// What one failed VM or NIC depended on, directly or through its NICs.
#[derive(Debug, PartialEq)]
pub struct Lineage {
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
    let mut parts: Vec<_> = failed.iter().flat_map(|id| parts_of(run, id)).collect();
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

    let lineage = |id: &ResourceId| {
        let mut free = parts_of(run, id);
        let needed: Vec<_> = needed.iter().filter(|(part, ..)| free.contains(part)).cloned().collect();
        free.retain(|part| !staying.contains(part.folded()));
        Lineage { vms: vms_of(run, id), free, needed }
    };
    failed.iter().map(lineage).collect()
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
    let name = other.rsplit("/providers/").next().unwrap_or(other);
    Some((Reason::DependedOn, format!("The same deployment made {}, which depends on it.", excerpt(name))))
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
