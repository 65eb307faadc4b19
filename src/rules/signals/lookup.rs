//! Finding the few backoffs that could hold a request among thousands.

use std::collections::{BTreeMap, HashMap};

use super::question::Question;
use crate::model::signal::Backoff;

/// Each backoff is filed under its narrowest field, and then by its key.
#[derive(Default)]
pub struct Lookup(HashMap<String, BTreeMap<String, Backoff>>);

impl Lookup {
    /// It replaces an earlier one of its key.
    pub fn add(&mut self, backoff: Backoff) {
        let held = &backoff.applies_to;
        let own = held.pool.as_deref().map(without_tag).or(held.subnet.as_deref()).unwrap_or_default();
        let shelves = match backoff.sizes.as_ref().filter(|_| own.is_empty() && held.family.is_none()) {
            Some(sizes) => sizes.iter().map(|size| shelf(&held.subscription, size)).collect(),
            None => vec![shelf(&held.subscription, own)],
        };
        for shelf in shelves {
            self.0.entry(shelf).or_default().insert(backoff.key.clone(), backoff.clone());
        }
    }

    /// All that may hold the request, and some that do not.
    pub fn near(&self, question: &Question) -> Vec<Backoff> {
        let Question { subscription, pool, subnet, size, .. } = question;
        let fields = [Some(""), pool.as_deref().map(without_tag), subnet.as_deref(), size.as_deref()];
        let shelves = fields.into_iter().flatten().filter_map(|field| self.0.get(&shelf(subscription, field)));
        shelves.flat_map(BTreeMap::values).cloned().collect()
    }
}

impl FromIterator<Backoff> for Lookup {
    fn from_iter<I: IntoIterator<Item = Backoff>>(backoffs: I) -> Self {
        let mut lookup = Self::default();
        backoffs.into_iter().for_each(|backoff| lookup.add(backoff));
        lookup
    }
}

fn shelf(subscription: &str, field: &str) -> String {
    format!("{subscription}|{}", field.to_lowercase())
}

fn without_tag(pool: &str) -> &str {
    pool.split_once('#').map_or(pool, |(group, _)| group)
}
