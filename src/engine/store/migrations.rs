//! Reading what earlier versions stored. A record is rewritten in the new form only when something else changes it.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, de::Error};
use serde_json::{Map, Value};

use crate::model::{
    azure::{ResourceId, VmId},
    case::{
        Action, Case, Claim, Deletion, DeletionState, Fate, Grounds, Heard, PartState, SavedPart, Search, Stage,
        Target, Tries,
    },
    pool::PoolId,
    signal::Class,
    time::{Time, Window, is_past},
};

/// Version 1 kept the lifecycles of targets and parts in flags and optional times, and only the last failed write.
pub fn case_from_version_1(json: &str) -> serde_json::Result<Case> {
    let old: OldCase = serde_json::from_str(json)?;
    let mut unchanged: Value = serde_json::from_str(json)?;
    let work: &mut Map<_, _> = unchanged["work"].as_object_mut().ok_or_else(|| Error::missing_field("work"))?;
    work.remove("targets");
    work.remove("parts");
    let mut case: Case = serde_json::from_value(unchanged)?;

    old.work.heard.add_to(&mut case.work.heard, &case.resource);
    if let Some((old, inbox)) = old.inbox.zip(case.inbox.as_mut()) {
        old.add_to(inbox, &case.resource);
    }
    let work = &mut case.work;
    work.next_read = old.work.look_at;
    work.read_tried_at = old.work.looked_at;
    work.news_unread = work.heard_at.is_some_and(|at| is_past(at, old.work.listed_at));
    let guest_failed = work.cause.as_ref().is_some_and(|cause| cause.class == Class::Provisioning);
    work.targets = old.work.targets.into_iter().map(|target| target.upgrade(guest_failed)).collect();
    work.parts = old.work.parts.into_iter().map(|part| part.upgrade(&work.targets, &old.work.blocked)).collect();
    // Version 1 also noted as working a machine that our own deallocation had made `Succeeded`.
    let deallocated =
        |target: &&Target| target.deallocation_tried || matches!(target.stage, Stage::Deallocating { .. });
    for target in work.targets.iter().filter(deallocated) {
        work.worked.remove(&target.vm_id);
    }
    Ok(case)
}

/// Up to version 3, a creator's report counted as a failed write. What rests on one alone is looked for again.
pub fn doubt_reports(case: &mut Case) {
    let is_report_alone = |heard: &Heard| heard.reported.is_some() && heard.write_failures.is_empty();
    if is_report_alone(&case.work.heard) {
        case.work.parts.retain(|part| !matches!(part.claim, Claim::Name { .. }) || part.deletion.is_in_flight());
        case.work.search = Search::default();
        case.work.next_read = case.due;
    }
    for heard in case.inbox.iter_mut().chain([&mut case.work.heard]).filter(|heard| is_report_alone(heard)) {
        heard.first_failure = None;
        heard.last_failure = None;
    }
}

