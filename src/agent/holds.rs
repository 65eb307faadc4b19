//! Which of a cluster's pools are held, and until when.

use std::collections::{BTreeMap, BTreeSet};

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

    /// The same under the autoscaler's own names for its node `groups`, which can have a prefix before a set's name.
    /// A group that is no scale set is open.
    pub fn named_as(self, groups: &[String]) -> Self {
        let by_name: BTreeMap<_, _> = self.pools.iter().map(|(name, until)| (name.to_lowercase(), *until)).collect();
        let set_of = |group: &str| group.rsplit('/').next().unwrap_or_default().to_lowercase();
        let named: BTreeSet<_> = groups.iter().map(|group| set_of(group)).collect();
        let mut pools = self.pools;
        pools.retain(|name, _| !named.contains(&name.to_lowercase()));
        pools.extend(groups.iter().map(|group| (group.clone(), by_name.get(&set_of(group)).copied().flatten())));
        Self { version: VERSION, pools }
    }

    /// What cannot be read holds nothing. The janitor's next answer replaces it.
    pub fn decode(text: &str) -> Self {
        let sound = |holds: &Self| holds.version == VERSION && holds.pools.keys().all(|name| is_group_name(name));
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

/// The node groups in the autoscaler's status, which is YAML from its version 1.30 and a table before that.
pub fn groups_in(status: &str) -> Vec<String> {
    let fields = status.lines().filter_map(|line| line.trim_start_matches([' ', '-']).split_once(':'));
    let names = fields
        .filter(|(field, _)| field.eq_ignore_ascii_case("name"))
        .map(|(_, name)| name.trim_matches([' ', '"', '\'']));
    names.filter(|name| is_group_name(name)).map(str::to_owned).collect()
}

/// Such a name needs no escape in YAML's single quotes.
fn is_group_name(name: &str) -> bool {
    name.split('/').all(is_name)
}
