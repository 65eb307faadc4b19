//! One step of one case: take the lease, reconcile, save, and send the next wake-up.
//!
//! A step can be cut off or repeated anywhere. It never waits for anything but its own calls.

use std::sync::Arc;

use tracing::Instrument;

use super::{
    error::Error,
    gather::Sources,
    reconcile,
    step::{Effects, Lease, Leases, Seats, Step, Taken},
};
use crate::{
    model::case::{Case, Job, WakeUp},
    rules::seating::Party,
};

pub struct Stepper {
    pub leases: Leases,
    pub seats: Seats,
    pub sources: Arc<Sources>,
    pub effects: Effects,
}

impl Stepper {
    /// After an error, deliver the wake-up again.
    pub async fn step(&self, wake_up: &WakeUp) -> Result<(), Error> {
        let Some(stored) = self.leases.cases.get_stored(&wake_up.case).await? else { return Ok(()) };
        let logged = stored.record.work.decisions.len();
        let is_due = self.leases.is_due(&stored.record, wake_up);
        let seat = if is_due { Some(self.seats.take(&Party::of(&stored.record.resource)).await) } else { None };
        let taken = match seat {
            Some(Err(later)) => Taken::Later(wake_up.clone(), later),
            Some(Ok(_)) | None => self.leases.take(stored, wake_up).await?,
        };
        match taken {
            Taken::Lease(taken) => self.step_under(*taken, logged).await,
            Taken::Later(wake_up, at) => Ok(self.leases.jobs.enqueue(&Job::Step(wake_up), at).await?),
            Taken::Nothing => Ok(()),
        }
    }

    /// Steps a case ahead of the wake-up that is in the queue, if there is room now. Otherwise that wake-up does.
    pub async fn step_early(&self, case: &str) -> Result<(), Error> {
        let Some(stored) = self.leases.cases.get_stored(case).await? else { return Ok(()) };
        let Some(_seat) = self.seats.try_take(&Party::of(&stored.record.resource)) else { return Ok(()) };
        let (wake_up, logged) = (stored.record.wake_up(WakeUp::EARLY.into()), stored.record.work.decisions.len());
        match self.leases.take(stored, &wake_up).await? {
            Taken::Lease(taken) => self.step_under(*taken, logged).await,
            Taken::Later(..) | Taken::Nothing => Ok(()),
        }
    }

    async fn step_under(&self, (lease, case): (Lease<'_>, Case), logged: usize) -> Result<(), Error> {
        let span = tracing::info_span!("case", id = %lease.case_id(), resource = %case.resource.label());
        let mut step = Step::new(case, logged, &lease, &self.sources, &self.effects);
        let work = async {
            let reconciled = tokio::select! {
                biased;
                reconciled = Box::pin(reconcile::reconcile(&mut step)) => reconciled,
                lost = lease.renew_until_lost() => Err(lost),
            };
            step.log_decisions();
            reconciled?;
            step.end().await
        };
        work.instrument(span).await
    }
}
