//! Signals for what machines show: failures that set backoffs, and successes that clear them.

use std::collections::BTreeMap;

use super::{
    command::{Command, Signals},
    draft::Draft,
    snapshot::{Known, Snapshot, all, both, tried},
    task::{Planned, Task},
};
use crate::{
    model::{
        azure::{Machine, Provisioning},
        case::{Outcome, Reason},
        policy::Scope,
        signal::{Backoff, Class, Evidence, Failure},
        time::{Time, is_past},
    },
    rules::{
        attempt,
        machine::creation::failed_at_creation,
        signals::{
            announcement::{Announced, Announcement},
            backoff::{self, OLDEST_NEWS},
            classify::classify,
            question::Question,
            quota,
        },
    },
};

/// How many members of a zone are read for their sizes before a signal, where the list left those out.
const SIZES_READ_IN_A_ZONE: usize = 4;

pub fn signal_failures(draft: &mut Draft<'_>, snapshot: &Snapshot) -> Planned {
    let Some(scope) = draft.scope() else { return Ok(Vec::new()) };
    let scene = draft.scene.clone();
    let explained_before = draft.work.inquiry.explained_until;
    let shown: Vec<_> = scene.machines.iter().filter_map(|it| Some((it, failure_of(draft, it, scope)?))).collect();
    let failures = with_sizes(draft, snapshot, &shown)?;

    let new = shown.iter().map(|(_, failure)| failure).filter(|failure| is_past(failure.at, explained_before));
    let counted = new.map(|failure| (failure.at, failure.class())).collect();
    let explained_until = attempt::explained_until(&scene.machines, &draft.work.inquiry, draft.now);
    let work = &mut draft.work;
    let mut unexplained = std::mem::take(&mut work.heard.unexplained);
    unexplained.retain(|failure| !scene.machines.iter().any(|machine| attempt::explains(machine, failure, work)));
    work.heard.unexplained = unexplained;
    if explained_until != explained_before {
        work.inquiry.explained_until = explained_until;
        work.inquiry.shown = shown.iter().map(|(_, failure)| failure).max_by_key(|it| it.at).map(Failure::cause);
        work.cause = work.inquiry.shown.clone().or(work.cause.take());
    }
    Ok(vec![Task::Announce { failures, counted }])
}

/// Once we have asked for its delete, a machine's failure may be that delete's, which signals nothing.
fn failure_of(draft: &Draft<'_>, machine: &Machine, scope: &Scope) -> Option<Failure> {
    let target = draft.work.target(machine.vm_id.as_ref());
    let untouched = target.is_none_or(|target| target.deletion.tries.is_none());
    Some(Failure {
        diagnosis: classify(machine.failure().filter(|_| untouched)?),
        circumstances: attempt::of_machine(machine, scope, !failed_at_creation(machine, &draft.work)),
        resource: machine.id.to_string(),
        at: machine.failed_at()?,
        evidence: Evidence::InstanceView,
    })
}

/// A list of Flexible members may leave out their sizes, without which a shortage would hold the whole pool. The
/// newest such failures of each zone are read by themselves, and speak for the rest.
fn with_sizes(draft: &Draft<'_>, snapshot: &Snapshot, shown: &[(&Machine, Failure)]) -> Known<Vec<Failure>> {
    let Some(set) = draft.scene.flexible_set() else { return Ok(shown.iter().map(|it| it.1.clone()).collect()) };
    let (mut failures, mut unsized_by_zone) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (member, failure) in shown {
        if member.size.is_some() || !failure.class().is_shortage() || failure.silence(draft.now).is_some() {
            failures.push(Ok(failure.clone()));
        } else {
            unsized_by_zone.entry((&member.zone, failure.diagnosis.fault)).or_default().push((member, failure));
        }
    }
    for mut alike in unsized_by_zone.into_values() {
        alike.sort_by_key(|(_, failure)| std::cmp::Reverse(failure.at));
        for (member, failure) in alike.into_iter().take(SIZES_READ_IN_A_ZONE) {
            failures.push(tried(snapshot.machine(&member.id)).map(|read| {
                let mut failure = failure.clone();
                let size = read.ok().flatten().filter(|it| it.vm_id == member.vm_id).and_then(|it| it.size);
                failure.circumstances.size = size.or(set.size.clone());
                failure
            }));
        }
    }
    all(failures)
}

/// Strikes one backoff for each key that these failures share.
pub fn announce(
    draft: &mut Draft<'_>,
    snapshot: &Snapshot,
    failures: &[Failure],
    counted: &[(Time, Class)],
) -> Planned {
    let by_zone: Vec<_> = failures.iter().flat_map(Failure::by_zone).collect();
    let backoffs = all(by_zone.iter().map(|it| propose(draft, snapshot, it)))?;
    let mut proposed: Vec<_> =
        backoffs.into_iter().zip(&by_zone).filter_map(|(it, failure)| Some((it?, failure))).collect();
    for failure in failures {
        if let Some(why) = failure.silence(draft.now) {
            let sentence = format!("{} is not signalled: {why}.", failure.diagnosis.code);
            draft.note(&draft.resource.clone(), Outcome::NoSignal, Reason::NotSignalled, sentence);
        }
    }
    proposed.sort_by_key(|(backoff, _)| backoff.failed_at);
    let mut newest: BTreeMap<_, _> = proposed.into_iter().map(|it| (it.0.key.clone(), it)).collect();
    newest.retain(|key, (backoff, _)| draft.struck.insert((key.clone(), backoff.failed_at)));
    let mut announcements = Vec::new();
    for (key, (backoff, failure)) in newest {
        if lacks_detail(snapshot, failure) {
            draft.work.undetailed.entry(key).or_insert_with(|| failure.clone());
        }
        announcements.push(Announcement::Strike(Box::new(backoff)));
    }
    Ok(signal(Signals { announcements, counted: counted.to_vec() }))
}

