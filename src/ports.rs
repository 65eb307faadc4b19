//! What the engine needs of the world: a cloud, a store, queues, sinks for signals, and a clock.

use std::collections::BTreeMap;

use async_trait::async_trait;
use chrono::TimeDelta;

use crate::{
    model::{
        azure::{
            Activity, Group, InstanceNic, LogEntry, Machine, NodePool, Operation, Part, PartKind, Polled, ResourceId,
            Run, RunWrite, ScaleSet, ScopePath, Size, Started, Usage,
        },
        policy::Pause,
        signal::Signal,
        time::Time,
    },
    rules::{
        pace::{Lane, Urgency},
        removal::permit::Permit,
    },
};

pub use crate::model::azure::{CloudError, CloudResult};

pub trait Clock: Send + Sync {
    fn now(&self) -> Time;
    /// Takes note of the `Date` of a reply of Azure's that has just arrived.
    fn follow(&self, date: Time, round_trip: TimeDelta);
}

/// Resource Manager. `None` is a 404, and a list is complete or an error.
#[async_trait]
pub trait Cloud: Send + Sync {
    /// Whether the rate limits have room for a few calls: `None` to go ahead, or when to come back. A call that finds
    /// none waits a few seconds at most.
    fn turn(&self, group: &ScopePath, lane: Lane, urgency: Urgency) -> Option<Time>;
    /// Azure has told some instance to wait.
    fn hold(&self, subscription: &str, lane: Lane, until: Time);

    /// A VM or a Uniform instance, with its instance view.
    async fn machine(&self, id: &ResourceId) -> CloudResult<Option<Machine>>;
    /// Whether a Flexible member has instance protection, which shows only under its scale set.
    async fn protection(&self, set: &ResourceId, member: &ResourceId) -> CloudResult<Option<bool>>;
    async fn scale_set(&self, id: &ResourceId) -> CloudResult<Option<ScaleSet>>;
    /// With their instance views. Flexible members may lack their tags, size and parts.
    async fn members(&self, set: &ScaleSet) -> CloudResult<Vec<Machine>>;
    /// Those of a Uniform set, or of one of its instances.
    async fn instance_nics(&self, of: &ResourceId) -> CloudResult<Vec<InstanceNic>>;
    async fn group(&self, group: &ScopePath) -> CloudResult<Option<Group>>;
    async fn part(&self, id: &ResourceId) -> CloudResult<Option<Part>>;
    /// A deployment's latest run, and what that tried to write.
    async fn run(&self, deployment: &ResourceId) -> CloudResult<Option<Run>>;
    async fn run_writes(&self, deployment: &ResourceId) -> CloudResult<Vec<RunWrite>>;
    /// From the AKS cluster that manages the group. `None` also if no cluster does.
    async fn node_pool(&self, group: &ScopePath, name: &str) -> CloudResult<Option<NodePool>>;

    /// Without instance views. Like the other lists of a scope, it can miss a new resource.
    async fn vms(&self, scope: &ScopePath) -> CloudResult<Vec<Machine>>;
    /// The latest run of each deployment of a group, with only the dependencies that concern network parts.
    async fn runs(&self, group: &ScopePath) -> CloudResult<Vec<Run>>;
    async fn scale_sets(&self, scope: &ScopePath) -> CloudResult<Vec<ScaleSet>>;
    /// It stops once it has `enough`.
    async fn nics(&self, scope: &ScopePath, enough: usize) -> CloudResult<Vec<Part>>;
    async fn parts(&self, scope: &ScopePath, kind: PartKind) -> CloudResult<Vec<Part>>;
    /// When each NIC, public IP and NSG of a group was last changed, and when it was created.
    async fn changes(&self, group: &ScopePath) -> CloudResult<BTreeMap<ResourceId, Time>>;
    async fn ages(&self, group: &ScopePath) -> CloudResult<BTreeMap<ResourceId, Time>>;

    /// Unlike the other lists, this gives what it has if a later page fails.
    async fn failed_operations(&self, group: &ScopePath, since: Time) -> CloudResult<Vec<LogEntry>>;
    /// All that was done to a group's machines and scale sets between two times.
    async fn activity(&self, group: &ScopePath, from: Time, to: Time) -> CloudResult<Vec<Activity>>;
    async fn usages(&self, subscription: &str, location: &str) -> CloudResult<Vec<Usage>>;
    async fn sizes(&self, subscription: &str, location: &str) -> CloudResult<Vec<Size>>;

