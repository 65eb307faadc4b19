//! The kinds of resource that the janitor handles, and what differs between kinds of part.

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Vm,
    ScaleSet,
    /// A member of a Uniform scale set.
    Instance,
    Part(PartKind),
    /// A template's deployment in a group. It is only ever read.
    Deployment,
}

/// Spelled as in the policy's `parts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PartKind {
    Nic,
    Disk,
    PublicIp,
    Nsg,
}

/// What the rules need to know of any kind of part. NICs have further rules: only they are found by name or as orphans.
pub struct PartTraits {
    pub resource_type: &'static str,
    pub noun: &'static str,
    /// It belongs to `Microsoft.Network`: its deletes have their own rate limit, and only a list gives its age.
    pub is_network: bool,
    /// It can hold data, so it goes only if the janitor itself deleted its machine.
    pub has_data: bool,
}

impl PartKind {
    pub fn traits(self) -> PartTraits {
        match self {
            Self::Nic => PartTraits {
                resource_type: "Microsoft.Network/networkInterfaces",
                noun: "NIC",
                is_network: true,
                has_data: false,
            },
            Self::Disk => {
                PartTraits { resource_type: "Microsoft.Compute/disks", noun: "disk", is_network: false, has_data: true }
            }
            Self::PublicIp => PartTraits {
                resource_type: "Microsoft.Network/publicIPAddresses",
                noun: "public IP",
                is_network: true,
                has_data: false,
            },
            Self::Nsg => PartTraits {
                resource_type: "Microsoft.Network/networkSecurityGroups",
                noun: "NSG",
                is_network: true,
                has_data: false,
            },
        }
    }
}

impl Kind {
    pub const NIC: Self = Self::Part(PartKind::Nic);
    pub const DISK: Self = Self::Part(PartKind::Disk);
    pub const PUBLIC_IP: Self = Self::Part(PartKind::PublicIp);
    pub const NSG: Self = Self::Part(PartKind::Nsg);

    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Vm, Self::ScaleSet, Self::Instance, Self::Deployment].into_iter().chain(PartKind::iter().map(Self::Part))
    }

    pub fn resource_type(self) -> &'static str {
        match self {
            Self::Vm => "Microsoft.Compute/virtualMachines",
            Self::ScaleSet => "Microsoft.Compute/virtualMachineScaleSets",
            Self::Instance => "Microsoft.Compute/virtualMachineScaleSets/virtualMachines",
            Self::Part(kind) => kind.traits().resource_type,
            Self::Deployment => "Microsoft.Resources/deployments",
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Vm => "VM",
            Self::ScaleSet => "scale set",
            Self::Instance => "instance",
            Self::Part(kind) => kind.traits().noun,
            Self::Deployment => "deployment",
        }
    }

    pub fn is_machine(self) -> bool {
        matches!(self, Self::Vm | Self::Instance)
    }

    /// Whether its case can have hundreds of parts, and so takes them in rounds.
    pub fn has_many_parts(self) -> bool {
        matches!(self, Self::ScaleSet | Self::Deployment)
    }

    pub fn is_network(self) -> bool {
        matches!(self, Self::Part(kind) if kind.traits().is_network)
    }

    pub fn has_data(self) -> bool {
        matches!(self, Self::Part(kind) if kind.traits().has_data)
    }
}
