//! Intake only records: it saves the case and enqueues a wake-up. It never calls Resource Manager.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use super::{Engine, cases::case_key};
use crate::{
    model::{
        case::Case,
        hint::{Heard, Hint, News},
        id::ResourceId,
        job::Job,
        signal::Backoff,
    },
    ports::StoreResult,
    rules::interest,
};

/// A whole batch from Event Grid can share the embedded store's commits.
const CASES_AT_ONCE: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub enum Receipt {
    Accepted { case: String },
    Ignored(&'static str),
}

impl Engine {
    /// One receipt a hint, in order. Success means that every accepted hint is durable; after an error, send all again.
    pub async fn receive(&self, hints: Vec<Hint>) -> StoreResult<Vec<Receipt>> {
        let now = self.now();
        let successes = hints.iter().any(|hint| hint.news == News::Written);
        let in_force = if successes { self.backoffs().await? } else { Vec::new() };
        let mut by_case: BTreeMap<ResourceId, Vec<(usize, Hint)>> = BTreeMap::new();
        for (index, hint) in hints.into_iter().enumerate() {
            by_case.entry(hint.resource.top_level()).or_default().push((index, Hint { at: hint.at.min(now), ..hint }));
        }
        let recorded = stream::iter(by_case).map(|(resource, hints)| self.record_hints(resource, hints, &in_force));
        let mut receipts = recorded.buffer_unordered(CASES_AT_ONCE).try_concat().await?;
        receipts.sort_by_key(|(index, _)| *index);
        Ok(receipts.into_iter().map(|(_, receipt)| receipt).collect())
    }

    async fn record_hints(
        &self,
        resource: ResourceId,
        hints: Vec<(usize, Hint)>,
        in_force: &[Backoff],
    ) -> StoreResult<Vec<(usize, Receipt)>> {
        let (id, now) = (resource.fingerprint(), self.now());
        let fold = |case: &mut Option<Case>| {
            let mut wake_up = None;
            let mut receipts = Vec::new();
            for (index, hint) in &hints {
                let ignored = interest::disinterest(hint, case.as_ref(), in_force, self.policy());
                if ignored.is_none() {
                    let case = case.get_or_insert_with(|| Case::new(resource.clone(), now));
                    interest::deliver(case, hint.clone().into(), now);
                    case.events += 1;
                    wake_up = Some(case.wake_up(self.token()));
                }
                receipts
                    .push((*index, ignored.map_or_else(|| Receipt::Accepted { case: id.clone() }, Receipt::Ignored)));
            }
            (wake_up, receipts)
        };
        let (wake_up, receipts) = match self.policy().scope(&resource) {
            Some(_) => self.records.update(&case_key(&id), fold).await?,
            None => fold(&mut None),
        };
        if let Some(wake_up) = wake_up {
            self.enqueue(&Job::Step(wake_up), now).await?;
        }
        Ok(receipts)
    }

    /// Makes a resource's case look again, for news that came from the janitor itself.
    pub(super) async fn nudge(&self, resource: &ResourceId, heard: &Heard) -> StoreResult<()> {
        let now = self.now();
        let deliver = |case: &mut Option<Case>| {
            let case = case.get_or_insert_with(|| Case::new(resource.clone(), now));
            interest::deliver(case, heard.clone(), now);
            case.wake_up(self.token())
        };
        let wake_up = self.records.update(&case_key(&resource.fingerprint()), deliver).await?;
        self.enqueue(&Job::Step(wake_up), now).await
    }
}
