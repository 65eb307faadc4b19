//! From single findings to a verdict, and from a verdict to the only value that can delete.

use chrono::TimeDelta;

use crate::model::{
    Time,
    decision::{Decision, Outcome, Reason},
    id::{Kind, ResourceId},
    policy::{Mode, Scope},
    removal::Action,
};

/// What one rule made of the facts.
#[derive(Clone, Debug)]
pub struct Check {
    pub rule: &'static str,
    pub finding: Finding,
    /// The fact that was seen, as a sentence.
    pub fact: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Pass,
    Wait(Reason, Time),
    Block(Reason),
    Keep(Reason),
}

/// A finding before it is given its rule's name.
pub(super) type Found = (Finding, String);

pub(super) fn pass(fact: impl Into<String>) -> Found {
    (Finding::Pass, fact.into())
}

pub(super) fn keep(reason: Reason, fact: impl Into<String>) -> Found {
    (Finding::Keep(reason), fact.into())
}

pub(super) fn wait(reason: Reason, until: Time, fact: impl Into<String>) -> Found {
    (Finding::Wait(reason, until), fact.into())
}

pub(super) fn check(rule: &'static str, (finding, fact): Found) -> Check {
    Check { rule, finding, fact }
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Delete(Approval),
    /// Everything allows it but the scope's report mode.
    WouldDelete,
    Wait(Time),
    Block,
    Keep,
}

#[derive(Clone, Debug)]
pub struct Ruling {
    pub resource: ResourceId,
    pub verdict: Verdict,
    pub reason: Reason,
    pub sentence: String,
    /// Why it would go if no rule objected.
    pub grounds: Reason,
    pub checks: Vec<Check>,
}

/// Why a resource would go if no rule objected.
pub(super) struct Grounds<'a> {
    pub resource: &'a ResourceId,
    pub identity: &'a str,
    pub reason: Reason,
    pub sentence: String,
    /// The oldest of the reads that the checks rest on.
    pub read_at: Time,
}

impl Ruling {
    /// The first rule that keeps wins; then one that blocks; then the longest wait.
    pub(super) fn conclude(grounds: Grounds<'_>, scope: Option<&Scope>, checks: Vec<Check>) -> Self {
        let objection = |check: &Check| match check.finding {
            Finding::Pass => None,
            Finding::Wait(reason, until) => Some(((0, Some(until)), Verdict::Wait(until), reason, check.fact.clone())),
            Finding::Block(reason) => Some(((1, None), Verdict::Block, reason, check.fact.clone())),
            Finding::Keep(reason) => Some(((2, None), Verdict::Keep, reason, check.fact.clone())),
        };
        let resource = grounds.resource.clone();
        let (verdict, reason, sentence) = match checks.iter().rev().filter_map(objection).max_by_key(|it| it.0) {
            Some((_, verdict, reason, fact)) => (verdict, reason, fact),
            None if scope.is_some_and(|scope| scope.mode == Mode::Delete) => {
                let approval = Approval {
                    resource: resource.clone(),
                    identity: grounds.identity.to_owned(),
                    reason: grounds.reason,
                    sentence: grounds.sentence.clone(),
                    facts: checks.iter().map(|check| check.fact.clone()).collect(),
                    read_at: grounds.read_at,
                };
                (Verdict::Delete(approval), grounds.reason, grounds.sentence)
            }
            None => {
                (Verdict::WouldDelete, Reason::ReportMode, format!("{} Only report mode keeps it.", grounds.sentence))
            }
        };
        Self { resource, verdict, reason, sentence, grounds: grounds.reason, checks }
    }

    pub fn keeps(&self) -> bool {
        matches!(self.verdict, Verdict::Keep)
    }

    pub fn outcome(&self) -> Outcome {
        match self.verdict {
            Verdict::Delete(_) => Outcome::Delete,
            Verdict::WouldDelete => Outcome::WouldDelete,
            Verdict::Wait(_) => Outcome::Wait,
            Verdict::Block => Outcome::Blocked,
            Verdict::Keep => Outcome::Keep,
        }
    }

    pub fn decision(&self, at: Time) -> Decision {
        let (resource, sentence) = (self.resource.clone(), self.sentence.clone());
        Decision { at, resource, outcome: self.outcome(), reason: self.reason, sentence }
    }
}

/// Proof that every rule allowed a resource to go. Only [`Ruling::conclude`] makes one.
#[derive(Clone, Debug)]
pub struct Approval {
    pub resource: ResourceId,
    /// Its `vmId`, `resourceGuid` or `uniqueId`.
    pub identity: String,
    pub reason: Reason,
    pub sentence: String,
    pub facts: Vec<String>,
    read_at: Time,
}

/// What the cloud port takes to change anything: one resource, or instances of one scale set.
#[derive(Debug)]
pub struct Permit {
    first: ResourceId,
    instances: Vec<String>,
    action: Action,
    force: bool,
    expires: Time,
}

impl Permit {
    pub const OLDEST_READ: TimeDelta = TimeDelta::seconds(10);
    /// Room for the request to leave, and for clocks that differ.
    const LEASE_MARGIN: TimeDelta = TimeDelta::seconds(8);

    /// `None` if a read is too old, the lease is about to end, or the approvals do not make one request.
    pub fn issue(approvals: &[Approval], action: Action, force: bool, lease_until: Time, now: Time) -> Option<Self> {
        let first = approvals.first()?.resource.clone();
        let instances = approvals.iter().map(|approval| &approval.resource);
        let instances = instances.filter(|id| id.kind() == Kind::Instance && id.top_level() == first.top_level());
        let instances: Vec<_> = instances.map(|id| id.leaf().to_owned()).collect();
        let one_request = approvals.len() == instances.len().max(1);
        let oldest = approvals.iter().map(|approval| approval.read_at).min()?;
        let expires = (oldest + Self::OLDEST_READ).min(lease_until - Self::LEASE_MARGIN);
        (one_request && now <= expires).then_some(Self { first, instances, action, force, expires })
    }

    /// The resource, or the first instance of a batch.
    pub fn resource(&self) -> &ResourceId {
        &self.first
    }

    /// For instances: their numbers, never none.
    pub fn instances(&self) -> &[String] {
        &self.instances
    }

    pub fn action(&self) -> Action {
        self.action
    }

    pub fn force(&self) -> bool {
        self.force
    }

    pub fn expires(&self) -> Time {
        self.expires
    }
}
