//! Finds the stored records that cannot be read, for the doctor.

use std::sync::Arc;

use futures::{StreamExt, stream};

use super::{
    control::{self, Switches},
    ledger::LEDGER,
    signals::{BackoffRecord, Counts, Failing, OUTAGES_KEY, TALLY_KEY},
    store::{AT_ONCE, Cases, Record, Records, read_entry},
    sweep::{self, Progress},
};
use crate::{
    model::{
        case::{Case, Removal, State},
        pool::{Rejections, Roster},
    },
    ports::{StoreError, StoreResult},
    rules::{
        budget::Spending,
        discovery::Unattached,
        machine::members::Leaving,
        signals::{freeze::Departures, notice::Board},
    },
};

/// Of each kind of record, and of the cases in each state, so that the doctor answers soon in any store.
const MOST_READ: usize = 1000;

pub struct Inspector {
    pub(super) records: Arc<Records>,
    pub(super) cases: Arc<Cases>,
}

impl Inspector {
    /// The error that each unreadable record gives.
    pub async fn unreadable(&self) -> StoreResult<Vec<StoreError>> {
        Ok([
            self.under::<Switches>(control::KEY).await?,
            self.under::<Progress>(sweep::KEY).await?,
            self.under::<Counts>(TALLY_KEY).await?,
            self.under::<Failing>(OUTAGES_KEY).await?,
            self.under::<Board>("notices/").await?,
            self.under::<Spending>("budgets/").await?,
            self.under::<BackoffRecord>("backoffs/").await?,
            self.under::<Roster>("rosters/").await?,
            self.under::<Rejections>("rejections/").await?,
            self.under::<Departures>("departures/").await?,
            self.under::<Leaving>("leaving/").await?,
            self.under::<Removal>(LEDGER).await?,
            self.under::<Unattached>("unattached/").await?,
            self.among::<Case>(self.newest_cases().await?).await?,
        ]
        .concat())
    }

    async fn newest_cases(&self) -> StoreResult<Vec<String>> {
        let mut keys = Vec::new();
        for state in State::ALL {
            let entries = self.cases.entries(state, "", MOST_READ).await?;
            keys.extend(entries.iter().filter_map(|entry| read_entry(entry)).map(|(_, id)| Cases::key(id)));
        }
        keys.sort();
        keys.dedup();
        Ok(keys)
    }

    async fn under<T: Record>(&self, prefix: &str) -> StoreResult<Vec<StoreError>> {
        self.among::<T>(self.records.list(prefix, "", MOST_READ).await?).await
    }

    async fn among<T: Record>(&self, keys: Vec<String>) -> StoreResult<Vec<StoreError>> {
        let read = |key: String| async move { self.records.get::<T>(&key).await.err() };
        let errors: Vec<_> = stream::iter(keys).map(read).buffered(AT_ONCE).collect().await;
        errors.into_iter().flatten().map(|error| if error.is_unreadable() { Ok(error) } else { Err(error) }).collect()
    }
}
