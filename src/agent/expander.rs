//! What the priority expander's ConfigMap should be.
//!
//! During a hold the operator's document moves to a second key of the same object. One write makes each change, and
//! the agent remembers nothing, so it can be cut off anywhere.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use super::{
    holds::Holds,
    priorities::{Base, BaseError, MARK},
};
use crate::model::time::Time;

pub const NAME: &str = "cluster-autoscaler-priority-expander";
pub const PRIORITIES: &str = "priorities";
const BASE: &str = "base-priorities";
const OPT_IN: &str = "vm-janitor/manage";
const HOLDS: &str = "vm-janitor/holds";

/// Why the ConfigMap is left as it is.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("the ConfigMap {NAME} lacks the label {OPT_IN}=true, so it is left as it is")]
    NotOptedIn,
    #[error("neither `{PRIORITIES}` nor `{BASE}` holds a document of yours; put one in `{PRIORITIES}`")]
    NoBase,
    #[error("the base in `{key}` cannot be used, so nothing is changed: {why}")]
    BadBase { key: &'static str, why: BaseError },
}

pub struct Plan {
    pub config_map: ConfigMap,
    /// The pools that it demotes, each with the end of its hold.
    pub demoted: Vec<String>,
    /// The saved base, if it gives way to a new one.
    pub replaced: Option<String>,
}

pub fn opted_in(config_map: &ConfigMap) -> Result<&ConfigMap, Obstacle> {
    let agrees = config_map.labels().get(OPT_IN).is_some_and(|value| value == "true");
    agrees.then_some(config_map).ok_or(Obstacle::NotOptedIn)
}

/// The holds that the last write knew of.
pub fn known_holds(config_map: &ConfigMap) -> Holds {
    config_map.annotations().get(HOLDS).map(|text| Holds::decode(text)).unwrap_or_default()
}

/// With no hold on a pool that the base ranks, this is the operator's ConfigMap to the letter.
pub fn plan(current: &ConfigMap, holds: &Holds, now: Time) -> Result<Plan, Obstacle> {
    let (key, text) = base_of(current)?;
    let base = Base::parse(text).map_err(|why| Obstacle::BadBase { key, why })?;
    let holds = holds.narrowed(now, |name| base.tier_of(name).is_some());
    let (demoted, mut config_map) = (holds.held(), current.clone());
    let data = config_map.data.get_or_insert_default();
    let replaced = data.get(BASE).filter(|saved| *saved != text).cloned();
    if demoted.is_empty() {
        data.insert(PRIORITIES.into(), text.into());
        data.remove(BASE);
        let annotations = &mut config_map.metadata.annotations;
        annotations.take_if(|all| all.remove(HOLDS).is_some() && all.is_empty());
    } else {
        let header = format!("{MARK} for a hold, and overwrites any edit. Edit `{BASE}` instead.");
        data.insert(PRIORITIES.into(), format!("{header}\n{}", base.only(holds.open())));
        data.insert(BASE.into(), text.into());
        config_map.annotations_mut().insert(HOLDS.into(), holds.encode());
    }
    Ok(Plan { config_map, demoted, replaced })
}

/// A document of the operator's in `priorities`, as `kubectl apply` leaves it, is newer than the one that we saved.
fn base_of(config_map: &ConfigMap) -> Result<(&'static str, &str), Obstacle> {
    let text = |key| Some((key, config_map.data.as_ref()?.get(key)?.as_str()));
    let saved = text(BASE).filter(|(_, text)| !text.contains(MARK));
    // Without its first line, what we generated is still no base: it would demote the held pools for good.
    let generated =
        saved.and_then(|(_, text)| Base::parse(text).ok()).map(|it| it.only(known_holds(config_map).open()));
    let is_ours = |text: &str| text.contains(MARK) || generated.as_ref().is_some_and(|it| it.trim() == text.trim());
    text(PRIORITIES).filter(|(_, text)| !is_ours(text)).or(saved).ok_or(Obstacle::NoBase)
}
