//! What one request is to name, as it was when the rules approved it.

use crate::{
    engine::gather::SetFacts,
    model::azure::{Machine, ResourceId},
    rules::{machine::fleet::Fleet, ruling::Approval},
};

pub enum Chosen {
    Vm(Box<Machine>, Box<Approval>),
    /// A Flexible member, with its set.
    Member(Box<(Machine, SetFacts)>, Box<Approval>),
    Instances(Box<SetFacts>, Vec<ChosenInstance>),
    Part(Box<Approval>),
}

pub struct ChosenInstance {
    pub judged: Machine,
    /// How many of its set were staying when its turn came.
    pub staying: u64,
    pub approval: Approval,
}

impl Chosen {
    pub fn approvals(&self) -> Vec<&Approval> {
        match self {
            Self::Vm(_, approval) | Self::Member(_, approval) | Self::Part(approval) => vec![approval],
            Self::Instances(_, instances) => instances.iter().map(|instance| &instance.approval).collect(),
        }
    }

    pub fn ids(&self) -> Vec<ResourceId> {
        self.approvals().into_iter().map(|approval| approval.resource().clone()).collect()
    }

    pub fn fleet(&self) -> Option<Fleet<'_>> {
        match self {
            Self::Member(member, _) => Some(member.1.uncounted()),
            Self::Instances(facts, _) => Some(facts.uncounted()),
            Self::Vm(..) | Self::Part(_) => None,
        }
    }

    /// Asks about each resource once. `None` if none is wanted.
    pub fn only(mut self, mut is_wanted: impl FnMut(&ResourceId) -> bool) -> Option<Self> {
        let has_any = match &mut self {
            Self::Vm(_, approval) | Self::Member(_, approval) | Self::Part(approval) => is_wanted(approval.resource()),
            Self::Instances(_, instances) => {
                instances.retain(|instance| is_wanted(&instance.judged.id));
                !instances.is_empty()
            }
        };
        has_any.then_some(self)
    }
}
