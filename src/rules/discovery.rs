//! What the sweep makes of its lists of what exists.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    machine::{fleet::Fleet, registration::never_registered},
    notes::JUDGEMENT_LASTS,
    part::eligibility::{has_public_ip, is_listed_kind},
    ruling::guards::missing_owner_tag,
};
use crate::model::{
    azure::{Machine, Part, Provisioning, ResourceId, ScaleSet, ScopePath},
    case::{Case, State},
    policy::{Policy, Scope},
    pool::PoolId,
    signal::{Backoff, Class},
    text::fingerprint,
    time::Time,
};

/// A resource that may need a case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Find {
    pub resource: ResourceId,
    pub digest: String,
    /// The identity of an orphaned NIC.
    pub orphan: Option<String>,
}

impl Find {
    pub fn orphan(nic: &Part) -> Self {
        Self { resource: nic.id.clone(), digest: orphan_digest(nic), orphan: nic.uid.clone() }
    }
}

/// Sums up what could change the verdicts on these machines; `None` if none is a candidate.
pub fn digest(machines: &[Machine], fleet: Option<&Fleet<'_>>, scope: &Scope, now: Time) -> Option<String> {
    let unregistered = |machine: &Machine| fleet.is_some_and(|fleet| never_registered(machine, fleet, scope, now));
    let candidates = machines.iter().filter(|machine| machine.state == Provisioning::Failed || unregistered(machine));
    let describe = |machine: &Machine| {
        serde_json::json!([machine.vm_id, machine.tags, machine.protected, unregistered(machine)]).to_string()
    };
    let mut lines: Vec<_> = candidates.map(describe).collect();
    lines.sort();
    let set = serde_json::json!(fleet.map(|fleet| (&fleet.set.tags, machines.len())));
    (!lines.is_empty()).then(|| fingerprint(&format!("{set}{}", lines.concat())))
}

pub fn orphan_digest(nic: &Part) -> String {
    fingerprint(&serde_json::json!([nic.uid, nic.tags]).to_string())
}

/// Whether something that the sweep found needs a step, given its case.
pub fn needs_step(case: Option<&Case>, digest: &str, now: Time) -> bool {
    let Some(case) = case else { return true };
    let changed = case.work.schedule.digest.as_deref() != Some(digest);
    match case.state {
        State::Open => changed && case.inbox.is_none(),
        State::Blocked => false,
        State::Closed => changed || case.work.billing_is_due(now) || now - case.since >= JUDGEMENT_LASTS,
    }
}

/// The VMs, Flexible members too, that may need a case.
pub fn among_vms(vms: &[Machine], policy: &Policy, now: Time) -> Vec<Find> {
    let find = |vm: &Machine| {
        let digest = digest(std::slice::from_ref(vm), None, policy.scope(&vm.id)?, now)?;
        Some(Find { resource: vm.id.clone(), digest, orphan: None })
    };
    vms.iter().filter_map(find).collect()
}

pub fn frozen_pools(in_force: &[Backoff], within: &ScopePath) -> Vec<PoolId> {
    let frozen = in_force.iter().filter(|backoff| backoff.class == Class::Frozen);
    frozen
        .filter_map(|backoff| backoff.pool.parse().ok())
        .filter(|pool: &PoolId| within.covers(&pool.group()))
        .collect()
}

/// The pools of single VMs, each with its machines. One that is frozen is among them even if it has none left.
pub fn pools_of_vms(vms: Vec<Machine>, frozen: Vec<PoolId>, policy: &Policy) -> Vec<(PoolId, Vec<Machine>)> {
    let frozen = frozen.into_iter().filter(|pool| matches!(pool, PoolId::Group { .. }));
    let mut pools: BTreeMap<_, _> = frozen.map(|pool| (pool.fingerprint(), (pool, Vec::new()))).collect();
    for vm in vms.into_iter().filter(|vm| vm.set.is_none()) {
        let Some(scope) = policy.scope(&vm.id) else { continue };
        let pool = scope.pool(&vm.id, Some(&vm.tags));
        pools.entry(pool.fingerprint()).or_insert((pool, Vec::new())).1.push(vm);
    }
    pools.into_values().collect()
}

/// The scale sets whose members to list: those that exist, and frozen ones that may not any more.
pub fn sets_to_list(listed: &[ScaleSet], frozen: Vec<PoolId>, policy: &Policy) -> Vec<ResourceId> {
    let frozen = frozen.into_iter().filter_map(|pool| match pool {
        PoolId::ScaleSet(set) => Some(set),
        PoolId::Group { .. } => None,
    });
    let sets: BTreeSet<_> = listed.iter().map(|set| set.id.clone()).chain(frozen).collect();
    sets.into_iter().filter(|set| policy.scope(set).is_some()).collect()
}

/// Without owner tags nothing is an orphan, so the NICs need not be listed.
pub fn may_have_orphans(path: &ScopePath, policy: &Policy) -> bool {
    policy.listed().any(|(inner, scope)| path.covers(inner.within()) && !scope.owner_tags.is_empty())
}

fn could_be_orphan(nic: &Part, scope: &Scope) -> bool {
    let owned = !scope.owner_tags.is_empty() && missing_owner_tag(&nic.tags, scope).is_none();
    let may_serve_again = nic.has_served && (!scope.clean_after_delete || has_public_ip(nic));
    owned && is_listed_kind(nic, scope) && nic.user.is_none() && !nic.static_address && !may_serve_again
}

/// An orphan with a public IP is worth a case only if a rejection in its group followed its creation.
pub fn needs_a_rejection(orphan: &Part) -> bool {
    has_public_ip(orphan)
}

/// The NICs of one scope that every sweep since some time has seen unattached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unattached {
    nics: BTreeMap<ResourceId, Sighting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sighting {
    uid: Option<String>,
    /// Changes when the NIC is attached and detached between two sweeps.
    etag: Option<String>,
    since: Time,
}

impl Unattached {
    /// Updates from a complete list, and returns the NICs whose `orphan_grace` is over.
    pub fn observe<'a>(&mut self, nics: &[&'a Part], policy: &Policy) -> Vec<&'a Part> {
        let earlier = std::mem::take(&mut self.nics);
        let mut due = Vec::new();
        for nic in nics {
            let Some(scope) = policy.scope(&nic.id).filter(|scope| could_be_orphan(nic, scope)) else { continue };
            let unchanged = earlier.get(&nic.id).filter(|seen| (&seen.uid, &seen.etag) == (&nic.uid, &nic.etag));
            let since = unchanged.map_or(nic.read.asked, |seen| seen.since);
            if unchanged.is_some() && nic.read.asked - since >= scope.orphan_grace {
                due.push(*nic);
            }
            self.nics.insert(nic.id.clone(), Sighting { uid: nic.uid.clone(), etag: nic.etag.clone(), since });
        }
        due
    }
}
