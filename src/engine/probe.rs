//! The doctor's tests of the store and the queues. They leave nothing that anyone would act on.

use super::{Engine, WORK_QUEUE};
use crate::{
    model::job::{Job, WakeUp},
    ports::StoreResult,
};

impl Engine {
    pub async fn probe_store(&self) -> StoreResult<()> {
        let (store, key) = (&self.records.store, format!("probes/{}", self.token()));
        let etag = store.put(&key, b"{}".into(), None).await?;
        store.get(&key).await?;
        store.list("probes/", "", 1).await?;
        store.delete(&key, Some(&etag)).await
    }

    /// Sends a wake-up for no case, and peeks at the signal queues. Returns the queues' names.
    pub async fn probe_queues(&self) -> StoreResult<Vec<&str>> {
        self.enqueue(&Job::Step(WakeUp { case: "probe".into(), generation: 0, token: self.token() }), self.now())
            .await?;
        for queue in &self.options.signal_queues {
            self.queues.peek(queue).await?;
        }
        Ok(std::iter::once(WORK_QUEUE).chain(self.options.signal_queues.iter().map(String::as_str)).collect())
    }
}
