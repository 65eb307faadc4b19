//! Finding, counting and summing up cases for a person. No request's work grows with the number of finished cases.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    cloud::{SharedReads, Wait},
    ledger::Ledger,
    signals::Tally,
    store::{Cases, Page, REPORTED, Records, by_name, index},
};
use crate::{
    model::{
        azure::{Fetched, Place},
        case::{Case, Removal, State},
        text::fingerprint,
    },
    patience::LastFailure,
    ports::{Clock, StoreError, StoreResult},
    rules::{
        review::{Filter, Search, Summary},
        signals::quota::find_size,
    },
};

const PAGE: usize = 100;
/// For one page of a filtered list, and one of a summary.
const MOST_FILTERED: usize = 1000;
const MOST_SUMMED: usize = 5000;
/// No position in the ledger begins this way.
const IN_REPORTED: &str = "f-";
const MOST_NAMES: usize = 2000;
/// A shorter index is counted anew each time.
const CENSUS_FROM: usize = 1000;
const CENSUS_SERVES: TimeDelta = TimeDelta::minutes(5);

/// The total of a long index, from one entry on. Newer entries sort before that one.
#[derive(Serialize, Deserialize)]
struct Census {
    from: String,
    total: u64,
}

pub struct Found {
    pub page: Page,
    pub total: usize,
    /// Too many names begin that way for all to be counted.
    pub is_cut: bool,
}

pub struct Reviewer {
    pub(super) cases: Arc<Cases>,
    pub(super) records: Arc<Records>,
    pub(super) shared: Arc<SharedReads>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) tally: Arc<Tally>,
    pub(super) clock: Arc<dyn Clock>,
    /// Viewers wait for one count of a long index, rather than each list it.
    pub(super) counting: tokio::sync::Mutex<LastFailure<StoreError>>,
}

impl Reviewer {
    /// A page can be short, or even empty, and still have a next.
    pub async fn filter(&self, states: &[State], filter: &Filter, after: &str) -> StoreResult<Page> {
        let mut found = Page { cases: Vec::new(), next: Some(after.to_owned()) };
        let mut read = 0;
        while found.cases.len() < PAGE
            && read < MOST_FILTERED
            && let Some(after) = &found.next
        {
            let page = self.cases.page_since(states, filter.since, after, PAGE).await?;
            read += PAGE;
            found.cases.extend(page.cases.into_iter().filter(|case| filter.lets_through(case)));
            found.next = page.next;
            // A stale entry makes a page short, which is no reason to read another.
            if filter.is_empty() {
                break;
            }
        }
        Ok(found)
    }

    /// Whole names come before longer ones. `skip` is an earlier page's `next`.
    pub async fn search(&self, search: &Search, skip: usize, limit: usize) -> StoreResult<Found> {
        let (prefix, own) = match search {
            Search::Id(id) => (by_name(&id.name().to_lowercase()) + "-", Some(id.top_level().fingerprint())),
            Search::Case(id) => (by_name(id), Some(id.clone())),
            Search::Instance { set, .. } => (by_name(set) + "-", None),
            Search::StartOfName(start) => (by_name(start), None),
        };
        let entries = self.records.list(&prefix, "", MOST_NAMES).await?;
        let named = entries.iter().filter_map(|entry| entry.rsplit('-').next()).map(str::to_owned);
        let mut seen = BTreeSet::new();
        let mut ids: Vec<_> = own.into_iter().chain(named).filter(|id| seen.insert(id.clone())).collect();
        if !matches!(search, Search::StartOfName(_)) {
            let mut cases = self.cases.get_all(ids).await?;
            cases.sort_by_key(|case| std::cmp::Reverse(case.since));
            ids = cases.iter().filter(|case| search.finds(case)).map(Case::id).collect();
        }
        let total = ids.len();
        let cases = self.cases.get_all(ids.into_iter().skip(skip).take(limit)).await?;
        let next = Some(skip.saturating_add(limit)).filter(|next| *next < total).map(|next| next.to_string());
        Ok(Found { page: Page { cases, next }, total, is_cut: entries.len() == MOST_NAMES })
    }

