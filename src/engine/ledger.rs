//! The ledger: one entry for each resource that the janitor removed, newest first.

use std::sync::Arc;

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::store::{AT_ONCE, Cases, Record, Records, newest_first, read_entry};
use crate::{
    model::{
        case::{Removal, Remover},
        time::Time,
    },
    ports::{StoreError, StoreResult},
    rules::review::Filter,
};

pub const LEDGER: &str = "ledger/";
const KEPT_FOR: TimeDelta = TimeDelta::days(400);
const PRUNED_AT_ONCE: usize = 500;

impl Record for Removal {}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LedgerPage {
    pub entries: Vec<Removal>,
    pub next: Option<String>,
}

pub struct Ledger {
    pub(super) records: Arc<Records>,
    pub(super) by: Remover,
}

impl Ledger {
    /// An entry's key is made of what its case had saved, so a step that is repeated adds nothing.
    pub(super) async fn add(&self, removals: &[Removal]) -> StoreResult<()> {
        let writes: Vec<_> = removals.iter().map(|removal| self.add_one(removal)).collect();
        stream::iter(writes).buffered(AT_ONCE).try_collect().await
    }

    async fn add_one(&self, removal: &Removal) -> StoreResult<()> {
        let key = format!("{LEDGER}{}-{}", newest_first(removal.at), removal.resource.fingerprint());
        match self.records.put(&key, &Removal { by: self.by, ..removal.clone() }, None).await {
            Ok(_) | Err(StoreError::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Reads up to `limit` entries, so a page that is filtered by scope can be short and still have a next.
    pub async fn page(&self, filter: &Filter, after: &str, limit: usize) -> StoreResult<LedgerPage> {
        let mut keys = self.records.list(LEDGER, &format!("{LEDGER}{after}"), limit + 1).await?;
        keys.retain(|key| read_entry(key).is_some_and(|(at, _)| filter.is_recent(at)));
        let next = (keys.len() > limit).then(|| Cases::position(&keys[limit - 1]).to_owned());
        keys.truncate(limit);
        let mut entries: Vec<Removal> = self.records.get_all(keys).await?;
        entries.retain(|entry| filter.covers(&entry.resource));
        Ok(LedgerPage { entries, next })
    }

    pub(super) async fn drop_expired(&self, now: Time) -> StoreResult<()> {
        let oldest_kept = format!("{LEDGER}{}", newest_first(now - KEPT_FOR));
        loop {
            let expired = self.records.list(LEDGER, &oldest_kept, PRUNED_AT_ONCE).await?;
            if expired.is_empty() {
                return Ok(());
            }
            self.records.remove_entries(expired).await?;
        }
    }
}
