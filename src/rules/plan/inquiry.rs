//! The cause of a failure that left no failed machine: the Activity Log has it, late. A deployment tells it at once,
//! and a full quota shows at once.
//!
//! Cleanup can save the case at any moment of this, so a failure counts as explained only after its signal is saved.

use super::{
    command::Command,
    draft::{Draft, Reads},
    snapshot::{Snapshot, both, tried},
    task::{Planned, Task},
    template,
};
use crate::{
    model::{
        azure::{CloudError, Kind},
        case::{Outcome, Reason, Told, Unexplained},
        signal::{Circumstances, Diagnosis, Evidence, Failure, Fault, Logged},
        time::{Time, is_past, latest},
    },
    rules::{
        attempt, delays,
        signals::{backoff::OLDEST_NEWS, quota, report},
    },
};

/// A deployment tells of a failure within hours of its event.
const MOST_EXPLAINED_WRITES: usize = 8;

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
    if draft.work.heard.unexplained.is_empty() {
        return Vec::new();
    }
    vec![Task::UseTold { vm_is_absent: false }, Task::AskUsages, Task::ReadLog]
}

/// For an absent VM this need not wait for the search for its NICs, if the deployment has found one.
pub fn use_told(draft: &mut Draft<'_>, vm_is_absent: bool) -> Vec<Task> {
    let work = &draft.work;
    let (mut explained, mut failures) = (Vec::new(), Vec::new());
    for told in &work.heard.told {
        let known = match vm_is_absent {
            true => told.circumstances.as_ref().filter(|_| attempt::rejected(work).is_some()),
            false => work.inquiry.circumstances.as_ref(),
        };
        let Some(known) = known else { continue };
        let is_of_it = |event: &&Unexplained| {
            event.resource == told.resource && event.correlation.as_ref() == Some(&told.correlation)
        };
        let events: Vec<_> = work.heard.unexplained.iter().filter(is_of_it).cloned().collect();
        let is_new = !work.inquiry.explained_writes.contains(&(told.resource.clone(), told.correlation.clone()));
        if let Some(event) = events.first().filter(|_| is_new) {
            failures.push((event.clone(), failure_of(event, &told.diagnosis, known)));
        }
        explained.extend(events);
    }
    announce(draft, failures).into_iter().chain([Task::NoteExplained(explained)]).collect()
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
    if draft.work.heard.unexplained.is_empty() {
        return Ok(Vec::new());
    }
    let log = tried(snapshot.log(draft.resource.group_path()))?;
    let entries: &[Logged] = match &log {
        Ok(log) => &log.value,
        Err(CloudError::Slow) => return Ok(vec![Task::EndInquiry { next: Some(now + timing.poll) }]),
        Err(_) => &[],
    };
    let work = &draft.work;
    let Some(known) = &work.inquiry.circumstances else { return Ok(Vec::new()) };
    let waits_for_usages = known.location.as_ref().is_some_and(|it| snapshot.lacks_detail(&known.subscription, it));
    let (mut explained, mut failures, mut tasks) = (Vec::new(), Vec::new(), Vec::new());
    for event in &work.heard.unexplained {
        let Some(entry) = find_in_log(event, entries) else { continue };
        explained.push(event.clone());
        let tells = tell_what_failed_in(draft, entry, event.at, entries);
        if tells.is_empty() {
            failures.push((event.clone(), failure_of(event, &entry.diagnosis, known)));
        }
        tasks.extend(tells);
    }
    // A process whose clock was behind may have stamped the news with a time before the failure itself.
    let asked_since = latest(work.heard_at, work.heard.unexplained.first().map(|newest| newest.at)).unwrap_or(now);
    let deadline = asked_since + timing.cause_timeout;
    let again = match waits_for_usages {
        true => delays::next_poll(timing, asked_since, now),
        false => now + delays::retry_after_waiting(timing, now - asked_since),
    };
    let next = (now < deadline).then(|| deadline.min(again));
    tasks.extend(announce(draft, failures));
    tasks.extend([Task::NoteExplained(explained), Task::EndInquiry { next }]);
    Ok(tasks)
}

