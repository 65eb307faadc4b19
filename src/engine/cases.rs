//! Where cases are kept, how they are listed, and how they are woken.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Engine, WORK_QUEUE,
    records::{Record, Stored, encode, newest_first, read_entry},
};
use crate::{
    model::{
        Time,
        case::{Case, State},
        job::Job,
    },
    ports::{StoreError, StoreResult},
};

/// How many storage calls one request or task has under way at once.
pub(super) const AT_ONCE: usize = 32;

pub(super) fn case_key(id: &str) -> String {
    format!("cases/{id}")
}

pub(super) fn shelf(state: State) -> String {
    format!("index/{state}/")
}

impl Record for Case {
    fn index_entry(&self) -> Option<String> {
        Some(format!("{}{}-{}-{}", shelf(self.state), newest_first(self.since), self.moves, self.id()))
    }
}

pub struct Page {
    pub cases: Vec<Case>,
    pub next: Option<String>,
}

/// An index entry, with its case unless the entry is stale.
pub(super) struct Listed {
    pub entry: String,
    pub case: Option<Stored<Case>>,
}

impl Engine {
    pub async fn case(&self, id: &str) -> StoreResult<Option<Case>> {
        if id.len() != 24 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        Ok(self.records.get(&case_key(&id.to_lowercase())).await?.map(|stored| stored.record))
    }

    /// Cases in these states, those that changed state last first. `after` is an earlier page's `next`.
    pub async fn cases(&self, states: &[State], after: &str, limit: usize) -> StoreResult<Page> {
        let position = |entry: &String| entry.rsplit('/').next().unwrap_or_default().to_owned();
        let mut entries = Vec::new();
        for state in states {
            entries.extend(self.entries(*state, after, limit + 1).await?);
        }
        entries.sort_by_key(position);
        let next = entries.get(limit).and(entries.get(limit.saturating_sub(1))).map(position);
        entries.truncate(limit);
        let listed = self.resolve(entries).await?;
        Ok(Page { cases: listed.into_iter().filter_map(|it| Some(it.case?.record)).collect(), next })
    }

    pub(super) async fn entries(&self, state: State, after: &str, limit: usize) -> StoreResult<Vec<String>> {
        self.records.store.list(&shelf(state), &format!("{}{after}", shelf(state)), limit).await
    }

    /// Leaves out the entries of cases that cannot be read, so that nothing touches either.
    pub(super) async fn resolve(&self, entries: Vec<String>) -> StoreResult<Vec<Listed>> {
        let resolve = |entry: String| async move {
            let key = case_key(read_entry(&entry).map_or("", |(_, id)| id));
            match self.records.get::<Case>(&key).await {
                Ok(case) => {
                    Ok(Some(Listed { case: case.filter(|it| it.record.index_entry().as_ref() == Some(&entry)), entry }))
                }
                Err(error @ (StoreError::Newer { .. } | StoreError::Corrupt { .. })) => {
                    tracing::warn!(%error, "skipped a case");
                    Ok(None)
                }
                Err(error) => Err(error),
            }
        };
        let listed: Vec<_> = stream::iter(entries).map(resolve).buffered(AT_ONCE).try_collect().await?;
        Ok(listed.into_iter().flatten().collect())
    }

    pub(super) async fn enqueue(&self, job: &Job, at: Time) -> StoreResult<()> {
        let text = BASE64_STANDARD.encode(encode("job", job)?);
        self.queues.send(WORK_QUEUE, text, (at - self.now()).max(TimeDelta::zero())).await
    }

    pub(super) async fn wake(&self, case: &Case, at: Time) -> StoreResult<()> {
        self.enqueue(&Job::Step(case.wake_up(self.token())), at).await
    }
}
