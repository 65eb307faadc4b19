//! Deciding, from all that is known of a pool's deletes, whether to freeze or thaw it.

use std::sync::Arc;

use super::{
    announcement::Announcement,
    freeze::{self, Departures, Setback},
};
use crate::model::{
    azure::{Machine, VmId},
    policy::Policy,
    pool::PoolId,
    time::Time,
};

/// News of a pool's deletes, which may freeze or thaw it.
pub struct PoolReview {
    pub pool: PoolId,
    pub setbacks: Vec<(VmId, Setback)>,
    /// All of its machines, if they have been listed. Only then is the freeze decided.
    pub machines: Option<Arc<Vec<Machine>>>,
}

impl PoolReview {
    pub fn of_list(pool: PoolId, machines: Vec<Machine>) -> Self {
        Self { pool, setbacks: Vec::new(), machines: Some(Arc::new(machines)) }
    }

    /// Updates the pool's stored departures, and says what to announce. No record is made for a pool that has none.
    pub fn apply(&self, stored: &mut Option<Departures>, policy: &Policy, now: Time) -> Option<Announcement> {
        let mut departures = stored.clone().unwrap_or_default();
        for (vm_id, setback) in &self.setbacks {
            departures.note(vm_id, *setback, now);
        }
        if let Some(machines) = &self.machines {
            departures.observe(machines, now);
        }
        let stuck = departures.stuck(&policy.timing, now);
        if stored.is_some() || !departures.is_empty() {
            *stored = Some(departures);
        }
        let (machines, pool) = (self.machines.as_ref()?.len() as u64, self.pool.clone());
        Some(match freeze::cause(stuck, machines, policy.scope_at(&pool.group())?) {
            Some(code) => Announcement::Freeze { pool, code },
            None => Announcement::Thaw { pool },
        })
    }
}
