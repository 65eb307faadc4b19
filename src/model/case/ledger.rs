//! An entry of the ledger.

use serde::{Deserialize, Serialize};

use super::{decision::Reason, footprint::Footprint};
use crate::model::{
    azure::{ResourceId, Tags},
    time::Time,
};

/// One resource that the janitor removed. It is stored as the API shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Removal {
    pub resource: ResourceId,
    /// When its delete was asked for.
    pub at: Time,
    pub reason: Reason,
    pub by: Remover,
    /// False if it went after we meant to delete it, and no answer of Azure's says that it took our request.
    pub confirmed: bool,
    /// `Standard_D8s_v5` or `128 GiB`.
    pub size: Option<String>,
    pub location: Option<String>,
    pub gib: Option<u64>,
    pub addresses: Vec<String>,
    /// See [`Footprint::sku`].
    #[serde(default)]
    pub sku: Option<String>,
    pub tags: Tags,
    /// Its `vmId`, `resourceGuid` or `uniqueId`.
    pub identity: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Remover {
    Serve,
    Clean,
}

impl Removal {
    /// A confirmed one, by `serve`, of something without tags.
    pub fn new(resource: ResourceId, at: Time, reason: Reason, footprint: &Footprint) -> Self {
        Self {
            resource,
            at,
            reason,
            by: Remover::Serve,
            confirmed: true,
            size: footprint.size_label(),
            location: footprint.location.clone(),
            gib: footprint.gib,
            addresses: footprint.addresses.clone(),
            sku: footprint.sku.clone(),
            tags: Tags::default(),
            identity: None,
        }
    }

    pub fn footprint(&self) -> Footprint {
        let Self { size, location, gib, addresses, sku, .. } = self.clone();
        Footprint { size: size.filter(|_| self.resource.kind().is_machine()), location, gib, addresses, sku }
    }
}
