//! Writing down a decision. It goes on the timeline, and updates what the case shows as current.

use chrono::TimeDelta;

use crate::model::{
    azure::{Kind, ResourceId},
    case::{Decision, Outcome, PartState, Promise, Reason, SavedPart, Work},
    time::{Time, earliest},
};

/// A digest or a mark cannot show everything, such as a tag on the group. So what stays is judged again this often.
pub const JUDGEMENT_LASTS: TimeDelta = TimeDelta::hours(6);

impl Work {
    pub fn note(&mut self, id: &ResourceId, outcome: Outcome, reason: Reason, sentence: impl Into<String>, now: Time) {
        self.record(Decision {
            at: now,
            resource: id.clone(),
            outcome,
            reason,
            sentence: sentence.into(),
            freed: None,
        });
    }

    pub fn note_keep(&mut self, id: &ResourceId, reason: Reason, sentence: impl Into<String>, now: Time) {
        self.note(id, Outcome::Keep, reason, sentence, now);
    }

    pub fn note_absent(&mut self, id: &ResourceId, sentence: &str, now: Time) {
        self.note(id, Outcome::Absent, Reason::NothingLeft, sentence, now);
    }

    /// Says why a machine or a part waits, and has a later step come back to it.
    pub fn note_wait(&mut self, id: &ResourceId, reason: Reason, sentence: impl Into<String>, until: Time, now: Time) {
        self.note(id, Outcome::Wait, reason, sentence, now);
        self.revisit(id, until);
    }

    /// Lists a resource among those that only report mode keeps. Any other decision on it takes it off that list.
    pub fn promise(&mut self, id: &ResourceId, mark: String, until: Time, now: Time) {
        let since = self.promises.get(id).map_or(now, |earlier| earlier.since);
        self.promises.insert(id.clone(), Promise { since, mark, until });
    }

    pub fn record(&mut self, decision: Decision) {
        if !decision.outcome.is_about_cause() {
            self.apply_decision(&decision);
        }
        if !self.is_repeat(&decision) {
            self.decisions.push(decision);
        }
    }

    fn apply_decision(&mut self, decision: &Decision) {
        let Decision { resource: id, outcome, reason, .. } = decision;
        if matches!(outcome, Outcome::Keep | Outcome::WouldDelete | Outcome::Absent) && reason.depends_on_policy() {
            self.schedule.rests_on_policy = true;
        }
        if *outcome != Outcome::WouldDelete {
            self.withdraw_promise(id);
        }
        if *outcome == Outcome::Blocked {
            self.blocked.insert(id.clone(), decision.clone());
            self.set_part_state(id, PartState::Resting);
        }
        let is_unfinished = matches!(outcome, Outcome::Wait | Outcome::Blocked);
        if is_unfinished && id.kind() == Kind::Instance && !self.has(id) {
            self.undecided.insert(id.clone());
        } else {
            self.undecided.remove(id);
        }
    }

    /// What would have gone with a machine or a NIC is withdrawn with it.
    fn withdraw_promise(&mut self, id: &ResourceId) {
        if self.promises.remove(id).is_none() {
            return;
        }
        let is_on_the_machine = |part: &SavedPart| part.state == PartState::Attached && part.vms.contains(id);
        for part in self.parts.iter().filter(|part| part.is_on(id) || is_on_the_machine(part)) {
            self.promises.remove(&part.id);
        }
    }

    fn is_repeat(&self, decision: &Decision) -> bool {
        if decision.outcome.is_about_cause() {
            return self.decisions.iter().any(|earlier| earlier.sentence == decision.sentence);
        }
        // A deployment can nominate what this case has deleted already.
        let adds_nothing =
            |last: &Decision| last.reason == decision.reason || decision.reason == Reason::DeletedByOther;
        self.last_word(&decision.resource).is_some_and(|last| last.outcome == decision.outcome && adds_nothing(last))
    }

    /// Has a later step come back to a machine or a part.
    pub fn revisit(&mut self, id: &ResourceId, at: Time) {
        match self.part_mut(id) {
            Some(part) => part.state = PartState::Due { at },
            None => self.read_again(at),
        }
    }

    /// Has a later step read the case's own resource.
    pub fn read_again(&mut self, at: Time) {
        self.schedule.next_read = earliest(self.schedule.next_read, Some(at));
    }

    pub fn set_part_state(&mut self, id: &ResourceId, state: PartState) {
        if let Some(part) = self.part_mut(id) {
            part.state = state;
        }
    }
}
