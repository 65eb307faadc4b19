//! Whether a part was made for an attempt, and whether a delete would take along one that must stay.

use super::{
    guards::guards,
    ruling::{Finding, Found, keep, pass, wait},
};
use crate::{
    model::{
        Time,
        decision::Reason,
        id::ResourceId,
        observed::{Attachment, Part},
        policy::{Mode, Policy, Scope},
        removal::Window,
        spoken,
    },
    rules::delays,
};

/// A part that a machine or a NIC points at, as just read.
#[derive(Clone, Debug)]
pub struct LinkedPart {
    pub id: ResourceId,
    /// `None` if it does not exist.
    pub part: Option<Part>,
    pub age: Age,
    /// Azure deletes it along with its parent.
    pub cascades: bool,
    /// The NIC that points at it.
    pub via: Option<ResourceId>,
}

/// What is known of when a part was made.
#[derive(Clone, Copy, Debug)]
pub struct Age {
    pub created: Option<Time>,
    /// Since when that has been asked for.
    pub asked_since: Time,
    /// A disk that existed before its machine, and was only attached.
    pub preexisting: bool,
}

pub(super) fn made_for(window: Option<Window>, age: Age, policy: &Policy, now: Time) -> Found {
    if age.preexisting {
        return keep(Reason::NotOwnPart, "It existed before, and was only attached.");
    }
    let Some(window) = window else { return keep(Reason::NotOwnPart, "Nothing ties it to a failed attempt.") };
    let Some(created) = age.created else { return age_unknown(age, policy, now) };
    if window.covers(created) {
        pass("It was created with the attempt.")
    } else if created > window.last_failure {
        let gap = spoken(created - window.last_failure);
        keep(Reason::NotOwnPart, format!("It was created {gap} after the last failure."))
    } else {
        keep(Reason::NotOwnPart, format!("It was created {} before the attempt began.", spoken(window.began - created)))
    }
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

/// `scope` and `attachments` are the parent's, and `parts` is what reading those gave.
pub(super) fn check(
    scope: &Scope,
    attachments: &[Attachment],
    parts: &[LinkedPart],
    window: Option<Window>,
    policy: &Policy,
    now: Time,
) -> Found {
    let was_read = |attachment: &Attachment| parts.iter().any(|it| attachment.id.as_ref() == Some(&it.id));
    if attachments.iter().any(|it| it.cascades && !was_read(it)) {
        return keep(Reason::WouldCascade, "Azure would take along a part that cannot be read.");
    }
    let mut found = pass("Azure would take along nothing but the attempt's own parts.");
    for (linked, part) in taken_along(parts) {
        for (finding, fact) in objections(scope, part, linked.age, window, policy, now) {
            let fact = format!("Azure would take {} along. {fact}", part.id.label());
            match finding {
                Finding::Pass => {}
                Finding::Keep(_) => return keep(Reason::WouldCascade, fact),
                Finding::Wait(..) | Finding::Block(_) => found = (finding, fact),
            }
        }
    }
    found
}

fn objections(parent: &Scope, part: &Part, age: Age, window: Option<Window>, policy: &Policy, now: Time) -> Vec<Found> {
    let scope = policy.scope(&part.id);
    let mut found: Vec<_> = guards(&part.id, &part.tags, scope).into_iter().map(|it| (it.finding, it.fact)).collect();
    if parent.mode == Mode::Delete && scope.is_some_and(|scope| scope.mode != Mode::Delete) {
        found.push(keep(Reason::ReportMode, "Its scope is in report mode."));
    }
    found.push(made_for(window, age, policy, now));
    found
}

/// Those that exist, and that Azure would delete along with their parent.
pub(super) fn taken_along(parts: &[LinkedPart]) -> impl Iterator<Item = (&LinkedPart, &Part)> {
    parts.iter().filter(|linked| linked.cascades).filter_map(|linked| Some((linked, linked.part.as_ref()?)))
}

pub(super) fn read_times(parts: &[LinkedPart]) -> impl Iterator<Item = Time> {
    taken_along(parts).map(|(_, part)| part.read.asked)
}
