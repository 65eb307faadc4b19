//! The rulings on one resource that a person has named.

use std::sync::Arc;

use super::inspection::{Inspection, Preview};
use crate::{
    engine::{error::Error, gather::Sources},
    model::azure::{Kind, ResourceId, ScopePath},
    rules::{
        pace::{Lane, Urgency},
        ruling::Ruling,
    },
};

pub struct Explainer {
    pub(in crate::engine) sources: Arc<Sources>,
}

pub struct Explanation {
    /// Each with the forecasts for the parts that would follow it.
    pub rulings: Vec<(Ruling, Vec<Ruling>)>,
    /// Of a scale set: how many members have no ruling, because they have succeeded.
    pub sound_members: usize,
}

impl Explainer {
    /// Whether a question about this scope would leave half of its reads to the signals.
    pub fn has_spare_reads(&self, scope: &ScopePath) -> bool {
        self.sources.cloud.turn(scope, Lane::Read, Urgency::Question).is_none()
    }

    /// The ruling on a machine or a part, or those on a scale set's members or a deployment's parts. `None` if it does not exist.
    pub async fn explain(&self, id: &ResourceId) -> Result<Option<Explanation>, Error> {
        let inspection = Inspection::new(&self.sources, Some(id));
        if let Kind::Part(_) = id.kind() {
            let Some(part) = inspection.reader.part(id).await? else { return Ok(None) };
            let rulings = inspection.part(&part, true).await?.map(|(ruling, sequel)| vec![(ruling, sequel.forecasts)]);
            return Ok(rulings.map(|rulings| Explanation { rulings, sound_members: 0 }));
        }
        let Preview { size: Some(size), machines, parts } = inspection.case(id).await? else { return Ok(None) };
        let asked_for = machines.into_iter().filter(|it| id.kind() == Kind::ScaleSet || it.machine.id == *id);
        let rulings: Vec<_> = asked_for.map(|it| (it.ruling, it.forecasts)).collect();
        Ok(match id.kind() {
            Kind::ScaleSet => Some(Explanation { sound_members: size.saturating_sub(rulings.len()), rulings }),
            Kind::Deployment => Some(Explanation {
                rulings: parts.into_iter().map(|ruling| (ruling, Vec::new())).collect(),
                sound_members: 0,
            }),
            Kind::Vm | Kind::Instance | Kind::Part(_) => {
                (!rulings.is_empty()).then_some(Explanation { rulings, sound_members: 0 })
            }
        })
    }
}
