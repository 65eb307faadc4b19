//! Whether a part was made for a failed attempt, and for nothing else.

use chrono::TimeDelta;

use crate::{
    model::{
        azure::{Part, ResourceId},
        case::Reason,
        policy::Policy,
        time::{CLOCK_DOUBT, Time, Window, spoken},
    },
    rules::{
        delays,
        ruling::{
            Finding, Found,
            background::Background,
            keep, pass,
            runs::{Runs, Subject},
            wait,
        },
    },
};

/// How long before an attempt an address may have been made, where no deployment says when the attempt began.
const ADDRESS_LEAD: TimeDelta = TimeDelta::minutes(10);
/// A NIC that is older than its machine by this much could have served another.
const SERVED_NIC_LEAD: TimeDelta = TimeDelta::minutes(2);
/// Resource Manager stamps both a run and what it creates.
const SAME_CLOCK_DOUBT: TimeDelta = TimeDelta::seconds(2);

#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub window: Option<Window>,
    /// The VMs that it was to create.
    pub vms: &'a [ResourceId],
    /// `None` in a screening.
    pub background: Option<&'a Background>,
}

/// What is known of when a part was made.
#[derive(Clone, Copy, Debug)]
pub struct Age {
    pub created: Option<Time>,
    /// Since when that has been asked for.
    pub asked_since: Time,
    /// A disk that existed before its machine, and was only attached.
    pub preexisting: bool,
    /// Someone has attached or detached it since the failure.
    pub moved: bool,
}

pub fn made_for(attempt: Attempt<'_>, part: &Part, age: Age, policy: &Policy, now: Time) -> Found {
    let is_disk = part.id.kind().has_data();
    if age.preexisting || is_disk && !part.is_pristine {
        return not_own("It existed before, was copied or restored, or is shared.");
    }
    let Some(window) = attempt.window else { return not_own("Nothing ties it to a failed attempt.") };
    let Some(created) = age.created else { return age_unknown(age, policy, now) };
    let too_early = || not_own(format!("It was created {} before the attempt began.", spoken(window.began - created)));
    let is_for_later = part.can_be_relied_on() && created > window.last_failure + CLOCK_DOUBT;
    if is_for_later || !window.covers(created) && created > window.last_failure {
        return not_own(format!("It was created {} after the last failure.", spoken(created - window.last_failure)));
    }
    if !window.covers(created) || is_disk && created + CLOCK_DOUBT < window.began {
        return too_early();
    }
    if age.moved {
        return keep(Reason::Detached, "Someone has moved it since the failure.");
    }
    let made_with_it = pass("It was created with the attempt.");
    let Some(background) = attempt.background.filter(|_| !is_disk) else { return made_with_it };
    let Some(runs) = &background.runs else {
        return if part.can_be_relied_on() {
            keep(Reason::MissingFact, "Its group's deployments have not been read.")
        } else {
            made_with_it
        };
    };
    let objection = runs.objection(Subject { id: &part.id, created, vms: attempt.vms }, window, &policy.timing, now);
    // A deployment that is still running may turn out to be the failed run that made it.
    let too_old = || part.can_be_relied_on().then(|| address_predates(runs, attempt.vms, window, created)).flatten();
    objection.or_else(too_old).unwrap_or(made_with_it)
}

fn address_predates(runs: &Runs, vms: &[ResourceId], attempt: Window, created: Time) -> Option<Found> {
    let lead = attempt.began - created;
    if lead > ADDRESS_LEAD && runs.failed_for(vms, attempt.began).is_empty() {
        return Some(not_own(format!("It was created {} before the attempt began.", spoken(lead))));
    }
    let failed_runs = runs.failed_for(vms, created.min(attempt.began));
    // A suspect that had ended when the address was made is someone else's.
    let suspects =
        || runs.suspected_failures(attempt).into_iter().filter(|run| created <= run.last_failure + SAME_CLOCK_DOUBT);
    let failed_runs = if failed_runs.is_empty() { suspects().collect() } else { failed_runs };
    let made_by_none = !failed_runs.is_empty() && !failed_runs.iter().any(|run| is_during(*run, created));
    made_by_none.then(|| not_own("It was not created during a failed run of its VM's deployment."))
}

/// Whether a list has the age of the part that has had a name since `seen`, and not of a predecessor. `clean` deletes
/// only what its plan showed, and every list is younger than the plan.
pub fn list_can_date(listed: Time, seen: Time, policy: &Policy) -> bool {
    listed >= seen || policy.once.is_some()
}

pub fn is_during(run: Window, created: Time) -> bool {
    (run.began - SAME_CLOCK_DOUBT..=run.last_failure + SAME_CLOCK_DOUBT).contains(&created)
}

/// Whether a NIC had no time to get its MAC address from an earlier machine. An unknown age is waited for elsewhere.
pub fn is_as_young_as_its_machine(created: Option<Time>, machine: Option<Window>) -> bool {
    created.zip(machine).is_none_or(|(created, machine)| machine.began - created < SERVED_NIC_LEAD)
}

fn not_own(fact: impl Into<String>) -> Found {
    keep(Reason::NotOwnPart, fact)
}

fn age_unknown(age: Age, policy: &Policy, now: Time) -> Found {
    let (timing, waited) = (&policy.timing, now - age.asked_since);
    if waited < timing.cause_timeout + delays::shared_for(timing) {
        let until = now + delays::retry_after_waiting(timing, waited);
        return wait(Reason::AgeUnknown, until, "Azure does not list its creation time yet.");
    }
    let remedy = "Check the janitor's right to list the group's resources, or delete it by hand.";
    (Finding::Block(Reason::AgeUnreadable), format!("Azure never listed its creation time. {remedy}"))
}
