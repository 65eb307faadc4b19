//! Which webhooks and chats are failing, kept in the store so that any instance's doctor and metrics can tell.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    engine::store::{Record, Records},
    model::{text::excerpt, time::Time},
    ports::{Clock, SinkError, StoreResult},
};

pub const KEY: &str = "outages";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    sinks: BTreeMap<String, Outage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub since: Time,
    pub error: String,
}

impl Record for Failing {}

pub struct Outages {
    pub(in crate::engine) records: Arc<Records>,
    pub(in crate::engine) clock: Arc<dyn Clock>,
    /// Of the webhooks and chats that this process has.
    pub(in crate::engine) names: Vec<String>,
}

impl Outages {
    /// Each webhook and chat, with its outage if the last send to it failed.
    pub async fn list(&self) -> StoreResult<Vec<(String, Option<Outage>)>> {
        if self.names.is_empty() {
            return Ok(Vec::new());
        }
        let failing: Failing = self.records.get_or_spare(KEY).await?.map(|stored| stored.record).unwrap_or_default();
        Ok(self.names.iter().map(|name| (name.clone(), failing.sinks.get(name).cloned())).collect())
    }

    /// Takes note of how a send ended.
    pub(super) async fn note(&self, name: &str, sent: &Result<(), SinkError>) {
        let error = sent.as_ref().err().map(|error| excerpt(&error.to_string()));
        if let Some(error) = &error {
            tracing::warn!(error, sink = name, "a send failed, and will be tried again");
        }
        let change = |failing: &mut Option<Failing>| {
            let sinks = &mut failing.get_or_insert_default().sinks;
            let since = sinks.remove(name).map_or(self.clock.now(), |outage| outage.since);
            sinks.extend(error.clone().map(|error| (name.to_owned(), Outage { since, error })));
        };
        if let Err(error) = self.records.update_or_spare(KEY, change).await {
            tracing::debug!(%error, "could not note how a send ended");
        }
    }
}
