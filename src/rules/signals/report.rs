//! A failure that its creator reports, with Azure's error in hand.

use super::{announcement::Announcement, backoff, classify, question::Asked};
use crate::{
    model::{
        azure::{AzureError, ResourceId, ScaleSet, Size},
        case::{Heard, Work},
        policy::{Policy, Scope},
        signal::{Backoff, Circumstances, Evidence, Failure},
        time::{SAME_FAILURE_WITHIN, Time, is_past, latest},
    },
    rules::{attempt, part::eligibility::OLDEST_EVENT},
};

pub struct Report {
    pub resource: ResourceId,
    /// The request that failed.
    pub asked: Asked,
    pub error: AzureError,
}

impl Report {
    /// A scale set's model fills in what the report leaves out. Nothing else is guessed.
    pub fn failure(&self, set: Option<&ScaleSet>, scope: &Scope, now: Time) -> Failure {
        let Self { resource, asked, error } = self;
        let known = set.map_or_else(|| attempt::of_nic(&resource.top_level(), None, scope), attempt::of_set);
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
        let (diagnosis, resource) = (classify::of_write(resource, error), resource.to_string());
        // Released consumers refuse a new kind of evidence, and this is the error that the log will have.
        Failure { diagnosis, circumstances, resource, at: now, evidence: Evidence::ActivityLog }
    }
}

pub fn strikes(failure: &Failure, sizes: &[Size], policy: &Policy, now: Time) -> Vec<Announcement> {
    let proposed = failure.by_zone().into_iter().filter_map(|failure| backoff::propose(&failure, sizes, policy, now));
    proposed.map(|backoff| Announcement::Strike(Box::new(Backoff { reported: true, ..backoff }))).collect()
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
    earlier.reported && !proposed.reported && is_of_it && proposed.failed_at - earlier.failed_at < SAME_FAILURE_WITHIN
}
