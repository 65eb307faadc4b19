//! What the Activity Log proves of a machine that had time to work before it failed.
//!
//! Its view shows only its last operation, and events get lost. The log has every operation, but late and in no sure order.

use chrono::TimeDelta;

use super::{
    creation::{GUEST_WINDOW, SHORTEST_LIFE},
    life,
};
use crate::{
    model::{
        azure::{Activity, Fetched, Kind, Machine, ResourceId},
        case::{Reason, Target},
        policy::{Scope, Timing},
        time::{CLOCK_DOUBT, Time},
    },
    rules::{
        delays,
        ruling::{Found, keep, pass, wait},
    },
};

/// An operation is logged this long, at most, before it creates a machine.
const LONGEST_LEAD: TimeDelta = TimeDelta::minutes(10);
/// A scale set's operation ends with its slowest instance. One that has not ended this long after a failure proves nothing.
const LONGEST_OPERATION: TimeDelta = TimeDelta::hours(2);
/// A day short of how long Azure keeps the log.
const LOG_REACHES: TimeDelta = TimeDelta::days(89);
/// An extension that begins this soon after a creation came with it.
const WITH_THE_CREATION: TimeDelta = TimeDelta::minutes(1);

/// The part of the log that a ruling on this machine needs, if any.
pub fn span(machine: &Machine, scope: &Scope, now: Time) -> Option<(Time, Time)> {
    let (created, failed) = machine.created.zip(machine.failed_at())?;
    let is_needed = if life::has_guest_code(machine) { scope.delete_booted } else { failed - created > SHORTEST_LIFE };
    (is_needed && failed - created <= GUEST_WINDOW)
        .then(|| (created - LONGEST_LEAD, now.min(failed + LONGEST_OPERATION)))
}

/// For a machine that seems never to have booted: the log must show that its creation failed, and that nothing worked since.
pub fn creation_failed(machine: &Machine, log: Option<&Fetched<Vec<Activity>>>, timing: &Timing, now: Time) -> Found {
    prove(machine, log, timing, now, never_booted)
}

fn never_booted(machine: &Machine, history: &History<'_>) -> Found {
    if history.creations.is_empty() {
        return history.or_later(keep(Reason::LogIncomplete, "The Activity Log does not have its creation."));
    }
    if history.creations.iter().any(|creation| creation.succeeded()) {
        return keep(Reason::SeenWorking, "The Activity Log shows that its creation succeeded.");
    }
    // Its set's write may have failed for another member, and its own write may have swapped the NIC that would tell.
    let was_made_by_its_set = history.creations.iter().any(|creation| creation.resource != machine.id.folded());
    if machine.id.kind() == Kind::Vm && was_made_by_its_set && history.own.iter().any(|it| it.is_write()) {
        return keep(Reason::MayHaveRun, "It has been written since its scale set created it.");
    }
    if history.creations.iter().any(|creation| history.has_its_failure(creation)) {
        return pass("The Activity Log shows that its creation failed.");
    }
    if history.creations.iter().chain(&history.own).any(|it| it.reached_a_guest) {
        return keep(Reason::MayHaveRun, "The Activity Log shows that an earlier write got as far as a guest.");
    }
    history.failed_in_a_retry(history.own.iter().chain(&history.of_its_set))
}

/// For a machine whose guest failed: the log must not show that it was created, and only broke later.
pub fn provisioning_failed(
    machine: &Machine,
    log: Option<&Fetched<Vec<Activity>>>,
    timing: &Timing,
    now: Time,
) -> Found {
    prove(machine, log, timing, now, never_provisioned)
}

fn never_provisioned(machine: &Machine, history: &History<'_>) -> Found {
    if history.creations.is_empty() {
        // A write whose beginning is not in the log could be the one.
        let may_have_succeeded = history.of_its_set.iter().any(|it| it.is_write() && it.succeeded() && !it.accepted);
        return history.or_later(match may_have_succeeded {
            true => keep(Reason::SeenWorking, "The Activity Log has a write of its scale set that succeeded."),
            false => pass("The Activity Log does not show that its creation succeeded."),
        });
    }
    if history.extensions.iter().any(|it| history.has_its_failure(it) && history.came_with_the_creation(it)) {
        return pass("The extension that failed came with its creation.");
    }
    if history.creations.iter().any(|creation| creation.succeeded()) {
        return history.or_later(keep(Reason::SeenWorking, "The Activity Log shows that its creation succeeded."));
    }
    let failed_in_its_creation = history.creations.iter().any(|creation| history.has_its_failure(creation));
    if machine.set.is_none() {
        let failed = pass("The Activity Log shows that its creation failed.");
        return if failed_in_its_creation { failed } else { history.failed_in_a_retry(history.own.iter()) };
    }
    // A scale set's write can fail for another member, while this one works and is broken by a later write.
    let own_writes = history.own.iter().filter(|it| it.is_write());
    if !failed_in_its_creation || own_writes.chain(&history.extensions).any(|it| history.has_its_failure(it)) {
        return history.or_later(keep(Reason::MayHaveRun, "A later write may have caused its failure."));
    }
    history.or_later(pass("It failed during the write that created it, and during no other of its own."))
}

/// Whether this is a write that was under way when a machine was created.
pub fn was_creating(activity: &Activity, created: Time) -> bool {
    let was_unfinished = activity.ended_at().is_none_or(|ended| ended + CLOCK_DOUBT >= created);
    activity.is_write() && activity.accepted && activity.began - CLOCK_DOUBT <= created && was_unfinished
}

