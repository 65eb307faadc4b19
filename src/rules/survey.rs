//! What the sweep makes of an inventory and of finished cases.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{guards::missing_owner_tag, machine::Fleet, part::holds_address, registration::never_registered};
use crate::model::{
    Time,
    case::{Case, State},
    fingerprint,
    id::ResourceId,
    observed::{Machine, Part, Provisioning},
    policy::{Policy, Scope},
};

pub const RETENTION: TimeDelta = TimeDelta::days(14);
const BLOCKED_REST: TimeDelta = TimeDelta::hours(1);
/// A digest cannot show everything, such as a tag taken off a part.
const CLOSED_REST: TimeDelta = TimeDelta::hours(6);

/// Sums up what could change the verdicts on these machines; `None` if none is a candidate.
pub fn digest(machines: &[Machine], fleet: Option<&Fleet<'_>>, scope: &Scope, now: Time) -> Option<String> {
    let unregistered = |machine: &Machine| fleet.is_some_and(|fleet| never_registered(machine, fleet, scope, now));
    let candidates = machines.iter().filter(|machine| machine.state == Provisioning::Failed || unregistered(machine));
    let describe = |machine: &Machine| serde_json::json!([machine.vm_id, machine.tags, machine.protected]).to_string();
    let mut lines: Vec<_> = candidates.map(describe).collect();
    lines.sort();
    let set = serde_json::json!(fleet.map(|fleet| (&fleet.set.tags, machines.len())));
    (!lines.is_empty()).then(|| fingerprint(&format!("{set}{}", lines.concat())))
}

pub fn orphan_digest(nic: &Part) -> String {
    fingerprint(&serde_json::json!([nic.uid, nic.tags]).to_string())
}

/// Whether something that the sweep found needs a step, given its case.
pub fn needs_look(case: Option<&Case>, digest: &str, now: Time) -> bool {
    let Some(case) = case else { return true };
    let changed = case.work.digest.as_deref() != Some(digest);
    match case.state {
        State::Open => changed && case.inbox.is_none(),
        State::Blocked => false,
        State::Closed => changed || now - case.since >= CLOSED_REST,
    }
}

pub fn blocked_has_rested(case: &Case, now: Time) -> bool {
    case.state == State::Blocked && now - case.since >= BLOCKED_REST
}

/// Whether a finished case was kept only by a policy other than this one.
pub fn outdated_by(case: &Case, policy: &str) -> bool {
    case.state == State::Closed && case.work.kept_by_policy.as_ref().is_some_and(|kept_by| kept_by != policy)
}

pub fn could_be_orphan(nic: &Part, scope: &Scope) -> bool {
    let owned = !scope.owner_tags.is_empty() && missing_owner_tag(&nic.tags, scope).is_none();
    owned && nic.user.is_none() && !holds_address(nic)
}

/// The NICs of one scope that every sweep since some time has seen unattached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unattached {
    nics: BTreeMap<ResourceId, Sighting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sighting {
    uid: Option<String>,
    /// Changes when the NIC is attached and detached between two sweeps.
    etag: Option<String>,
    since: Time,
}

impl Unattached {
    /// Updates from a complete list, and returns the NICs whose `orphan_grace` is over.
    pub fn observe<'a>(&mut self, nics: &[&'a Part], policy: &Policy) -> Vec<&'a Part> {
        let earlier = std::mem::take(&mut self.nics);
        let mut due = Vec::new();
        for nic in nics {
            let Some(scope) = policy.scope(&nic.id).filter(|scope| could_be_orphan(nic, scope)) else { continue };
            let unchanged = earlier.get(&nic.id).filter(|seen| (&seen.uid, &seen.etag) == (&nic.uid, &nic.etag));
            let since = unchanged.map_or(nic.read_at, |seen| seen.since);
            if unchanged.is_some() && nic.read_at - since >= scope.orphan_grace {
                due.push(*nic);
            }
            self.nics.insert(nic.id.clone(), Sighting { uid: nic.uid.clone(), etag: nic.etag.clone(), since });
        }
        due
    }
}
