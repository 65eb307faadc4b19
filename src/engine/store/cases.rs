//! Where cases are kept, and how they are listed.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    migrations,
    records::{AT_ONCE, Record, Records, Stored, newest_first, read_entry},
};
use crate::{
    model::{
        azure::ResourceId,
        case::{Case, State},
        time::Time,
    },
    ports::{StoreError, StoreResult},
    rules::{chores, review},
};

impl Record for Case {
    const VERSION: u64 = 5;

    fn migrate(version: u64, json: &str) -> serde_json::Result<Self> {
        migrations::case(version, serde_json::from_str(json)?)
    }

    fn index_entry(&self) -> Option<String> {
        Some(format!("{}{}-{}-{}", index(self.state), newest_first(self.since), self.moves, self.id()))
    }

    fn index_entries(&self) -> BTreeSet<String> {
        let id = self.id();
        let names = review::names(self).into_iter().map(|name| format!("{}-{id}", by_name(&name)));
        let parts = self.work.parts.iter().map(|part| format!("{PARTS}{}-{id}", part.id.fingerprint()));
        let billed =
            self.work.vm.billed.and_then(|it| it.confirmed).map(|at| format!("{BILLED}{}-0-{id}", newest_first(at)));
        names.chain(parts).chain(billed).chain(self.index_entry()).chain(reported_entry(self)).collect()
    }
}

/// Leads from a part to the cases that have saved it.
const PARTS: &str = "index/parts/";
/// The cases that have something which only report mode keeps.
pub const REPORTED: &str = "index/reported/";
/// The cases of failed VMs that are billed, by when that was confirmed.
const BILLED: &str = "index/billed/";

pub fn index(state: State) -> String {
    format!("index/{state}/")
}

/// It says how many such things the case has, so that a total needs no case to be read.
fn reported_entry(case: &Case) -> Option<String> {
    let newest = case.work.promises.values().map(|promise| promise.since).max()?;
    Some(format!("{REPORTED}{}-{}-{}", newest_first(newest), case.work.promises.len(), case.id()))
}

/// What the entries of all names that begin this way begin with. Keys are ASCII, and names need not be.
pub fn by_name(start: &str) -> String {
    format!("index/names/{}", start.bytes().take(160).map(|byte| format!("{byte:02x}")).collect::<String>())
}

pub struct Page {
    pub cases: Vec<Case>,
    pub next: Option<String>,
}

/// An index entry, with its case unless the entry is stale.
pub struct Listed {
    pub entry: String,
    pub case: Option<Stored<Case>>,
}

pub struct Cases {
    records: Arc<Records>,
}

impl Cases {
    pub fn new(records: Arc<Records>) -> Self {
        Self { records }
    }

    pub fn key(id: &str) -> String {
        format!("cases/{id}")
    }

    /// `id` may be any text.
    pub async fn get(&self, id: &str) -> StoreResult<Option<Case>> {
        if id.len() != 24 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        Ok(self.get_stored(&id.to_lowercase()).await?.map(|stored| stored.record))
    }

    pub async fn get_stored(&self, id: &str) -> StoreResult<Option<Stored<Case>>> {
        self.records.get(&Self::key(id)).await
    }

    /// Leaves out those that are gone or cannot be read.
    pub async fn get_all(&self, ids: impl IntoIterator<Item = String>) -> StoreResult<Vec<Case>> {
        self.records.get_all(ids.into_iter().map(|id| Self::key(&id)).collect()).await
    }

    /// The cases that have saved a part, but for that of the resource `except`.
    pub async fn having(&self, part: &ResourceId, except: Option<&ResourceId>) -> StoreResult<Vec<Case>> {
        let prefix = format!("{PARTS}{}-", part.fingerprint());
        let entries = self.records.list(&prefix, "", usize::MAX).await?;
        let mut ids: BTreeSet<_> = entries.iter().map(|entry| entry.trim_start_matches(&prefix).to_owned()).collect();
        ids.remove(&except.map(ResourceId::fingerprint).unwrap_or_default());
        let mut cases = self.get_all(ids).await?;
        cases.retain(|case| case.work.part(part).is_some());
        Ok(cases)
    }

    /// The cases of the failed VMs that have been found billed since then, newest first.
    pub async fn billed_since(&self, since: Time, limit: usize) -> StoreResult<Vec<Case>> {
        let entries = self.records.list(BILLED, "", limit).await?;
        let recent = entries.iter().filter_map(|entry| read_entry(entry)).filter(|(at, _)| *at > since);
        let mut cases = self.get_all(recent.map(|(_, id)| id.to_owned()).collect::<Vec<_>>()).await?;
        cases.retain(|case| case.work.vm.billed.is_some_and(|billed| billed.confirmed.is_some()));
        Ok(cases)
    }

    /// The fingerprints of all parts that any case may have saved.
    pub async fn saved_parts(&self) -> StoreResult<BTreeSet<String>> {
        let entries = self.records.list(PARTS, "", usize::MAX).await?;
        Ok(entries.iter().filter_map(|entry| Some(entry.strip_prefix(PARTS)?.split_once('-')?.0.to_owned())).collect())
    }

