//! The cause of a failure that left no failed machine. The Activity Log has it, late. A deployment tells it at once,
//! and a full quota shows at once.

use super::{backoff::OLDEST_NEWS, report};
use crate::{
    model::{
        azure::{Activity, Kind, Machine, Provisioning, Requested, ResourceId},
        case::{Outcome, Reason, Signalling, Told, Unexplained, Work},
        policy::{Policy, Scope, Timing},
        signal::{Circumstances, Class, Diagnosis, Evidence, Failure, Fault, Logged},
        time::{Time, is_past, latest},
    },
    rules::{attempt, delays, retry::Reads},
};

/// A deployment tells of a failure within hours of its event.
const MOST_EXPLAINED_WRITES: usize = 8;

/// What one source says of a case's unexplained events.
#[derive(Default)]
pub struct Causes {
    /// Those that it has dealt with, whether or not they call for a signal.
    pub explained: Vec<Unexplained>,
    /// Newest first.
    pub found: Vec<(Unexplained, Failure)>,
    /// For the cases of what failed in a deployment that cannot be read.
    pub to_tell: Vec<Told>,
}

/// What is to be done about the causes that were found.
pub struct Consequences {
    pub failures: Vec<Failure>,
    /// New failures, for the tally.
    pub counted: Vec<(Time, Class)>,
    /// When creations of the VM were rejected, in a scope that looks for orphans.
    pub rejections: Vec<Time>,
}

/// The causes that deployments have told. `before_the_search` is for an absent VM whose NICs have not been looked
/// for: its signal need not wait for that if the deployment has found one.
pub fn told(work: &Work, before_the_search: bool) -> Causes {
    let (mut causes, inquiry) = (Causes::default(), &work.signalling.inquiry);
    for told in &work.heard.told {
        let known = match before_the_search {
            true => told.circumstances.as_ref().filter(|_| attempt::rejected(work).is_some()),
            false => inquiry.circumstances.as_ref(),
        };
        let Some(known) = known else { continue };
        let is_of_it = |event: &&Unexplained| {
            event.resource == told.resource && event.correlation.as_ref() == Some(&told.correlation) && !event.extension
        };
        let events: Vec<_> = work.heard.unexplained.iter().filter(is_of_it).cloned().collect();
        let is_new = !inquiry.explained_writes.contains(&(told.resource.clone(), told.correlation.clone()));
        if let Some(event) = events.first().filter(|_| is_new) {
            let evidence = if told.run.is_some() { Evidence::Deployment } else { Evidence::ActivityLog };
            causes.found.push((event.clone(), Failure { evidence, ..failure_of(event, &told.diagnosis, known) }));
        }
        causes.explained.extend(events);
    }
    causes
}

/// The causes that the log has. `case` is the resource whose events they are.
pub fn logged(case: &ResourceId, work: &Work, log: &[Logged], policy: &Policy) -> Causes {
    let mut causes = Causes::default();
    let Some(known) = &work.signalling.inquiry.circumstances else { return causes };
    for event in &work.heard.unexplained {
        let Some(entry) = find_in_log(event, log) else { continue };
        causes.explained.push(event.clone());
        let of_its_run =
            log.iter().filter(|other| entry.ran && other.is_write && other.correlation == entry.correlation);
        let with_a_case = of_its_run
            .filter(|it| it.resource.kind() != Kind::Deployment && has_a_case_to_tell(case, &it.resource, policy));
        let to_tell: Vec<_> = with_a_case.map(|failed| tell_of(failed, event.at)).collect();
        if to_tell.is_empty() {
            causes.found.push((event.clone(), failure_of(event, &entry.diagnosis, known)));
        }
        causes.to_tell.extend(to_tell);
    }
    causes
}

/// One case signals a failure, however it was heard: that of the resource which failed.
pub fn has_a_case_to_tell(deployment: &ResourceId, failed: &ResourceId, policy: &Policy) -> bool {
    let signals = matches!(failed.kind(), Kind::Vm | Kind::ScaleSet | Kind::NIC | Kind::PUBLIC_IP | Kind::Deployment);
    signals && failed != deployment && policy.scope(failed).is_some()
}

