//! The API's JSON. Its field names are a promise; the commands that talk to a janitor read the same types.

use serde::{Deserialize, Serialize};

use crate::{
    model::{
        azure::{Priority, ResourceId, ScopePath},
        case::{Case, Decision, State},
        policy::Pause,
        signal::{Backoff, Cause},
        time::Time,
    },
    rules::signals::advice::Choice,
};

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Intake {
    pub accepted: usize,
    pub ignored: usize,
    pub rejected: Vec<Remark>,
    pub notes: Vec<Remark>,
    pub cases: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Why an event that is among the rejected was sound, but could not be stored.
    #[serde(skip)]
    pub unstored: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Remark {
    pub index: usize,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cases {
    pub cases: Vec<CaseView>,
    pub next: Option<String>,
}

/// A case without its machinery, which holds signed URLs.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Case"))]
pub struct CaseView {
    pub id: String,
    pub resource: ResourceId,
    pub state: State,
    pub cause: Option<Cause>,
    pub opened: Time,
    pub since: Time,
    pub due: Option<Time>,
    pub events: u64,
    /// The decisions that wait for a person, each with its remedy.
    pub blocked: Vec<Decision>,
    pub latest: Option<Decision>,
    /// A signal of it has yet to reach a queue.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsent: bool,
    /// The ids of the cases that decide a deployment's VMs, or a Flexible set's members.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decisions: Option<Vec<Decision>>,
}

impl CaseView {
    pub fn whole(case: Case) -> Self {
        let latest =
            case.work.decisions.iter().rev().find(|it| !it.outcome.is_about_cause()).or(case.work.decisions.last());
        Self {
            id: case.id(),
            latest: latest.cloned(),
            unsent: !case.work.signalling.unsent.is_empty(),
            related: case.work.related.into_iter().collect(),
            resource: case.resource,
            state: case.state,
            cause: case.work.signalling.cause,
            opened: case.opened,
            since: case.since,
            due: case.due,
            events: case.events,
            blocked: case.work.blocked.into_values().collect(),
            decisions: Some(case.work.decisions),
        }
    }

    pub fn brief(case: Case) -> Self {
        Self { decisions: None, related: Vec::new(), ..Self::whole(case) }
    }
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Backoffs {
    pub backoffs: Vec<Backoff>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Pools {
    pub pools: Vec<Pool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Pool {
    pub id: ResourceId,
    pub name: String,
    pub flexible: bool,
    pub location: String,
    pub size: Option<String>,
    pub zones: Vec<String>,
    pub priority: Option<Priority>,
    pub held: bool,
    pub until: Option<Time>,
    /// The keys of the backoffs that apply to any of its zones.
    pub backoffs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Roster"))]
#[serde(deny_unknown_fields)]
pub struct RosterBody {
    pub pool: ResourceId,
    pub registered: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Choices {
    pub candidates: Vec<Choice>,
    /// The first that may go.
    pub best: Option<usize>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Reported {
    pub backoffs: Vec<Backoff>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PauseBody {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<ScopePath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Paused {
    /// Anywhere.
    pub paused: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pauses: Vec<Pause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Paused {
    pub fn of(pauses: Vec<Pause>) -> Self {
        Self { paused: !pauses.is_empty(), pauses, warning: None }
    }
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Ids {
    pub ids: Vec<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Health {
    pub status: &'static str,
    pub version: &'static str,
    pub paused: bool,
    /// A fingerprint. This and `pauses` are only for a caller with a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pauses: Vec<Pause>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Registered {
    pub registered: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Error"))]
pub struct Refusal {
    pub error: String,
}
