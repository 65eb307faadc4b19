//! The further reads behind `trace_parts` and AKS's route. Each is made only where its rule applies.

use std::sync::Arc;

use super::{
    draft::Draft,
    linked,
    snapshot::{Known, Snapshot},
};
use crate::{
    model::{
        azure::{NodePool, POOL_TAG, Part, Run},
        case::{Claim, SavedPart},
        policy::Route,
        time::Time,
    },
    rules::part::eligibility::has_public_ip,
};

/// What a traced part's deployment shows now.
pub fn run(draft: &Draft<'_>, snapshot: &Snapshot, saved: &SavedPart) -> Known<Option<Arc<Run>>> {
    if matches!(saved.claim, Claim::Run { .. }) { snapshot.run(&draft.resource) } else { Ok(None) }
}

/// The claim on a NIC that the sweep has long seen unattached. One with an address needs a rejection to tie it to.
pub fn claim_on_orphan(draft: &Draft<'_>, snapshot: &Snapshot, nic: &Part) -> Known<Claim> {
    if !has_public_ip(nic) {
        return Ok(Claim::Orphan);
    }
    let Some(rejections) = snapshot.rejections(nic.id.group_path())? else { return Ok(Claim::Orphan) };
    let created = linked::read_age(draft, snapshot, &nic.id, Time::MIN_UTC)?;
    Ok(created
        .and_then(|created| rejections.attempt_of(created))
        .map_or(Claim::Orphan, |window| Claim::Stray { window }))
}

/// The scene's scale set as AKS knows it, if the scope deletes through AKS.
pub fn node_pool(draft: &Draft<'_>, snapshot: &Snapshot) -> Known<Option<Arc<NodePool>>> {
    let through_aks = draft.scope().is_some_and(|scope| scope.delete_through == Route::Aks);
    let set = draft.scene.set.as_ref().filter(|set| through_aks && !set.flexible);
    match set.and_then(|set| set.tags.get(POOL_TAG)) {
        Some(name) => snapshot.node_pool(draft.resource.group_path(), name),
        None => Ok(None),
    }
}
