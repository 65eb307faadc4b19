//! Tests of the store, the work queue and the sinks, for the doctor and the health. They leave nothing that anyone would act on.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Mutex, time::Instant};

use super::{
    signals::Outbox,
    store::{Jobs, WORK_QUEUE},
};
use crate::{
    model::case::{Job, WakeUp},
    ports::{Clock, SinkError, Store, StoreResult},
};

/// Anyone may ask for the health, so one test answers all who ask within this.
const HEALTH_SERVES: Duration = Duration::from_secs(1);

pub struct Probe {
    store: Arc<dyn Store>,
    jobs: Arc<Jobs>,
    outbox: Arc<Outbox>,
    clock: Arc<dyn Clock>,
    health: Mutex<Option<(Instant, StoreResult<()>)>>,
}

impl Probe {
    pub(super) fn new(store: Arc<dyn Store>, jobs: Arc<Jobs>, outbox: Arc<Outbox>, clock: Arc<dyn Clock>) -> Self {
        Self { store, jobs, outbox, clock, health: Mutex::default() }
    }

    pub async fn can_store_events(&self) -> StoreResult<()> {
        let mut health = self.health.lock().await;
        if let Some((_, result)) = health.as_ref().filter(|(tested, _)| tested.elapsed() < HEALTH_SERVES) {
            return result.clone();
        }
        let result = self.try_to_write().await;
        *health = Some((Instant::now(), result.clone()));
        result
    }

    /// A message would wake a worker, so the queue is tried only after a send has failed.
    async fn try_to_write(&self) -> StoreResult<()> {
        let key = format!("probes/{}", self.jobs.token());
        let etag = self.store.put(&key, b"{}".into(), None).await?;
        self.store.delete(&key, Some(&etag)).await?;
        if self.jobs.last_send_failed() { self.wake_no_case().await } else { Ok(()) }
    }

    async fn wake_no_case(&self) -> StoreResult<()> {
        self.jobs.enqueue(&Job::Step(WakeUp::for_no_case(self.jobs.token())), self.clock.now()).await
    }

    pub async fn store(&self) -> StoreResult<()> {
        let key = format!("probes/{}", self.jobs.token());
        let etag = self.store.put(&key, b"{}".into(), None).await?;
        self.store.get(&key).await?;
        self.store.list("probes/", "", 1).await?;
        self.store.delete(&key, Some(&etag)).await
    }

    /// Sends a wake-up for no case, and tries each signal queue. Returns the names of all those queues.
    pub async fn queues(&self) -> Result<Vec<&str>, SinkError> {
        self.wake_no_case().await?;
        Ok([WORK_QUEUE].into_iter().chain(self.outbox.probe_queues().await?).collect())
    }

    /// Each webhook and chat by its name, with whether it can be reached.
    pub async fn hooks(&self) -> Vec<(&str, Result<(), SinkError>)> {
        self.outbox.probe_hooks().await
    }
}
