//! What became of a request that we sent.

use super::state::Development;
use crate::{
    model::{
        azure::{Kind, Machine, OperationStatus, Provisioning, ResourceId},
        case::{Action, Deletion, Flight, Outcome, Reason, Work},
        policy::Timing,
        time::Time,
    },
    rules::delays::{self, GIVE_UP_AFTER},
};

#[derive(Debug, PartialEq)]
pub enum Course {
    /// Read it again then.
    Running(Time),
    /// The resource is still there, and nothing is known to be at work on it.
    Over,
}

/// The request of ours that a machine's state would show to have arrived. Anyone's write makes it `Updating`.
pub fn undergoing(machine: &Machine) -> Option<Action> {
    match (machine.state, machine.power()) {
        (Provisioning::Deleting, _) => Some(Action::Delete),
        (_, Some("deallocating" | "deallocated")) => Some(Action::Deallocate),
        _ => None,
    }
}

/// For a resource that still exists. `deleting` is whether it says so.
pub fn course(flight: &Flight, status: &OperationStatus, deleting: bool, timing: &Timing, now: Time) -> Course {
    let running = |deadline: Time| {
        let next = delays::next_poll(timing, flight.since, now);
        Course::Running(if now < deadline { next.min(deadline) } else { next })
    };
    let stuck_at = flight.since + timing.stuck_after;
    // Two minutes by default: a deallocation is a courtesy, and must not put off the delete.
    let patient_until = flight.since + timing.poll * 24;
    let reads_may_lag = flight.accepted && now - flight.since < delays::shared_for(timing);
    match (flight.action, status) {
        (_, OperationStatus::Preempted | OperationStatus::Failed { .. }) => Course::Over,
        (Action::Deallocate, OperationStatus::Running) if now < patient_until => running(patient_until),
        (Action::Deallocate, _) => Course::Over,
        (Action::Delete, OperationStatus::Running) => running(stuck_at),
        (Action::Delete, _) if reads_may_lag || deleting && now < stuck_at => running(stuck_at),
        (Action::Delete, OperationStatus::Succeeded | OperationStatus::Unknown) => Course::Over,
    }
}

/// What a resource's own state shows of our request.
#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Nothing,
    Arrival,
    Failure,
}

impl Work {
    /// For a resource that still exists. While the request runs, this schedules the next read. Says whether it is over.
    pub fn track_flight(
        &mut self,
        id: &ResourceId,
        status: &OperationStatus,
        sign: Sign,
        timing: &Timing,
        now: Time,
    ) -> bool {
        let Some(mut flight) = self.deletion(id).and_then(Deletion::flight) else { return false };
        if sign != Sign::Nothing && !flight.accepted {
            // Its answer was lost, so the timeline does not have it yet.
            flight.accepted = true;
            self.note_arrival(id, Development::SeenAtWork, now);
            let sentence = "A read shows that our request has arrived.";
            self.note(id, flight.action.outcome(), Reason::DeleteUnfinished, sentence, now);
        }
        if sign == Sign::Failure && *status == OperationStatus::Unknown {
            return true;
        }
        let deleting = sign == Sign::Arrival && flight.action == Action::Delete;
        match course(&flight, status, deleting, timing, now) {
            Course::Over => return true,
            Course::Running(_) if now - flight.since >= GIVE_UP_AFTER => {
                let sentence = "Its delete has been running for 24 hours. Ask Azure support.";
                self.note(id, Outcome::Blocked, Reason::GaveUp, sentence, now);
            }
            Course::Running(next) => self.revisit(id, next),
        }
        false
    }

    /// Our delete is over, and its resource is still there.
    pub fn end_failed_delete(
        &mut self,
        id: &ResourceId,
        status: &OperationStatus,
        sign: Sign,
        timing: &Timing,
        now: Time,
    ) {
        let why = match status {
            OperationStatus::Preempted => "OperationPreempted",
            OperationStatus::Failed { code } => code,
            _ if sign == Sign::Arrival => "it is stuck",
            _ => "no answer",
        };
        // A batch fails as a whole, and its instances were listed before that was known. This one may have gone since.
        let may_have_gone = id.kind() == Kind::Instance && sign == Sign::Arrival;
        if status.has_failed() && !may_have_gone || sign == Sign::Failure {
            self.develop(id, Development::Undone, now);
        }
        self.retry_delete(id, why, timing, now);
    }
}
