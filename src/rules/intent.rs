//! What one request is meant to name, and what the brakes make of that. An intent permits nothing.

use std::collections::BTreeMap;

use super::{
    budget::Budget,
    delays,
    machine::{fleet::Fleet, registration},
    pace::Lane,
    ruling::Approval,
};
use crate::model::{
    azure::{Kind, ResourceId, ScopePath},
    case::{Heard, Reason, Work},
    policy::{Pause, Policy, Scope, Timing},
    time::{Time, is_past},
};

pub struct Intent {
    /// The group of the resources themselves.
    pub group: ScopePath,
    /// The groups of what Azure would take along.
    pub reaches: Vec<ScopePath>,
    pub lane: Lane,
    /// Each budget with the resources to charge to it, in order. One that a budget refuses is not charged to the next.
    pub charges: Vec<(Budget, Vec<ResourceId>)>,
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

impl Intent {
    /// `fleet` is the machines' scale set. `None` if there are no approvals.
    pub fn of(approvals: &[&Approval], fleet: Option<Fleet<'_>>, work: &Work, policy: &Policy) -> Option<Self> {
        let first = approvals.first()?.resource();
        let unpaid = approvals.iter().filter(|it| work.deletion(it.resource()).is_none_or(|deletion| !deletion.paid));
        let unregistered = unpaid.clone().filter(|it| it.reason() == Reason::NeverRegistered);
        let mut charges = Vec::new();
        if let Some(fleet) = fleet {
            charges.push((budget_of_unregistered(fleet), unregistered.map(|it| it.resource().clone()).collect()));
        }
        charges.push((
            budget_of_scope(first.kind(), policy.scope(first)?),
            unpaid.map(|it| it.resource().clone()).collect(),
        ));
        let taken_along = approvals.iter().flat_map(|approval| &approval.evidence().taken_along);
        Some(Self {
            group: first.group_path(),
            reaches: taken_along.map(ResourceId::group_path).collect(),
            lane: Lane::of_delete(first),
            charges,
        })
    }
}

fn budget_of_unregistered(fleet: Fleet<'_>) -> Budget {
    Budget {
        name: format!("unregistered{}", fleet.set.id.folded()),
        limit: registration::hourly_cap(fleet.members.len()),
        when_spent: "A tenth of the set has gone unregistered in the last hour.".into(),
    }
}

fn budget_of_scope(kind: Kind, scope: &Scope) -> Budget {
    let (key, limit) = match kind.is_machine() {
        true => ("machines", scope.machines_per_hour),
        false => ("parts", scope.parts_per_hour),
    };
    Budget {
        name: format!("{key}{}", scope.path.as_ref().map(|path| path.folded()).unwrap_or_default()),
        limit,
        when_spent: format!("The scope's {key}_per_hour of {limit} is spent."),
    }
}

impl Braking {
    /// Why a resource must wait, and until when. `None` if it may go.
    pub fn holds_back(&self, id: &ResourceId, timing: &Timing, now: Time) -> Option<(Reason, String, Time)> {
        let much_later = now + delays::longest_delay(timing);
        match self {
            Self::Paused(pause) => Some((Reason::Paused, pause.to_string(), much_later)),
            Self::Paced { until } => Some((Reason::Throttled, "Deletes are at Azure's rate limit.".into(), *until)),
            Self::Released { unpaid } => Some((Reason::BudgetSpent, unpaid.get(id)?.when_spent.clone(), much_later)),
        }
    }
}

/// Whether hints that arrived during the step could change a ruling. A failed start can keep a machine, and a new
/// failure of its VM extends a part's grace.
pub fn is_overtaken(id: &ResourceId, inbox: &Heard, work: &Work) -> bool {
    let failed_again = inbox.last_failure.is_some_and(|at| is_past(at, work.heard.last_failure));
    let may_be_retried = (failed_again || inbox.reported.is_some()) && !id.kind().is_machine();
    may_be_retried || !inbox.start_failures.is_empty() || inbox.taken.contains_key(id)
}

pub fn is_forced(approvals: &[Approval], work: &Work, scope: &Scope) -> bool {
    let takes_force = |approval: &Approval| {
        let target = work.targets.iter().rfind(|target| target.id == *approval.resource());
        target.is_some_and(|target| !target.force_refused)
    };
    scope.force_delete && approvals.iter().all(takes_force)
}
