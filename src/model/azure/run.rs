//! One run of a template, as its deployment shows it. Nothing of its parameters or outputs is here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{error::AzureError, id::ResourceId};
use crate::model::time::{Time, Window};

/// A later run under the same name replaces it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// In lower case. The events of all its writes have it too.
    pub correlation: String,
    pub state: RunState,
    /// From its start to its end. `None` if Azure gave no times.
    pub window: Option<Window>,
    /// What each resource of the template depends on. Ids are of any kind, and in lower case as keys.
    pub dependencies: BTreeMap<String, Vec<String>>,
    /// False if its list of resource types shows that it has nothing to do with machines.
    pub may_have_machines: bool,
}

impl Run {
    /// The ids of what depends on a resource, or on a child of it.
    pub fn dependents<'a>(&'a self, id: &'a ResourceId) -> impl Iterator<Item = &'a String> {
        let depends = |needs: &Vec<String>| needs.iter().any(|need| id.contains(need));
        self.dependencies.iter().filter(move |(_, needs)| depends(needs)).map(|(dependent, _)| dependent)
    }

    pub fn mentions(&self, id: &ResourceId) -> bool {
        self.dependencies.contains_key(id.folded()) || self.dependents(id).next().is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunState {
    Running,
    Failed,
    /// It succeeded, or was cancelled.
    Over,
}

/// A run's try at creating or updating one resource.
#[derive(Clone, Debug)]
pub struct RunWrite {
    pub resource: String,
    pub ended: Option<Time>,
    /// `Some` if it failed.
    pub error: Option<AzureError>,
}
