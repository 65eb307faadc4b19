//! The loop: intake records hints, steps observe, decide and act, and the sweep catches what was missed.
//! Written against the ports alone.

mod backoffs;
mod cases;
mod causes;
mod dispatch;
mod examine;
mod flights;
mod gate;
mod inquiry;
mod intake;
mod inventory;
mod look;
mod machines;
mod metrics;
mod parts;
mod pools;
mod probe;
mod records;
mod scan;
mod search;
mod shared;
mod step;
mod sweep;
mod tally;
mod worker;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

pub use self::{intake::Receipt, scan::Scan, tally::Tally};
use crate::{
    model::{Time, policy::Policy},
    ports::{Clock, Cloud, CloudError, Queues, Store, StoreError},
};

pub const WORK_QUEUE: &str = "janitor-work";

pub struct Ports {
    pub cloud: Arc<dyn Cloud>,
    pub store: Arc<dyn Store>,
    pub queues: Arc<dyn Queues>,
    pub clock: Arc<dyn Clock>,
}

pub struct Options {
    pub policy: Policy,
    pub signal_queues: Vec<String>,
    pub base64_signals: bool,
    /// The percentage of Azure's rate limits that this process may use.
    pub arm_share: u32,
    /// Tells this process's leases and wake-ups from all others'.
    pub instance: String,
}

pub struct Engine {
    cloud: Arc<dyn Cloud>,
    records: records::Records,
    queues: Arc<dyn Queues>,
    clock: Arc<dyn Clock>,
    options: Options,
    gate: gate::Gate,
    shelves: shared::Shelves,
    held: backoffs::Held,
    metrics: metrics::Metrics,
    unsaved: tally::Unsaved,
    tokens: AtomicU64,
}

impl Engine {
    pub fn new(ports: Ports, options: Options) -> Self {
        Self {
            cloud: ports.cloud,
            records: records::Records::new(ports.store),
            queues: ports.queues,
            clock: ports.clock,
            options,
            gate: gate::Gate::default(),
            shelves: shared::Shelves::default(),
            held: backoffs::Held::default(),
            metrics: metrics::Metrics::default(),
            unsaved: tally::Unsaved::default(),
            tokens: AtomicU64::default(),
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.options.policy
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// Text that no other call, in any process, returns.
    fn token(&self) -> String {
        format!("{}-{}", self.options.instance, self.tokens.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("another worker took over the case")]
    LeaseLost,
}

/// Locks state that is sound after any panic, because no update of it can be seen half done.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
