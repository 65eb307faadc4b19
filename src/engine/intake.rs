//! Intake only records: it saves the case and enqueues a wake-up. It never calls Resource Manager.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};

use super::{
    signals::InForce,
    store::{Cases, Jobs},
};
use crate::{
    model::{
        azure::ResourceId,
        case::{Case, Heard, Hint, Job, News},
        policy::Policy,
        signal::Backoff,
    },
    ports::{Clock, StoreError, StoreResult},
    rules::interest,
};

/// A whole batch from Event Grid can share the embedded store's commits.
const CASES_AT_ONCE: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub enum Receipt {
    Accepted {
        case: String,
    },
    Ignored(&'static str),
    /// Its case is damaged, so no delivery of it can be stored.
    Unstored(String),
}

pub struct Intake {
    cases: Arc<Cases>,
    jobs: Arc<Jobs>,
    in_force: Arc<InForce>,
    policy: Arc<Policy>,
    clock: Arc<dyn Clock>,
}

impl Intake {
    pub fn new(
        cases: Arc<Cases>,
        jobs: Arc<Jobs>,
        in_force: Arc<InForce>,
        policy: Arc<Policy>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self { cases, jobs, in_force, policy, clock }
    }

    /// One receipt a hint, in order. Success means that every accepted hint is durable; after an error, send all again.
    /// One case's error does not stop the others from being stored.
    pub async fn receive(&self, hints: Vec<Hint>) -> StoreResult<Vec<Receipt>> {
        let successes = hints.iter().any(|hint| hint.news == News::Written);
        let in_force = if successes { self.in_force.list().await? } else { Arc::default() };
        let mut by_case: BTreeMap<ResourceId, Vec<(usize, Hint)>> = BTreeMap::new();
        for (index, hint) in hints.into_iter().enumerate() {
            by_case.entry(hint.resource.top_level()).or_default().push((index, hint));
        }
        let recorded = stream::iter(by_case).map(|(resource, hints)| self.record_hints(resource, hints, &in_force));
        let (mut recording, mut recorded, mut outages) = (recorded.buffer_unordered(CASES_AT_ONCE), Vec::new(), 0);
        // Its sender does not wait for each case of a large batch to find the store down.
        while outages < CASES_AT_ONCE
            && let Some(result) = recording.next().await
        {
            outages += usize::from(matches!(result, Err(StoreError::Unavailable(_))));
            recorded.push(result);
        }
        let mut receipts = recorded.into_iter().collect::<StoreResult<Vec<_>>>()?.concat();
        receipts.sort_by_key(|(index, _)| *index);
        Ok(receipts.into_iter().map(|(_, receipt)| receipt).collect())
    }

    async fn record_hints(
        &self,
        resource: ResourceId,
        hints: Vec<(usize, Hint)>,
        in_force: &[Backoff],
    ) -> StoreResult<Vec<(usize, Receipt)>> {
        let (id, now) = (resource.fingerprint(), self.clock.now());
        let fold = |case: &mut Option<Case>| {
            let mut wake_up = None;
            let mut receipts = Vec::new();
            for (index, hint) in &hints {
                if let Some(why) = interest::disinterest(hint, case.as_ref(), in_force, &self.policy) {
                    receipts.push((*index, Receipt::Ignored(why)));
                    continue;
                }
                let case = case.get_or_insert_with(|| Case::new(resource.clone(), now));
                interest::deliver(case, hint.clone().into(), now);
                case.events += 1;
                wake_up = Some(case.wake_up(self.jobs.token()));
                receipts.push((*index, Receipt::Accepted { case: id.clone() }));
            }
            (wake_up, receipts)
        };
        let folded = match self.policy.scope(&resource) {
            Some(_) => self.cases.update(&id, &mut None, fold).await,
            None => Ok(fold(&mut None)),
        };
        // A newer release's case is another matter: a later delivery may reach that release.
        if let Err(error @ StoreError::Corrupt { .. }) = &folded {
            tracing::error!(%error, "an event could not be stored; see `vm-janitor doctor`");
            return Ok(hints.iter().map(|(index, _)| (*index, Receipt::Unstored(error.to_string()))).collect());
        }
        let (wake_up, receipts) = folded?;
        if let Some(wake_up) = wake_up {
            self.jobs.enqueue(&Job::Step(wake_up), now).await?;
        }
        Ok(receipts)
    }

    /// Gives a resource's case news that came from the janitor itself, and wakes it.
    pub(super) async fn notify(&self, resource: &ResourceId, heard: &Heard) -> StoreResult<()> {
        let now = self.clock.now();
        let deliver = |case: &mut Option<Case>| {
            let case = case.get_or_insert_with(|| Case::new(resource.clone(), now));
            interest::deliver(case, heard.clone(), now);
            case.wake_up(self.jobs.token())
        };
        let wake_up = self.cases.update(&resource.fingerprint(), &mut None, deliver).await?;
        self.jobs.enqueue(&Job::Step(wake_up), now).await
    }

    /// Has a case, new or old, judge everything again, even what is blocked.
    pub async fn reopen(&self, resource: &ResourceId) -> StoreResult<()> {
        self.notify(resource, &Heard::default()).await
    }
}
