//! The only code that changes a [`Deletion`].

use chrono::TimeDelta;

use crate::{
    model::{
        azure::{ResourceId, Tags},
        case::{
            Action, Credit, Decision, Deletion, DeletionState, Flight, Footprint, Outcome, Reason, Removal, Stage,
            Tries, Work,
        },
        policy::Timing,
        time::Time,
    },
    rules::delays::{self, GIVE_UP_AFTER},
};

pub enum Development {
    /// The brakes have let it through. Nothing is sent until this is saved.
    Intended(Action, Time),
    /// The intent of that time came to nothing: it was not sent, or Azure refused it.
    Withdrawn(Time),
    Sent(Action),
    /// With the key of its operation, if Azure gave one.
    Accepted(Option<String>),
    /// Its answer was lost, and a read shows such a request at work. That may also be someone else's.
    SeenAtWork,
    /// Our operation has failed or was cancelled, or its creator is back and the part is still there.
    Undone,
    /// A try has failed, and the next comes after a delay that grows.
    Failed(Timing),
    Postponed(Time),
    /// The deallocation is over, however it ended.
    Deallocated,
    /// It waits for a person. That time does not count towards giving up.
    Blocked,
    /// Its parent has gone by this delete of ours, and Azure deletes it along with that.
    TakenAlong(Credit),
    /// It may wait for longer than a budget remembers, so a later delete is paid for again.
    Shelved,
}

impl Deletion {
    pub fn after(&mut self, development: Development, now: Time) {
        match development {
            Development::Intended(action, at) => {
                self.state = DeletionState::Intended;
                self.paid = true;
                if action == Action::Delete && self.credit.is_none_or(|credit| credit.taken_along) {
                    self.credit = Some(Credit { at, accepted: false, taken_along: false });
                }
            }
            Development::Withdrawn(intended) => {
                self.state = DeletionState::NotSent;
                self.credit.take_if(|credit| credit.at == intended);
            }
            Development::Sent(action) => {
                self.state = DeletionState::Sent { action, at: now };
                self.tries.get_or_insert(Tries { since: now, failures: 0 });
            }
            Development::Accepted(operation) => {
                if let Some(credit) = self.arrive(operation) {
                    credit.accepted = true;
                }
            }
            Development::SeenAtWork => _ = self.arrive(None),
            Development::Undone => self.credit = None,
            Development::Failed(timing) => {
                let tries = self.tries.get_or_insert(Tries { since: now, failures: 0 });
                tries.failures = tries.failures.saturating_add(1);
                self.state = DeletionState::Postponed { until: now + delays::retry_delay(&timing, tries.failures) };
            }
            Development::Postponed(until) => self.state = DeletionState::Postponed { until },
            Development::Deallocated => self.state = DeletionState::NotSent,
            Development::Blocked => self.tries = Some(Tries { since: now, failures: 0 }),
            Development::TakenAlong(credit) => self.credit = Some(Credit { taken_along: true, ..credit }),
            Development::Shelved => self.paid = false,
        }
    }

    /// Azure has the request that was sent. Returns its credit, if it is a delete.
    fn arrive(&mut self, operation: Option<String>) -> Option<&mut Credit> {
        let Flight { action, since, .. } = self.flight()?;
        self.state = DeletionState::Accepted { action, at: since, operation };
        let unanswered = Credit { at: since, accepted: false, taken_along: false };
        (action == Action::Delete).then(|| self.credit.get_or_insert(unanswered))
    }

    pub fn has_been_tried_for_a_day(&self, now: Time) -> bool {
        self.tries.is_some_and(|tries| now - tries.since >= GIVE_UP_AFTER)
    }
}

impl Work {
    pub fn develop(&mut self, id: &ResourceId, development: Development, now: Time) {
        if let Some(deletion) = self.deletion_mut(id) {
            deletion.after(development, now);
        }
    }

    /// Azure has the request that was sent. From here on, the state that it causes is no sign of life.
    pub fn note_arrival(&mut self, id: &ResourceId, shown_by: Development, now: Time) {
        let Some(flight) = self.deletion(id).and_then(Deletion::flight) else { return };
        self.develop(id, shown_by, now);
        if let Some(target) = self.target_at(id) {
            target.stage = match flight.action {
                Action::Deallocate => Stage::Deallocating { done_by: flight.since + DEALLOCATION_ENDS_WITHIN },
                Action::Delete => Stage::Deleting { since: flight.since },
            };
        }
    }

    /// Counts a failed try, and schedules the next unless a day of them has passed.
    pub fn retry_delete(&mut self, id: &ResourceId, why: &str, timing: &Timing, now: Time) {
        self.develop(id, Development::Failed(*timing), now);
        let Some(deletion) = self.deletion(id) else { return };
        if deletion.has_been_tried_for_a_day(now) {
            let sentence = format!("Its delete has failed for 24 hours, last with: {why}. Ask Azure support.");
            return self.note(id, Outcome::Blocked, Reason::GaveUp, sentence, now);
        }
        let until = deletion.postponed_past(now).unwrap_or(now);
        self.note_wait(id, Reason::Retrying, format!("Its delete failed, and will be tried again: {why}."), until, now);
    }

    /// Says on the timeline that something is gone, and in the ledger too if a delete of ours may have removed it.
    pub fn note_gone(&mut self, gone: Gone<'_>, now: Time) {
        let Gone { id, by_us, credit, footprint, .. } = gone;
        let (reason, sentence) = match (by_us, credit) {
            (true, _) => (Reason::Deleted, "A read confirms that it is gone."),
            (false, Some(_)) => (Reason::DeletedUnconfirmed, "It is gone, perhaps by a delete that we meant to send."),
            (false, None) => (Reason::DeletedByOther, "It is gone, and this case did not delete it."),
        };
        let freed = credit.map(|_| footprint.clone());
        let (resource, sentence) = (id.clone(), sentence.into());
        self.record(Decision { at: now, resource, outcome: Outcome::Gone, reason, sentence, freed });
        self.removed.extend(credit.map(|credit| Removal {
            confirmed: by_us && credit.accepted,
            identity: gone.identity.map(str::to_owned),
            tags: gone.tags,
            ..Removal::new(
                id.clone(),
                credit.at,
                if credit.taken_along { Reason::TakenAlong } else { gone.motive },
                footprint,
            )
        }));
    }
}

/// How long after a deallocation was last seen under way its end may be stamped: twice the longest usual delay.
pub const DEALLOCATION_ENDS_WITHIN: TimeDelta = TimeDelta::minutes(10);

/// A target or a saved part that a read has found gone.
pub struct Gone<'a> {
    pub id: &'a ResourceId,
    pub identity: Option<&'a str>,
    /// Why it was to go.
    pub motive: Reason,
    /// A request of ours is known to have been at work on it, and nothing says that another got there first.
    pub by_us: bool,
    pub credit: Option<Credit>,
    pub footprint: &'a Footprint,
    pub tags: Tags,
}