fn find_in_log<'a>(event: &Unexplained, log: &'a [Logged]) -> Option<&'a Logged> {
    let correlated =
        |entry: &&Logged| event.correlation.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(&entry.correlation));
    let entries = log.iter().filter(|entry| entry.resource == event.resource).filter(correlated);
    let entries = entries.filter(|entry| !(event.extension && entry.is_write));
    // One failure can be logged twice, once as a bare wrapper. Faults are ordered with the vaguest last.
    entries.min_by_key(|entry| entry.diagnosis.fault)
}

fn tell_of(entry: &Logged, otherwise_at: Time) -> Told {
    Told {
        resource: entry.resource.clone(),
        correlation: entry.correlation.to_lowercase(),
        at: entry.at.unwrap_or(otherwise_at),
        diagnosis: entry.diagnosis.clone(),
        circumstances: None,
        run: None,
    }
}

fn failure_of(event: &Unexplained, diagnosis: &Diagnosis, known: &Circumstances) -> Failure {
    let mut circumstances = attempt::of_logged(event, known);
    // A mistake in an extension's own request says nothing of the pool's machines.
    circumstances.existed |= event.extension && diagnosis.fault != Fault::Guest;
    Failure {
        diagnosis: diagnosis.clone(),
        circumstances,
        resource: event.resource.to_string(),
        at: event.at,
        evidence: Evidence::ActivityLog,
    }
}

/// Whether Azure took on a VM's creation, and the VM was gone before any read. Then only the log says what it asked for.
pub fn lacks_its_request(event: &Unexplained, failure: &Failure, scope: &Scope) -> bool {
    let was_accepted =
        failure.class() == Class::Capacity || failure.class() == Class::Provisioning && scope.pool_tag.is_some();
    let is_a_creation = event.resource.kind() == Kind::Vm && !failure.circumstances.existed && !event.extension;
    was_accepted && is_a_creation && event.asked.is_none()
}

/// What the write of an event asked for, if the entry of its acceptance says.
pub fn requested<'a>(event: &Unexplained, log: &'a [Activity]) -> Option<&'a Requested> {
    let is_of_it = |write: &&Activity| {
        let is_correlated = event.correlation.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(&write.correlation));
        write.is_write() && write.resource == event.resource.folded() && is_correlated && write.began <= event.at
    };
    log.iter().filter(is_of_it).max_by_key(|write| write.began)?.request.as_deref()
}

/// The newest event that has not been checked against the usages, with what it asked for, if a quota could be its cause.
pub fn to_check_against_usages(work: &Work) -> Option<(&Unexplained, &Circumstances)> {
    let inquiry = &work.signalling.inquiry;
    let newest = work.heard.unexplained.first().filter(|newest| is_past(newest.at, inquiry.usages_until));
    newest.zip(inquiry.circumstances.as_ref()).filter(|_| inquiry.ask_usages)
}

/// When to ask the log again. `None` once the time is up.
pub fn next_try(work: &Work, waits_for_usages: bool, timing: &Timing, now: Time) -> Option<Time> {
    // A process whose clock was behind may have stamped the news with a time before the failure itself.
    let since = latest(work.schedule.heard_at, work.heard.unexplained.first().map(|newest| newest.at)).unwrap_or(now);
    let again = match waits_for_usages {
        true => delays::next_poll(timing, since, now),
        false => now + delays::retry_after_waiting(timing, now - since),
    };
    let deadline = since + timing.cause_timeout;
    (now < deadline).then(|| deadline.min(again))
}

impl Work {
    /// Gives the inquiry what a read has shown of the request that failed, and makes it due.
    pub fn prepare_inquiry(&mut self, circumstances: Circumstances, ask_usages: bool, now: Time) {
        let inquiry = &mut self.signalling.inquiry;
        inquiry.circumstances = Some(circumstances);
        inquiry.ask_usages = ask_usages;
        inquiry.next = (!self.heard.unexplained.is_empty()).then_some(now);
    }

    /// Takes note that the case's VM exists, so that a failed write may have been an update of it.
    pub fn take_vm(&mut self, vm: &Machine, scope: &Scope, now: Time) {
        if vm.is_running() || matches!(vm.state, Provisioning::Succeeded | Provisioning::Failed) {
            self.vm.seen = Some(vm.read.asked);
        }
        self.vm.set.clone_from(&vm.set);
        let mut events = std::mem::take(&mut self.heard.unexplained);
        for event in events.iter_mut().filter(|event| event.asked.is_none()) {
            if attempt::made_one_that_is_deleting(vm, event, self) {
                event.asked = Some(Box::new(attempt::of_machine(vm, scope, false)));
            }
            event.update = event.asked.is_none() && attempt::existed_before(vm, event);
        }
        self.heard.unexplained = events;
        let existed = self.heard.unexplained.iter().all(|event| event.update);
        self.prepare_inquiry(attempt::of_machine(vm, scope, existed), false, now);
    }

