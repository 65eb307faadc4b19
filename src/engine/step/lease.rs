//! A step's lease on its case: taking it, renewing it, saving under it, and giving it up.

use std::sync::Arc;

use chrono::TimeDelta;
use tokio::sync::Mutex;

use crate::{
    engine::{
        cloud::PacedCloud,
        control::Control,
        error::Error,
        signals::Notifier,
        store::{Cases, Jobs, Stored},
    },
    model::{
        case::{Case, Heard, State, WakeUp, Work},
        policy::Policy,
        time::Time,
    },
    ports::{Clock, StoreResult},
    rules::{
        clean,
        pace::Lane,
        schedule::{self, Admission, LEASE},
    },
};

pub struct Leases {
    pub cases: Arc<Cases>,
    pub jobs: Arc<Jobs>,
    pub control: Arc<Control>,
    pub cloud: Arc<PacedCloud>,
    pub notifier: Arc<Notifier>,
    pub policy: Arc<Policy>,
    pub clock: Arc<dyn Clock>,
}

pub struct Lease<'a> {
    leases: &'a Leases,
    wake_up: &'a WakeUp,
    holder: String,
    /// The case as this step last wrote it, which spares the next write a read.
    stored: Mutex<Option<Stored<Case>>>,
}

pub enum Taken<'a> {
    Lease(Box<(Lease<'a>, Case)>),
    /// This wake-up is to be sent for then.
    Later(WakeUp, Time),
    Nothing,
}

impl Leases {
    /// Takes the lease and the inbox, or says why this wake-up is not to be stepped now.
    pub async fn take<'a>(&'a self, case: Stored<Case>, wake_up: &'a WakeUp) -> StoreResult<Taken<'a>> {
        self.control.refresh(TimeDelta::seconds(1).min(self.policy.timing.poll)).await?;
        let (holder, mut stored) = (self.jobs.token(), Some(case));
        let take = |case: &mut Option<Case>| match case {
            Some(case) => self.admit(case, wake_up, &holder),
            None => Admission::Stale,
        };
        let admission = self.cases.update(&wake_up.case, &mut stored, take).await?;
        let Some(case) = stored.as_ref().map(|stored| stored.record.clone()) else { return Ok(Taken::Nothing) };
        Ok(match admission {
            Admission::Step { .. } => {
                Taken::Lease(Box::new((Lease { leases: self, wake_up, holder, stored: Mutex::new(stored) }, case)))
            }
            Admission::Stale => Taken::Nothing,
            Admission::Resend(due) => Taken::Later(case.wake_up(self.jobs.token()), due),
            Admission::NotBefore(later) => Taken::Later(wake_up.clone(), later),
        })
    }

    /// Whether the wake-up would be stepped, if there is room.
    pub fn is_due(&self, case: &Case, wake_up: &WakeUp) -> bool {
        matches!(schedule::admit(case, wake_up, &self.policy.timing, self.clock.now()), Admission::Step { .. })
    }

    fn admit(&self, case: &mut Case, wake_up: &WakeUp, holder: &str) -> Admission {
        let now = self.clock.now();
        let admission = schedule::admit(case, wake_up, &self.policy.timing, now);
        if let Admission::Step { reads } = admission {
            let reads = reads.map(|usual| clean::urgency(usual, case, &self.policy));
            let turn = reads.and_then(|urgency| self.cloud.turn(&case.resource.group_path(), Lane::Read, urgency));
            if let Some(later) = turn {
                return Admission::NotBefore(later);
            }
            schedule::begin_step(case, holder, &self.policy, now);
        }
        admission
    }
}

impl Lease<'_> {
    pub fn case_id(&self) -> &str {
        &self.wake_up.case
    }

    pub fn is_early(&self) -> bool {
        self.wake_up.token == WakeUp::EARLY
    }

    /// Runs beside a slow step, and ends only if the lease is lost.
    pub async fn renew_until_lost(&self) -> Error {
        loop {
            tokio::time::sleep((LEASE / 4).to_std().unwrap_or_default()).await;
            match self.write(|_, _| {}).await {
                Ok(_) => {}
                Err(Error::LeaseLost) => return Error::LeaseLost,
                Err(error) => tracing::warn!(%error, "could not renew the lease"),
            }
        }
    }

    /// Saves the work so far. Returns the hints that have arrived since the step began.
    pub async fn save(&self, work: &Work) -> Result<Option<Heard>, Error> {
        Ok(self.write(|case, _| case.work.clone_from(work)).await?.inbox)
    }

    /// Saves the work, gives up the lease, and sends the next wake-up.
    pub async fn end(&self, work: &Work) -> Result<(), Error> {
        let end = |case: &mut Case, now| {
            case.work.clone_from(work);
            schedule::end_step(case, self.wake_up, &self.leases.policy.timing, now);
        };
        let case = self.write(end).await?;
        tracing::debug!(state = %case.state, due = ?case.due, "stepped");
        if case.state == State::Blocked {
            self.leases.notifier.wake();
        }
        if let Some(due) = case.due {
            self.leases.jobs.wake(&case, due).await?;
        }
        Ok(())
    }

    /// Changes the case and renews the lease, if that is still this step's.
    async fn write(&self, change: impl Fn(&mut Case, Time)) -> Result<Case, Error> {
        let change = |case: &mut Option<Case>| {
            let (case, now) = (case.as_mut()?, self.leases.clock.now());
            case.lease.as_mut().filter(|lease| lease.holder == self.holder)?.until = now + LEASE;
            change(case, now);
            Some(case.clone())
        };
        let mut stored = self.stored.lock().await;
        self.leases.cases.update(&self.wake_up.case, &mut stored, change).await?.ok_or(Error::LeaseLost)
    }
}