    /// How many resources only report mode keeps.
    pub async fn count_reported(&self) -> StoreResult<u64> {
        self.count(REPORTED, |entry| entry.rsplit('-').nth(1).and_then(|count| count.parse().ok()).unwrap_or(0)).await
    }

    pub async fn count_in(&self, state: State) -> StoreResult<u64> {
        match state {
            State::Closed => self.count(&index(state), |_| 1).await,
            State::Open | State::Blocked => Ok(self.cases.entries(state, "", usize::MAX).await?.len() as u64),
        }
    }

    /// In a long index, what has left it in the last five minutes may still be counted.
    async fn count(&self, prefix: &str, weight: fn(&str) -> u64) -> StoreResult<u64> {
        let (key, asked) = (format!("shared/census-{}", fingerprint(prefix)), Instant::now());
        let sum = |entries: &[String]| entries.iter().map(|entry| weight(entry)).sum::<u64>();
        let newest = self.records.list(prefix, "", PAGE).await?;
        if newest.len() < PAGE {
            return Ok(sum(&newest));
        }
        let mut failure = self.counting.lock().await;
        failure.share(asked)?;
        let (stored, now) = (self.records.get::<Fetched<Census>>(&key).await.ok().flatten(), self.clock.now());
        if let Some(census) = stored.as_ref().map(|it| &it.record).filter(|it| (now - it.at).abs() < CENSUS_SERVES)
            && let Some(newer) = newest.iter().position(|entry| *entry >= census.value.from)
        {
            return Ok(sum(&newest[..newer]) + census.value.total);
        }
        let entries = self.records.list(prefix, "", usize::MAX).await.inspect_err(|error| failure.note(error))?;
        if entries.len() > CENSUS_FROM {
            let census = Fetched { at: now, value: Census { from: entries[0].clone(), total: sum(&entries) } };
            if let Err(error) = self.records.put(&key, &census, stored.as_ref().map(|stored| &stored.etag)).await {
                tracing::debug!(%error, "the next request counts again");
            }
        }
        Ok(sum(&entries))
    }

    pub async fn summary(&self, filter: &Filter, after: &str) -> StoreResult<Summary> {
        let mut summary = Summary::default();
        for (hour, counts) in self.tally.counts().await?.holds {
            if filter.is_recent(hour + TimeDelta::hours(1)) {
                counts.into_iter().for_each(|(class, count)| *summary.holds.entry(class).or_default() += count);
            }
        }
        // The ledger's pages come first, and then those of what is reported.
        let reported_after = match after.strip_prefix(IN_REPORTED) {
            Some(position) => position,
            None => {
                let page = self.ledger.page(filter, after, MOST_SUMMED).await?;
                for removal in &page.entries {
                    summary.count(removal, self.vcpus_of(removal).await);
                }
                if page.next.is_some() {
                    return Ok(Summary { next: page.next, ..summary });
                }
                ""
            }
        };
        let page = self.cases.reported(reported_after, MOST_SUMMED, self.clock.now()).await?;
        for id in page.cases.iter().flat_map(|case| case.work.promises.keys()).filter(|id| filter.covers(id)) {
            *summary.would_go.entry(id.kind().noun().into()).or_default() += 1;
        }
        Ok(Summary { next: page.next.map(|position| format!("{IN_REPORTED}{position}")), ..summary })
    }

    async fn vcpus_of(&self, removal: &Removal) -> Option<u64> {
        let size = removal.size.as_ref().filter(|_| removal.resource.kind().is_machine())?;
        let place = Place::new(removal.resource.subscription(), removal.location.as_ref()?);
        let sizes = self.shared.sizes(&place, Wait::ToTheEnd).await.ok()?;
        Some(find_size(&sizes.value, size)?.vcpus)
    }
}
