//! The sweep's look at what exists: failed machines whose event was lost, pools to freeze, and orphaned NICs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Engine, Error, cases::case_key, causes::Report, records::Record};
use crate::{
    model::{
        case::{Case, Work},
        fingerprint,
        hint::Heard,
        id::{Kind, ResourceId, ScopePath},
        observed::Machine,
        signal::Class,
    },
    ports::StoreResult,
    rules::{
        attempt,
        survey::{self, Unattached},
    },
};

impl Record for Unattached {}

/// A resource that may need a case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Find {
    resource: ResourceId,
    digest: String,
    /// The identity of an orphaned NIC.
    orphan: Option<String>,
}

impl Engine {
    pub(super) async fn survey_vms(&self, path: &ScopePath) -> Result<Vec<Find>, Error> {
        let vms = self.list(path.subscription(), self.cloud.vms(path)).await?;
        let mut pools: BTreeMap<String, (String, Vec<&Machine>)> = BTreeMap::new();
        for pool in self.frozen_pools(path).await?.into_iter().filter(|pool| pool.parse::<ResourceId>().is_err()) {
            pools.insert(pool.to_lowercase(), (pool, Vec::new()));
        }
        let mut finds = Vec::new();
        for vm in vms.iter().filter(|vm| vm.set.is_none()) {
            let Some(scope) = self.policy().scope(&vm.id) else { continue };
            let pool = attempt::pool_of(vm, scope);
            pools.entry(pool.to_lowercase()).or_insert((pool, Vec::new())).1.push(vm);
            let digest = survey::digest(std::slice::from_ref(vm), None, scope, self.now());
            finds.extend(digest.map(|digest| Find { resource: vm.id.clone(), digest, orphan: None }));
        }
        for (pool, machines) in pools.values() {
            self.review(pool, machines).await?;
        }
        Ok(finds)
    }

    /// The scale sets to look into: those that exist, and frozen ones that may not any more.
    pub(super) async fn survey_sets(&self, path: &ScopePath) -> Result<Vec<ResourceId>, Error> {
        let mut sets: Vec<_> = self.shared_sets(path).await?.value.iter().map(|set| set.id.clone()).collect();
        sets.extend(self.frozen_pools(path).await?.iter().filter_map(|pool| pool.parse().ok()));
        sets.retain(|set| set.kind() == Kind::ScaleSet && self.policy().scope(set).is_some());
        sets.sort();
        sets.dedup();
        Ok(sets)
    }

    pub(super) async fn survey_members(&self, id: &ResourceId) -> Result<Vec<Find>, Error> {
        let Some(scope) = self.policy().scope(id) else { return Ok(Vec::new()) };
        let listed = self.listed_scopes().into_iter().find(|path| path.covers(&id.group_path()));
        let sets = self.shared_sets(listed.unwrap_or(&id.group_path())).await?;
        let set = match sets.value.iter().find(|set| set.id == *id) {
            Some(set) => Some(set.clone()),
            None => self.read_set(id).await?,
        };
        let scene = match set {
            Some(set) => self.read_members(set, scope).await?,
            None => Default::default(),
        };
        self.review(id.as_str(), &scene.machines.iter().collect::<Vec<_>>()).await?;
        let digest = survey::digest(&scene.machines, scene.fleet(&Work::default()).as_ref(), scope, self.now());
        Ok(digest.map(|digest| Find { resource: id.clone(), digest, orphan: None }).into_iter().collect())
    }

    pub(super) async fn survey_nics(&self, path: &ScopePath) -> Result<Vec<Find>, Error> {
        let list = self.shared_nics(path).await?;
        let nics: Vec<_> = list.value.values().collect();
        let observe = |known: &mut Option<Unattached>| known.get_or_insert_default().observe(&nics, self.policy());
        let due = self.records.update(&format!("unattached/{}", fingerprint(&path.folded())), observe).await?;
        Ok(due
            .iter()
            .map(|nic| Find { resource: nic.id.clone(), digest: survey::orphan_digest(nic), orphan: nic.uid.clone() })
            .collect())
    }

    pub(super) async fn open_cases_for(&self, finds: &[Find]) -> StoreResult<()> {
        futures::future::join_all(finds.iter().map(|find| self.open_case_for(find))).await.into_iter().collect()
    }

    async fn open_case_for(&self, Find { resource, digest, orphan }: &Find) -> StoreResult<()> {
        let case = self.records.get::<Case>(&case_key(&resource.fingerprint())).await?;
        if survey::needs_look(case.as_ref().map(|stored| &stored.record), digest, self.now()) {
            self.nudge(resource, &Heard { orphan: orphan.clone(), ..Heard::default() }).await?;
        }
        Ok(())
    }

    async fn frozen_pools(&self, path: &ScopePath) -> StoreResult<Vec<String>> {
        let frozen = self.backoffs().await?.into_iter().filter(|backoff| backoff.class == Class::Frozen);
        Ok(frozen
            .map(|backoff| backoff.pool)
            .filter(|pool| group_of(pool).is_some_and(|group| path.covers(&group)))
            .collect())
    }

    /// The next sweep sends whatever this leaves pending.
    async fn review(&self, pool: &str, machines: &[&Machine]) -> StoreResult<()> {
        let Some(group) = group_of(pool) else { return Ok(()) };
        let Some(scope) = self.policy().scope_at(&group) else { return Ok(()) };
        let mut report = Report::default();
        self.review_pool(group.subscription(), pool, machines, scope, &mut report).await?;
        for (outcome, reason, sentence) in report.notes {
            tracing::info!(%outcome, %reason, "{sentence}");
        }
        Ok(())
    }
}

fn group_of(pool: &str) -> Option<ScopePath> {
    pool.split('#').next()?.split('/').take(5).collect::<Vec<_>>().join("/").parse().ok()
}
