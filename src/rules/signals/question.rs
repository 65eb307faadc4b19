//! "May I ask for this now?": which backoffs apply to a request.

use serde::{Deserialize, Serialize};

use super::quota::{find_size, same_name};
use crate::model::{
    Time,
    id::ResourceId,
    observed::{Machine, ScaleSet, Size},
    pool::PoolId,
    signal::{Backoff, Priority},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub subscription: String,
    pub location: Option<String>,
    pub size: Option<String>,
    /// Any of these will do; none means that no zone is asked for.
    pub zones: Vec<String>,
    pub priority: Priority,
    pub pool: Option<String>,
    pub subnet: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub go: bool,
    /// When the answer turns to go, unless something fails again.
    pub until: Option<Time>,
    pub backoffs: Vec<Backoff>,
}

impl Question {
    /// What a scale set asks for when it grows.
    pub fn of_set(set: &ScaleSet) -> Self {
        Self {
            subscription: set.id.subscription().to_owned(),
            location: Some(set.location.clone()),
            size: set.size.clone(),
            zones: set.zones.clone(),
            priority: set.priority.unwrap_or(Priority::Regular),
            pool: Some(set.id.to_string()),
            subnet: set.subnet.clone(),
        }
    }

    /// A request of which nothing is known but its scale set.
    pub fn of_pool(set: &ResourceId) -> Self {
        Self {
            subscription: set.subscription().to_owned(),
            location: None,
            size: None,
            zones: Vec::new(),
            priority: Priority::Regular,
            pool: Some(set.to_string()),
            subnet: None,
        }
    }

    /// The request that made this machine.
    pub fn of_machine(machine: &Machine, pool: &PoolId) -> Option<Self> {
        Some(Self {
            subscription: machine.id.subscription().to_owned(),
            location: machine.location.clone(),
            size: machine.size.clone(),
            zones: machine.zone.iter().cloned().collect(),
            priority: machine.priority?,
            pool: Some(pool.to_string()),
            subnet: None,
        })
    }

    /// The location whose sizes the answer could depend on. Only one that a backoff names is known to be real.
    pub fn needs_sizes_of(&self, in_force: &[Backoff]) -> Option<&str> {
        let location = self.location.as_deref().filter(|_| self.size.is_some())?;
        let is_cores_quota_there = |backoff: &Backoff| {
            let held = &backoff.applies_to;
            backoff.min_vcpus.is_some()
                && held.subscription == self.subscription
                && held.location.as_deref().is_none_or(|it| it == location)
        };
        in_force.iter().any(is_cores_quota_there).then_some(location)
    }

    /// A request that spans zones is held only when all of them are.
    pub fn answer(&self, in_force: &[Backoff], sizes: &[Size]) -> Answer {
        let zones: Vec<_> =
            if self.zones.is_empty() { vec![None] } else { self.zones.iter().map(|it| Some(it.as_str())).collect() };
        let held_until = |zone| in_force.iter().filter(|it| self.is_held_by(it, zone, sizes)).map(|it| it.until).max();
        let until = zones.iter().map(|zone| held_until(*zone)).min().flatten();
        let applies = |backoff: &&Backoff| zones.iter().any(|zone| self.is_held_by(backoff, *zone, sizes));
        Answer { go: until.is_none(), until, backoffs: in_force.iter().filter(applies).cloned().collect() }
    }

    fn is_held_by(&self, backoff: &Backoff, zone: Option<&str>, sizes: &[Size]) -> bool {
        let held = &backoff.applies_to;
        let matches = |held: &Option<String>, asked: Option<&str>| {
            held.as_ref().is_none_or(|held| asked.is_some_and(|asked| asked.to_lowercase() == held.to_lowercase()))
        };
        held.subscription == self.subscription
            && matches(&held.location, self.location.as_deref())
            && matches(&held.zone, zone)
            && matches(&held.pool, self.pool.as_deref())
            && matches(&held.subnet, self.subnet.as_deref())
            && held.priority.is_none_or(|priority| priority == self.priority)
            && self.size_is_held_by(backoff, sizes)
    }

    fn size_is_held_by(&self, backoff: &Backoff, sizes: &[Size]) -> bool {
        let name = self.size.as_deref();
        let known = name.and_then(|name| find_size(sizes, name));
        let too_big = backoff.min_vcpus.is_none_or(|least| known.map_or(1, |size| size.vcpus) >= least);
        let Some(listed) = &backoff.sizes else { return too_big };
        // A family's list is empty if the sizes could not be read when it was signalled.
        let family = backoff.applies_to.family.as_ref().zip(known);
        listed.iter().any(|held| name.is_some_and(|name| name.eq_ignore_ascii_case(held)))
            || (too_big && family.is_some_and(|(family, size)| same_name(family, &size.family)))
    }
}
