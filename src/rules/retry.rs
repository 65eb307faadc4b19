//! What a failed read leads to: a later try, or a block. Unknown is not absent, so it never leads to a delete.

use super::{
    delays::{self, GIVE_UP_AFTER},
    removal::answer,
    schedule,
};
use crate::model::{
    azure::{CloudError, ResourceId},
    case::{Outcome, Reason, Trouble, Work},
    policy::Timing,
    time::Time,
};

/// A new role assignment takes minutes to reach Azure's front doors, so a refused read gets these tries first.
const REFUSED_READS: u32 = 7;

/// How one step's reads for cleanup have gone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reads {
    NoneDue,
    Fine,
    Troubled,
}

impl Reads {
    pub fn at_start(work: &Work, now: Time) -> Self {
        if schedule::cleanup_due(work).is_some_and(|due| due <= now) { Self::Fine } else { Self::NoneDue }
    }

    /// `subject` is what the read was for: a machine, a part, or the case's own resource.
    pub fn failed(&mut self, subject: &ResourceId, error: &CloudError, work: &mut Work, timing: &Timing, now: Time) {
        if *error == CloudError::Slow {
            *self = Self::Troubled;
            let sentence = "Azure has yet to answer a list that is needed.";
            return work.note_wait(subject, Reason::Retrying, sentence, now + timing.poll, now);
        }
        if let Some(until) = error.waits_until() {
            *self = Self::Troubled;
            return work.note_wait(subject, Reason::Throttled, "Azure is throttling requests.", until, now);
        }
        let trouble = self.count_trouble(work, now);
        if let CloudError::Refused { status, code, .. } = error
            && let Some((reason, remedy)) = answer::needs_a_person(*status, code)
            && trouble.count >= REFUSED_READS
        {
            return work.note(subject, Outcome::Blocked, reason, format!("A read was refused: {error}. {remedy}"), now);
        }
        let sentence = format!("Nothing was done, because a call failed: {error}.");
        try_again(subject, (Reason::Retrying, &sentence), trouble, work, timing, now);
    }

    /// The reads came, but too slowly to act on.
    pub fn were_slow(&mut self, subject: &ResourceId, work: &mut Work, timing: &Timing, now: Time) {
        let trouble = self.count_trouble(work, now);
        try_again(subject, (Reason::StaleRead, "What was read is too old to act on."), trouble, work, timing, now);
    }

    /// Counts this step as a troubled one, once.
    fn count_trouble(&mut self, work: &mut Work, now: Time) -> Trouble {
        let trouble = work.schedule.trouble.get_or_insert(Trouble { since: now, count: 0 });
        if *self != Self::Troubled {
            trouble.count = trouble.count.saturating_add(1);
        }
        *self = Self::Troubled;
        *trouble
    }

    /// A step whose reads all succeeded ends a run of troubled ones.
    pub fn end_step(self, work: &mut Work) {
        if self == Self::Fine {
            work.schedule.trouble = None;
        }
    }
}

/// The delay grows with each troubled step. After a day of them, it gives up.
fn try_again(
    subject: &ResourceId,
    (reason, sentence): (Reason, &str),
    trouble: Trouble,
    work: &mut Work,
    timing: &Timing,
    now: Time,
) {
    if now - trouble.since >= GIVE_UP_AFTER {
        let sentence = format!("Reads have failed for 24 hours. {sentence}");
        return work.note(subject, Outcome::Blocked, Reason::GaveUp, sentence, now);
    }
    work.note_wait(subject, reason, sentence, now + delays::retry_delay(timing, trouble.count), now);
}
