//! From single findings to a verdict.

pub mod background;
pub mod guards;
pub mod runs;
pub mod settings;

use crate::model::{
    azure::{Node, ReadTime, ResourceId, Tags},
    case::{Decision, Footprint, Outcome, Reason},
    policy::{Mode, Scope},
    time::Time,
};

/// What one rule made of the facts.
#[derive(Clone, Debug)]
pub struct Check {
    pub rule: &'static str,
    pub finding: Finding,
    /// The fact that was seen, as a sentence.
    pub fact: String,
    /// The policy key that changes the finding. Only previews have it.
    pub setting: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Pass,
    Wait(Reason, Time),
    Block(Reason),
    Keep(Reason),
}

impl Finding {
    pub fn reason(self) -> Option<Reason> {
        match self {
            Self::Pass => None,
            Self::Wait(reason, _) | Self::Block(reason) | Self::Keep(reason) => Some(reason),
        }
    }
}

/// A finding before it is given its rule's name.
pub type Found = (Finding, String);

pub fn pass(fact: impl Into<String>) -> Found {
    (Finding::Pass, fact.into())
}

pub fn keep(reason: Reason, fact: impl Into<String>) -> Found {
    (Finding::Keep(reason), fact.into())
}

pub fn wait(reason: Reason, until: Time, fact: impl Into<String>) -> Found {
    (Finding::Wait(reason, until), fact.into())
}

pub fn check(rule: &'static str, (finding, fact): Found) -> Check {
    Check { rule, finding, fact, setting: None }
}

/// In order of weight: the heaviest finding is the verdict, and of two waits the longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Delete,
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
    pub motive: Reason,
    pub checks: Vec<Check>,
    /// The policy key that changes the verdict by itself. Only previews have it.
    pub setting: Option<&'static str>,
    approval: Option<Approval>,
}

/// Why a resource would go if no rule objected.
pub struct Motive<'a> {
    pub resource: &'a ResourceId,
    pub reason: Reason,
    pub sentence: String,
    /// `None` for a forecast or a first screening, which approve nothing.
    pub evidence: Option<Evidence>,
}

/// The reads that a ruling rests on.
#[derive(Clone, Debug)]
pub struct Evidence {
    /// Its `vmId`, `resourceGuid` or `uniqueId`.
    pub identity: String,
    /// The read of the resource itself.
    pub own_read: ReadTime,
    /// The oldest read of anything else, such as its scale set or a part that it would take along.
    pub other_reads: Option<Time>,
    /// What Azure would delete along with it.
    pub taken_along: Vec<ResourceId>,
    /// `Some` if it is to go through AKS.
    pub node: Option<Node>,
    /// For the audit trail.
    pub footprint: Footprint,
    pub tags: Tags,
}

impl Ruling {
    pub(super) fn conclude(motive: Motive<'_>, scope: Option<&Scope>, checks: Vec<Check>) -> Self {
        let objection = |check: &Check| match check.finding {
            Finding::Pass => None,
            Finding::Wait(reason, until) => Some((Verdict::Wait(until), reason, check.fact.clone())),
            Finding::Block(reason) => Some((Verdict::Block, reason, check.fact.clone())),
            Finding::Keep(reason) => Some((Verdict::Keep, reason, check.fact.clone())),
        };
        // Of equal objections, the first rule's is given.
        let (verdict, reason, sentence) = match checks.iter().rev().filter_map(objection).max_by_key(|it| it.0) {
            Some(objection) => objection,
            None if scope.is_some_and(|scope| scope.mode == Mode::Delete) => {
                (Verdict::Delete, motive.reason, motive.sentence)
            }
            None => {
                (Verdict::WouldDelete, Reason::ReportMode, format!("{} Only report mode keeps it.", motive.sentence))
            }
        };
        let approval = motive.evidence.filter(|_| verdict == Verdict::Delete).map(|evidence| Approval {
            resource: motive.resource.clone(),
            evidence,
            reason,
            sentence: sentence.clone(),
            facts: checks.iter().map(|check| check.fact.as_str()).collect::<Vec<_>>().join(" "),
        });
        let resource = motive.resource.clone();
        Self { resource, verdict, reason, sentence, motive: motive.reason, checks, setting: None, approval }
    }

    pub fn keeps(&self) -> bool {
        self.verdict == Verdict::Keep
    }

    /// Whether it goes now, or would but for report mode.
    pub fn goes(&self) -> bool {
        matches!(self.verdict, Verdict::Delete | Verdict::WouldDelete)
    }

    /// Whether any rule objects for this reason, even if another's is given.
    pub fn has_finding(&self, reason: Reason) -> bool {
        self.checks.iter().any(|check| check.finding.reason() == Some(reason))
    }

    pub fn waits_until(&self) -> Option<Time> {
        match self.verdict {
            Verdict::Wait(until) => Some(until),
            Verdict::Delete | Verdict::WouldDelete | Verdict::Block | Verdict::Keep => None,
        }
    }

    pub fn approval(&self) -> Option<&Approval> {
        self.approval.as_ref()
    }

    pub fn outcome(&self) -> Outcome {
        match self.verdict {
            Verdict::Delete => Outcome::Delete,
            Verdict::WouldDelete => Outcome::WouldDelete,
            Verdict::Wait(_) => Outcome::Wait,
            Verdict::Block => Outcome::Blocked,
            Verdict::Keep => Outcome::Keep,
        }
    }

    pub fn decision(&self, at: Time) -> Decision {
        let (resource, sentence) = (self.resource.clone(), self.sentence.clone());
        Decision { at, resource, outcome: self.outcome(), reason: self.reason, sentence, freed: None }
    }
}

/// Proof that every rule allowed one resource to go. Only [`Ruling::conclude`] makes one, and nothing changes one.
#[derive(Clone, Debug)]
pub struct Approval {
    resource: ResourceId,
    evidence: Evidence,
    reason: Reason,
    sentence: String,
    facts: String,
}

impl Approval {
    pub fn resource(&self) -> &ResourceId {
        &self.resource
    }

    pub fn evidence(&self) -> &Evidence {
        &self.evidence
    }

    pub fn reason(&self) -> Reason {
        self.reason
    }

    pub fn sentence(&self) -> &str {
        &self.sentence
    }

    /// What each rule saw, for the audit trail.
    pub fn facts(&self) -> &str {
        &self.facts
    }
}
