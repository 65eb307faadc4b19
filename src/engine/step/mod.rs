//! One step of one case: take the lease, do what the planner says until it rests, save, and send the next wake-up.
//!
//! A step can be cut off or repeated anywhere. It never waits for anything but its own calls, and decides nothing.

mod brakes;
mod execute;
mod lease;
mod seats;

use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use tracing::Instrument;

use self::lease::{Lease, Taken};
pub use self::{brakes::Brakes, execute::Executor, lease::Leases, seats::Seats};
use super::{cloud::Wait, error::Error, metrics::Counters, observer::Observer};
use crate::{
    model::case::{Case, Decision, Job, Outcome, WakeUp},
    rules::{
        plan::{Answer, Done, Need, Next, Planner, Strand},
        seating::Party,
    },
};

pub struct Stepper {
    pub leases: Leases,
    pub seats: Seats,
    pub observer: Arc<Observer>,
    pub executor: Executor,
    pub counters: Arc<Counters>,
}

/// Something that a step had under way.
enum Ended {
    Read(Need, Answer),
    Command(Strand, Box<Done>),
}

impl Stepper {
    /// After an error, deliver the wake-up again.
    pub async fn step(&self, wake_up: &WakeUp) -> Result<(), Error> {
        let Some(stored) = self.leases.cases.get_stored(&wake_up.case).await? else { return Ok(()) };
        let is_due = self.leases.is_due(&stored.record, wake_up);
        let seat = if is_due { Some(self.seats.take(&Party::of(&stored.record.resource)).await) } else { None };
        let taken = match seat {
            Some(Err(later)) => Taken::Later(wake_up.clone(), later),
            Some(Ok(_)) | None => self.leases.take(stored, wake_up).await?,
        };
        match taken {
            Taken::Lease(taken) => self.step_under(*taken).await,
            Taken::Later(wake_up, at) => Ok(self.leases.jobs.enqueue(&Job::Step(wake_up), at).await?),
            Taken::Nothing => Ok(()),
        }
    }

    /// Steps a case ahead of the wake-up that is in the queue, if there is room now. Otherwise that wake-up does.
    pub async fn step_early(&self, case: &str) -> Result<(), Error> {
        let Some(stored) = self.leases.cases.get_stored(case).await? else { return Ok(()) };
        let Some(_seat) = self.seats.try_take(&Party::of(&stored.record.resource)) else { return Ok(()) };
        let wake_up = stored.record.wake_up(WakeUp::EARLY.into());
        match self.leases.take(stored, &wake_up).await? {
            Taken::Lease(taken) => self.step_under(*taken).await,
            Taken::Later(..) | Taken::Nothing => Ok(()),
        }
    }

    async fn step_under(&self, (lease, Case { resource, work, .. }): (Lease<'_>, Case)) -> Result<(), Error> {
        let span = tracing::info_span!("case", id = %lease.case_id(), resource = %resource.label());
        let step = async {
            let mut planner = Planner::new(resource, work, &self.leases.policy, self.leases.clock.now());
            if lease.is_early() {
                planner.keep_it_short();
            }
            tokio::select! {
                biased;
                done = self.follow(&mut planner, &lease) => done?,
                lost = lease.renew_until_lost() => return Err(lost),
            }
            lease.end(planner.work()).await
        };
        step.instrument(span).await
    }

    async fn follow(&self, planner: &mut Planner<'_>, lease: &Lease<'_>) -> Result<(), Error> {
        let clock = &self.leases.clock;
        let mut under_way = FuturesUnordered::new();
        loop {
            let next = planner.next(clock.now());
            planner.take_decisions().iter().for_each(|decision| self.log(decision));
            match next {
                Next::Read(needs) => under_way.extend(needs.into_iter().map(|need| self.read(need).boxed())),
                Next::Do(strand, command) => {
                    let execute = self.executor.execute(*command, lease);
                    under_way.push(execute.map(move |done| Ok(Ended::Command(strand, Box::new(done?)))).boxed());
                }
                Next::Wait => match under_way.next().await {
                    Some(Ok(Ended::Read(need, answer))) => planner.observe(&need, answer, clock.now()),
                    Some(Ok(Ended::Command(strand, done))) => planner.apply(strand, *done, clock.now()),
                    Some(Err(error)) => {
                        // Another strand's request may be on the wire, and must still be saved and audited.
                        while under_way.next().await.is_some() {}
                        return Err(error);
                    }
                    None => return Ok(()),
                },
                Next::Rest => return Ok(()),
            }
        }
    }

    async fn read(&self, need: Need) -> Result<Ended, Error> {
        let answer = self.observer.answer(&need, Wait::Briefly).await?;
        Ok(Ended::Read(need, answer))
    }

    fn log(&self, Decision { resource, outcome, reason, sentence, .. }: &Decision) {
        self.counters.count_decision(*outcome, *reason);
        if *outcome == Outcome::Blocked {
            tracing::error!(%outcome, %reason, "{}: {sentence}", resource.label());
        } else {
            tracing::info!(%outcome, %reason, "{}: {sentence}", resource.label());
        }
    }
}