#[derive(Deserialize)]
struct OldCase {
    inbox: Option<OldHeard>,
    work: OldWork,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldWork {
    heard: OldHeard,
    look_at: Option<Time>,
    looked_at: Option<Time>,
    listed_at: Option<Time>,
    targets: Vec<OldTarget>,
    parts: Vec<OldPart>,
    blocked: BTreeMap<ResourceId, Value>,
}

#[derive(Default, Deserialize)]
struct OldHeard {
    last_write_failure: Option<Time>,
}

impl OldHeard {
    fn add_to(&self, heard: &mut Heard, resource: &ResourceId) {
        heard.write_failures.extend(self.last_write_failure.map(|at| (resource.clone(), [at].into())));
    }
}

#[derive(Deserialize)]
struct OldTarget {
    id: ResourceId,
    vm_id: VmId,
    pool: PoolId,
    first_allowed: Time,
    window: Option<Window>,
    unregistered: bool,
    accepted: Option<Action>,
    deallocation_tried: bool,
    force_refused: bool,
    parts_saved: bool,
    removal: OldRemoval,
}

impl OldTarget {
    /// Version 1 did not keep the grounds, so of those that fit, these are the ones that more can void.
    fn upgrade(self, guest_failed: bool) -> Target {
        let booted = guest_failed || self.deallocation_tried || self.accepted == Some(Action::Deallocate);
        let grounds = match (self.unregistered, booted) {
            (true, _) => Grounds::Unregistered,
            (false, true) => Grounds::GuestLate,
            (false, false) => Grounds::NeverBooted,
        };
        let flight = self.removal.flight.as_ref();
        let sent = flight.map(|flight| flight.since).or(self.removal.first_try).unwrap_or(self.first_allowed);
        let stage = match self.accepted {
            None => Stage::Untouched,
            Some(Action::Deallocate) => Stage::Deallocating { done_by: sent + TimeDelta::minutes(10) },
            Some(Action::Delete) if flight.is_some_and(|flight| flight.accepted) => Stage::Deleting { since: sent },
            Some(Action::Delete) => Stage::DeleteFailed { since: sent, ended: None },
        };
        Target {
            unbooted: None,
            seen_deleting: None,
            id: self.id,
            vm_id: self.vm_id,
            pool: self.pool,
            grounds,
            stage,
            first_allowed: self.first_allowed,
            window: self.window,
            watched: false,
            next_judgement: None,
            deallocation_tried: self.deallocation_tried,
            force_refused: self.force_refused,
            parts_saved: self.parts_saved,
            deletion: self.removal.upgrade(),
        }
    }
}

#[derive(Deserialize)]
struct OldPart {
    id: ResourceId,
    claim: OldClaim,
    vms: Vec<ResourceId>,
    via: Option<ResourceId>,
    uid: Option<String>,
    seen: Time,
    created: Option<Time>,
    preexisting: bool,
    machine_deleted: Option<Time>,
    kept_by_policy: bool,
    next: Option<Time>,
    removal: OldRemoval,
}

#[derive(Deserialize)]
#[serde(tag = "by", rename_all = "camelCase")]
enum OldClaim {
    Machine { vm_id: VmId, window: Option<Window> },
    Name { window: Window },
    DeletedVm { at: Time },
    Orphan,
}

impl OldPart {
    fn upgrade(self, targets: &[Target], blocked: &BTreeMap<ResourceId, Value>) -> SavedPart {
        let claim = match self.claim {
            OldClaim::Machine { vm_id, window } => {
                let fate = match self.machine_deleted {
                    Some(at) => Fate::DeletedByUs { at, confirmed: false },
                    None if targets.iter().any(|target| target.vm_id == vm_id) => Fate::Exists,
                    None => Fate::DeletedByOther,
                };
                Claim::Machine { vm_id, window, fate }
            }
            OldClaim::Name { window } => Claim::Name { window },
            OldClaim::DeletedVm { at } => Claim::DeletedVm { at },
            OldClaim::Orphan => Claim::Orphan,
        };
        let state = match self.next {
            Some(at) => PartState::Due { at },
            None if self.kept_by_policy || blocked.contains_key(&self.id) => PartState::Resting,
            None => PartState::Attached,
        };
        SavedPart {
            id: self.id,
            vms: self.vms,
            via: self.via,
            uid: self.uid,
            seen: self.seen,
            created: self.created,
            preexisting: self.preexisting,
            // Neither was kept. With these, a machine's part goes as version 1 would have had it.
            cascades: false,
            had_served: true,
            released: None,
            version: None,
            pointed_at: None,
            moved: false,
            claim,
            state,
            deletion: self.removal.upgrade(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldRemoval {
    first_try: Option<Time>,
    failures: u32,
    not_before: Option<Time>,
    flight: Option<OldFlight>,
}

#[derive(Deserialize)]
struct OldFlight {
    action: Action,
    since: Time,
    accepted: bool,
    operation: Option<String>,
}

impl OldRemoval {
    fn upgrade(self) -> Deletion {
        let state = match (self.flight, self.not_before) {
            (Some(OldFlight { action, since, accepted: true, operation }), _) => {
                DeletionState::Accepted { action, at: since, operation }
            }
            // Version 1 sent its request straight after saving this.
            (Some(OldFlight { action, since, .. }), _) => DeletionState::Sent { action, at: since },
            (None, Some(until)) => DeletionState::Postponed { until },
            (None, None) => DeletionState::NotSent,
        };
        Deletion { state, tries: self.first_try.map(|since| Tries { since, failures: self.failures }) }
    }
}
