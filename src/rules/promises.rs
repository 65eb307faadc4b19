//! Keeping "would be deleted" true. Each sweep compares what report mode has promised with Azure's lists.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::part::eligibility::OLDEST_EVENT;
use crate::model::{
    azure::{Fetched, Kind, Machine, Part, PartKind, ResourceId, ScopePath},
    case::{Case, Promise, SavedPart, Work},
    policy::Policy,
    text::fingerprint,
    time::{Time, latest},
};

/// Changes when a machine is repaired, replaced or tagged. A list without instance views gives the same.
pub fn mark_of_machine(machine: &Machine) -> String {
    fingerprint(&serde_json::json!([machine.vm_id, machine.state.to_string(), machine.tags]).to_string())
}

/// Changes when a part is used, replaced or tagged.
pub fn mark_of_part(part: &Part) -> String {
    let seen = serde_json::json!([part.uid, part.version(), part.user.is_some(), part.has_served, part.tags]);
    fingerprint(&seen.to_string())
}

/// Whether someone has changed a part that has long been promised. No retry explains that, so they want it.
pub fn is_broken(part: &Part, saved: &SavedPart, work: &Work, now: Time) -> bool {
    let is_old = latest(work.last_failure(), Some(saved.seen)).is_some_and(|at| now - at > OLDEST_EVENT);
    is_old && work.promises.get(&part.id).is_some_and(|promise| promise.mark != mark_of_part(part))
}

/// One promise to look up in a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    pub case: ResourceId,
    pub resource: ResourceId,
    pub promise: Promise,
}

impl Recheck {
    /// None for a case that has news, since that judges everything again.
    pub fn all_of(case: &Case) -> Vec<Self> {
        let promises = case.work.promises.iter().filter(|_| case.inbox.is_none());
        promises
            .map(|(id, promise)| Self { case: case.resource.clone(), resource: id.clone(), promise: promise.clone() })
            .collect()
    }

    /// Whether its case must judge it again. `marks` is of a list of all that are like it.
    pub fn is_in_doubt(&self, marks: &Fetched<BTreeMap<ResourceId, String>>, now: Time) -> bool {
        let has_changed = marks.at >= self.promise.since && marks.value.get(&self.resource) != Some(&self.promise.mark);
        has_changed || now >= self.promise.until
    }
}

/// A list that shows whether some promises still hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Listing {
    Vms(ScopePath),
    Parts(ScopePath, PartKind),
    /// Of this scale set.
    Instances(ResourceId),
}

impl Listing {
    /// One list serves a whole scope of the policy.
    pub fn with(id: &ResourceId, policy: &Policy) -> Self {
        let group = id.group_path();
        let scope = policy.outermost_paths().into_iter().find(|path| path.covers(&group)).cloned().unwrap_or(group);
        match id.kind() {
            Kind::Part(kind) => Self::Parts(scope, kind),
            Kind::Instance => Self::Instances(id.top_level()),
            Kind::Vm | Kind::ScaleSet | Kind::Deployment => Self::Vms(scope),
        }
    }

    pub fn scope(&self) -> ScopePath {
        match self {
            Self::Vms(scope) | Self::Parts(scope, _) => scope.clone(),
            Self::Instances(set) => set.group_path(),
        }
    }
}
