//! When a pool must stop growing: machines that will not go still count against its quota.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{
    backoff::blank,
    classify::{classify, is_shortage},
    table,
};
use crate::{
    model::{
        azure::{Machine, Provisioning, VmId},
        policy::{Policy, Scope, Timing},
        pool::PoolId,
        signal::{AppliesTo, Backoff, Class, Fault},
        time::Time,
    },
    rules::chores::RETENTION,
};

const STUCK_DELETES: &str = "stuck-deletes";

/// The machines of one pool that are known to be on their way out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Departures {
    machines: BTreeMap<VmId, Departure>,
    /// When a list last showed any of them, to within a day.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    listed: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Departure {
    since: Time,
    failed: bool,
}

/// How a delete of ours ended that left its machine there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setback {
    Failed,
    /// Any change of a scale set can cancel a delete. That is routine, and nothing is stuck.
    Preempted,
}

impl Departures {
    pub fn is_empty(&self) -> bool {
        self.machines.is_empty()
    }

    /// Whether it has none, or is of a pool that no sweep has listed for as long as cases are kept.
    pub fn is_forgotten(&self, now: Time) -> bool {
        let times = self.machines.values().map(|departure| departure.since).chain(self.listed);
        self.is_empty() || times.max().is_some_and(|last| now - last > RETENTION)
    }

    pub fn note(&mut self, vm_id: &VmId, setback: Setback, now: Time) {
        let known = self.machines.remove(vm_id);
        if setback == Setback::Failed {
            let since = known.map_or(now, |known| known.since);
            self.machines.insert(vm_id.clone(), Departure { since, failed: true });
        }
    }

    /// Updates from a complete list of the pool, whoever asked for the deletes.
    pub fn observe(&mut self, machines: &[Machine], now: Time) {
        let departure = |machine: &Machine| {
            let vm_id = machine.vm_id.clone()?;
            let known = self.machines.get(&vm_id).copied();
            let since = machine.changed_at().unwrap_or(now).min(now);
            let departure = match machine.state {
                Provisioning::Deleting => known.or(Some(Departure { since, failed: false })),
                Provisioning::Failed => known.and_then(|known| after_deleting(known, machine)),
                Provisioning::Unknown | Provisioning::Updating => known,
                Provisioning::Creating | Provisioning::Succeeded => None,
            };
            Some((vm_id, departure?))
        };
        self.machines = machines.iter().filter_map(departure).collect();
        if !self.is_empty() && self.listed.is_none_or(|listed| now - listed > TimeDelta::days(1)) {
            self.listed = Some(now);
        }
    }

    pub fn stuck(&self, timing: &Timing, now: Time) -> u64 {
        self.machines.values().filter(|it| it.failed || now - it.since >= timing.stuck_after).count() as u64
    }
}

/// `Failed` after `Deleting` is a failed delete only if the machine's error says so.
fn after_deleting(known: Departure, machine: &Machine) -> Option<Departure> {
    match machine.failure() {
        // A list without instance views cannot tell, so only the time counts.
        None => Some(known),
        // A delete that was pre-empted can also leave the machine with its first error.
        Some(error) if classify(error).fault == Fault::Superseded || is_shortage(error) => {
            Some(known).filter(|known| known.failed)
        }
        Some(_) => Some(Departure { failed: true, ..known }),
    }
}

pub fn key(pool: &PoolId) -> String {
    whole_pool(pool).key(Class::Frozen)
}

fn whole_pool(pool: &PoolId) -> AppliesTo {
    let subscription = pool.group().subscription().to_owned();
    AppliesTo { subscription, pool: Some(pool.to_string()), ..AppliesTo::default() }
}

/// The code of the freeze that these counts call for.
pub fn cause(stuck: u64, machines: u64, scope: &Scope) -> Option<&'static str> {
    let too_many = scope.max_machines.is_some_and(|most| machines > most).then_some("too-many-machines");
    (stuck > scope.max_stuck_deletes).then_some(STUCK_DELETES).or(too_many)
}

/// A new freeze or a renewal; `None` while the last one has two sweeps to run.
pub fn impose(earlier: Option<&Backoff>, pool: &PoolId, code: &str, policy: &Policy, now: Time) -> Option<Backoff> {
    let in_force = earlier.filter(|earlier| now < earlier.until);
    if in_force.is_some_and(|earlier| earlier.until - now > policy.timing.sweep_every * 2) {
        return None;
    }
    Some(Backoff {
        sequence: earlier.map_or(1, |earlier| earlier.sequence + 1),
        code: code.to_owned(),
        failed_at: in_force.map_or(now, |earlier| earlier.failed_at),
        until: now + table::holds(Class::Frozen, false, policy).first,
        needs_person: code == STUCK_DELETES,
        resource: pool.resource(),
        pool: pool.to_string(),
        ..blank(Class::Frozen, whole_pool(pool), now)
    })
}
