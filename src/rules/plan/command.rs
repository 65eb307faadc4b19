//! What the planner has the engine do besides reading, and what the engine tells it afterwards.

use std::{collections::BTreeMap, sync::Arc};

use super::permit::Permit;
use crate::{
    model::{
        azure::{CloudResult, Machine, ResourceId, ScopePath, Started, VmId},
        case::{Action, Heard, Work},
        policy::{Pause, Policy},
        pool::PoolId,
        signal::Class,
        time::Time,
    },
    rules::{
        budget::Budget,
        pace::Lane,
        ruling::Approval,
        signals::{
            announcement::{Announced, Announcement},
            freeze::{self, Departures, Setback},
        },
    },
};

pub enum Command {
    /// Ends with [`Done::Announced`].
    Signal(Signals),
    /// Ends with [`Done::Announced`].
    Review(PoolReview),
    /// Gives news to another case: a Flexible member's to its set, or a deployment's to what failed in it. Ends with
    /// [`Done::Stored`].
    HandOver { case: ResourceId, heard: Box<Heard> },
    /// Adds these times to the group's rejections. Ends with [`Done::Stored`].
    NoteRejections { group: ScopePath, times: Vec<Time> },
    /// Applies the pause, the pace and the budgets. Ends with [`Done::Braked`].
    Intend(Intent),
    /// Saves the case. Ends with [`Done::Saved`].
    Save { work: Box<Work>, intent: Intent },
    /// Sends the request at once, awaiting nothing first. With `save`, the case is saved alongside, so that a crash
    /// cannot hide that the request left. Ends with [`Done::Replied`].
    Request { permit: Permit, save: Option<Box<Work>> },
}

pub enum Done {
    Announced(Vec<Announced>),
    Stored,
    Braked(Intent, Braking),
    /// With the hints that have arrived since the step began.
    Saved(Intent, Option<Heard>),
    Replied(Permit, CloudResult<Started>),
}

#[derive(Default)]
pub struct Signals {
    pub announcements: Vec<Announcement>,
    /// New failures, for the tally.
    pub counted: Vec<(Time, Class)>,
}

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

/// What one request is meant to delete or deallocate. It permits nothing until the last look agrees.
#[derive(Clone)]
pub struct Intent {
    /// Never empty.
    pub(super) chosen: Vec<Chosen>,
    pub(super) action: Action,
    /// When the brakes were about to be read.
    pub(super) at: Time,
    /// The first last look was too slow.
    pub(super) second_try: bool,
    pub group: ScopePath,
    /// The groups of what Azure would take along.
    pub reaches: Vec<ScopePath>,
    pub lane: Lane,
    /// Each budget with the resources to charge to it, in order. One that a budget refuses is not charged to the next.
    pub charges: Vec<(Budget, Vec<ResourceId>)>,
}

#[derive(Clone)]
pub(super) struct Chosen {
    pub approval: Approval,
    /// For a machine: as it was judged, and how many members were staying in its scale set then.
    pub machine: Option<(Machine, u64)>,
}

impl Chosen {
    pub fn id(&self) -> &ResourceId {
        self.approval.resource()
    }
}

pub enum Braking {
    Paused(Pause),
    Paced {
        until: Time,
    },
    /// All may go but these, each with the budget that is spent.
    Released {
        unpaid: BTreeMap<ResourceId, Budget>,
    },
}
