//! The sweep's chores on cases: waking, reopening and retiring them, a page at a time.

use std::sync::Arc;

use futures::future::try_join_all;

use super::pruner::Pass;
use crate::{
    engine::{
        intake::Intake,
        ledger::Ledger,
        store::{Cases, Jobs, Listed, Page, newest_first, read_entry},
    },
    model::{policy::Policy, time::Time},
    ports::{Clock, StoreResult},
    rules::{
        chores::{self, Chore, ChoreAction},
        promises::{Listing, Recheck},
    },
};

pub const PAGE: usize = 100;

pub struct Chores {
    pub cases: Arc<Cases>,
    pub jobs: Arc<Jobs>,
    pub intake: Arc<Intake>,
    pub ledger: Arc<Ledger>,
    pub policy: Arc<Policy>,
    pub clock: Arc<dyn Clock>,
}

impl Chores {
    /// Does a chore for one page of cases, and says where the next page starts. With `since`, it ends at the first case
    /// that entered its state before then.
    pub async fn do_page(&self, chore: Chore, after: &str, since: Option<Time>) -> StoreResult<Option<String>> {
        let first = chore.only_before(self.clock.now()).map(newest_first).unwrap_or_default();
        let mut entries = self.cases.entries(chore.state(), after.max(first.as_str()), PAGE).await?;
        entries.retain(|entry| read_entry(entry).is_none_or(|(written, _)| Some(written) >= since));
        let next = entries.get(PAGE - 1).map(|entry| Cases::position(entry).to_owned());
        let listed = self.cases.resolve(entries).await?;
        try_join_all(listed.iter().map(|listed| self.do_one(chore, listed))).await?;
        Ok(next)
    }

    /// The promises of one page of cases, by the list that shows them, and where the next page starts.
    pub async fn promises(&self, after: &str) -> StoreResult<(Vec<(Listing, Vec<Recheck>)>, Option<String>)> {
        let Page { cases, next } = self.cases.reported(after, PAGE, self.clock.now()).await?;
        let mut by_listing: Vec<(Listing, Vec<Recheck>)> = Vec::new();
        for recheck in cases.iter().flat_map(Recheck::all_of) {
            let listing = Listing::with(&recheck.resource, &self.policy);
            match by_listing.iter_mut().find(|(other, _)| *other == listing) {
                Some((_, promises)) => promises.push(recheck),
                None => by_listing.push((listing, vec![recheck])),
            }
        }
        Ok((by_listing, next))
    }

    pub(super) async fn carry_on_indexing(&self, indexing: Pass) -> StoreResult<Pass> {
        let after = match &indexing {
            Pass::Done { .. } => return Ok(indexing),
            Pass::Reached { key } => key,
            Pass::NeverDone => "",
        };
        let Page { cases, next: reached } = self.cases.index_page(after, PAGE * 5).await?;
        self.ledger.add(&cases.into_iter().flat_map(|case| case.work.removed).collect::<Vec<_>>()).await?;
        Ok(reached.map_or(Pass::Done { at: self.clock.now() }, |key| Pass::Reached { key }))
    }

    async fn do_one(&self, chore: Chore, listed: &Listed) -> StoreResult<()> {
        let now = self.clock.now();
        let Some(case) = listed.case.as_ref().map(|stored| &stored.record) else {
            let written = read_entry(&listed.entry).map(|(written, _)| written);
            return if chores::is_litter(written, now) { self.cases.remove(listed).await } else { Ok(()) };
        };
        match chore.action(case, &self.policy, now) {
            ChoreAction::Nothing => Ok(()),
            ChoreAction::Wake => self.jobs.wake(case, now).await,
            ChoreAction::Reopen => self.intake.reopen(&case.resource).await,
            ChoreAction::Remove => {
                self.ledger.add(&case.work.removed).await?;
                self.cases.remove(listed).await
            }
        }
    }
}
