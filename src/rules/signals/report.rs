//! A failure that its creator reports, with Azure's error in hand.

use super::{classify, question::Asked};
use crate::{
    model::{
        azure::{AzureError, Machine, Part, Provisioning, ResourceId, ScaleSet},
        case::{Heard, Work},
        policy::Scope,
        signal::{Backoff, Circumstances, Evidence, Failure, Fault},
        time::{SAME_FAILURE_WITHIN, Time, is_past, latest},
    },
    rules::{
        attempt,
        machine::creation::{CREATION_WINDOW, GUEST_WINDOW},
        part::eligibility::OLDEST_EVENT,
    },
};

pub struct Report {
    pub resource: ResourceId,
    /// The request that failed.
    pub asked: Asked,
    pub error: AzureError,
}

/// What a moment's read has shown of the resource.
#[derive(Default)]
pub struct Seen {
    pub set: Option<ScaleSet>,
    pub vm: Option<Machine>,
    pub part: Option<(Part, Option<Time>)>,
}

impl Report {
    /// The scale set's model, or the VM that failed, fills in what the report leaves out. Nothing else is guessed.
    pub fn failure(&self, seen: &Seen, scope: &Scope, now: Time) -> Failure {
        let Self { resource, asked, error } = self;
        let diagnosis = classify::of_write(resource, error);
        let known = match seen {
            Seen { vm: Some(vm), .. } => of_vm(vm, diagnosis.fault, scope, now),
            Seen { set: Some(set), .. } => attempt::of_set(set),
            Seen { part: Some((part, created)), .. } => {
                let existed = attempt::part_existed_before(part, *created, now);
                Circumstances { existed, ..attempt::of_resource(resource, Some(part), scope) }
            }
            Seen { .. } => attempt::of_resource(&resource.top_level(), None, scope),
        };
        let circumstances = Circumstances {
            pool: asked.pool.as_ref().and_then(|pool| pool.parse().ok()).unwrap_or(known.pool),
            location: asked.location.clone().or(known.location),
            size: asked.size.clone().or(known.size),
            zone: asked.zone.clone().or(known.zone),
            priority: asked.priority.or(known.priority),
            subnet: asked.subnet.clone().or(known.subnet),
            reserved: asked.reserved.unwrap_or(known.reserved),
            ..known
        };
        Failure { diagnosis, circumstances, resource: resource.to_string(), at: now, evidence: Evidence::Report }
    }
}

fn of_vm(vm: &Machine, fault: Fault, scope: &Scope, now: Time) -> Circumstances {
    let window = if fault == Fault::Guest { GUEST_WINDOW } else { CREATION_WINDOW };
    let is_young = vm.created.is_some_and(|created| now - created <= window);
    let has_worked = vm.state == Provisioning::Succeeded && fault != Fault::Guest;
    let known = attempt::of_machine(vm, scope, !is_young || has_worked);
    // An update may have asked for any size.
    Circumstances { size: known.size.clone().filter(|_| !known.existed), ..known }
}

/// It is no failed write: it has the resource looked at, and claims no part.
pub fn hint(failure: &Failure) -> Heard {
    Heard { reported: Some((failure.at, failure.diagnosis.fault)), ..Heard::default() }
}

/// When a failure was reported of which Azure has said nothing, unless the VM has existed since.
pub fn unconfirmed(work: &Work, now: Time) -> Option<Time> {
    let (reported, _) = work.heard.reported?;
    let is_confirmed = work.heard.last_failure.is_some_and(|failed| failed >= reported - SAME_FAILURE_WITHIN);
    let is_news = is_past(reported, latest(work.vm.seen, work.heard.written)) && now - reported < OLDEST_EVENT;
    (is_news && !is_confirmed).then_some(reported)
}

fn could_be_of(reported: Time, logged: Time) -> bool {
    (logged - reported).abs() < SAME_FAILURE_WITHIN
}

/// Whether the log merely repeats, with fewer facts, what the creator has reported.
pub fn was_reported(logged: &Failure, heard: &Heard) -> bool {
    heard.reported.is_some_and(|(at, fault)| fault == logged.diagnosis.fault && could_be_of(at, logged.at))
}

/// Whether Azure is only now telling of the failure that a report has struck for.
pub(super) fn is_late_word_of(earlier: &Backoff, proposed: &Backoff) -> bool {
    let is_of_it = earlier.resource.parse::<ResourceId>().is_ok_and(|reported| reported.contains(&proposed.resource));
    let is_azures_word = earlier.evidence == Evidence::Report && proposed.evidence != Evidence::Report;
    is_azures_word && is_of_it && proposed.failed_at - earlier.failed_at < SAME_FAILURE_WITHIN
}
