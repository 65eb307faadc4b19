//! Finding what a bare name means, among the cases and in the policy's scopes.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::{Explainer, inspection::Inspection};
use crate::{
    engine::{error::Error, reviewer::Reviewer},
    model::azure::{Kind, POOL_TAG, PartKind, ResourceId, ScopePath},
    rules::review::Search,
};

const MOST_CASES: usize = 100;

impl Explainer {
    /// The VMs, scale sets and AKS node pools of this name, and whatever a case has decided on. Other parts, and then
    /// the policy's groups, are looked at only if that gives nothing. `pool/3` names an instance.
    pub async fn ids_named(&self, text: &str, reviewer: &Reviewer) -> Result<Vec<String>, Error> {
        let text = text.trim().to_lowercase();
        let (name, number) = text.split_once('/').map_or((text.as_str(), None), |(set, number)| (set, Some(number)));
        let is_it = |other: &str| other.to_lowercase() == name;
        let scopes = self.sources.policy.outermost_paths();

        let mut found: BTreeSet<_> =
            join_all(scopes.iter().map(|scope| self.machines_in(scope, &is_it))).await.concat().into_iter().collect();
        for case in reviewer.search(&Search::StartOfName(name.into()), 0, MOST_CASES).await?.page.cases {
            let decided = case.work.decisions.iter().map(|decision| &decision.resource);
            found.extend(decided.chain([&case.resource]).filter(|id| is_it(id.name())).map(ResourceId::top_level));
        }
        if found.is_empty() {
            found.extend(join_all(scopes.iter().map(|scope| self.parts_in(scope, &is_it))).await.concat());
        }
        // Karpenter gives a VM, its NIC and its disk one name, and the VM's answer has its parts.
        let machines: BTreeSet<_> =
            found.iter().filter(|id| id.kind().is_machine()).map(|id| id.group_path().folded()).collect();
        found.retain(|id| !matches!(id.kind(), Kind::Part(_)) || !machines.contains(&id.group_path().folded()));
        let ids =
            found.iter().map(|id| number.map_or(id.to_string(), |number| format!("{id}/virtualMachines/{number}")));
        let mut ids: Vec<_> = ids.filter(|id| id.parse::<ResourceId>().is_ok()).collect();
        if ids.is_empty() && number.is_none() {
            let groups = self.sources.policy.listed().map(|(extent, _)| extent.within());
            ids.extend(groups.filter(|path| path.group().is_some_and(is_it)).map(ScopePath::to_string));
        }
        Ok(ids)
    }

    /// A list that cannot be read has no match.
    async fn machines_in(&self, scope: &ScopePath, is_it: &impl Fn(&str) -> bool) -> Vec<ResourceId> {
        let reader = Inspection::new(&self.sources, None).reader;
        let (sets, vms) = tokio::join!(
            self.sources.shared.last_known_sets(scope),
            reader.call(scope, || self.sources.cloud.vms(scope))
        );
        let sets = sets.iter().flat_map(|list| &list.value);
        let sets = sets.filter(|set| is_it(set.id.name()) || set.tags.get(POOL_TAG).is_some_and(is_it));
        let vms = vms.iter().flatten().filter(|vm| is_it(vm.id.name()));
        sets.map(|set| set.id.clone()).chain(vms.map(|vm| vm.id.clone())).collect()
    }

    async fn parts_in(&self, scope: &ScopePath, is_it: &impl Fn(&str) -> bool) -> Vec<ResourceId> {
        let reader = &Inspection::new(&self.sources, None).reader;
        let list = |kind| reader.call(scope, move || self.sources.cloud.parts(scope, kind));
        let lists = join_all([PartKind::Nic, PartKind::Disk, PartKind::PublicIp, PartKind::Nsg].map(list)).await;
        lists.into_iter().flatten().flatten().map(|part| part.id).filter(|id| is_it(id.name())).collect()
    }
}
