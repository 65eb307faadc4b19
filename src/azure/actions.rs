//! Every call that the client may make, with the role actions that it needs.
//!
//! The transport refuses anything else, so no bug elsewhere can write to a scale set or delete one. A test holds
//! this table and `infra/roles.json` to each other.

use std::collections::BTreeSet;

use reqwest::Method;
use serde::Serialize;

use crate::model::{
    azure::PartKind,
    policy::{Mode, Route, Scope},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    /// On every scope.
    Read,
    /// On the subscription, where these resources live.
    Subscription,
    /// On scopes in delete mode, unless they delete only through AKS.
    Delete,
    /// On those of them that have `deallocate_first`.
    Deallocate,
    /// On those of them that have NSGs among their `parts`.
    Nsg,
    /// On the cluster of a scope that deletes through AKS: in any mode, and in delete mode.
    AksRead,
    AksDelete,
}

impl Role {
    /// The doctor and `infra/deploy` both go by this, and a test holds the Terraform module to it.
    pub fn needed_by(scope: &Scope) -> Vec<Self> {
        if scope.mode == Mode::Ignore {
            return Vec::new();
        }
        let deletes = scope.mode == Mode::Delete;
        let deletes_directly = deletes && scope.deletes_directly();
        let through_aks = scope.delete_through == Route::Aks;
        let roles = [
            (Self::Subscription, true),
            (Self::Read, true),
            (Self::Delete, deletes_directly),
            (Self::Deallocate, deletes_directly && scope.deallocate_first),
            (Self::Nsg, deletes_directly && scope.parts.contains(&PartKind::Nsg)),
            (Self::AksRead, through_aks),
            (Self::AksDelete, through_aks && deletes),
        ];
        roles.into_iter().filter(|(_, is_needed)| *is_needed).map(|(role, _)| role).collect()
    }

    pub fn level(self) -> Level {
        match self {
            Self::Subscription => Level::Subscription,
            Self::Read | Self::Delete | Self::Deallocate | Self::Nsg => Level::Scope,
            Self::AksRead | Self::AksDelete => Level::Cluster,
        }
    }
}

/// What a role is assigned on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Subscription,
    /// For a pattern, which can have no role, that is its subscription.
    Scope,
    /// Each AKS cluster whose node group the scope governs.
    Cluster,
}

pub struct Call {
    method: Method,
    /// The path after its subscription and group. `*` is one name.
    path: &'static str,
    pub role: Role,
    pub actions: &'static [&'static str],
}

