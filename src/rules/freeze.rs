//! When a pool must stop growing: machines that will not go still count against its quota.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{backoff::blank, table};
use crate::model::{
    Time,
    observed::{Machine, Provisioning},
    policy::{Policy, Scope, Timing},
    signal::{AppliesTo, Backoff, Class},
};

/// The machines of one pool that are known to be on their way out, by `vmId`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Departures {
    machines: BTreeMap<String, Departure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Departure {
    since: Time,
    failed: bool,
}

impl Departures {
    pub fn is_empty(&self) -> bool {
        self.machines.is_empty()
    }

    pub fn note_failed_delete(&mut self, vm_id: &str, now: Time) {
        self.machines.entry(vm_id.to_owned()).or_insert(Departure { since: now, failed: true }).failed = true;
    }

    /// Updates from a complete list of the pool. `Failed` after `Deleting` is a failed delete, whoever asked for it.
    pub fn observe(&mut self, machines: &[&Machine], now: Time) {
        let departure = |machine: &&Machine| {
            let vm_id = machine.vm_id.clone()?;
            let known = self.machines.get(&vm_id).copied();
            let since = machine.view.as_ref().and_then(|view| view.changed_at).unwrap_or(now).min(now);
            let departure = match machine.state {
                Provisioning::Deleting => known.or(Some(Departure { since, failed: false })),
                Provisioning::Failed => known.map(|known| Departure { failed: true, ..known }),
                Provisioning::Unknown | Provisioning::Updating => known,
                Provisioning::Creating | Provisioning::Succeeded => None,
            };
            Some((vm_id, departure?))
        };
        self.machines = machines.iter().filter_map(departure).collect();
    }

    pub fn stuck(&self, timing: &Timing, now: Time) -> u64 {
        self.machines.values().filter(|it| it.failed || now - it.since >= timing.stuck_after).count() as u64
    }
}

pub fn key(subscription: &str, pool: &str) -> String {
    whole_pool(subscription, pool).key(Class::Frozen)
}

fn whole_pool(subscription: &str, pool: &str) -> AppliesTo {
    AppliesTo { subscription: subscription.to_owned(), pool: Some(pool.to_owned()), ..AppliesTo::default() }
}

/// The code of the freeze that these counts call for.
pub fn cause(stuck: u64, machines: u64, scope: &Scope) -> Option<&'static str> {
    let too_many = scope.max_machines.is_some_and(|most| machines > most).then_some("too-many-machines");
    (stuck > scope.max_stuck_deletes).then_some("stuck-deletes").or(too_many)
}

/// A new freeze or a renewal; `None` while the last one has two sweeps to run.
pub fn impose(
    earlier: Option<&Backoff>,
    subscription: &str,
    pool: &str,
    code: &str,
    policy: &Policy,
    now: Time,
) -> Option<Backoff> {
    let in_force = earlier.filter(|earlier| now < earlier.until);
    if in_force.is_some_and(|earlier| earlier.until - now > policy.timing.sweep_every * 2) {
        return None;
    }
    Some(Backoff {
        sequence: earlier.map_or(1, |earlier| earlier.sequence + 1),
        code: code.to_owned(),
        failed_at: in_force.map_or(now, |earlier| earlier.failed_at),
        until: now + table::holds(Class::Frozen, false, policy).first,
        resource: pool.split('#').next().unwrap_or(pool).to_owned(),
        pool: pool.to_owned(),
        ..blank(Class::Frozen, whole_pool(subscription, pool), now)
    })
}
