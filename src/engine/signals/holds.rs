//! Changes of backoffs that no case makes: a creator's own report, a person's word, and a quota that has room again.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::timeout;

use super::{Advisor, InForce, Outbox, Tally};
use crate::{
    engine::{
        cloud::{SharedReads, Wait},
        intake::Intake,
    },
    model::{azure::Place, policy::Policy, signal::Backoff},
    ports::{Clock, StoreResult},
    rules::signals::{
        announcement::{Announced, Announcement},
        quota,
        report::{self, Report},
    },
};

/// How long a sweep waits for a location's usages.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Holds {
    pub(in crate::engine) advisor: Arc<Advisor>,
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
        let set = self.advisor.set_of(&report.asked, Wait::Briefly).await.ok().flatten();
        let mut failure = report.failure(set.as_ref(), scope, self.clock.now());
        let location = failure.location().filter(|_| failure.class().is_shortage()).map(str::to_owned);
        let mut sizes = None;
        if let Some(location) = location {
            let place = Place { subscription: report.resource.subscription().to_owned(), location };
            sizes = self.shared.sizes(&place, Wait::Briefly).await.ok();
            if quota::lacks_figures(&failure.diagnosis)
                && let Ok(usages) = self.shared.usages(&place, Wait::Briefly).await
            {
                quota::fill_figures(&mut failure.diagnosis, &usages.value);
            }
        }
        let mut backoffs = Vec::new();
        let sizes = sizes.as_ref().map_or(&[][..], |sizes| &sizes.value);
        for strike in report::strikes(&failure, sizes, &self.policy, self.clock.now()) {
            backoffs.extend(self.announce(strike).await?.backoff.filter(|backoff| self.clock.now() < backoff.until));
        }
        self.intake.notify(&report.resource.top_level(), &report::hint(&failure)).await?;
        self.tally.save().await;
        Ok(Some(backoffs))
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
