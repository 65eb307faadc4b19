//! Which of a cluster's pools are held, and until when.

use std::collections::BTreeMap;

use chrono::SecondsFormat;
use serde::{Deserialize, Serialize};

use crate::{
    http::views::Pool,
    model::{azure::is_name, time::Time},
};

const VERSION: u64 = 1;

/// Kept on the ConfigMap during a hold, so that any agent can end it on time without the janitor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holds {
    version: u64,
    /// By name, which is all that the expander knows. `None` is open.
    pools: BTreeMap<String, Option<Time>>,
}

impl Holds {
    /// A name that several sets share is held only while all of them are.
    pub fn of(listed: &[Pool]) -> Self {
        let mut pools = BTreeMap::new();
        for pool in listed {
            let until = pool.until.filter(|_| pool.held);
            pools.entry(pool.id.name().to_owned()).and_modify(|known| *known = until.min(*known)).or_insert(until);
        }
        Self { version: VERSION, pools }
    }

    /// What cannot be read holds nothing. The janitor's next answer replaces it.
    pub fn decode(text: &str) -> Self {
        let sound = |holds: &Self| holds.version == VERSION && holds.pools.keys().all(|name| is_name(name));
        serde_json::from_str(text).ok().filter(sound).unwrap_or_default()
    }

    pub fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// The pools that `matter`, as they stand at `now`.
    pub fn narrowed(&self, now: Time, matters: impl Fn(&str) -> bool) -> Self {
        let pools = self.pools.iter().filter(|(name, _)| matters(name));
        let pools = pools.map(|(name, until)| (name.clone(), until.filter(|until| now < *until))).collect();
        Self { version: VERSION, pools }
    }

    pub fn open(&self) -> impl Iterator<Item = &str> {
        self.pools.iter().filter(|(_, until)| until.is_none()).map(|(name, _)| name.as_str())
    }

    /// Each as `<name> until <time>`.
    pub fn held(&self) -> Vec<String> {
        let spoken = |until: Time| until.to_rfc3339_opts(SecondsFormat::Secs, true);
        self.pools.iter().filter_map(|(name, until)| Some(format!("{name} until {}", spoken((*until)?)))).collect()
    }
}
