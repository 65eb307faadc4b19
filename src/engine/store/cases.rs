//! Where cases are kept, and how they are listed.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    migrations,
    records::{AT_ONCE, Record, Records, Stored, newest_first, read_entry},
};
use crate::{
    model::{
        case::{Case, State},
        time::Time,
    },
    ports::{StoreError, StoreResult},
    rules::review,
};

impl Record for Case {
    const VERSION: u64 = 4;

    /// Versions 3 and 4 only add optional fields, and kinds of resource, claim and reason.
    fn migrate(version: u64, json: &str) -> serde_json::Result<Self> {
        let mut case = if version == 1 { migrations::case_from_version_1(json)? } else { serde_json::from_str(json)? };
        migrations::doubt_reports(&mut case);
        Ok(case)
    }

    fn index_entry(&self) -> Option<String> {
        Some(format!("{}{}-{}-{}", index(self.state), newest_first(self.since), self.moves, self.id()))
    }

    fn index_entries(&self) -> BTreeSet<String> {
        // Its first step writes these, which spares intake the wait.
        let names = if self.work.decisions.is_empty() { BTreeSet::new() } else { review::names(self) };
        let id = self.id();
        let by_name = names.iter().map(|name| format!("{}-{id}", by_name(name)));
        by_name.chain(self.index_entry()).chain(reported_entry(self)).collect()
    }
}

/// The cases that have something which only report mode keeps.
pub const REPORTED: &str = "index/reported/";

pub fn index(state: State) -> String {
    format!("index/{state}/")
}

/// It says how many such things the case has, so that a total needs no case to be read.
pub fn reported_entry(case: &Case) -> Option<String> {
    let reported = review::reported(&case.work.decisions);
    Some(format!("{REPORTED}{}-{}-{}", newest_first(reported.last()?.at), reported.len(), case.id()))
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

    /// Gives a page of cases the entries that an earlier release did not write. Says where the next page starts.
    pub async fn index_page(&self, after: &str, limit: usize) -> StoreResult<Option<String>> {
        let keys = self.records.list(&Self::key(""), after, limit).await?;
        let next = keys.get(limit - 1).cloned();
        let index = |key: String| async move {
            let case = match self.records.get::<Case>(&key).await {
                Err(error) if error.is_unreadable() => return Ok(()),
                other => other?,
            };
            let Some(Stored { record, .. }) = case else { return Ok(()) };
            let entries =
                record.index_entries().into_iter().filter(|entry| Some(entry) != record.index_entry().as_ref());
            self.records.add_entries(entries.collect()).await
        };
        stream::iter(keys).map(index).buffered(AT_ONCE).try_collect::<()>().await?;
        Ok(next)
    }
}
