//! The cause of a failure that left no failed machine: the Activity Log has it, late; a full quota shows at once.
//!
//! Cleanup can save the case at any moment of this, so a failure counts as explained only after its signal is saved.

use super::{
    draft::{Draft, Reads},
    snapshot::{Snapshot, both, tried},
    task::{Planned, Task},
};
use crate::{
    model::{
        Time,
        cause::{Circumstances, Failure, Logged},
        decision::{Outcome, Reason},
        hint::Unexplained,
        is_past, latest,
        reply::CloudError,
        signal::Evidence,
    },
    rules::{
        attempt, delays,
        signals::{backoff::OLDEST_NEWS, quota},
    },
};

/// Gives the inquiry what a read has shown of the request that failed, and makes it due.
pub fn prepare(draft: &mut Draft<'_>, circumstances: Circumstances, ask_usages: bool) {
    let inquiry = &mut draft.work.inquiry;
    inquiry.circumstances = Some(circumstances);
    inquiry.ask_usages = ask_usages;
    inquiry.next = (!draft.work.heard.unexplained.is_empty()).then_some(draft.now);
}

/// Stops the inquiry until the next [`prepare`].
pub fn put_off(draft: &mut Draft<'_>) {
    draft.work.inquiry.circumstances = None;
    draft.work.inquiry.next = None;
}

/// The inquiry's tasks, if it is due. It is not due again until they have ended.
pub fn start(draft: &mut Draft<'_>) -> Vec<Task> {
    let now = draft.now;
    let due = draft.work.inquiry.next.take_if(|next| *next <= now).is_some();
    if !due || draft.work.inquiry.circumstances.is_none() {
        return Vec::new();
    }
    let is_old = |failure: &Unexplained| now - failure.at > OLDEST_NEWS;
    // With no reply from Azure, the clock may be wrong. The read is tried again, and makes the inquiry due.
    if draft.reads == Reads::Troubled && draft.work.heard.unexplained.iter().any(is_old) {
        return Vec::new();
    }
    give_up_on(draft, is_old);
    if draft.work.heard.unexplained.is_empty() { Vec::new() } else { vec![Task::AskUsages, Task::ReadLog] }
}

/// A full quota is worth a signal even if it is not this failure's cause, so the log is still asked.
pub fn ask_usages(draft: &Draft<'_>, snapshot: &Snapshot) -> Planned {
    let inquiry = &draft.work.inquiry;
    let newest = draft.work.heard.unexplained.first().filter(|newest| is_past(newest.at, inquiry.usages_until));
    let Some((newest, known)) = newest.zip(inquiry.circumstances.as_ref()) else { return Ok(Vec::new()) };
    let Some(location) = known.location.as_deref().filter(|_| inquiry.ask_usages) else { return Ok(Vec::new()) };
    let sizes = snapshot.sizes(&known.subscription, known.size.as_ref().map(|_| location));
    let (Ok(usages), sizes) = both(tried(snapshot.usages(&known.subscription, location)), sizes)? else {
        return Ok(Vec::new());
    };
    let failure = |diagnosis| Failure {
        diagnosis,
        circumstances: known.clone(),
        resource: newest.resource.to_string(),
        at: newest.at,
        evidence: Evidence::Usages,
    };
    let failures = quota::full(&usages.value, known, &sizes.value).into_iter().map(failure).collect();
    let mut tasks = vec![Task::Announce { failures, counted: Vec::new() }];
    if usages.at >= newest.at && !snapshot.lacks_detail(&known.subscription, location) {
        tasks.push(Task::NoteUsagesChecked { until: newest.at });
    }
    Ok(tasks)
}

pub fn note_usages_checked(draft: &mut Draft<'_>, until: Time) -> Vec<Task> {
    draft.work.inquiry.usages_until = Some(until);
    Vec::new()
}

pub fn read_log(draft: &mut Draft<'_>, snapshot: &Snapshot) -> Planned {
    let (now, timing) = (draft.now, draft.timing());
    let log = tried(snapshot.log(draft.resource.group_path()))?;
    let entries: &[Logged] = match &log {
        Ok(log) => &log.value,
        Err(CloudError::Slow) => {
            return Ok(vec![Task::EndInquiry { explained: Vec::new(), next: Some(now + timing.poll) }]);
        }
        Err(_) => &[],
    };
    let work = &mut draft.work;
    let Some(known) = &work.inquiry.circumstances else { return Ok(Vec::new()) };
    let waits_for_usages = known.location.as_ref().is_some_and(|it| snapshot.lacks_detail(&known.subscription, it));
    let (mut explained, mut failures) = (Vec::new(), Vec::new());
    for unexplained in &work.heard.unexplained {
        let Some(failure) = find_in_log(unexplained, entries, known) else { continue };
        explained.push(unexplained.clone());
        if !attempt::is_echo(unexplained, &failure.cause(), &work.inquiry) {
            failures.push(failure);
        }
    }
    let new = failures.iter().filter(|failure| is_past(failure.at, work.inquiry.counted_until));
    let counted = new.map(|failure| (failure.at, failure.class())).collect();
    if let Some(newest) = failures.first() {
        work.inquiry.counted_until = latest(work.inquiry.counted_until, Some(newest.at));
        work.cause = Some(newest.cause());
    }
    // A process whose clock was behind may have stamped the news with a time before the failure itself.
    let asked_since = latest(work.heard_at, work.heard.unexplained.first().map(|newest| newest.at)).unwrap_or(now);
    let deadline = asked_since + timing.cause_timeout;
    let again = match waits_for_usages {
        true => delays::next_poll(timing, asked_since, now),
        false => now + delays::retry_after_waiting(timing, now - asked_since),
    };
    let next = (now < deadline).then(|| deadline.min(again));
    Ok(vec![Task::Announce { failures, counted }, Task::EndInquiry { explained, next }])
}

fn find_in_log(event: &Unexplained, log: &[Logged], known: &Circumstances) -> Option<Failure> {
    let correlated =
        |entry: &&Logged| event.correlation.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(&entry.correlation));
    let entries = log.iter().filter(|entry| entry.resource == event.resource).filter(correlated);
    // One failure can be logged twice, once as a bare wrapper. Faults are ordered with the vaguest last.
    let entry = entries.min_by_key(|entry| entry.diagnosis.fault)?;
    Some(Failure {
        diagnosis: entry.diagnosis.clone(),
        circumstances: attempt::of_logged(event, known),
        resource: event.resource.to_string(),
        at: event.at,
        evidence: Evidence::ActivityLog,
    })
}

/// `next` is when to ask again about the rest, or `None` if their time is up.
pub fn end(draft: &mut Draft<'_>, explained: &[Unexplained], next: Option<Time>) -> Vec<Task> {
    draft.work.heard.unexplained.retain(|failure| !explained.contains(failure));
    give_up_on(draft, |_| next.is_none());
    draft.work.inquiry.next = next.filter(|_| !draft.work.heard.unexplained.is_empty());
    Vec::new()
}

fn give_up_on(draft: &mut Draft<'_>, is_hopeless: impl Fn(&Unexplained) -> bool) {
    if draft.work.heard.unexplained.iter().any(&is_hopeless) {
        draft.work.heard.unexplained.retain(|failure| !is_hopeless(failure));
        let sentence = "The Activity Log did not give a failure's cause while it was still news.";
        draft.note(&draft.resource.clone(), Outcome::NoSignal, Reason::CauseNotFound, sentence);
    }
}
