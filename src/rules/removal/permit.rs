//! The only value with which anything in Azure can be changed.

use chrono::TimeDelta;

use crate::{
    model::{
        azure::{Kind, NodePoolId, PartKind, ResourceId},
        case::Action,
        time::Time,
    },
    rules::{pace::Lane, ruling::Approval},
};

/// A request leaves this soon after the answer to the last look, so that it arrives within two seconds.
pub const AFTER_ANSWER: TimeDelta = TimeDelta::milliseconds(1500);
/// An answer can be as old as its question, and Azure's fastest recorded creation took seven seconds.
const AFTER_QUESTION: TimeDelta = TimeDelta::seconds(6);
/// For the pause, the lease, and the reads of everything but the resource itself.
pub const AFTER_SUPPORT: TimeDelta = TimeDelta::seconds(15);

/// Which API is called, and for what.
#[derive(Clone, Debug, PartialEq)]
pub enum DeleteCall {
    Vm(ResourceId),
    /// `numbers` is never empty.
    Instances {
        set: ResourceId,
        numbers: Vec<String>,
    },
    /// Instances of `set`, by AKS's names for them. `names` is never empty.
    Nodes {
        set: ResourceId,
        pool: NodePoolId,
        names: Vec<String>,
    },
    Part(PartKind, ResourceId),
}

impl DeleteCall {
    /// `None` unless one request can name exactly these.
    fn naming(approvals: &[Approval]) -> Option<Self> {
        let first = approvals.first()?.resource();
        let alone = approvals.len() == 1;
        match first.kind() {
            Kind::Vm => alone.then(|| Self::Vm(first.clone())),
            Kind::Part(kind) => alone.then(|| Self::Part(kind, first.clone())),
            Kind::Instance => Self::naming_instances(first.top_level(), approvals),
            Kind::ScaleSet | Kind::Deployment => None,
        }
    }

    /// If any of them is to go through AKS, all must: there is no falling back to Compute.
    fn naming_instances(set: ResourceId, approvals: &[Approval]) -> Option<Self> {
        let mut ids = approvals.iter().map(Approval::resource);
        if !ids.all(|id| id.kind() == Kind::Instance && id.top_level() == set) {
            return None;
        }
        let nodes = approvals.iter().map(|approval| approval.evidence().node.as_ref());
        let Some(pool) = nodes.clone().flatten().next().map(|node| node.pool.clone()) else {
            let numbers = approvals.iter().map(|approval| approval.resource().leaf().to_owned()).collect();
            return Some(Self::Instances { set, numbers });
        };
        let names =
            nodes.map(|node| Some(node.filter(|node| node.pool == pool)?.name.clone())).collect::<Option<_>>()?;
        Some(Self::Nodes { set, pool, names })
    }

    /// The resource that the request is addressed to.
    pub fn address(&self) -> &ResourceId {
        match self {
            Self::Vm(id) | Self::Instances { set: id, .. } | Self::Nodes { set: id, .. } | Self::Part(_, id) => id,
        }
    }
}

/// It can be made only from approvals, which only the rules give, and nothing can change it afterwards.
#[derive(Debug)]
pub struct Permit {
    request: DeleteCall,
    approvals: Vec<Approval>,
    action: Action,
    force: bool,
    intended: Time,
    expires: Time,
}

impl Permit {
    /// `None` if a read is too old, or the approvals do not make one request. `intended` is when the brakes were read.
    pub fn issue(approvals: Vec<Approval>, action: Action, force: bool, intended: Time, now: Time) -> Option<Self> {
        let request = DeleteCall::naming(&approvals)?;
        let expires = approvals.iter().map(|approval| expiry(approval, intended)).min()?;
        let fresh = approvals.iter().all(|approval| is_fresh(approval, intended, now));
        fresh.then_some(Self { request, approvals, action, force, intended, expires })
    }

    pub fn request(&self) -> &DeleteCall {
        &self.request
    }

    /// One for each resource that the request names.
    pub fn approvals(&self) -> &[Approval] {
        &self.approvals
    }

    pub fn action(&self) -> Action {
        self.action
    }

    pub fn force(&self) -> bool {
        self.force
    }

    /// When its brakes were read.
    pub fn intended(&self) -> Time {
        self.intended
    }

    pub fn expires(&self) -> Time {
        self.expires
    }

    pub fn lane(&self) -> Lane {
        Lane::of_delete(self.request.address())
    }
}

/// A read from the future shows that the clock has been set back since, and so has an unknown age.
pub fn is_fresh(approval: &Approval, intended: Time, now: Time) -> bool {
    (approval.evidence().own_read.answered..=expiry(approval, intended)).contains(&now)
}

fn expiry(approval: &Approval, intended: Time) -> Time {
    let evidence = approval.evidence();
    let support = evidence.other_reads.map_or(intended, |read| read.min(intended));
    let own = (evidence.own_read.answered + AFTER_ANSWER).min(evidence.own_read.asked + AFTER_QUESTION);
    own.min(support + AFTER_SUPPORT)
}