/// Any sign of use keeps the machine, and an unfinished write has it wait. Only then does `proof` get a say.
fn prove(
    machine: &Machine,
    log: Option<&Fetched<Vec<Activity>>>,
    timing: &Timing,
    now: Time,
    proof: fn(&Machine, &History<'_>) -> Found,
) -> Found {
    let Some(history) = History::of(machine, log, timing, now) else {
        return keep(Reason::LogIncomplete, "The Activity Log cannot be read as far back as its creation.");
    };
    history.sign_of_use().or_else(|| history.unfinished()).unwrap_or_else(|| proof(machine, &history))
}

/// Whether an earlier proof stands in for a log that no longer reaches back. Any operation would have changed its failure's time.
pub fn is_remembered(target: &Target, machine: &Machine, now: Time) -> bool {
    target.proven && life::is_as_judged(target, machine) && !machine.was_created_after(now - LOG_REACHES)
}

/// What Azure took on, of all that can concern one machine, since just before it was created.
struct History<'a> {
    failed: Time,
    /// The writes that were under way when it was created. A scale set's can overlap.
    creations: Vec<&'a Activity>,
    /// What followed.
    own: Vec<&'a Activity>,
    of_its_set: Vec<&'a Activity>,
    extensions: Vec<&'a Activity>,
    read_at: Time,
    timing: &'a Timing,
    now: Time,
}

impl<'a> History<'a> {
    fn of(machine: &Machine, log: Option<&'a Fetched<Vec<Activity>>>, timing: &'a Timing, now: Time) -> Option<Self> {
        let (created, failed, log) = (machine.created?, machine.failed_at()?, log?);
        let (creations, own, of_its_set, extensions) = Default::default();
        let mut history = Self { failed, creations, own, of_its_set, extensions, read_at: log.at, timing, now };
        let under_its_set = machine
            .set
            .as_ref()
            .map(|set| format!("{}/virtualmachines/{}", set.folded(), machine.id.leaf().to_lowercase()));
        let is_it = |id: &str| id == machine.id.folded() || Some(id) == under_its_set.as_deref();
        let is_its_set = |id: &str| Some(id) == machine.set.as_ref().map(ResourceId::folded);
        let is_since = |it: &&Activity| it.ended_at().is_none_or(|ended| ended + CLOCK_DOUBT >= created);
        for activity in log.value.iter().filter(|it| !it.was_refused()).filter(is_since) {
            let subject = activity.resource.split("/extensions/").next().unwrap_or_default();
            if !is_it(subject) && !is_its_set(subject) {
                continue;
            }
            if activity.is_extension_write() {
                history.extensions.push(activity);
            } else if was_creating(activity, created) {
                history.creations.push(activity);
            } else if is_it(subject) {
                history.own.push(activity);
            } else {
                history.of_its_set.push(activity);
            }
        }
        // The doubt between clocks is for finding its creation, and not for adding the write before that.
        let outlasted_it = |it: &&Activity| it.ended_at().is_none_or(|ended| ended >= created);
        if history.creations.iter().any(outlasted_it) {
            history.creations.retain(outlasted_it);
        }
        Some(history)
    }

    fn sign_of_use(&self) -> Option<Found> {
        if self.own.iter().any(|it| it.succeeded() && (it.is_write() || it.is_start())) {
            return Some(keep(Reason::SeenWorking, "The Activity Log has a write or a start of it that succeeded."));
        }
        let was_started = self.own.iter().chain(&self.of_its_set).any(|it| it.is_start());
        was_started.then(|| keep(Reason::StartFailed, "The Activity Log has a start of it, so it existed before."))
    }

    /// Its creation, or a write of its own, may yet turn out to have succeeded.
    fn unfinished(&self) -> Option<Found> {
        self.creations.iter().chain(&self.own).find(|it| it.is_write() && it.end.is_none())?;
        Some(self.wait_for_an_end())
    }

    fn wait_for_an_end(&self) -> Found {
        if self.read_at > self.failed + LONGEST_OPERATION + self.timing.cause_timeout {
            return keep(Reason::LogIncomplete, "The Activity Log does not say how a write of it ended.");
        }
        wait(Reason::LogFilling, self.next_read(), "The Activity Log has yet to say how a write of it ended.")
    }

    fn has_its_failure(&self, activity: &Activity) -> bool {
        let had_begun = activity.began - CLOCK_DOUBT <= self.failed;
        had_begun && !activity.succeeded() && activity.ended_at().is_none_or(|ended| self.failed <= ended + CLOCK_DOUBT)
    }

    fn came_with_the_creation(&self, extension: &Activity) -> bool {
        self.creations.iter().any(|creation| {
            let followed = creation.ended_at().is_some_and(|ended| extension.began <= ended + WITH_THE_CREATION);
            followed || creation.correlation == extension.correlation
        })
    }

    /// A success between its creation and the retry could still be on its way to the log, so that must have filled.
    fn failed_in_a_retry<'b>(&self, mut later: impl Iterator<Item = &'b &'b Activity>) -> Found {
        match later.find(|it| it.is_write() && it.accepted && self.has_its_failure(it)) {
            Some(retry) if retry.end.is_none() => self.wait_for_an_end(),
            Some(_) => self.or_later(pass("The Activity Log shows that its creation failed, and a retry too.")),
            None => self.or_later(keep(Reason::MayHaveRun, "Its failure is not that of its creation or of a retry.")),
        }
    }

    /// `found`, once the log has had time to get all that led to the failure.
    fn or_later(&self, found: Found) -> Found {
        if self.read_at >= self.failed + self.timing.cause_timeout {
            return found;
        }
        wait(Reason::LogFilling, self.next_read(), "The Activity Log has yet to show whether it has worked.")
    }

    fn next_read(&self) -> Time {
        self.now + delays::retry_after_waiting(self.timing, self.now - self.failed)
    }
}