    /// Stops the inquiry until it is prepared again.
    pub fn put_off_inquiry(&mut self) {
        self.signalling.inquiry.circumstances = None;
        self.signalling.inquiry.next = None;
    }

    /// Says whether the inquiry is due and has anything to find out. It is not due again until it has ended.
    pub fn begin_inquiry(&mut self, case: &ResourceId, reads: Reads, now: Time) -> bool {
        let inquiry = &mut self.signalling.inquiry;
        if inquiry.next.take_if(|next| *next <= now).is_none() || inquiry.circumstances.is_none() {
            return false;
        }
        let is_old = |event: &Unexplained| now - event.at > OLDEST_NEWS;
        // With no reply from Azure, the clock may be wrong. The read is tried again, and makes the inquiry due.
        if reads == Reads::Troubled && self.heard.unexplained.iter().any(is_old) {
            return false;
        }
        self.give_up_on(case, is_old, now);
        !self.heard.unexplained.is_empty()
    }

    /// Takes the explained events off the inquiry, and says what follows from their causes.
    pub fn take_causes(&mut self, Causes { explained, mut found, .. }: Causes, scope: &Scope) -> Consequences {
        found.retain(|(event, failure)| !attempt::is_echo(event, &failure.cause(), &self.signalling.inquiry));
        let of_vms =
            found.iter().filter(|(event, _)| !scope.owner_tags.is_empty() && event.resource.kind() == Kind::Vm);
        let rejected = of_vms.filter(|(_, failure)| attempt::is_rejected_creation(failure, self));
        let rejections = rejected.map(|(_, failure)| failure.at).collect();

        found.iter().for_each(|(event, failure)| self.note_recent(failure, Some(event)));
        let mut failures: Vec<_> = found.into_iter().map(|(_, failure)| failure).collect();
        let Signalling { inquiry, cause, .. } = &mut self.signalling;
        let new = failures
            .iter()
            .filter(|it| is_past(it.at, inquiry.counted_until) && it.diagnosis.fault != Fault::Unrelated);
        // A report has been counted already.
        let counted = new
            .filter(|it| !report::was_reported(it, &self.heard))
            .map(|failure| (failure.at, failure.class()))
            .collect();
        if let Some(newest) = failures.first() {
            inquiry.counted_until = latest(inquiry.counted_until, Some(newest.at));
            *cause = Some(newest.cause());
        }
        failures.retain(|failure| !report::was_reported(failure, &self.heard));
        self.note_explained(&explained);
        Consequences { failures, counted, rejections }
    }

    fn note_explained(&mut self, explained: &[Unexplained]) {
        self.heard.unexplained.retain(|event| !explained.contains(event));
        let writes = &mut self.signalling.inquiry.explained_writes;
        for write in explained
            .iter()
            .filter(|event| !event.extension)
            .filter_map(|event| Some((event.resource.clone(), event.correlation.clone()?)))
        {
            writes.retain(|known| *known != write);
            writes.push(write);
        }
        writes.drain(..writes.len().saturating_sub(MOST_EXPLAINED_WRITES));
    }

    /// `next` is when to ask again about the rest, or `None` if their time is up.
    pub fn end_inquiry(&mut self, case: &ResourceId, next: Option<Time>, now: Time) {
        self.give_up_on(case, |_| next.is_none(), now);
        self.signalling.inquiry.next = next.filter(|_| !self.heard.unexplained.is_empty());
    }

    fn give_up_on(&mut self, case: &ResourceId, is_hopeless: impl Fn(&Unexplained) -> bool, now: Time) {
        if self.heard.unexplained.extract_if(.., |event| is_hopeless(event)).count() > 0 {
            let sentence = "The Activity Log did not give a failure's cause while it was still news.";
            self.note(case, Outcome::NoSignal, Reason::CauseNotFound, sentence, now);
        }
    }
}
