//! What machines show by themselves: failures that set backoffs, and successes that clear them.

use std::collections::BTreeMap;

use super::{announcement::Announced, backoff::OLDEST_NEWS, classify::classify, report};
use crate::{
    model::azure::ScaleSet,
    model::{
        azure::{Machine, Provisioning, ResourceId},
        case::{Heard, Signalling, Unexplained, Work},
        policy::Scope,
        signal::{Cause, Class, Evidence, Failure},
        time::{Time, is_past, latest},
    },
    rules::{
        attempt,
        machine::creation::{EVENT_LAG, failed_at_creation},
    },
};

/// How many members of a zone are read for their sizes before a signal, where the list left those out.
const SIZES_READ_IN_A_ZONE: usize = 4;

/// A machine with the failure that its instance view shows.
pub type ShownFailure<'a> = (&'a Machine, Failure);

/// Once we have asked for its delete, a machine's failure may be that delete's, which signals nothing.
pub fn failures<'a>(machines: &'a [Machine], work: &Work, scope: &Scope) -> Vec<ShownFailure<'a>> {
    let failure_of = |machine: &Machine| {
        let is_untouched = work.target(machine.vm_id.as_ref()).is_none_or(|target| target.deletion.tries.is_none());
        Some(Failure {
            diagnosis: classify(machine.failure().filter(|_| is_untouched)?),
            circumstances: attempt::of_machine(machine, scope, !failed_at_creation(machine, work)),
            resource: machine.id.to_string(),
            at: machine.failed_at()?,
            evidence: Evidence::InstanceView,
        })
    };
    machines.iter().filter_map(|machine| Some((machine, failure_of(machine)?))).collect()
}

/// A list of Flexible members may leave out their sizes, without which a shortage would hold the whole pool. Returns
/// the failures that need no size, and the newest of each zone that do. Those speak for the rest.
pub fn split_by_size(shown: Vec<ShownFailure<'_>>, now: Time) -> (Vec<Failure>, Vec<ShownFailure<'_>>) {
    let (mut complete, mut by_zone) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (member, failure) in shown {
        if member.size.is_some() || !failure.class().is_shortage() || failure.silence(now).is_some() {
            complete.push(failure);
        } else {
            by_zone.entry((&member.zone, failure.diagnosis.fault)).or_default().push((member, failure));
        }
    }
    let mut to_read = Vec::new();
    for mut alike in by_zone.into_values() {
        alike.sort_by_key(|(_, failure)| std::cmp::Reverse(failure.at));
        to_read.extend(alike.into_iter().take(SIZES_READ_IN_A_ZONE));
    }
    (complete, to_read)
}

/// A member whose size could not be read is taken to have its set's, since no size at all would hold the whole pool.
pub fn with_size(mut failure: Failure, read: Option<String>, set: &ScaleSet) -> Failure {
    failure.circumstances.size = read.or(set.size.clone());
    failure
}

/// The machines whose success may disprove a shortage, each with when it was created.
pub fn successes<'a>(machines: &'a [Machine], heard: &Heard, now: Time) -> Vec<(&'a Machine, Time)> {
    if heard.written.is_none_or(|written| now - written > OLDEST_NEWS) {
        return Vec::new();
    }
    let is_news = |created: &Time| is_past(*created, heard.last_failure) && now - *created < OLDEST_NEWS * 2;
    let succeeded = machines.iter().filter(|machine| machine.state == Provisioning::Succeeded);
    succeeded.filter_map(|machine| Some((machine, machine.created.filter(is_news)?))).collect()
}

impl Work {
    /// Takes the events that these failures explain off the inquiry. Returns those that no earlier step has seen.
    pub fn explain_by(&mut self, machines: &[Machine], shown: &[ShownFailure<'_>], now: Time) -> Vec<(Time, Class)> {
        let explained_before = self.signalling.inquiry.explained_until;
        let mut unexplained = std::mem::take(&mut self.heard.unexplained);
        let is_explained = |event: &mut Unexplained| machines.iter().any(|it| attempt::explains(it, event, self));
        let explained: Vec<_> = unexplained.extract_if(.., is_explained).collect();
        self.heard.unexplained = unexplained;

        for (_, failure) in shown {
            let near = explained.iter().filter(|event| (event.at - failure.at).abs() <= EVENT_LAG);
            self.note_recent(failure, near.min_by_key(|event| (event.at - failure.at).abs()));
        }

        let failures = shown.iter().map(|(_, failure)| failure);
        let Signalling { inquiry, cause, .. } = &mut self.signalling;
        inquiry.explained_until = attempt::explained_until(machines, inquiry, now);
        if inquiry.explained_until != explained_before {
            inquiry.shown = failures.clone().max_by_key(|failure| failure.at).map(Failure::cause);
            *cause = inquiry.shown.clone().or(cause.take());
        }
        let new = failures.filter(|it| is_past(it.at, explained_before) && !report::was_reported(it, &self.heard));
        new.map(|it| (it.at, it.class())).collect()
    }

    /// For a Flexible set. A member may be gone before the set's own event comes, which would then be signalled again.
    pub fn take_shown_cause(&mut self, until: Time, cause: Cause) {
        let inquiry = &mut self.signalling.inquiry;
        if is_past(until, inquiry.explained_until) {
            inquiry.explained_until = Some(until);
            inquiry.shown = Some(cause.clone());
            self.signalling.cause = Some(cause);
        }
    }

    /// What a Flexible member's case must tell its set's, unless that knows as much.
    pub fn cause_to_show(&self, member: &Machine, of_the_set: &Work) -> Option<(Time, Cause)> {
        let known =
            latest(of_the_set.signalling.inquiry.explained_until, of_the_set.heard.shown.as_ref().map(|it| it.0));
        let inquiry = &self.signalling.inquiry;
        let is_news = member.failed_at().is_some_and(|at| is_past(at, known) && !is_past(at, inquiry.explained_until));
        inquiry.explained_until.zip(inquiry.shown.clone()).filter(|_| is_news)
    }

    /// Records what came of an announcement.
    pub fn note_announced(&mut self, case: &ResourceId, announced: &Announced, now: Time) {
        if let Some((outcome, reason, sentence)) = announced.decision(now) {
            self.note(case, outcome, reason, sentence, now);
        }
        let key = announced.announcement.key();
        // One case of a storm is enough to wait for the detail: the one whose failure set the backoff.
        let set_it = |failure: &Failure| {
            announced.backoff.as_ref().is_some_and(|it| it.failed_at == failure.at && it.resource == failure.resource)
        };
        self.signalling.undetailed.retain(|other, failure| *other != key || set_it(failure));
        if announced.delivered {
            self.signalling.unsent.remove(&key);
        } else {
            self.signalling.unsent.insert(key);
        }
    }
}
