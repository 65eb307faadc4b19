//! Once a day, drops the records that nothing needs any more, a page with each slice of the sweep.

use std::sync::Arc;

use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::discovery::unattached_key;
use crate::{
    engine::{
        ledger::Ledger,
        store::{AT_ONCE, Record, Records, spare},
    },
    model::{
        azure::Fetched,
        policy::Policy,
        pool::{Rejections, Roster},
        time::Time,
    },
    ports::{Clock, StoreError, StoreResult},
    rules::{budget::Spending, chores, discovery::Unattached, machine::members::Leaving, signals::freeze::Departures},
};

const EVERY: TimeDelta = TimeDelta::days(1);
const PAGE: usize = 500;
/// In the order of their keys. Backoffs are kept for good, and cases have a chore of their own.
const PREFIXES: [&str; 9] =
    ["budgets/", "departures/", "leaving/", "probes/", "rejections/", "rosters/", "shared/", "spare/", "unattached/"];

/// How far a walk through many records has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum Pass {
    #[default]
    NeverDone,
    Reached {
        key: String,
    },
    Done {
        at: Time,
    },
}

/// A shared read of any kind, for its time alone.
type AnyRead = Fetched<Box<RawValue>>;

pub struct Pruner {
    pub records: Arc<Records>,
    pub ledger: Arc<Ledger>,
    pub policy: Arc<Policy>,
    pub clock: Arc<dyn Clock>,
}

impl Pruner {
    pub(super) async fn carry_on(&self, pruning: Pass) -> StoreResult<Pass> {
        let now = self.clock.now();
        let after = match &pruning {
            Pass::Done { at } if (now - *at).abs() < EVERY => return Ok(pruning),
            Pass::Reached { key } => key,
            Pass::NeverDone | Pass::Done { .. } => "",
        };
        if after.is_empty() {
            self.ledger.drop_expired(now).await?;
        }
        let mut keys = Vec::new();
        for prefix in PREFIXES {
            if keys.len() < PAGE {
                keys.extend(self.records.list(prefix, after, PAGE - keys.len()).await?);
            }
        }
        let reached = keys.get(PAGE - 1).cloned();
        stream::iter(keys).map(|key| self.prune(key, now)).buffered(AT_ONCE).try_collect::<()>().await?;
        Ok(reached.map_or(Pass::Done { at: now }, |key| Pass::Reached { key }))
    }

    async fn prune(&self, key: String, now: Time) -> StoreResult<()> {
        let original = key.strip_prefix(&spare("")).unwrap_or(&key);
        let is_swept = || self.policy.outermost_paths().into_iter().any(|path| unattached_key(path) == original);
        match original.split('/').next() {
            Some("budgets") => self.drop_if(&key, |spending: Spending| spending.is_empty(now)).await,
            Some("departures") => self.drop_if(&key, |it: Departures| it.is_forgotten(now)).await,
            Some("leaving") => self.drop_if(&key, |leaving: Leaving| leaving.has_lapsed(now)).await,
            Some("probes") => self.records.delete(&key, None).await,
            Some("rejections") => self.drop_if(&key, |it: Rejections| chores::are_forgotten(&it, now)).await,
            Some("rosters") => self.drop_if(&key, |roster: Roster| chores::is_unused(roster.last, now)).await,
            Some("shared") => self.drop_if(&key, |read: AnyRead| chores::is_unused(read.at, now)).await,
            Some("unattached") => self.drop_if(&key, |_: Unattached| !is_swept()).await,
            _ => Ok(()),
        }
    }

    /// One that cannot be read, or that changes meanwhile, stays.
    async fn drop_if<T: Record>(&self, key: &str, is_useless: impl FnOnce(T) -> bool) -> StoreResult<()> {
        let dropped = async {
            let Some(stored) = self.records.get::<T>(key).await? else { return Ok(()) };
            if is_useless(stored.record) { self.records.delete(key, Some(&stored.etag)).await } else { Ok(()) }
        };
        match dropped.await {
            Err(error @ StoreError::Unavailable(_)) => Err(error),
            Ok(()) | Err(_) => Ok(()),
        }
    }
}
