//! The sweep's lists of what exists: failed machines whose event was lost, pools to freeze, and orphaned NICs.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::try_join_all;

use crate::{
    engine::{
        cloud::{PacedCloud, SharedReads, Wait},
        error::Error,
        intake::Intake,
        pools::Pools,
        signals::InForce,
        store::{Cases, Record, Records},
    },
    model::{
        azure::{CloudError, Part, PartKind, ResourceId, ScaleSet, ScopePath},
        case::Heard,
        policy::Policy,
        pool::PoolId,
        text::fingerprint,
    },
    ports::{Clock, StoreResult},
    rules::{
        discovery::{self, Find, Unattached},
        machine::fleet::Fleet,
        part::ownership::is_pursued,
        promises::{Listing, Recheck},
        signals::pool_review::PoolReview,
    },
};

impl Record for Unattached {}

pub fn unattached_key(path: &ScopePath) -> String {
    format!("unattached/{}", fingerprint(&path.folded()))
}

pub struct Discovery {
    pub cloud: Arc<PacedCloud>,
    pub shared: Arc<SharedReads>,
    pub records: Arc<Records>,
    pub cases: Arc<Cases>,
    pub intake: Arc<Intake>,
    pub pools: Arc<Pools>,
    pub in_force: Arc<InForce>,
    pub policy: Arc<Policy>,
    pub clock: Arc<dyn Clock>,
}

impl Discovery {
    pub async fn list_vms(&self, path: &ScopePath) -> Result<Vec<Find>, Error> {
        let vms = self.cloud.vms(path).await?;
        let finds = discovery::among_vms(&vms, &self.policy, self.clock.now());
        let frozen = discovery::frozen_pools(&self.in_force.list().await?, path);
        for (pool, machines) in discovery::pools_of_vms(vms, frozen, &self.policy) {
            self.review(PoolReview::of_list(pool, machines)).await?;
        }
        Ok(finds)
    }

    pub async fn list_sets(&self, path: &ScopePath) -> Result<Vec<ResourceId>, Error> {
        let listed = self.shared.sets(path).await?;
        let frozen = discovery::frozen_pools(&self.in_force.list().await?, path);
        Ok(discovery::sets_to_list(&listed.value, frozen, &self.policy))
    }

    pub async fn list_members(&self, id: &ResourceId) -> Result<Vec<Find>, Error> {
        let Some(scope) = self.policy.scope(id) else { return Ok(Vec::new()) };
        let Some(set) = self.read_set(id).await? else {
            self.review(PoolReview::of_list(PoolId::ScaleSet(id.clone()), Vec::new())).await?;
            return Ok(Vec::new());
        };
        let members = self.cloud.members(&set).await?;
        let roster = if scope.delete_unregistered { self.pools.roster(id).await? } else { None };
        let fleet = Fleet { set: &set, members: &members, staying: 0, roster: roster.as_ref(), node_pool: None };
        let digest = discovery::digest(&members, Some(&fleet), scope, self.clock.now());
        self.review(PoolReview::of_list(PoolId::ScaleSet(id.clone()), members)).await?;
        Ok(digest.map(|digest| Find { resource: id.clone(), digest, orphan: None }).into_iter().collect())
    }

    pub async fn list_nics(&self, path: &ScopePath) -> Result<Vec<Find>, Error> {
        let (shared, own);
        let nics: Vec<_> = match self.shared.nics(path, Wait::ToTheEnd).await {
            Err(CloudError::TooLong) => {
                own = self.cloud.parts(path, PartKind::Nic).await?;
                own.iter().collect()
            }
            read => {
                shared = read?;
                shared.value.values().map(Box::as_ref).collect()
            }
        };
        let observe = |known: &mut Option<Unattached>| known.get_or_insert_default().observe(&nics, &self.policy);
        let orphans = self.records.update_or_spare(&unattached_key(path), observe).await?;
        let (with_address, mut orphans): (Vec<_>, Vec<_>) =
            orphans.into_iter().partition(|nic| discovery::needs_a_rejection(nic));
        for of_one_group in with_address.chunk_by(|one, other| one.id.group_path() == other.id.group_path()) {
            orphans.extend(self.made_before_a_rejection(of_one_group).await?);
        }
        Ok(orphans.into_iter().map(Find::orphan).collect())
    }

    /// For NICs of one group. If their ages cannot be read, the next sweep tries again.
    async fn made_before_a_rejection<'a>(&self, nics: &[&'a Part]) -> StoreResult<Vec<&'a Part>> {
        let Some(group) = nics.first().map(|nic| nic.id.group_path()) else { return Ok(Vec::new()) };
        let Some(rejections) = self.pools.rejections(&group).await? else { return Ok(Vec::new()) };
        let Ok(ages) = self.shared.ages(&group, Wait::ToTheEnd).await else { return Ok(Vec::new()) };
        let attempt_of = |nic: &Part| rejections.attempt_of(*ages.value.get(&nic.id)?);
        Ok(nics.iter().copied().filter(|nic| attempt_of(nic).is_some()).collect())
    }

    pub async fn open_cases(&self, finds: &[Find]) -> StoreResult<()> {
        futures::future::join_all(finds.iter().map(|find| self.open_case(find))).await.into_iter().collect()
    }

    async fn open_case(&self, Find { resource, digest, orphan }: &Find) -> StoreResult<()> {
        let case = self.cases.get(&resource.fingerprint()).await?;
        if !discovery::needs_step(case.as_ref(), digest, self.clock.now()) {
            return Ok(());
        }
        // The sweep only nominates an orphan, and a case that is at work on it knows more.
        if orphan.is_some()
            && self.cases.having(resource, Some(resource)).await?.iter().any(|it| is_pursued(resource, &it.work))
        {
            return Ok(());
        }
        self.intake.notify(resource, &Heard { orphan: orphan.clone(), ..Heard::default() }).await
    }

    /// Wakes each case that has promised something which has gone or changed since.
    pub async fn recheck(&self, listing: &Listing, promises: &[Recheck]) -> Result<(), Error> {
        let marks = self.shared.marks(listing).await?;
        let in_doubt = promises.iter().filter(|promise| promise.is_in_doubt(&marks, self.clock.now()));
        let cases: BTreeSet<_> = in_doubt.map(|promise| &promise.case).collect();
        let wakes: Vec<_> = cases.into_iter().map(|case| self.intake.reopen(case)).collect();
        try_join_all(wakes).await?;
        Ok(())
    }

    /// From the list that named it, or else by itself: a frozen set may have been deleted.
    async fn read_set(&self, id: &ResourceId) -> Result<Option<ScaleSet>, Error> {
        let group = id.group_path();
        let path = self.policy.outermost_paths().into_iter().find(|path| path.covers(&group));
        match self.shared.sets(path.unwrap_or(&group)).await?.value.iter().find(|set| set.id == *id) {
            Some(set) => Ok(Some(set.clone())),
            None => Ok(self.cloud.scale_set(id).await?),
        }
    }

    /// The next sweep sends whatever this leaves pending.
    async fn review(&self, review: PoolReview) -> StoreResult<()> {
        let announced = self.pools.review(&review).await?;
        if let Some((outcome, reason, sentence)) = announced.and_then(|it| it.decision(self.clock.now())) {
            tracing::info!(%outcome, %reason, "{sentence}");
        }
        Ok(())
    }
}
