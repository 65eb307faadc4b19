//! Finding, counting and summing up cases for a person. No request's work grows with the number of finished cases.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{
    cloud::{SharedReads, Wait},
    signals::Tally,
    store::{AT_ONCE, Cases, Page, REPORTED, Records, by_name, index, read_entry, reported_entry},
};
use crate::{
    model::{
        azure::Fetched,
        case::{Case, Decision, State},
        text::fingerprint,
    },
    ports::{Clock, StoreResult},
    rules::{
        chores,
        plan::Place,
        review::{self, Filter, Search, Summary},
        signals::quota::find_size,
    },
};

const PAGE: usize = 100;
/// For one page of a filtered list, and one of a summary.
const MOST_FILTERED: usize = 1000;
const MOST_SUMMED: usize = 5000;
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
    pub(super) tally: Arc<Tally>,
    pub(super) clock: Arc<dyn Clock>,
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
        if !matches!(search, Search::StartOfName(_)) || ids.is_empty() {
            // The newest cases may have had no step yet, and so no entries.
            let mut cases = self.read(ids).await?;
            if !cases.iter().any(|case| search.finds(case)) {
                cases = self.cases.page(&State::ALL, "", PAGE).await?.cases;
            }
            cases.sort_by_key(|case| std::cmp::Reverse(case.since));
            ids = cases.iter().filter(|case| search.finds(case)).map(Case::id).collect();
        }
        let total = ids.len();
        let cases = self.read(ids.into_iter().skip(skip).take(limit).collect()).await?;
        let next = Some(skip.saturating_add(limit)).filter(|next| *next < total).map(|next| next.to_string());
        Ok(Found { page: Page { cases, next }, total, is_cut: entries.len() == MOST_NAMES })
    }

    /// The cases with something that only report mode keeps, newest first.
    pub async fn reported(&self, after: &str, limit: usize) -> StoreResult<Page> {
        let mut entries = self.records.list(REPORTED, &format!("{REPORTED}{after}"), limit + 1).await?;
        let has_more = entries.len() > limit;
        entries.truncate(limit);
        let next = entries.last().filter(|_| has_more).map(|last| Cases::position(last).to_owned());
        let ids: BTreeSet<_> =
            entries.iter().filter_map(|entry| read_entry(entry)).map(|(_, id)| id.to_owned()).collect();
        let mut cases = self.read(ids.into_iter().collect()).await?;
        cases.retain(|case| reported_entry(case).is_some_and(|entry| entries.contains(&entry)));
        cases.sort_by_cached_key(reported_entry);

        // A process that was cut off can leave an entry that matches no case.
        let matched: BTreeSet<_> = cases.iter().filter_map(reported_entry).collect();
        let is_litter = |entry: &String| chores::is_litter(read_entry(entry).map(|(at, _)| at), self.clock.now());
        entries.retain(|entry| !matched.contains(entry) && is_litter(entry));
        self.records.remove_entries(entries).await?;
        Ok(Page { cases, next })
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
        let (key, now) = (format!("shared/census-{}", fingerprint(prefix)), self.clock.now());
        let sum = |entries: &[String]| entries.iter().map(|entry| weight(entry)).sum::<u64>();
        let stored = self.records.get::<Fetched<Census>>(&key).await.ok().flatten();
        if let Some(Fetched { value: census, .. }) =
            stored.as_ref().map(|it| &it.record).filter(|it| (now - it.at).abs() < CENSUS_SERVES)
        {
            let newest = self.records.list(prefix, "", PAGE).await?;
            if let Some(newer) = newest.iter().position(|entry| *entry >= census.from) {
                return Ok(sum(&newest[..newer]) + census.total);
            }
        }
        let entries = self.records.list(prefix, "", usize::MAX).await?;
        if entries.len() > CENSUS_FROM {
            let census = Fetched { at: now, value: Census { from: entries[0].clone(), total: sum(&entries) } };
            if let Err(error) = self.records.put(&key, &census, stored.as_ref().map(|stored| &stored.etag)).await {
                tracing::debug!(%error, "the next request counts again");
            }
        }
        Ok(sum(&entries))
    }

    pub async fn summary(&self, filter: &Filter, after: &str) -> StoreResult<Summary> {
        let mut summary = Summary { next: Some(after.to_owned()), ..Summary::default() };
        for (hour, counts) in self.tally.counts().await?.holds {
            if filter.is_recent(hour + TimeDelta::hours(1)) {
                counts.into_iter().for_each(|(class, count)| *summary.holds.entry(class).or_default() += count);
            }
        }
        for _ in 0..MOST_SUMMED / MOST_FILTERED {
            let Some(after) = summary.next.take() else { break };
            let page = self.cases.page_since(&State::ALL, filter.since, &after, MOST_FILTERED).await?;
            for case in page.cases.iter().filter(|case| filter.lets_through(case)) {
                self.add(&mut summary, &case.work.decisions, filter).await;
            }
            summary.next = page.next;
        }
        Ok(summary)
    }

    async fn add(&self, summary: &mut Summary, decisions: &[Decision], filter: &Filter) {
        for removal in review::removals(decisions) {
            if filter.is_recent(removal.gone.at) {
                summary.count(&removal, self.vcpus_of(removal.gone).await);
            }
        }
        for decision in review::reported(decisions).into_iter().filter(|decision| filter.is_recent(decision.at)) {
            *summary.would_go.entry(decision.resource.kind().noun().into()).or_default() += 1;
        }
    }

    async fn vcpus_of(&self, gone: &Decision) -> Option<u64> {
        let freed = gone.freed.as_ref()?;
        let place = Place { subscription: gone.resource.subscription().to_owned(), location: freed.location.clone()? };
        let sizes = self.shared.sizes(&place, Wait::ToTheEnd).await.ok()?;
        Some(find_size(&sizes.value, freed.size.as_ref()?)?.vcpus)
    }

    /// Leaves out those that are gone or cannot be read.
    async fn read(&self, ids: Vec<String>) -> StoreResult<Vec<Case>> {
        let read = |id: String| async move {
            match self.cases.get(&id).await {
                Err(error) if error.is_unreadable() => Ok(None),
                other => other,
            }
        };
        let cases: Vec<_> = stream::iter(ids).map(read).buffered(AT_ONCE).try_collect().await?;
        Ok(cases.into_iter().flatten().collect())
    }
}
