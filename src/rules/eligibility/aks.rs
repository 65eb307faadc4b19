//! Instances that go through AKS, and so only under the name that AKS has for them.

use super::ruling::{Found, keep, pass, wait};
use crate::{
    model::{
        Time,
        aks::{NodePool, POOL_TAG},
        decision::Reason,
        excerpt,
        id::{Kind, ResourceId},
        observed::{Machine, Tags},
        policy::{Route, Scope, Timing},
    },
    rules::delays,
};

/// Whether the scope has AKS delete this resource. `tags` include its scale set's.
pub fn goes_through_aks(id: &ResourceId, tags: &Tags, scope: &Scope) -> bool {
    scope.delete_through == Route::Aks && id.kind() == Kind::Instance && tags.get(POOL_TAG).is_some()
}

pub(super) fn is_named(machine: &Machine, pool: Option<&NodePool>, timing: &Timing, now: Time) -> Found {
    let Some(pool) = pool else {
        return keep(Reason::UnknownToAks, "Its group's managedBy names no AKS cluster that has its node pool.");
    };
    match pool.node(&machine.id) {
        Some(node) => pass(format!("AKS knows it as {}.", excerpt(&node.name))),
        None if machine.was_created_after(now - timing.cause_timeout) => {
            wait(Reason::UnknownToAks, now + delays::shared_for(timing), "AKS does not list it yet.")
        }
        None => keep(Reason::UnknownToAks, "No machine of its node pool has its id as resourceId."),
    }
}