    /// The cases with something that only report mode keeps, newest first.
    pub async fn reported(&self, after: &str, limit: usize, now: Time) -> StoreResult<Page> {
        let mut entries = self.records.list(REPORTED, &format!("{REPORTED}{after}"), limit + 1).await?;
        let has_more = entries.len() > limit;
        entries.truncate(limit);
        let next = entries.last().filter(|_| has_more).map(|last| Self::position(last).to_owned());
        let ids: BTreeSet<_> =
            entries.iter().filter_map(|entry| read_entry(entry)).map(|(_, id)| id.to_owned()).collect();
        let mut cases = self.get_all(ids).await?;
        cases.retain(|case| reported_entry(case).is_some_and(|entry| entries.contains(&entry)));
        cases.sort_by_cached_key(reported_entry);

        // A process that was cut off can leave an entry that matches no case.
        let matched: BTreeSet<_> = cases.iter().filter_map(reported_entry).collect();
        let is_litter = |entry: &String| chores::is_litter(read_entry(entry).map(|(at, _)| at), now);
        entries.retain(|entry| !matched.contains(entry) && is_litter(entry));
        self.records.remove_entries(entries).await?;
        Ok(Page { cases, next })
    }

    /// See [`Records::update_known`].
    pub async fn update<R>(
        &self,
        id: &str,
        known: &mut Option<Stored<Case>>,
        change: impl FnMut(&mut Option<Case>) -> R,
    ) -> StoreResult<R> {
        self.records.update_known(&Self::key(id), known, change).await
    }

    /// Cases in these states, those that changed state last first. `after` is an earlier page's `next`.
    pub async fn page(&self, states: &[State], after: &str, limit: usize) -> StoreResult<Page> {
        self.page_since(states, None, after, limit).await
    }

    /// As [`Self::page`], without the cases that had closed by `since`.
    pub async fn page_since(
        &self,
        states: &[State],
        since: Option<Time>,
        after: &str,
        limit: usize,
    ) -> StoreResult<Page> {
        let mut entries = Vec::new();
        for state in states {
            let since = since.filter(|_| *state == State::Closed);
            let is_recent = |entry: &String| since.zip(read_entry(entry)).is_none_or(|(since, (at, _))| at >= since);
            entries.extend(self.entries(*state, after, limit + 1).await?.into_iter().filter(is_recent));
        }
        entries.sort_by(|one, other| Self::position(one).cmp(Self::position(other)));
        let next = entries.get(limit).and(entries.get(limit.saturating_sub(1))).map(|last| Self::position(last).into());
        entries.truncate(limit);
        let listed = self.resolve(entries).await?;
        Ok(Page { cases: listed.into_iter().filter_map(|it| Some(it.case?.record)).collect(), next })
    }

    /// What to pass as `after` to go on from an entry.
    pub fn position(entry: &str) -> &str {
        entry.rsplit('/').next().unwrap_or_default()
    }

    pub async fn entries(&self, state: State, after: &str, limit: usize) -> StoreResult<Vec<String>> {
        self.records.list(&index(state), &format!("{}{after}", index(state)), limit).await
    }

    /// Leaves out the entries of cases that cannot be read, so that nothing touches either.
    pub async fn resolve(&self, entries: Vec<String>) -> StoreResult<Vec<Listed>> {
        let resolve = |entry: String| async move {
            match self.get_stored(read_entry(&entry).map_or("", |(_, id)| id)).await {
                Ok(case) => {
                    Ok(Some(Listed { case: case.filter(|it| it.record.index_entry().as_ref() == Some(&entry)), entry }))
                }
                Err(error) if error.is_unreadable() => {
                    tracing::warn!(%error, "skipped a case");
                    Ok(None)
                }
                Err(error) => Err(error),
            }
        };
        let listed: Vec<_> = stream::iter(entries).map(resolve).buffered(AT_ONCE).try_collect().await?;
        Ok(listed.into_iter().flatten().collect())
    }

    /// Removes a listed case with its entries, unless it has changed since. For a stale entry, removes that alone.
    pub async fn remove(&self, listed: &Listed) -> StoreResult<()> {
        if let Some(stored) = &listed.case {
            match self.records.delete(&Self::key(&stored.record.id()), Some(&stored.etag)).await {
                Err(StoreError::Conflict(_)) => return Ok(()),
                other => other?,
            }
            return self.records.remove_entries(stored.record.index_entries().into_iter().collect()).await;
        }
        self.records.delete(&listed.entry, None).await
    }

    /// Gives a page of cases the entries that an earlier release did not write.
    pub async fn index_page(&self, after: &str, limit: usize) -> StoreResult<Page> {
        let keys = self.records.list(&Self::key(""), after, limit).await?;
        let next = keys.get(limit - 1).cloned();
        let cases: Vec<Case> = self.records.get_all(keys).await?;
        let further = |case: &Case| &case.index_entries() - &case.index_entry().into_iter().collect();
        self.records.add_entries(cases.iter().flat_map(further).collect()).await?;
        Ok(Page { cases, next })
    }
}
