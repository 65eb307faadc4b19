//! Whether a delete would take along a part that must stay.

use super::origin::{self, Age, Attempt};
use crate::{
    model::{
        azure::{Attachment, Part, ResourceId},
        case::Reason,
        policy::{Mode, Policy, Scope},
        time::Time,
    },
    rules::ruling::{Finding, Found, guards::guards, keep, pass},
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

/// What is to be deleted.
#[derive(Clone, Copy)]
pub struct Parent<'a> {
    pub scope: &'a Scope,
    pub attachments: &'a [Attachment],
    /// It is a machine with a new OS disk, so a young NIC can have its MAC address from nothing else.
    pub explains_a_mac: bool,
    pub attempt: Attempt<'a>,
}

/// `parts` is what reading the parent's attachments gave.
pub fn check(parent: Parent<'_>, parts: &[LinkedPart], policy: &Policy, now: Time) -> Found {
    let was_read = |attachment: &Attachment| parts.iter().any(|it| attachment.id.as_ref() == Some(&it.id));
    if parent.attachments.iter().any(|it| it.cascades && !was_read(it)) {
        return keep(Reason::WouldCascade, "Azure would take along a part that cannot be read.");
    }
    let mut found = pass("Azure would take along nothing but the attempt's own parts.");
    for (linked, part) in taken_along(parts) {
        let its_nic = parts.iter().find(|other| Some(&other.id) == linked.via.as_ref());
        let served = has_served_another(parent, its_nic.unwrap_or(linked));
        let served = served.then(|| keep(Reason::HasServed, "It has served an earlier machine."));
        for (finding, fact) in objections(parent, part, linked.age, policy, now).into_iter().chain(served) {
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

fn has_served_another(parent: Parent<'_>, nic: &LinkedPart) -> bool {
    let is_explained =
        parent.explains_a_mac && origin::is_as_young_as_its_machine(nic.age.created, parent.attempt.window);
    nic.part.as_ref().is_some_and(|nic| nic.has_served) && !is_explained
}

fn objections(parent: Parent<'_>, part: &Part, age: Age, policy: &Policy, now: Time) -> Vec<Found> {
    let scope = policy.scope(&part.id);
    let guards = guards(&part.id, &part.tags, scope, parent.attempt.background);
    let mut found: Vec<_> = guards.into_iter().map(|it| (it.finding, it.fact)).collect();
    if parent.scope.mode == Mode::Delete && scope.is_some_and(|scope| scope.mode != Mode::Delete) {
        found.push(keep(Reason::ReportMode, "Its scope is in report mode."));
    }
    found.push(origin::made_for(parent.attempt, part, age, policy, now));
    found
}

/// Those that exist, and that Azure would delete along with their parent.
pub fn taken_along(parts: &[LinkedPart]) -> impl Iterator<Item = (&LinkedPart, &Part)> {
    parts.iter().filter(|linked| linked.cascades).filter_map(|linked| Some((linked, linked.part.as_ref()?)))
}

pub fn read_times(parts: &[LinkedPart]) -> impl Iterator<Item = Time> {
    taken_along(parts).map(|(_, part)| part.read.asked)
}

pub fn ids(parts: &[LinkedPart]) -> Vec<ResourceId> {
    taken_along(parts).map(|(_, part)| part.id.clone()).collect()
}
