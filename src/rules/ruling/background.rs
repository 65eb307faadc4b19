//! What a ruling needs besides the resource and what it points at. It is read only for what a screening does not keep.

use std::{collections::BTreeMap, sync::Arc};

use super::runs::Runs;
use crate::model::{
    azure::{Activity, Fetched, Group, ResourceId},
    time::Time,
};

#[derive(Clone, Default)]
pub struct Background {
    /// By their paths in lower case.
    pub groups: BTreeMap<String, Group>,
    pub runs: Option<Runs>,
    /// `None` unless it has been read to its end.
    pub log: Option<Arc<Fetched<Vec<Activity>>>>,
    /// For a Uniform instance: whether one of its NICs had served, and when that was asked.
    pub instance_served: Option<(bool, Time)>,
}

impl Background {
    pub fn group_of(&self, id: &ResourceId) -> Option<&Group> {
        self.groups.get(&id.group_path().folded())
    }
}
