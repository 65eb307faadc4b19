//! A scale set's members as a whole: which are worth a ruling, and how many stay to keep its minimum.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{fleet::Fleet, registration::never_registered};
use crate::model::{
    azure::{Machine, Provisioning, ResourceId, VmId},
    case::{Action, Case, Flight, Outcome, Reason, State, Work},
    policy::{Scope, Timing},
    text::fingerprint,
    time::Time,
};

/// Whether it has failed or never registered.
pub fn is_candidate(member: &Machine, fleet: &Fleet<'_>, scope: &Scope, now: Time) -> bool {
    member.state == Provisioning::Failed || never_registered(member, fleet, scope, now)
}

/// Whether a member counts towards its set's minimum, as far as a list shows.
pub fn counts(member: &Machine) -> bool {
    !matches!(member.state, Provisioning::Deleting | Provisioning::Unknown) && !member.is_in_standby_pool()
}

/// How many of a Uniform set's instances stay, without those that a request of ours is at work on.
pub fn count_staying(members: &[Machine], work: &Work) -> u64 {
    members.iter().filter(|member| counts(member) && !work.is_in_flight(member)).count() as u64
}

/// The instances of a Uniform set that are candidates, or that the case has yet to have its last word on.
pub fn to_judge(fleet: &Fleet<'_>, work: &Work, scope: &Scope, now: Time) -> BTreeSet<ResourceId> {
    let candidates = fleet.members.iter().filter(|member| is_candidate(member, fleet, scope, now)).map(|it| &it.id);
    candidates.chain(work.targets.iter().map(|target| &target.id)).chain(&work.undecided).cloned().collect()
}

impl Work {
    /// Members that have not failed share one decision, since a set can have a thousand.
    pub fn note_set(&mut self, set: &ResourceId, exists: bool, members: &[Machine], now: Time) {
        let is_sound = |member: &&Machine| !matches!(member.state, Provisioning::Failed | Provisioning::Deleting);
        let sound = members.iter().filter(is_sound).count();
        match exists {
            true => self.note_keep(
                set,
                Reason::NotFailed,
                format!("The set stays, and so do its members that have not failed: {sound}."),
                now,
            ),
            false => self.note_absent(set, "It does not exist.", now),
        }
        let listed: BTreeSet<_> = members.iter().map(|member| &member.id).collect();
        for id in self.undecided.clone().iter().filter(|id| !listed.contains(id)) {
            self.note(id, Outcome::Gone, Reason::DeletedByOther, "Its scale set no longer lists it.", now);
        }
    }
}

/// The instances for the one request that a Uniform set takes at a time, with what it asks for, and those that must
/// wait. Deletes go first, since they free quota.
pub fn batch<T>(wanted: Vec<(Action, T)>, work: &Work) -> (Action, Vec<T>, Vec<T>) {
    let is_busy = is_busy(work);
    let deletes = wanted.iter().any(|(action, _)| *action == Action::Delete);
    let action = if deletes { Action::Delete } else { Action::Deallocate };
    let (now, later): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|(wanted, _)| *wanted == action && !is_busy);
    (action, now.into_iter().map(|(_, it)| it).collect(), later.into_iter().map(|(_, it)| it).collect())
}

/// Whether a batch is under way that has not been given up on.
pub fn is_busy(work: &Work) -> bool {
    work.targets.iter().any(|target| target.deletion.is_in_flight() && !work.blocked.contains_key(&target.id))
}

/// The one request that all of a set's targets are in, if a poll of it can stand in for a list of the whole set.
pub fn sole_batch(work: &Work, timing: &Timing, now: Time) -> Option<Flight> {
    let flight = work.targets.first()?.deletion.flight()?;
    let has_all = work.targets.iter().all(|target| target.deletion.flight().as_ref() == Some(&flight));
    let is_quiet = !work.schedule.news_unread && now < flight.since + timing.stuck_after;
    (has_all && is_quiet).then_some(flight)
}

/// Changes whenever a Flexible set gives a member's own case a reason to judge it again.
pub fn digest_for(member: &Machine, fleet: &Fleet<'_>, scope: &Scope, now: Time) -> String {
    let has_room = fleet.least(scope).is_ok_and(|least| least == 0 || fleet.staying > least);
    let is_unregistered = never_registered(member, fleet, scope, now);
    fingerprint(
        &serde_json::json!([member.vm_id, member.state.to_string(), fleet.set.tags, has_room, is_unregistered])
            .to_string(),
    )
}

/// An open case reads its member again by itself, and a blocked one is tried hourly.
pub fn needs_waking(case: Option<&Case>, digest: &str) -> bool {
    case.is_none_or(|case| case.state == State::Closed && case.work.vm.set_digest.as_deref() != Some(digest))
}

/// The members of a Flexible set that are to go. Each has a case of its own, and this record is how they agree on
/// who keeps the minimum. A set with no minimum has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leaving {
    /// When each last said so.
    members: BTreeMap<VmId, Time>,
}

impl Leaving {
    const RENEWED_AFTER: TimeDelta = TimeDelta::hours(1);
    /// Longer than any member that still means to go stays silent.
    const LAPSES_AFTER: TimeDelta = TimeDelta::hours(8);

    /// How many stay if all go that have said so, but for `member` itself.
    pub fn staying(&self, members: &[Machine], member: &Machine) -> u64 {
        let leaves = |other: &Machine| other.vm_id.as_ref().is_some_and(|vm_id| self.members.contains_key(vm_id));
        members.iter().filter(|other| counts(other) && (other.id == member.id || !leaves(other))).count() as u64
    }

    /// Adds a member if the set can spare it, and says what [`Self::staying`] does.
    pub fn join(&mut self, members: &[Machine], member: &Machine, least: u64, now: Time) -> u64 {
        let listed: BTreeSet<_> = members.iter().filter_map(|member| member.vm_id.as_ref()).collect();
        // Another case may still be going by a list that has one which is gone.
        self.members.retain(|vm_id, since| {
            now - *since < if listed.contains(vm_id) { Self::LAPSES_AFTER } else { Self::RENEWED_AFTER * 2 }
        });
        let staying = self.staying(members, member);
        match &member.vm_id {
            Some(vm_id) if staying > least => {
                let since = self.members.entry(vm_id.clone()).or_insert(now);
                if now - *since >= Self::RENEWED_AFTER {
                    *since = now;
                }
            }
            Some(vm_id) => _ = self.members.remove(vm_id),
            None => {}
        }
        staying
    }

    /// Says whether it had meant to go.
    pub fn stay(&mut self, vm_id: &VmId) -> bool {
        self.members.remove(vm_id).is_some()
    }

    pub fn has_lapsed(&self, now: Time) -> bool {
        self.members.values().all(|since| now - *since >= Self::LAPSES_AFTER)
    }
}
