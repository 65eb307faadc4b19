//! Up to version 4, a case's work was flat, and its timeline was the only record of what went and what would have.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    model::{
        azure::ResourceId,
        case::{
            Action, Case, Claim, Credit, Deletion, DeletionState, Fate, Footprint, Heard, NicSearch, Outcome, Promise,
            Stage, Work,
        },
        time::Time,
    },
    rules::review,
};

/// What version 5 keeps elsewhere than in a field of the same name.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OldWork {
    vm_seen: Option<Time>,
    kept_by_policy: Option<String>,
    footprints: BTreeMap<ResourceId, Footprint>,
    charged: BTreeSet<String>,
}

pub fn upgrade(mut json: Value, version: u64) -> serde_json::Result<Case> {
    let (resource, work) = (json["resource"].clone(), &mut json["work"]);
    let (old, flat) = (OldWork::deserialize(&*work)?, work.clone());
    work["schedule"] = flat.clone();
    work["signalling"] = flat.clone();
    work["vm"] = flat.clone();
    work["traced"] = flat["traced"].as_array().into_iter().flatten().map(|run| run["correlation"].clone()).collect();
    let parts = work.get_mut("parts").and_then(Value::as_array_mut).into_iter().flatten();
    for claim in parts.filter_map(|part| part.get_mut("claim")).filter(|claim| claim["by"] == "run") {
        claim["deployment"] = json!(resource);
    }

    let mut case: Case = serde_json::from_value(json)?;
    let work = &mut case.work;
    work.vm.seen = old.vm_seen;
    work.schedule.rests_on_policy = old.kept_by_policy.is_some();
    work.schedule.policy.clone_from(&old.kept_by_policy);
    carry_deletions(work, &old);
    work.removed = review::removals(&work.decisions).iter().map(|went| went.entry()).collect();
    for decision in review::last_words(&work.decisions).into_iter().filter(|it| it.outcome == Outcome::WouldDelete) {
        // The next sweep has it judged again, which gives it its mark.
        work.promises
            .insert(decision.resource.clone(), Promise { since: decision.at, mark: String::new(), until: decision.at });
    }
    if version < 4 {
        doubt_reports(&mut case);
    }
    Ok(case)
}

fn carry_deletions(work: &mut Work, old: &OldWork) {
    let footprint = |id: &ResourceId| old.footprints.get(id).cloned().unwrap_or_default();
    let planned_at = work.schedule.planned_at;
    for target in &mut work.targets {
        target.footprint = footprint(&target.id);
        target.deletion.paid = old.charged.contains(target.vm_id.as_str());
        let at_work = if let Stage::Deleting { since } = target.stage { Some(since) } else { None };
        target.deletion.credit = credit_of(&target.deletion, planned_at).or(at_work.map(|at| Credit {
            at,
            accepted: true,
            taken_along: false,
        }));
    }
    let nics: Vec<_> = work.parts.iter().map(|part| part.id.clone()).collect();
    for part in &mut work.parts {
        part.footprint = footprint(&part.id);
        part.deletion.paid = part.uid.as_ref().is_some_and(|uid| old.charged.contains(uid));
        let has_a_parent = part.via.as_ref().is_some_and(|nic| nics.contains(nic))
            || matches!(part.claim, Claim::Machine { fate: Fate::Exists, .. });
        let taken_along = planned_at.filter(|_| part.cascades && !has_a_parent).map(|at| Credit {
            at,
            accepted: true,
            taken_along: true,
        });
        part.deletion.credit = credit_of(&part.deletion, planned_at).or(taken_along);
    }
}

fn credit_of(deletion: &Deletion, planned_at: Option<Time>) -> Option<Credit> {
    let (at, accepted) = match deletion.flight() {
        Some(flight) if flight.action == Action::Delete => (flight.since, flight.accepted),
        None if deletion.state == DeletionState::Intended => (planned_at?, false),
        Some(_) | None => return None,
    };
    Some(Credit { at, accepted, taken_along: false })
}

/// Up to version 3, a creator's report counted as a failed write. What rests on one alone is looked for again.
fn doubt_reports(case: &mut Case) {
    let is_report_alone = |heard: &Heard| heard.reported.is_some() && heard.write_failures.is_empty();
    if is_report_alone(&case.work.heard) {
        case.work.parts.retain(|part| !matches!(part.claim, Claim::Name { .. }) || part.deletion.is_in_flight());
        case.work.vm.search = NicSearch::default();
        case.work.schedule.next_read = case.due;
    }
    for heard in case.inbox.iter_mut().chain([&mut case.work.heard]).filter(|heard| is_report_alone(heard)) {
        heard.first_failure = None;
        heard.last_failure = None;
    }
}
