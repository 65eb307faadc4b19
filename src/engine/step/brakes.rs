//! What stands between an approval and a request: the pause, the pace, and the hourly budgets.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    engine::{
        cloud::PacedCloud,
        control::Control,
        store::{Record, Records},
    },
    model::text::fingerprint,
    ports::{Clock, Pauses, StoreResult},
    rules::{
        budget::{Budget, Spending},
        intent::{Braking, Intent},
        pace::Urgency,
    },
};

impl Record for Spending {
    const REMEMBERED: bool = true;
}

pub struct Brakes {
    pub control: Arc<Control>,
    pub cloud: Arc<PacedCloud>,
    pub other_pauses: Vec<Arc<dyn Pauses>>,
    /// Where the budgets are kept.
    pub records: Arc<Records>,
    pub clock: Arc<dyn Clock>,
}

impl Brakes {
    pub async fn apply(&self, intent: &Intent) -> StoreResult<Braking> {
        let mut pauses = self.control.pauses().await?;
        for other in &self.other_pauses {
            pauses.extend(other.pauses().await?);
        }
        let groups = || intent.reaches.iter().chain([&intent.group]);
        if let Some(pause) = pauses.into_iter().find(|pause| groups().any(|group| pause.covers(group))) {
            return Ok(Braking::Paused(pause));
        }
        if let Some(until) = self.cloud.turn(&intent.group, intent.lane, Urgency::Routine) {
            return Ok(Braking::Paced { until });
        }
        let mut unpaid = BTreeMap::new();
        for (budget, resources) in &intent.charges {
            let wanted: Vec<_> = resources.iter().filter(|id| !unpaid.contains_key(*id)).collect();
            let granted = self.charge(budget, wanted.len()).await?;
            unpaid.extend(wanted.into_iter().skip(granted).map(|id| (id.clone(), budget.clone())));
        }
        Ok(Braking::Released { unpaid })
    }

    /// Says for how many of `wanted` the budget has paid.
    async fn charge(&self, budget: &Budget, wanted: usize) -> StoreResult<usize> {
        if wanted == 0 {
            return Ok(0);
        }
        let charge = |spending: &mut Option<Spending>| {
            spending.get_or_insert_default().charge(wanted as u64, budget.limit, self.clock.now())
        };
        Ok(self.records.update_or_spare(&format!("budgets/{}", fingerprint(&budget.name)), charge).await? as usize)
    }
}