    /// Starts a delete or a deallocation.
    async fn execute(&self, permit: &Permit) -> CloudResult<Started>;
    async fn poll(&self, operation: &Operation) -> CloudResult<Polled>;
}

/// A janitor elsewhere, whose pauses hold for `clean` too.
#[async_trait]
pub trait Pauses: Send + Sync {
    async fn pauses(&self) -> StoreResult<Vec<Pause>>;
}

/// Its text is logged, so it must have no secret.
pub type SinkError = Box<dyn std::error::Error + Send + Sync>;

/// A place that every signal is sent to, at least once.
#[async_trait]
pub trait Sink: Send + Sync {
    /// Stored with each signal that has yet to reach it, so it must stay the same and be no secret.
    fn name(&self) -> &str;
    /// After an error, the outbox sends the signal again later.
    async fn send(&self, signal: &Signal) -> Result<(), SinkError>;
    /// For the doctor: whether it can be reached. This sends no signal.
    async fn probe(&self) -> Result<(), SinkError>;
}

/// A place where people read.
#[async_trait]
pub trait Chat: Send + Sync {
    /// As a sink's.
    fn name(&self) -> &str;
    /// The text is plain, and must be shown as that.
    async fn say(&self, text: &str) -> Result<(), SinkError>;
    async fn probe(&self) -> Result<(), SinkError>;
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Someone else wrote the record first.
    #[error("record {0} was changed by another writer")]
    Conflict(String),
    #[error("record {key} has version {version}, which is newer than this vm-janitor; it is left untouched")]
    Newer { key: String, version: u64 },
    #[error("record {key} cannot be read, and is left untouched: {why}")]
    Corrupt { key: String, why: String },
    #[error("storage is unavailable: {0}")]
    Unavailable(String),
}

impl StoreError {
    /// Whether it is about one record's content, and so says nothing of the store or of other records.
    pub fn is_unreadable(&self) -> bool {
        matches!(self, Self::Newer { .. } | Self::Corrupt { .. })
    }
}

pub type StoreResult<T> = Result<T, StoreError>;

/// Changes with every write of a record, and never returns to an earlier value.
#[derive(Clone, Debug, PartialEq)]
pub struct Etag(pub String);

/// Durable records under ASCII keys. A write that has returned survives a crash.
#[async_trait]
pub trait Store: Send + Sync {
    async fn get(&self, key: &str) -> StoreResult<Option<(Vec<u8>, Etag)>>;
    /// Writes if the record still has this tag or, given none, does not exist.
    async fn put(&self, key: &str, value: Vec<u8>, expected: Option<&Etag>) -> StoreResult<Etag>;
    /// Given a tag, deletes only if the record still has it. A missing record is no error.
    async fn delete(&self, key: &str, expected: Option<&Etag>) -> StoreResult<()>;
    /// Up to `limit` keys that start with `prefix` and sort after `after`, in order.
    async fn list(&self, prefix: &str, after: &str, limit: usize) -> StoreResult<Vec<String>>;
}

#[derive(Clone, Debug)]
pub struct Message {
    pub id: String,
    pub receipt: String,
    pub text: String,
}

/// Durable queues with at-least-once delivery, created on first use.
#[async_trait]
pub trait Queues: Send + Sync {
    /// The message appears after `delay`, never sooner.
    async fn send(&self, queue: &str, text: String, delay: TimeDelta) -> StoreResult<()>;
    /// Takes up to `most` messages (32 at most) and hides them for `hide`; they return unless acknowledged.
    async fn receive(&self, queue: &str, most: usize, hide: TimeDelta) -> StoreResult<Vec<Message>>;
    /// The waiting messages, left in place. Azure Storage shows only the first 32.
    async fn peek(&self, queue: &str) -> StoreResult<Vec<String>>;
    async fn acknowledge(&self, queue: &str, message: &Message) -> StoreResult<()>;
    /// Waits until asking an empty queue again is worth it.
    async fn idle(&self);
}
