//! What a failed read leads to: a later try, or a block. Unknown is not absent, so it never leads to a delete.

use super::{
    draft::{Draft, Reads},
    flight,
};
use crate::{
    model::{
        azure::{CloudError, ResourceId},
        case::{Outcome, Reason, Trouble},
    },
    rules::delays::{self, GIVE_UP_AFTER},
};

/// A new role assignment takes minutes to reach Azure's front doors, so a refused read gets these tries first.
const REFUSED_READS: u32 = 7;

/// `subject` is the machine or part that was being read, or `None` for the case's own resource.
pub fn after_failed_read(draft: &mut Draft<'_>, subject: Option<&ResourceId>, error: &CloudError) {
    let subject = &subject.unwrap_or(&draft.resource).clone();
    if let Some(preview) = &mut draft.preview {
        preview.errors.push(error.clone());
        return;
    }
    if *error == CloudError::Slow {
        draft.reads = Reads::Troubled;
        draft.note(subject, Outcome::Wait, Reason::Retrying, "Azure has yet to answer a list that is needed.");
        draft.revisit(subject, draft.now + draft.timing().poll);
        return;
    }
    if let Some(until) = error.waits_until() {
        draft.reads = Reads::Troubled;
        draft.note(subject, Outcome::Wait, Reason::Throttled, "Azure is throttling requests.");
        draft.revisit(subject, until);
        return;
    }
    let trouble = count_trouble(draft);
    if let CloudError::Refused { status, code, .. } = error
        && let Some((reason, remedy)) = flight::needs_a_person(*status, code)
        && trouble.count >= REFUSED_READS
    {
        draft.note(subject, Outcome::Blocked, reason, format!("A read was refused: {error}. {remedy}"));
        return;
    }
    retry_or_block(draft, subject, Reason::Retrying, &format!("Nothing was done, because a call failed: {error}."));
}

/// Tries again after a delay that grows with each troubled step, or gives up after a day of them.
pub fn retry_or_block(draft: &mut Draft<'_>, subject: &ResourceId, reason: Reason, sentence: &str) {
    let trouble = count_trouble(draft);
    if draft.now - trouble.since >= GIVE_UP_AFTER {
        draft.note(subject, Outcome::Blocked, Reason::GaveUp, format!("Reads have failed for 24 hours. {sentence}"));
        return;
    }
    draft.note(subject, Outcome::Wait, reason, sentence);
    draft.revisit(subject, draft.now + delays::retry_delay(draft.timing(), trouble.count));
}

/// Counts this step as a troubled one, once.
fn count_trouble(draft: &mut Draft<'_>) -> Trouble {
    let trouble = draft.work.trouble.get_or_insert(Trouble { since: draft.now, count: 0 });
    if draft.reads != Reads::Troubled {
        trouble.count = trouble.count.saturating_add(1);
    }
    draft.reads = Reads::Troubled;
    *trouble
}

/// A step whose reads all succeeded ends a run of troubled ones.
pub fn end_step(draft: &mut Draft<'_>) {
    if draft.reads == Reads::Fine {
        draft.work.trouble = None;
    }
}
