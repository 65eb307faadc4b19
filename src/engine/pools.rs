//! What is stored about whole pools and groups: rosters, rejections, who may leave, and stuck deletes.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    signals::Outbox,
    store::{Record, Records},
};
use crate::{
    model::{
        azure::{Machine, ResourceId, ScopePath, VmId},
        policy::Policy,
        pool::{Rejections, Roster},
        text::fingerprint,
        time::Time,
    },
    ports::{Clock, StoreResult},
    rules::{
        machine::members::Leaving,
        signals::{announcement::Announced, freeze::Departures, pool_review::PoolReview},
    },
};

impl Record for Departures {}

impl Record for Rejections {}

impl Record for Leaving {}

impl Record for Roster {
    const REMEMBERED: bool = true;
}

pub struct Pools {
    records: Arc<Records>,
    outbox: Arc<Outbox>,
    policy: Arc<Policy>,
    clock: Arc<dyn Clock>,
}

impl Pools {
    pub fn new(records: Arc<Records>, outbox: Arc<Outbox>, policy: Arc<Policy>, clock: Arc<dyn Clock>) -> Self {
        Self { records, outbox, policy, clock }
    }

    /// Notes what is known of a pool's deletes, and freezes, renews or thaws it if that calls for it.
    pub async fn review(&self, review: &PoolReview) -> StoreResult<Option<Announced>> {
        let apply = |departures: &mut Option<Departures>| review.apply(departures, &self.policy, self.clock.now());
        match self.records.update_or_spare(&format!("departures/{}", review.pool.fingerprint()), apply).await? {
            Some(announcement) => Ok(Some(self.outbox.announce(announcement).await?)),
            None => Ok(None),
        }
    }

    pub async fn take_roster(&self, set: &ResourceId, members: &BTreeSet<String>) -> StoreResult<()> {
        let add = |roster: &mut Option<Roster>| *roster = Some(Roster::after(roster.take(), members, self.clock.now()));
        self.records.update_or_spare(&roster_key(set), add).await
    }

    pub async fn roster(&self, set: &ResourceId) -> StoreResult<Option<Roster>> {
        Ok(self.records.get_or_spare(&roster_key(set)).await?.map(|stored| stored.record))
    }

    pub async fn leaving(&self, set: &ResourceId) -> StoreResult<Leaving> {
        Ok(self.records.get_or_spare(&leaving_key(set)).await?.map(|stored| stored.record).unwrap_or_default())
    }

    /// See [`Leaving::join`].
    pub async fn join_leaving(
        &self,
        set: &ResourceId,
        members: &[Machine],
        member: &Machine,
        least: u64,
    ) -> StoreResult<u64> {
        let join = |leaving: &mut Option<Leaving>| {
            leaving.get_or_insert_default().join(members, member, least, self.clock.now())
        };
        self.records.update_or_spare(&leaving_key(set), join).await
    }

    /// Says whether the member had meant to go.
    pub async fn stop_leaving(&self, set: &ResourceId, vm_id: &VmId) -> StoreResult<bool> {
        let stay = |leaving: &mut Option<Leaving>| leaving.as_mut().is_some_and(|leaving| leaving.stay(vm_id));
        self.records.update_or_spare(&leaving_key(set), stay).await
    }

    pub async fn add_rejections(&self, group: &ScopePath, times: &[Time]) -> StoreResult<()> {
        let add = |known: &mut Option<Rejections>| times.iter().for_each(|at| known.get_or_insert_default().add(*at));
        self.records.update_or_spare(&rejections_key(group), add).await
    }

    pub async fn rejections(&self, group: &ScopePath) -> StoreResult<Option<Rejections>> {
        Ok(self.records.get_or_spare(&rejections_key(group)).await?.map(|stored| stored.record))
    }
}

fn rejections_key(group: &ScopePath) -> String {
    format!("rejections/{}", fingerprint(&group.folded()))
}

fn leaving_key(set: &ResourceId) -> String {
    format!("leaving/{}", set.fingerprint())
}

fn roster_key(set: &ResourceId) -> String {
    format!("rosters/{}", set.fingerprint())
}
