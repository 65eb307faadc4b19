//! "May I ask for this now?": which backoffs apply to a request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::quota::{find_size, same_name};
use crate::model::{
    azure::{Kind, Machine, Priority, ResourceId, ScaleSet, Size},
    pool::PoolId,
    signal::Backoff,
    time::Time,
};

/// A question as a scheduler gave it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Asked {
    pub subscription: String,
    pub location: Option<String>,
    pub size: Option<String>,
    pub zone: Option<String>,
    pub priority: Option<Priority>,
    pub pool: Option<String>,
    pub subnet: Option<String>,
    pub reserved: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub subscription: String,
    pub location: Option<String>,
    pub size: Option<String>,
    /// Any of these will do; none means that no zone is asked for.
    pub zones: Vec<String>,
    /// It needs all of its zones instead.
    pub balanced: bool,
    pub priority: Priority,
    pub pool: Option<String>,
    pub subnet: Option<String>,
    /// It draws on a capacity reservation or a dedicated host.
    pub reserved: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Answer {
    pub go: bool,
    /// When the answer turns to go, unless something fails again.
    pub until: Option<Time>,
    pub backoffs: Vec<Backoff>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Asked {
    pub fn scale_set(&self) -> Option<ResourceId> {
        self.pool.as_ref()?.parse().ok().filter(|id: &ResourceId| id.kind() == Kind::ScaleSet)
    }

    pub fn names_only_its_pool(&self) -> bool {
        *self == Self { subscription: self.subscription.clone(), pool: self.pool.clone(), ..Self::default() }
    }

    /// What it leaves out is as its scale set has it.
    pub fn question(&self, set: Option<&ScaleSet>) -> Question {
        let Self { subscription, location, size, zone, priority, pool, subnet, reserved } = self.clone();
        Question {
            subscription,
            location: location.or(set.map(|set| set.location.clone())),
            size: size.or(set.and_then(|set| set.size.clone())),
            balanced: zone.is_none() && set.is_some_and(|set| set.balanced),
            zones: zone.map(|zone| vec![zone]).or(set.map(|set| set.zones.clone())).unwrap_or_default(),
            priority: priority.or(set.and_then(|set| set.priority)).unwrap_or(Priority::Regular),
            pool,
            subnet: subnet.or(set.and_then(|set| set.subnet.clone())),
            reserved: reserved.or(set.map(|set| set.reserved)).unwrap_or(false),
        }
    }

    /// The same, once for each size that would do.
    pub fn questions(&self, set: Option<&ScaleSet>) -> Vec<Question> {
        let question = self.question(set);
        match set.filter(|set| question.size.is_none() && !set.mixed_sizes.is_empty()) {
            Some(set) => {
                set.mixed_sizes.iter().map(|size| Question { size: Some(size.clone()), ..question.clone() }).collect()
            }
            None => vec![question],
        }
    }

    /// What a scale set asks for when it grows.
    pub fn of_set(set: &ScaleSet) -> Self {
        Self { subscription: set.id.subscription().to_owned(), pool: Some(set.id.to_string()), ..Self::default() }
    }
}

impl Answer {
    /// For a request that may go if any of these may.
    pub fn of_any(answers: Vec<Self>) -> Self {
        let until = answers.iter().map(|answer| answer.until).min().flatten();
        let (mut backoffs, mut warnings) = (BTreeMap::new(), Vec::new());
        for answer in answers {
            backoffs.extend(answer.backoffs.into_iter().map(|backoff| (backoff.key.clone(), backoff)));
            warnings.extend(answer.warnings);
        }
        warnings.dedup();
        Self { go: until.is_none(), until, backoffs: backoffs.into_values().collect(), warnings }
    }
}

impl Question {
    /// The request that made this machine. `None` if its success would show nothing, as on capacity of its own.
    pub fn of_machine(machine: &Machine, pool: &PoolId) -> Option<Self> {
        Some(Self {
            subscription: machine.id.subscription().to_owned(),
            location: machine.location.clone(),
            size: machine.size.clone(),
            zones: machine.zone.iter().cloned().collect(),
            balanced: false,
            priority: machine.priority.filter(|_| !machine.reserved)?,
            pool: Some(pool.to_string()),
            subnet: None,
            reserved: false,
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

    /// A request that spans zones is held only when all of them are, unless it is balanced.
    pub fn answer(&self, in_force: &[Backoff], sizes: &[Size]) -> Answer {
        let zones: Vec<_> =
            if self.zones.is_empty() { vec![None] } else { self.zones.iter().map(|it| Some(it.as_str())).collect() };
        let held_until = |zone| in_force.iter().filter(|it| self.is_held_by(it, zone, sizes)).map(|it| it.until).max();
        let untils = zones.iter().map(|zone| held_until(*zone));
        let until = if self.balanced { untils.max() } else { untils.min() }.flatten();
        let applies = |backoff: &&Backoff| zones.iter().any(|zone| self.is_held_by(backoff, *zone, sizes));
        let backoffs = in_force.iter().filter(applies).cloned().collect();
        Answer { go: until.is_none(), until, backoffs, warnings: Vec::new() }
    }

    /// The field that it leaves out, `pool` or `subnet`, if naming the backoff's there would have it held.
    pub fn would_be_held_by(&self, backoff: &Backoff, sizes: &[Size]) -> Option<&'static str> {
        let held = &backoff.applies_to;
        let (field, fuller) = match (&held.pool, &held.subnet) {
            (Some(_), _) if self.pool.is_none() => ("pool", Self { pool: held.pool.clone(), ..self.clone() }),
            (_, Some(_)) if self.subnet.is_none() => ("subnet", Self { subnet: held.subnet.clone(), ..self.clone() }),
            _ => return None,
        };
        let zone = held.zone.as_deref().filter(|zone| self.zones.iter().any(|asked| asked == zone));
        fuller.is_held_by(backoff, zone, sizes).then_some(field)
    }

    /// Whether it names a pool `group#tag`, and the backoff that whole group.
    pub fn is_in_the_group_of(&self, backoff: &Backoff) -> bool {
        let group = self.pool.as_ref().and_then(|pool| pool.split_once('#')).map(|(group, _)| group);
        group.zip(backoff.applies_to.pool.as_ref()).is_some_and(|(asked, held)| is_same_but_for_case(asked, held))
    }

    fn is_held_by(&self, backoff: &Backoff, zone: Option<&str>, sizes: &[Size]) -> bool {
        let held = &backoff.applies_to;
        let matches = |held: &Option<String>, asked: Option<&str>| {
            held.as_ref().is_none_or(|held| asked.is_some_and(|asked| is_same_but_for_case(asked, held)))
        };
        let is_spared = self.reserved && backoff.class.is_shortage() && held.pool.is_none();
        held.subscription == self.subscription
            && !is_spared
            && matches(&held.location, self.location.as_deref())
            && matches(&held.zone, zone)
            && (matches(&held.pool, self.pool.as_deref()) || held.size.is_some() && self.is_in_the_group_of(backoff))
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

/// A group's name can have any letter.
fn is_same_but_for_case(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other) || (!one.is_ascii() && one.to_lowercase() == other.to_lowercase())
}
