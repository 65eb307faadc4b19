//! Following a request that was sent, until its resource is gone or it must be sent again.

use super::step::Step;
use crate::{
    model::{
        Time,
        decision::{Outcome, Reason},
        id::ResourceId,
        removal::{Action, OperationStatus, Removal, Target},
    },
    rules::{
        flight::{self, Progress, Refusal},
        pace::Lane,
        schedule::{self, GIVE_UP_AFTER},
    },
};

impl Step<'_> {
    /// Notes that Azure has the request. From here on, the state that it causes does not undo the verdict.
    pub fn commit(&mut self, id: &ResourceId, action: Action) {
        self.change_removal(id, |removal| removal.flight.iter_mut().for_each(|flight| flight.accepted = true));
        self.change_target(id, |target| target.accepted = Some(action));
    }

    /// Counts a failed try, and schedules the next unless a day of them has passed.
    pub fn failed(&mut self, id: &ResourceId, why: &str) {
        let (now, timing, mut until) = (self.now(), self.timing(), self.now());
        self.change_removal(id, |removal| {
            removal.failures = removal.failures.saturating_add(1);
            until = now + schedule::retry_delay(timing, removal.failures);
            (removal.flight, removal.not_before) = (None, Some(until));
        });
        if now - self.first_try(id) >= GIVE_UP_AFTER {
            self.note(
                id,
                Outcome::Blocked,
                Reason::GaveUp,
                format!("Its delete has failed for 24 hours, last with: {why}. Ask Azure support."),
            );
        } else {
            self.note(
                id,
                Outcome::Wait,
                Reason::Retrying,
                format!("Its delete failed, and will be tried again: {why}."),
            );
            self.revisit(id, until);
        }
    }

    /// Follows the request under way for a resource that still exists. Returns whether an accepted delete failed.
    pub async fn follow_flight(&mut self, id: &ResourceId, undergoing: Option<Action>) -> bool {
        let deleting = undergoing == Some(Action::Delete);
        let Some(mut flight) = self.removal(id).and_then(|removal| removal.flight.clone()) else { return false };
        if undergoing == Some(flight.action) {
            // Even if the reply was lost.
            self.commit(id, flight.action);
            flight.accepted = true;
        }
        let (status, now) = (self.poll(flight.operation.as_deref()).await, self.now());
        match (flight::progress(&flight, &status, deleting, self.timing(), now), flight.action) {
            (Progress::Running(_), _) if now - flight.since >= GIVE_UP_AFTER => {
                self.note(
                    id,
                    Outcome::Blocked,
                    Reason::GaveUp,
                    "Its delete has been running for 24 hours. Ask Azure support.",
                );
            }
            (Progress::Running(next), _) => self.revisit(id, next),
            (Progress::Over(_), Action::Deallocate) => {
                self.change_target(id, |target| (target.deallocation_tried, target.removal.flight) = (true, None));
            }
            (Progress::Over(why), Action::Delete) => {
                self.change_target(id, |target| {
                    target.force_refused |= flight::refusal(0, &why, true) == Refusal::WithoutForce
                });
                self.failed(id, &why);
                return flight.accepted;
            }
        }
        false
    }

    /// While nothing else is waiting, one poll of a running batch spares a list of the whole set.
    pub async fn batch_is_running(&mut self) -> bool {
        let (now, timing) = (self.now(), self.timing());
        let flights: Option<Vec<_>> = self.work.targets.iter().map(|target| target.removal.flight.clone()).collect();
        let Some(flights) = flights else { return false };
        let Some(flight) = flights.first().filter(|first| flights.iter().all(|other| other == *first)) else {
            return false;
        };
        let quiet = self.work.listed_at >= self.work.heard_at && now < flight.since + timing.stuck_after;
        if quiet
            && self.poll(flight.operation.as_deref()).await == OperationStatus::Running
            && let Progress::Running(next) = flight::progress(flight, &OperationStatus::Running, true, timing, now)
        {
            self.look_again(next);
            return true;
        }
        false
    }

    /// A poll that fails is no news: the resource's own state then has to tell.
    async fn poll(&mut self, key: Option<&str>) -> OperationStatus {
        let (engine, key) = (self.engine, key.unwrap_or_default());
        let Some(operation) = self.work.operations.get_mut(key) else { return OperationStatus::Unknown };
        if let Some(status) = self.polled.get(key) {
            return status.clone();
        }
        let status = match operation.not_before.filter(|at| engine.now() < *at) {
            Some(_) => Ok(OperationStatus::Running),
            None => engine.call(self.resource.subscription(), Lane::Read, engine.cloud.operation(operation)).await,
        };
        let status = status.inspect_err(|error| tracing::warn!(%error, "could not poll an operation"));
        self.polled.entry(key.to_owned()).or_insert(status.unwrap_or(OperationStatus::Unknown)).clone()
    }

    pub fn note_gone(&mut self, id: &ResourceId, by_us: bool) {
        match by_us {
            true => self.note(id, Outcome::Gone, Reason::Deleted, "A read confirms that it is gone."),
            false => self.note(id, Outcome::Gone, Reason::DeletedByOther, "It is gone without our asking."),
        }
    }

    pub fn first_try(&mut self, id: &ResourceId) -> Time {
        let now = self.now();
        self.removal(id).and_then(|removal| removal.first_try).unwrap_or(now)
    }

    fn removal(&mut self, id: &ResourceId) -> Option<&mut Removal> {
        let targets = self.work.targets.iter_mut().map(|target| (&target.id, &mut target.removal));
        let parts = self.work.parts.iter_mut().map(|part| (&part.id, &mut part.removal));
        targets.chain(parts).find(|(other, _)| *other == id).map(|(_, removal)| removal)
    }

    pub fn change_removal(&mut self, id: &ResourceId, change: impl FnOnce(&mut Removal)) {
        if let Some(removal) = self.removal(id) {
            change(removal);
        }
    }

    pub fn change_target(&mut self, id: &ResourceId, change: impl FnOnce(&mut Target)) {
        if let Some(target) = self.work.targets.iter_mut().find(|target| target.id == *id) {
            change(target);
        }
    }
}