fn lacks_detail(snapshot: &Snapshot, failure: &Failure) -> bool {
    let location = failure.location().filter(|_| failure.class().is_shortage());
    location.is_some_and(|location| snapshot.lacks_detail(&failure.circumstances.subscription, location))
}

/// Signals again each failure whose detail has come since its first signal, and forgets those that are no news any more.
pub fn add_detail(draft: &mut Draft<'_>, snapshot: &Snapshot) -> Planned {
    let proposed = all(draft.work.undetailed.values().map(|failure| propose(draft, snapshot, failure)))?;
    let mut announcements = Vec::new();
    for ((key, failure), backoff) in std::mem::take(&mut draft.work.undetailed).into_iter().zip(proposed) {
        match backoff {
            Some(_) if lacks_detail(snapshot, &failure) => _ = draft.work.undetailed.insert(key, failure),
            Some(backoff) => announcements.push(Announcement::Strike(Box::new(backoff))),
            None => {}
        }
    }
    Ok(signal(Signals { announcements, ..Signals::default() }))
}

fn propose(draft: &Draft<'_>, snapshot: &Snapshot, failure: &Failure) -> Known<Option<Backoff>> {
    if failure.silence(draft.now).is_some() {
        return Ok(None);
    }
    let subscription = &failure.circumstances.subscription;
    let location = failure.location().filter(|_| failure.class().is_shortage());
    let usages = location.filter(|_| quota::lacks_figures(&failure.diagnosis));
    let usages = usages.map(|location| tried(snapshot.usages(subscription, location))).transpose();
    let (usages, sizes) = both(usages, snapshot.sizes(subscription, location))?;
    let mut failure = failure.clone();
    if let Some(Ok(usages)) = usages {
        quota::fill_figures(&mut failure.diagnosis, &usages.value);
    }
    Ok(backoff::propose(&failure, &sizes.value, draft.policy, draft.now))
}

/// Clears the shortages that a machine disproves by having been created since they were seen.
pub fn clear_shortages(draft: &Draft<'_>, snapshot: &Snapshot) -> Planned {
    let heard = &draft.work.heard;
    let written_lately = heard.written.is_some_and(|written| draft.now - written <= OLDEST_NEWS);
    let Some(scope) = draft.scope().filter(|_| written_lately) else { return Ok(Vec::new()) };
    let mut newest_proof = BTreeMap::new();
    for machine in draft.scene.machines.iter().filter(|machine| machine.state == Provisioning::Succeeded) {
        let is_news = |created: &Time| is_past(*created, heard.last_failure) && draft.now - *created < OLDEST_NEWS * 2;
        let Some(created) = machine.created.filter(is_news) else { continue };
        let Some(mut question) = Question::of_machine(machine, &attempt::pool_of(machine, scope)) else { continue };
        let mut disproved = snapshot.backoffs()?;
        disproved.retain(|backoff| backoff::is_disproved(backoff, created));
        if question.size.is_none() && disproved.iter().any(|backoff| !newest_proof.contains_key(&backoff.key)) {
            question.size = size_of_member(draft, snapshot, machine)?;
        }
        let sizes = snapshot.sizes(&question.subscription, question.needs_sizes_of(&disproved))?;
        for backoff in question.answer(&disproved, &sizes.value).backoffs {
            let newest = newest_proof.entry(backoff.key).or_insert(created);
            *newest = created.max(*newest);
        }
    }
    let announcements =
        newest_proof.into_iter().map(|(key, created)| Announcement::Disprove { key, created }).collect();
    Ok(signal(Signals { announcements, ..Signals::default() }))
}

/// Only the newest member of each zone is read: a wrong guess at its size would clear a backoff that is still true.
fn size_of_member(draft: &Draft<'_>, snapshot: &Snapshot, member: &Machine) -> Known<Option<String>> {
    let alike = draft.scene.machines.iter().filter(|it| it.zone == member.zone && it.state == member.state);
    let newest = alike.filter_map(|it| Some((it.created?, &it.id))).max();
    if newest.is_none_or(|(_, id)| *id != member.id) {
        return Ok(None);
    }
    let read = tried(snapshot.machine(&member.id))?.ok().flatten();
    Ok(read.filter(|it| it.vm_id == member.vm_id).and_then(|it| it.size))
}

fn signal(signals: Signals) -> Vec<Task> {
    if signals.announcements.is_empty() && signals.counted.is_empty() {
        return Vec::new();
    }
    vec![Task::command(Command::Signal(signals))]
}

pub fn note_announced(draft: &mut Draft<'_>, announced: Vec<Announced>) -> Vec<Task> {
    for announced in announced {
        if let Some((outcome, reason, sentence)) = announced.decision(draft.now) {
            draft.note(&draft.resource.clone(), outcome, reason, sentence);
        }
        let key = announced.announcement.key();
        // One case of a storm is enough to wait for the detail: the one whose failure set the backoff.
        let set_it = |failure: &Failure| {
            announced.backoff.as_ref().is_some_and(|it| it.failed_at == failure.at && it.resource == failure.resource)
        };
        draft.work.undetailed.retain(|other, failure| *other != key || set_it(failure));
        if announced.delivered {
            draft.work.unsent.remove(&key);
        } else {
            draft.work.unsent.insert(key);
        }
    }
    Vec::new()
}
