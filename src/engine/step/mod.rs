//! One step of one case: take the lease, do what the planner says until it rests, save, and send the next wake-up.
//!
//! A step can be cut off or repeated anywhere. It never waits for anything but its own calls, and decides nothing.

mod brakes;
mod execute;
mod lease;

use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use tracing::Instrument;

use self::lease::Lease;
pub use self::{brakes::Brakes, execute::Executor, lease::Leases};
use super::{error::Error, metrics::Counters, observer::Observer};
use crate::{
    model::{
        case::Case,
        decision::{Decision, Outcome},
        job::WakeUp,
    },
    rules::plan::{Answer, Done, Need, Next, Planner, Strand},
};

pub struct Stepper {
    pub leases: Leases,
    pub observer: Arc<Observer>,
    pub executor: Executor,
    pub counters: Arc<Counters>,
}

/// Something that a step had under way.
enum Ended {
    Read(Need, Answer),
    Command(Strand, Done),
}

impl Stepper {
    /// After an error, deliver the wake-up again.
    pub async fn step(&self, wake_up: &WakeUp) -> Result<(), Error> {
        let Some(stored) = self.leases.cases.get_stored(&wake_up.case).await? else { return Ok(()) };
        let span = tracing::info_span!("case", id = %wake_up.case, resource = %stored.record.resource.label());
        let step = async {
            let Some((lease, Case { resource, work, .. })) = self.leases.take(stored, wake_up).await? else {
                return Ok(());
            };
            let mut planner = Planner::new(resource, work, &self.leases.policy, self.leases.clock.now());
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
                    under_way.push(execute.map(move |done| Ok(Ended::Command(strand, done?))).boxed());
                }
                Next::Wait => match under_way.next().await.transpose()? {
                    Some(Ended::Read(need, answer)) => planner.observe(&need, answer, clock.now()),
                    Some(Ended::Command(strand, done)) => planner.apply(strand, done, clock.now()),
                    None => return Ok(()),
                },
                Next::Rest => return Ok(()),
            }
        }
    }

    async fn read(&self, need: Need) -> Result<Ended, Error> {
        let answer = self.observer.answer(&need).await?;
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