const fn call(method: Method, path: &'static str, role: Role, actions: &'static [&'static str]) -> Call {
    Call { method, path, role, actions }
}

#[rustfmt::skip]
pub static CALLS: [Call; 45] = {
    use Role::{AksDelete, AksRead, Deallocate, Delete, Nsg, Read, Subscription};
    const VM: &[&str] = &["Microsoft.Compute/virtualMachines/read", "Microsoft.Compute/virtualMachines/instanceView/read"];
    const SET: &[&str] = &["Microsoft.Compute/virtualMachineScaleSets/read"];
    const INSTANCE: &[&str] = &["Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read", "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/instanceView/read"];
    const NIC: &[&str] = &["Microsoft.Network/networkInterfaces/read"];
    [
        call(Method::GET, "providers/Microsoft.Compute/virtualMachines", Read, VM),
        call(Method::GET, "providers/Microsoft.Compute/virtualMachines/*", Read, VM),
        call(Method::GET, "providers/Microsoft.Compute/virtualMachineScaleSets", Read, SET),
        call(Method::GET, "providers/Microsoft.Compute/virtualMachineScaleSets/*", Read, SET),
        call(Method::GET, "providers/Microsoft.Compute/virtualMachineScaleSets/*/virtualMachines", Read, INSTANCE),
        call(Method::GET, "providers/Microsoft.Compute/virtualMachineScaleSets/*/virtualMachines/*", Read, INSTANCE),
        call(Method::GET, "providers/Microsoft.Compute/virtualMachineScaleSets/*/networkInterfaces", Read, &["Microsoft.Compute/virtualMachineScaleSets/networkInterfaces/read"]),
        call(Method::GET, "providers/Microsoft.Compute/virtualMachineScaleSets/*/virtualMachines/*/networkInterfaces", Read, &["Microsoft.Compute/virtualMachineScaleSets/virtualMachines/networkInterfaces/read"]),
        call(Method::GET, "providers/Microsoft.Compute/disks", Read, &["Microsoft.Compute/disks/read"]),
        call(Method::GET, "providers/Microsoft.Compute/disks/*", Read, &["Microsoft.Compute/disks/read"]),
        call(Method::GET, "providers/Microsoft.Network/networkInterfaces", Read, NIC),
        call(Method::GET, "providers/Microsoft.Network/networkInterfaces/*", Read, NIC),
        call(Method::GET, "providers/Microsoft.Network/publicIPAddresses", Read, &["Microsoft.Network/publicIPAddresses/read"]),
        call(Method::GET, "providers/Microsoft.Network/publicIPAddresses/*", Read, &["Microsoft.Network/publicIPAddresses/read"]),
        call(Method::GET, "providers/Microsoft.Network/networkSecurityGroups", Read, &["Microsoft.Network/networkSecurityGroups/read"]),
        call(Method::GET, "providers/Microsoft.Network/networkSecurityGroups/*", Read, &["Microsoft.Network/networkSecurityGroups/read"]),
        call(Method::GET, "providers/Microsoft.Resources/deployments", Read, &["Microsoft.Resources/deployments/read"]),
        call(Method::GET, "providers/Microsoft.Resources/deployments/*", Read, &["Microsoft.Resources/deployments/read"]),
        call(Method::GET, "deployments/*/operations", Read, &["Microsoft.Resources/deployments/operations/read", "Microsoft.Resources/subscriptions/resourcegroups/deployments/operations/read"]),
        call(Method::GET, "", Read, &["Microsoft.Resources/subscriptions/resourceGroups/read"]),
        call(Method::GET, "resources", Read, &["Microsoft.Resources/subscriptions/resourceGroups/resources/read"]),
        call(Method::GET, "providers/Microsoft.Authorization/permissions", Read, &["Microsoft.Authorization/permissions/read"]),
        call(Method::GET, "providers/Microsoft.Authorization/locks", Read, &["Microsoft.Authorization/locks/read"]),
        call(Method::GET, "providers/Microsoft.Authorization/denyAssignments", Read, &["Microsoft.Authorization/denyAssignments/read"]),
        call(Method::GET, "providers/Microsoft.Insights/eventtypes/management/values", Subscription, &["Microsoft.Insights/eventtypes/values/read"]),
        call(Method::GET, "providers/Microsoft.Compute/skus", Subscription, &["Microsoft.Compute/skus/read"]),
        call(Method::GET, "providers/Microsoft.Compute/locations/*/usages", Subscription, &["Microsoft.Compute/locations/usages/read"]),
        call(Method::GET, "providers/Microsoft.Compute/locations/*/operations/*", Subscription, &["Microsoft.Compute/locations/operations/read"]),
        call(Method::GET, "providers/Microsoft.Compute/locations/*/diskOperations/*", Subscription, &["Microsoft.Compute/locations/diskOperations/read"]),
        call(Method::GET, "providers/Microsoft.Network/locations/*/operations/*", Subscription, &["Microsoft.Network/locations/operations/read"]),
        call(Method::GET, "providers/Microsoft.Network/locations/*/operationResults/*", Subscription, &["Microsoft.Network/locations/operationResults/read"]),
        call(Method::GET, "providers/Microsoft.ContainerService/locations/*/operations/*", Subscription, &["Microsoft.ContainerService/locations/operations/read"]),
        call(Method::GET, "providers/Microsoft.ContainerService/locations/*/operationResults/*", Subscription, &["Microsoft.ContainerService/locations/operationresults/read"]),
        call(Method::GET, "providers/Microsoft.ContainerService/managedClusters/*/agentPools/*", AksRead, &["Microsoft.ContainerService/managedClusters/agentPools/read"]),
        call(Method::GET, "providers/Microsoft.ContainerService/managedClusters/*/agentPools/*/machines", AksRead, &["Microsoft.ContainerService/managedClusters/agentPools/machines/read"]),
        call(Method::GET, "providers/Microsoft.ContainerService/managedClusters/*/providers/Microsoft.Authorization/permissions", AksRead, &["Microsoft.Authorization/permissions/read"]),
        call(Method::POST, "providers/Microsoft.ContainerService/managedClusters/*/agentPools/*/deleteMachines", AksDelete, &["Microsoft.ContainerService/managedClusters/agentPools/deleteMachines/action"]),
        call(Method::DELETE, "providers/Microsoft.Network/networkSecurityGroups/*", Nsg, &["Microsoft.Network/networkSecurityGroups/delete"]),
        call(Method::DELETE, "providers/Microsoft.Compute/virtualMachines/*", Delete, &["Microsoft.Compute/virtualMachines/delete"]),
        call(Method::DELETE, "providers/Microsoft.Compute/disks/*", Delete, &["Microsoft.Compute/disks/delete"]),
        call(Method::DELETE, "providers/Microsoft.Network/networkInterfaces/*", Delete, &["Microsoft.Network/networkInterfaces/delete"]),
        call(Method::DELETE, "providers/Microsoft.Network/publicIPAddresses/*", Delete, &["Microsoft.Network/publicIPAddresses/delete"]),
        call(Method::POST, "providers/Microsoft.Compute/virtualMachineScaleSets/*/delete", Delete, &["Microsoft.Compute/virtualMachineScaleSets/delete/action"]),
        call(Method::POST, "providers/Microsoft.Compute/virtualMachines/*/deallocate", Deallocate, &["Microsoft.Compute/virtualMachines/deallocate/action"]),
        call(Method::POST, "providers/Microsoft.Compute/virtualMachineScaleSets/*/deallocate", Deallocate, &["Microsoft.Compute/virtualMachineScaleSets/deallocate/action"]),
    ]
};

/// The row that allows a request, if any.
pub fn allowed(method: &Method, path: &str) -> Option<&'static Call> {
    let segments: Vec<_> =
        path.strip_suffix('/').filter(|_| method == Method::GET).unwrap_or(path).split('/').collect();
    let rest = match segments[..] {
        ["", _, _, groups, _, ref rest @ ..] if groups.eq_ignore_ascii_case("resourceGroups") => rest,
        ["", _, _, ref rest @ ..] => rest,
        // Anyone may list the subscriptions in which they have a role.
        ["", "subscriptions"] => &[],
        _ => return None,
    };
    let fits = |(pattern, segment): (&str, &&str)| {
        if pattern == "*" { !segment.is_empty() } else { pattern.eq_ignore_ascii_case(segment) }
    };
    CALLS.iter().find(|call| {
        let patterns = call.path.split_terminator('/');
        call.method == *method && patterns.clone().count() == rest.len() && patterns.zip(rest).all(fits)
    })
}

/// The actions of one role, in order.
pub fn actions_of(role: Role) -> BTreeSet<&'static str> {
    CALLS.iter().filter(|call| call.role == role).flat_map(|call| call.actions).copied().collect()
}
