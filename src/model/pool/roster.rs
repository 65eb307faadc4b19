//! Which members of a scale set their cluster has ever known.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::model::{
    azure::{Kind, ResourceId, is_instance_number},
    text::excerpt,
    time::{CLOCKS_AGREE_WITHIN, Time},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// The start of the current unbroken run of rosters.
    pub first: Time,
    pub last: Time,
    /// When each instance number or member name was last listed.
    pub listed: BTreeMap<String, Time>,
}

impl Roster {
    /// In a longer silence, a node could have come and gone unseen.
    pub const LONGEST_GAP: TimeDelta = TimeDelta::minutes(5);
    /// Longer than any instance can be a candidate.
    const MEMORY: TimeDelta = TimeDelta::hours(3);

    pub fn after(earlier: Option<Self>, members: &BTreeSet<String>, now: Time) -> Self {
        let mut roster = earlier.unwrap_or(Self { first: now, last: now, listed: BTreeMap::new() });
        // If the two disagree, either clock may be the wrong one. The later time can only keep more.
        let stamp = roster.last.max(now);
        let unbroken = roster.is_current(now);
        roster.first = if unbroken { roster.first } else { stamp };
        roster.last = if unbroken { stamp } else { now };
        roster.listed.retain(|_, at| now - *at < Self::MEMORY);
        for member in members {
            let listed = roster.listed.entry(member.clone()).or_insert(stamp);
            *listed = stamp.max(*listed);
        }
        roster
    }

    /// Whether the last roster is recent. One from the future was stamped by a clock that was wrong.
    pub fn is_current(&self, now: Time) -> bool {
        now - self.last <= Self::LONGEST_GAP && self.last - now <= CLOCKS_AGREE_WITHIN
    }

    pub fn last_listed(&self, machine: &ResourceId) -> Option<Time> {
        self.listed.get(&machine.leaf().to_lowercase()).copied()
    }

    /// Reads one entry of a roster for `pool`. A node's name is refused: it would match no member.
    pub fn member(pool: &ResourceId, entry: &str) -> Result<String, String> {
        let refusal = |why: &str| format!("`{}` {why}", excerpt(entry));
        if is_instance_number(entry) {
            return Ok(entry.parse::<u64>().unwrap_or_default().to_string());
        }
        let id = entry.strip_prefix("azure://").ok_or_else(|| refusal("is no instance id or azure:// provider id"))?;
        let id: ResourceId = id.parse().map_err(|error| refusal(&format!("is no provider id: {error}")))?;
        let belongs = match id.kind() {
            Kind::Instance => id.top_level() == *pool,
            // A Flexible member's id does not name its set, but they share a group.
            Kind::Vm => id.group_path() == pool.group_path(),
            Kind::ScaleSet | Kind::Part(_) | Kind::Deployment => false,
        };
        belongs.then(|| id.leaf().to_lowercase()).ok_or_else(|| refusal("is not a member of this pool"))
    }
}