fn find_in_log<'a>(event: &Unexplained, log: &'a [Logged]) -> Option<&'a Logged> {
    let correlated =
        |entry: &&Logged| event.correlation.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(&entry.correlation));
    let entries = log.iter().filter(|entry| entry.resource == event.resource).filter(correlated);
    // One failure can be logged twice, once as a bare wrapper. Faults are ordered with the vaguest last.
    entries.min_by_key(|entry| entry.diagnosis.fault)
}

/// For a deployment that ran but could not be read: the log has what failed in it, and those cases signal.
fn tell_what_failed_in(draft: &Draft<'_>, deployment: &Logged, at: Time, log: &[Logged]) -> Vec<Task> {
    let of_the_run = log.iter().filter(|entry| deployment.ran && entry.correlation == deployment.correlation);
    let tell = |entry: &Logged| {
        let (resource, diagnosis, at) = (entry.resource.clone(), entry.diagnosis.clone(), entry.at.unwrap_or(at));
        let told = Told {
            resource,
            correlation: entry.correlation.to_lowercase(),
            at,
            diagnosis,
            circumstances: None,
            run: None,
        };
        Task::Tell { told: Box::new(told), nic: None }
    };
    let has_a_case = |entry: &&Logged| {
        entry.resource.kind() != Kind::Deployment && template::has_a_case_to_tell(draft, &entry.resource)
    };
    of_the_run.filter(has_a_case).map(tell).collect()
}

fn failure_of(event: &Unexplained, diagnosis: &Diagnosis, known: &Circumstances) -> Failure {
    Failure {
        diagnosis: diagnosis.clone(),
        circumstances: attempt::of_logged(event, known),
        resource: event.resource.to_string(),
        at: event.at,
        evidence: Evidence::ActivityLog,
    }
}

/// Signals and counts the failures whose causes have been found, newest first, each with its event.
fn announce(draft: &mut Draft<'_>, mut found: Vec<(Unexplained, Failure)>) -> Vec<Task> {
    let finds_orphans = draft.scope().is_some_and(|scope| !scope.owner_tags.is_empty());
    let work = &mut draft.work;
    found.retain(|(event, failure)| !attempt::is_echo(event, &failure.cause(), &work.inquiry));
    let of_vms = found.iter().filter(|(event, _)| finds_orphans && event.resource.kind() == Kind::Vm);
    let rejected = of_vms.filter(|(_, failure)| attempt::is_rejected_creation(failure, work));
    let times: Vec<_> = rejected.map(|(_, failure)| failure.at).collect();

    let mut failures: Vec<_> = found.into_iter().map(|(_, failure)| failure).collect();
    let new = failures.iter().filter(|failure| is_past(failure.at, work.inquiry.counted_until));
    let related = new.filter(|failure| failure.diagnosis.fault != Fault::Unrelated);
    let counted = related.map(|failure| (failure.at, failure.class())).collect();
    if let Some(newest) = failures.first() {
        work.inquiry.counted_until = latest(work.inquiry.counted_until, Some(newest.at));
        work.cause = Some(newest.cause());
    }
    failures.retain(|failure| !report::was_reported(failure, &work.heard));
    let mut tasks = vec![Task::Announce { failures, counted }];
    if !times.is_empty() {
        tasks.push(Task::command(Command::NoteRejections { group: draft.resource.group_path(), times }));
    }
    tasks
}

pub fn note_explained(draft: &mut Draft<'_>, explained: &[Unexplained]) -> Vec<Task> {
    draft.work.heard.unexplained.retain(|failure| !explained.contains(failure));
    let writes = &mut draft.work.inquiry.explained_writes;
    for write in explained.iter().filter_map(|event| Some((event.resource.clone(), event.correlation.clone()?))) {
        writes.retain(|known| *known != write);
        writes.push(write);
    }
    writes.drain(..writes.len().saturating_sub(MOST_EXPLAINED_WRITES));
    Vec::new()
}

/// `next` is when to ask again about the rest, or `None` if their time is up.
pub fn end(draft: &mut Draft<'_>, next: Option<Time>) -> Vec<Task> {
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
