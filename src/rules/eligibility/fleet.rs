//! A machine's scale set, and the minimum that it keeps.

use super::ruling::{Found, keep, pass};
use crate::model::{
    aks::NodePool,
    decision::Reason,
    excerpt,
    observed::{Machine, Provisioning, ScaleSet},
    policy::{Scope, Unfit},
    roster::Roster,
};

#[derive(Clone, Copy)]
pub struct Fleet<'a> {
    pub set: &'a ScaleSet,
    pub members: &'a [Machine],
    /// Members that are neither being deleted nor already chosen to go.
    pub staying: u64,
    pub roster: Option<&'a Roster>,
    /// Read only where the scope deletes through AKS.
    pub node_pool: Option<&'a NodePool>,
}

pub(super) fn minimum(machine: &Machine, fleet: Option<Fleet<'_>>, scope: &Scope, unfit: Unfit) -> Found {
    let Some(fleet) = fleet else { return pass("It is in no scale set.") };
    let minimum = match fleet.set.tags.get("min").map(|tag| (tag, tag.trim().parse())) {
        None => scope.min_count,
        Some((_, Ok(count))) => count,
        Some((tag, Err(_))) => {
            return keep(Reason::BadMinTag, format!("Its scale set's min tag is `{}`, not a number.", excerpt(tag)));
        }
    };
    let minimum = minimum.max(fleet.node_pool.map_or(0, |pool| pool.minimum));
    if minimum == 0 || fleet.staying > minimum || machine.state == Provisioning::Deleting {
        pass(format!("Its scale set keeps its minimum of {minimum}."))
    } else if scope.ignore_min_count.contains(&unfit) {
        pass(format!("The scope lets it go at the minimum of {minimum}."))
    } else {
        keep(Reason::MinCount, format!("Its scale set would fall below its minimum of {minimum}."))
    }
}
