//! Changes of backoffs that no case makes: a creator's report, a person's word, a quota with room again, a failure that lasts.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::timeout;

use super::{InForce, Outbox, Tally, propose_with_detail};
use crate::{
    engine::{
        cloud::{PacedCloud, SharedReads, Wait},
        intake::Intake,
    },
    model::{
        azure::{CloudResult, Kind, Machine, Place},
        policy::Policy,
        pool::PoolId,
        signal::Backoff,
    },
    ports::{Clock, StoreResult},
    rules::{
        attempt,
        signals::{
            announcement::{Announced, Announcement},
            quota,
            report::{self, Report, Seen},
            streak,
        },
    },
};

/// How long it waits for a location's usages or a pool's machines, and for the resource that a report names.
const PATIENCE: Duration = Duration::from_secs(10);
const MOMENT: Duration = Duration::from_millis(1500);

pub struct Holds {
    pub(in crate::engine) cloud: Arc<PacedCloud>,
    pub(in crate::engine) in_force: Arc<InForce>,
    pub(in crate::engine) outbox: Arc<Outbox>,
    pub(in crate::engine) intake: Arc<Intake>,
    pub(in crate::engine) shared: Arc<SharedReads>,
    pub(in crate::engine) tally: Arc<Tally>,
    pub(in crate::engine) policy: Arc<Policy>,
    pub(in crate::engine) clock: Arc<dyn Clock>,
}

impl Holds {
    /// Signals a failure, and gives its case a hint. Returns the backoffs that now hold for it; `None` outside any scope.
    pub async fn report(&self, report: &Report) -> StoreResult<Option<Vec<Backoff>>> {
        let Some(scope) = self.policy.scope(&report.resource) else { return Ok(None) };
        let seen = timeout(MOMENT, self.read_reported(report)).await.unwrap_or_default();
        let (failure, mut backoffs) = (report.failure(&seen, scope, self.clock.now()), Vec::new());
        for failure in failure.by_zone() {
            let Some(proposal) = propose_with_detail(&failure, &self.shared, &self.policy, &*self.clock).await else {
                continue;
            };
            let struck = self.announce(Announcement::Strike(Box::new(proposal.backoff))).await?;
            let announced = self.call_a_person_if_lasting(&struck).await?.unwrap_or(struck);
            backoffs.extend(announced.backoff.filter(|backoff| self.clock.now() < backoff.until));
        }
        self.intake.notify(&report.resource.top_level(), &report::hint(&failure)).await?;
        self.tally.count(failure.at, failure.class());
        self.tally.save().await;
        Ok(Some(backoffs))
    }

    /// What cannot be read is taken not to exist, as after a rejection.
    async fn read_reported(&self, Report { resource, asked, .. }: &Report) -> Seen {
        let mut seen = Seen::default();
        match resource.kind() {
            Kind::Vm => seen.vm = self.cloud.machine(resource).await.ok().flatten(),
            Kind::Part(_) => {
                if let Ok(Some(part)) = self.cloud.part(resource).await {
                    let ages = self.shared.ages(&resource.group_path(), Wait::Briefly).await;
                    seen.part = Some((part, ages.ok().and_then(|ages| ages.value.get(resource).copied())));
                }
            }
            Kind::ScaleSet | Kind::Instance | Kind::Deployment => {}
        }
        if let Some(set) = asked.scale_set() {
            seen.set = self.shared.set(&set, Wait::Briefly).await.ok().and_then(|read| read.value.clone());
        }
        seen
    }

    /// After a strike, announces that a hold needs a person, if none of its pool's machines has succeeded for three.
    /// A pool that cannot be read is asked about again at its next strike.
    pub(in crate::engine) async fn call_a_person_if_lasting(
        &self,
        struck: &Announced,
    ) -> StoreResult<Option<Announced>> {
        let Some(backoff) = struck.backoff.as_ref().filter(|_| struck.news) else { return Ok(None) };
        let Some((since, pool)) = struck.streak.lasting_since(backoff).zip(backoff.pool.parse().ok()) else {
            return Ok(None);
        };
        match timeout(PATIENCE, self.machines_of(&pool)).await {
            Ok(Ok(machines)) if !streak::has_succeeded(backoff, since, &machines) => {
                self.outbox.announce(Announcement::NeedsPerson { key: backoff.key.clone() }).await.map(Some)
            }
            Ok(_) | Err(_) => Ok(None),
        }
    }

    async fn machines_of(&self, pool: &PoolId) -> CloudResult<Vec<Machine>> {
        let Some(scope) = self.policy.scope_at(&pool.group()) else { return Ok(Vec::new()) };
        match pool {
            PoolId::ScaleSet(id) => match self.cloud.scale_set(id).await? {
                Some(set) => self.cloud.members(&set).await,
                None => Ok(Vec::new()),
            },
            PoolId::Group { group, .. } => {
                let vms = self.cloud.vms(group).await?.into_iter();
                Ok(vms.filter(|vm| attempt::pool_of(vm, scope).fingerprint() == pool.fingerprint()).collect())
            }
        }
    }

    /// Ends a backoff now. `None` if none of that key is in force.
    pub async fn clear(&self, key: &str) -> StoreResult<Option<Backoff>> {
        let announced = self.announce(Announcement::Lift { key: key.to_lowercase(), failed_at: None }).await?;
        Ok(announced.backoff.filter(|_| announced.news))
    }

    /// Ends each quota's backoff that the usages show to be over. One whose usages cannot be read runs its time.
    pub(in crate::engine) async fn clear_quotas_with_room(&self) -> StoreResult<()> {
        let in_force = self.in_force.list().await?;
        let have_room = join_all(in_force.iter().map(|backoff| self.has_room_again(backoff))).await;
        for (backoff, _) in in_force.iter().zip(have_room).filter(|(_, has_room)| *has_room) {
            self.announce(Announcement::Lift { key: backoff.key.clone(), failed_at: Some(backoff.failed_at) }).await?;
        }
        Ok(())
    }

    async fn has_room_again(&self, backoff: &Backoff) -> bool {
        let Some(location) = quota::location_behind(backoff) else { return false };
        let place = Place { subscription: backoff.applies_to.subscription.clone(), location: location.to_owned() };
        let usages = timeout(PATIENCE, self.shared.usages(&place, Wait::ToTheEnd)).await;
        matches!(usages, Ok(Ok(usages)) if quota::has_room_again(backoff, &usages))
    }

    async fn announce(&self, announcement: Announcement) -> StoreResult<Announced> {
        let announced = self.outbox.announce(announcement).await?;
        if let Some((outcome, reason, sentence)) = announced.decision(self.clock.now()).filter(|_| announced.news) {
            tracing::info!(%outcome, %reason, "{sentence}");
        }
        Ok(announced)
    }
}
