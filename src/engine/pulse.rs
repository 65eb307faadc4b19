//! A wake-up for no case, which shows the doctor that something works off the queue.

use std::{sync::Arc, time::Duration};

use super::store::{Jobs, Record, Records};
use crate::{
    model::case::{Job, WakeUp},
    ports::{Clock, StoreResult},
    rules::liveness::{Liveness, Visits},
};

const KEY: &str = "visits";
/// In all, longer than an idle worker takes to look at the queue again.
const LOOKS: usize = 25;
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

impl Record for Visits {}

pub struct Pulse {
    pub(super) records: Arc<Records>,
    pub(super) jobs: Arc<Jobs>,
    pub(super) clock: Arc<dyn Clock>,
}

impl Pulse {
    /// Sends one, and gives it a few seconds to be answered.
    pub async fn take(&self) -> StoreResult<Visits> {
        let note = |visits: &mut Option<Visits>| visits.get_or_insert_default().note_sent(self.clock.now());
        self.records.update_or_spare(KEY, note).await?;
        self.jobs.enqueue(&Job::Step(WakeUp::for_no_case(self.jobs.token())), self.clock.now()).await?;
        let mut visits = Visits::default();
        for _ in 0..LOOKS {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            visits = self.records.get_or_spare(KEY).await?.map(|stored| stored.record).unwrap_or_default();
            if visits.worker(self.clock.now()) == Liveness::Alive {
                break;
            }
        }
        Ok(visits)
    }

    pub(super) async fn answer(&self) -> StoreResult<()> {
        let note = |visits: &mut Option<Visits>| visits.iter_mut().for_each(Visits::note_answered);
        self.records.update_or_spare(KEY, note).await
    }
}
