//! Reads what a ruling on a member needs of its scale set.

use std::sync::Arc;

use super::reader::Reader;
use crate::{
    engine::error::Error,
    model::{
        azure::{CloudResult, Machine, NodePool, POOL_TAG, ResourceId, ScaleSet},
        policy::{Route, Scope},
        pool::Roster,
        time::Time,
    },
    ports::StoreResult,
    rules::machine::fleet::Fleet,
};

#[derive(Clone)]
pub struct SetFacts {
    pub set: ScaleSet,
    /// For a Flexible member's own case, only where a rule needs them.
    pub members: Arc<Vec<Machine>>,
    pub roster: Option<Roster>,
    pub node_pool: Option<Arc<NodePool>>,
}

impl SetFacts {
    /// For a rule that does not look at the minimum.
    pub fn uncounted(&self) -> Fleet<'_> {
        self.fleet(0)
    }

    /// `staying` counts the member that is being judged too.
    pub fn fleet(&self, staying: u64) -> Fleet<'_> {
        let (roster, node_pool) = (self.roster.as_ref(), self.node_pool.as_deref());
        Fleet { set: &self.set, members: &self.members, staying, roster, node_pool }
    }

    /// The set's minimum, if it has one that can be counted against.
    pub fn minimum(&self, scope: &Scope) -> Option<u64> {
        self.uncounted().least(scope).ok().filter(|least| *least > 0)
    }

    /// A set with a new list of its members, and without its node pool. `None` if it does not exist.
    pub async fn listed(reader: &Reader<'_>, id: &ResourceId, scope: &Scope) -> Result<Option<Self>, Error> {
        let Some(set) = reader.scale_set(id).await? else { return Ok(None) };
        let (members, roster) = tokio::join!(reader.members(&set), roster(reader, id, scope));
        Ok(Some(Self { set, members: members?, roster: roster?, node_pool: None }))
    }

    /// Adds the set as AKS knows it, if the scope deletes through AKS.
    pub async fn read_node_pool(&mut self, reader: &Reader<'_>, scope: &Scope) -> CloudResult<()> {
        let through_aks = scope.delete_through == Route::Aks && !self.set.flexible;
        if let Some(name) = self.set.tags.get(POOL_TAG).filter(|_| through_aks) {
            self.node_pool = reader.node_pool(&self.set.id, name).await?;
        }
        Ok(())
    }

    /// A Uniform set as it is just before a delete. An autoscaler can scale in at any moment, so one that has a minimum
    /// is listed again.
    pub async fn renewed(&self, reader: &Reader<'_>, scope: &Scope) -> Result<Option<Self>, Error> {
        let (set, roster) = tokio::join!(reader.scale_set(&self.set.id), roster(reader, &self.set.id, scope));
        let Some(set) = set? else { return Ok(None) };
        let mut facts = Self { set, members: self.members.clone(), roster: roster?, node_pool: None };
        facts.read_node_pool(reader, scope).await?;
        if facts.minimum(scope).is_some() {
            facts.members = reader.members(&facts.set).await?;
        }
        Ok(Some(facts))
    }

    /// The set of a Flexible member. All members' cases share these reads, for a few seconds.
    pub async fn of_member(reader: &Reader<'_>, id: &ResourceId, scope: &Scope) -> Result<Option<Self>, Error> {
        Self::of_member_counted_after(Time::MIN_UTC, reader, id, scope).await
    }

    /// The same just before a delete, when only a list that was asked for after `time` can show the set above its minimum.
    pub async fn of_member_counted_after(
        time: Time,
        reader: &Reader<'_>,
        id: &ResourceId,
        scope: &Scope,
    ) -> Result<Option<Self>, Error> {
        let group = id.group_path();
        let read = reader.shared(&group, |shared, wait| shared.recent_set(id, wait)).await?;
        let Some(set) = &read.value else { return Ok(None) };
        let mut facts = Self {
            set: set.clone(),
            members: Arc::default(),
            roster: roster(reader, id, scope).await?,
            node_pool: None,
        };
        if facts.minimum(scope).is_some() || scope.delete_unregistered {
            let after = if facts.minimum(scope).is_some() { time } else { Time::MIN_UTC };
            facts.members = reader.shared(&group, |shared, wait| shared.recent_members(set, after, wait)).await?;
        }
        Ok(Some(facts))
    }
}

async fn roster(reader: &Reader<'_>, set: &ResourceId, scope: &Scope) -> StoreResult<Option<Roster>> {
    if scope.delete_unregistered { reader.sources.pools.roster(set).await } else { Ok(None) }
}
