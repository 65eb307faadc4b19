//! A machine's scale set, and the minimum that it keeps.

use crate::{
    model::{
        azure::{Machine, NodePool, Provisioning, ScaleSet},
        case::{Reason, Work},
        policy::{Scope, Timing, Unfit},
        pool::Roster,
        text::excerpt,
        time::Time,
    },
    rules::{
        delays,
        ruling::{Finding, Found, keep, pass, wait},
    },
};

#[derive(Clone, Copy)]
pub struct Fleet<'a> {
    pub set: &'a ScaleSet,
    pub members: &'a [Machine],
    /// Members that are not being deleted, already chosen to go, or in a standby pool.
    pub staying: u64,
    pub roster: Option<&'a Roster>,
    /// Read only where the scope deletes through AKS.
    pub node_pool: Option<&'a NodePool>,
}

impl Fleet<'_> {
    /// How many members it keeps. The error is a `min` tag that is not a number.
    pub fn least(&self, scope: &Scope) -> Result<u64, &str> {
        let own = self.set.tags.get("min").map_or(Ok(scope.min_count), |tag| tag.trim().parse().map_err(|_| tag))?;
        Ok(own.max(self.node_pool.map_or(0, |pool| pool.minimum)))
    }
}

pub fn minimum(machine: &Machine, fleet: Option<Fleet<'_>>, scope: &Scope, unfit: Unfit) -> Found {
    let Some(fleet) = fleet else { return pass("It is in no scale set.") };
    let minimum = match fleet.least(scope) {
        Ok(minimum) => minimum,
        Err(tag) => {
            return keep(Reason::BadMinTag, format!("Its scale set's min tag is `{}`, not a number.", excerpt(tag)));
        }
    };
    let is_not_counted = machine.state == Provisioning::Deleting || machine.is_in_standby_pool();
    if minimum == 0 || fleet.staying > minimum || is_not_counted {
        pass(format!("Its scale set keeps its minimum of {minimum}."))
    } else if scope.ignore_min_count.contains(&unfit) {
        pass(format!("The scope lets it go at the minimum of {minimum}."))
    } else {
        keep(Reason::MinCount, format!("Its scale set would fall below its minimum of {minimum}."))
    }
}

/// Azure removes an overprovisioning set's spare instances itself. Our delete on top of that would lower its capacity.
pub fn trimming(fleet: Option<Fleet<'_>>, work: &Work, timing: &Timing, now: Time) -> Option<Found> {
    fleet.filter(|fleet| fleet.set.trimming)?;
    let since = work.schedule.heard_at.unwrap_or(now);
    if now - since > delays::GIVE_UP_AFTER {
        return Some((
            Finding::Block(Reason::GaveUp),
            "Its scale set has been changing for 24 hours. Ask Azure support.".into(),
        ));
    }
    let fact = "Its scale set overprovisions, and is being created or updated.";
    Some(wait(Reason::InTransition, delays::next_poll(timing, since, now), fact))
}
