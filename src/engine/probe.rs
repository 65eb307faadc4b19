//! The doctor's tests of the store, the work queue and the sinks. They leave nothing that anyone would act on.

use std::sync::Arc;

use super::{
    signals::Outbox,
    store::{Jobs, WORK_QUEUE},
};
use crate::{
    model::job::{Job, WakeUp},
    ports::{Clock, SinkError, Store, StoreResult},
};

pub struct Probe {
    pub(super) store: Arc<dyn Store>,
    pub(super) jobs: Arc<Jobs>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) clock: Arc<dyn Clock>,
}

impl Probe {
    pub async fn store(&self) -> StoreResult<()> {
        let key = format!("probes/{}", self.jobs.token());
        let etag = self.store.put(&key, b"{}".into(), None).await?;
        self.store.get(&key).await?;
        self.store.list("probes/", "", 1).await?;
        self.store.delete(&key, Some(&etag)).await
    }

    /// Sends a wake-up for no case, and tries each sink. Returns the names of the work queue and the sinks.
    pub async fn queues(&self) -> Result<Vec<&str>, SinkError> {
        let wake_up = WakeUp { case: "probe".into(), generation: 0, token: self.jobs.token() };
        self.jobs.enqueue(&Job::Step(wake_up), self.clock.now()).await?;
        Ok([WORK_QUEUE].into_iter().chain(self.outbox.probe_sinks().await?).collect())
    }
}
