//! The backoff signal. Everything `pub` here is exported to consumers.

mod cause;

pub use self::cause::*;

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, Utc};
use cloudevents::{AttributesReader, Data, Event, EventBuilder, EventBuilderV10};
use serde::{Deserialize, Serialize};

use super::{azure::Priority, text::fingerprint};

/// One message on a signal queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signal {
    /// The CloudEvent's `id`. A repeat has the same one.
    pub id: String,
    pub change: Change,
    pub time: DateTime<Utc>,
    pub backoff: Backoff,
}

/// What happened to a backoff. Expiry is not announced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    /// It began, or was renewed.
    Set,
    /// It ended before its time.
    Cleared,
}

/// What to stop asking for, and until when: the `data` of a signal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Backoff {
    /// Made of `class` and `applies_to`. Keep the highest `sequence` of each key.
    pub key: String,
    pub sequence: u64,
    pub class: Class,
    /// cluster-autoscaler's name for the class: `OutOfResource` or `Other`.
    pub error_class: String,
    /// Azure's innermost code that explains the failure.
    pub code: String,
    pub applies_to: AppliesTo,
    /// Every size that is held, where `applies_to` has a size or a family.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Vec<String>>,
    /// For a cores quota: sizes with fewer vCPUs stay open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_vcpus: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quota: Option<Quota>,
    pub failed_at: DateTime<Utc>,
    pub since: DateTime<Utc>,
    pub until: DateTime<Utc>,
    /// How many holds in a row this key has had.
    pub strikes: u32,
    /// Waiting will not help.
    pub needs_person: bool,
    /// The id of what failed.
    pub resource: String,
    pub pool: String,
    pub evidence: Evidence,
}

impl Backoff {
    /// What a person can type in place of its key.
    pub(crate) fn short_id(&self) -> String {
        fingerprint(&self.key).chars().take(8).collect()
    }

    /// `limit 100, in use 96, asked for 8`, as far as known.
    pub(crate) fn figures(&self) -> Option<String> {
        let Quota { limit, usage, requested } = self.quota?;
        let named = [("limit", limit), ("in use", usage), ("asked for", requested)].into_iter();
        Some(named.filter_map(|(name, figure)| Some(format!("{name} {}", figure?))).collect::<Vec<_>>().join(", "))
    }
}

/// The kind of cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    Capacity,
    Quota,
    SkuUnavailable,
    Network,
    Provisioning,
    Config,
    Permission,
    Throttled,
    Other,
    Frozen,
}

impl Class {
    /// Azure has none to give, as opposed to something being wrong with the request.
    pub(crate) fn is_shortage(self) -> bool {
        matches!(self, Self::Capacity | Self::Quota | Self::SkuUnavailable)
    }
}

/// The requests that a backoff holds. An absent field means any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AppliesTo {
    pub subscription: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subnet: Option<String>,
}

impl AppliesTo {
    /// The fields that are present, beside the subscription, in the order of a key.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static str, String)> {
        let priority = self.priority.map(|priority| priority.to_string());
        [
            ("location", self.location.clone()),
            ("size", self.size.clone()),
            ("family", self.family.clone()),
            ("zone", self.zone.clone()),
            ("priority", priority),
            ("pool", self.pool.clone()),
            ("subnet", self.subnet.clone()),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
    }

    /// Azure spells one family with and without spaces, so a key has none.
    pub(crate) fn key(&self, class: Class) -> String {
        let field = |(name, value): (&str, String)| match name {
            "family" => format!("|{name}={}", value.replace(' ', "")),
            _ => format!("|{name}={value}"),
        };
        format!("{class}|{}{}", self.subscription, self.fields().map(field).collect::<String>()).to_lowercase()
    }

    /// For people: `location eastus, size Standard_D8s_v5, zone 2`.
    pub(crate) fn label(&self) -> String {
        let field = |(name, value): (&str, String)| format!("{name} {}", value.rsplit('/').next().unwrap_or_default());
        self.fields().map(field).collect::<Vec<_>>().join(", ")
    }

    /// What tells it from another of the same label: `network hub, group fleet, subscription …`.
    pub(crate) fn whereabouts(&self) -> String {
        let id =
            self.subnet.as_deref().or(self.pool.as_deref()).and_then(|id| id.split('#').next()).unwrap_or_default();
        let segments: Vec<_> = id.split('/').collect();
        let network = segments.get(8).filter(|_| self.subnet.is_some()).map(|name| format!("network {name}, "));
        let group = segments.get(4).map(|name| format!("group {name}, "));
        format!("{}{}subscription {}", network.unwrap_or_default(), group.unwrap_or_default(), self.subscription)
    }
}

/// A quota's figures, as far as known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Quota {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested: Option<u64>,
}

/// Where the cause was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Evidence {
    InstanceView,
    ActivityLog,
    Usages,
    Inventory,
    /// The creator reported the error itself.
    Report,
    /// A template's record of its writes.
    Deployment,
    /// A kind that a later release has added.
    #[serde(other)]
    #[cfg_attr(test, schemars(skip))]
    Unknown,
}

macro_rules! displayed_as_in_json {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

displayed_as_in_json!(Change, Class, Evidence);

/// A queue message that is not a backoff signal of this version.
#[derive(Debug, thiserror::Error)]
#[error("not a vm-janitor signal: {0}")]
pub struct SignalError(String);

impl SignalError {
    fn because(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

impl Signal {
    pub(crate) fn new(change: Change, backoff: Backoff, time: DateTime<Utc>) -> Self {
        let id = fingerprint(&format!("{}|{}|{}", backoff.key, backoff.sequence, backoff.since));
        Self { id, change, time, backoff }
    }

    /// Reads a CloudEvent, as JSON or as the base64 that a queue holds by default. A class that a later release has
    /// added is read as [`Class::Other`].
    pub fn parse(message: &str) -> Result<Self, SignalError> {
        let event: Event = serde_json::from_slice(&unwrap_message(message)).map_err(SignalError::because)?;
        let change = [Change::Set, Change::Cleared].into_iter().find(|change| event_type(*change) == event.ty());
        let change = change.ok_or_else(|| SignalError(format!("its type is {}", event.ty())))?;
        let (Some(Data::Json(data)), Some(time)) = (event.data(), event.time()) else {
            return Err(SignalError::because("it lacks a time or JSON data"));
        };
        let mut data = data.clone();
        if let Some(class) = data.get_mut("class").filter(|it| it.is_string() && Class::deserialize(&**it).is_err()) {
            *class = Class::Other.to_string().into();
        }
        let backoff = Backoff::deserialize(data).map_err(SignalError::because)?;
        Ok(Self { id: event.id().to_owned(), change, time: *time, backoff })
    }

    /// The CloudEvent in its JSON form, on one line.
    pub(crate) fn to_cloud_event(&self) -> Result<String, SignalError> {
        let event = EventBuilderV10::new()
            .id(&self.id)
            .ty(event_type(self.change))
            .source("/vm-janitor")
            .subject(&self.backoff.key)
            .time(self.time)
            .data("application/json", serde_json::to_value(&self.backoff).map_err(SignalError::because)?)
            .build();
        serde_json::to_string(&event.map_err(SignalError::because)?).map_err(SignalError::because)
    }
}

pub(crate) fn event_type(change: Change) -> String {
    format!("vm-janitor.backoff.{change}.v1")
}

/// The content of a queue message, which is base64 or plain JSON. A JSON object is never valid base64.
pub(crate) fn unwrap_message(message: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(message.trim()).unwrap_or_else(|_| message.into())
}
