//! A case while a step works on it.

use std::{collections::BTreeSet, sync::Arc};

use super::{brakes::Brakes, lease::Lease};
use crate::{
    engine::{
        error::Error,
        gather::{ReadFor, Reader, Sources},
        intake::Intake,
        ledger::Ledger,
        metrics::Counters,
        signals::{Holds, InForce, Outbox, Tally},
    },
    model::{
        azure::ResourceId,
        case::{Case, Decision, Heard, Outcome, Work},
        policy::{Policy, Timing},
        time::Time,
    },
    ports::StoreResult,
    rules::{retry::Reads, schedule},
};

/// All that a step can change, besides its own case.
pub struct Effects {
    pub brakes: Brakes,
    pub outbox: Arc<Outbox>,
    pub holds: Arc<Holds>,
    pub in_force: Arc<InForce>,
    pub tally: Arc<Tally>,
    pub intake: Arc<Intake>,
    pub ledger: Arc<Ledger>,
    pub counters: Arc<Counters>,
}

pub struct Step<'a> {
    pub resource: ResourceId,
    pub work: Work,
    pub reader: Reader<'a>,
    pub effects: &'a Effects,
    pub lease: &'a Lease<'a>,
    pub reads: Reads,
    /// Keys that this step has struck, with the time of their failure. The usages and the log often name the same.
    pub struck: BTreeSet<(String, Time)>,
    /// How many of the timeline's decisions are in the log.
    logged: usize,
}

impl<'a> Step<'a> {
    /// `logged` is how many decisions the case had before it took its news.
    pub fn new(case: Case, logged: usize, lease: &'a Lease<'a>, sources: &'a Sources, effects: &'a Effects) -> Self {
        let Case { resource, work, .. } = case;
        let (reader, reads) = (Reader::new(sources, ReadFor::Step), Reads::at_start(&work, sources.clock.now()));
        Self { resource, work, reader, effects, lease, reads, struck: BTreeSet::new(), logged }
    }

    pub fn now(&self) -> Time {
        self.reader.now()
    }

    pub fn policy(&self) -> &'a Policy {
        self.reader.policy
    }

    pub fn timing(&self) -> &'a Timing {
        &self.policy().timing
    }

    /// Says whether the case's own resource is to be read now. It is not due again unless this step says so.
    pub fn take_due_read(&mut self) -> bool {
        let now = self.now();
        let is_due = self.work.schedule.next_read.take_if(|at| *at <= now).is_some();
        if is_due {
            self.work.schedule.read_tried_at = Some(now);
        }
        is_due
    }

    /// The case's own resource has been read.
    pub fn note_read(&mut self) {
        schedule::note_read(&mut self.work, self.reader.now());
    }

    /// A read that Azure failed puts off only what it was for. An error of the store's ends the step.
    pub fn retry_if_failed<T>(
        &mut self,
        subject: &ResourceId,
        result: Result<T, impl Into<Error>>,
    ) -> Result<Option<T>, Error> {
        match result.map_err(Into::into) {
            Ok(value) => Ok(Some(value)),
            Err(Error::Cloud(error)) => {
                let (timing, now) = (self.timing(), self.now());
                self.reads.failed(subject, &error, &mut self.work, timing, now);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Saves the work so far. Returns the hints that have arrived since the step began.
    pub async fn save(&mut self) -> Result<Option<Heard>, Error> {
        self.publish().await?;
        self.lease.save(&self.work).await
    }

    pub async fn end(&mut self) -> Result<(), Error> {
        schedule::note_time(&mut self.work, self.reader.now());
        self.reads.end_step(&mut self.work);
        self.publish().await?;
        self.lease.end(&self.work).await
    }

    /// The ledger is written first, since a case that is saved has forgotten what is gone.
    async fn publish(&mut self) -> StoreResult<()> {
        self.log_decisions();
        self.effects.ledger.add(&self.work.removed).await?;
        self.work.removed.clear();
        Ok(())
    }

    pub fn log_decisions(&mut self) {
        for Decision { resource, outcome, reason, sentence, .. } in self.work.decisions.iter().skip(self.logged) {
            self.effects.counters.count_decision(*outcome, *reason);
            if *outcome == Outcome::Blocked {
                tracing::error!(%outcome, %reason, "{}: {sentence}", resource.label());
            } else {
                tracing::info!(%outcome, %reason, "{}: {sentence}", resource.label());
            }
        }
        self.logged = self.work.decisions.len();
    }
}
