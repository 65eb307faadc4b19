//! What a machine or a part takes up, for the audit trail and for totals.

use serde::{Deserialize, Serialize};

use crate::model::azure::{Machine, Part, Priority};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Footprint {
    /// A machine's size, and where it was, which together give its vCPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gib: Option<u64>,
    /// A NIC's private addresses, or a public IP's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    /// A part's own. For a machine that is running, and so is billed, its priority.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sku: Option<String>,
}

impl Footprint {
    pub fn of_machine(machine: &Machine) -> Self {
        let sku = machine.is_billed().then(|| machine.priority.unwrap_or(Priority::Regular).to_string());
        Self { size: machine.size.clone(), location: machine.location.clone(), sku, ..Self::default() }
    }

    pub fn of_part(part: &Part) -> Self {
        Self {
            gib: part.gib,
            location: part.location.clone(),
            addresses: part.addresses.to_vec(),
            sku: part.sku.clone(),
            size: None,
        }
    }

    /// `Standard_D8s_v5` or `128 GiB`.
    pub fn size_label(&self) -> Option<String> {
        self.size.clone().or(self.gib.map(|gib| format!("{gib} GiB")))
    }

    pub fn address_label(&self) -> Option<String> {
        (!self.addresses.is_empty()).then(|| self.addresses.join(", "))
    }

    /// Whichever of the two it has.
    pub fn label(&self) -> String {
        self.size_label().or(self.address_label()).unwrap_or_default()
    }
}
