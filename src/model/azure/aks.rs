//! An AKS node pool, as AKS itself shows it.

use std::{collections::BTreeMap, fmt};

use super::{
    id::{ResourceId, ScopePath, is_name},
    observed::ReadTime,
};

/// The tag with which AKS names a scale set's node pool.
pub const POOL_TAG: &str = "aks-managed-poolName";

/// A cluster's id. No segment of it can change the meaning of a URL.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterId {
    group: ScopePath,
    name: String,
}

impl ClusterId {
    /// From a node group's `managedBy`, which anyone who can write that group can set.
    pub fn managing(node_group: &ScopePath, managed_by: &str) -> Option<Self> {
        const TYPE: &str = "/providers/microsoft.containerservice/managedclusters/";
        let start = managed_by.to_ascii_lowercase().find(TYPE)?;
        let (group, name): (ScopePath, _) = (managed_by[..start].parse().ok()?, &managed_by[start + TYPE.len()..]);
        let is_sound = group.group().is_some() && group.subscription() == node_group.subscription() && is_name(name);
        is_sound.then(|| Self { group, name: name.to_owned() })
    }

    pub fn pool(&self, name: &str) -> Option<NodePoolId> {
        is_name(name).then(|| NodePoolId { cluster: self.clone(), name: name.to_owned() })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodePoolId {
    cluster: ClusterId,
    name: String,
}

#[derive(Clone, Debug)]
pub struct NodePool {
    pub id: NodePoolId,
    /// Its `minCount`, or 0 if it has none.
    pub minimum: u64,
    /// AKS's name for each instance, by the `resourceId` that AKS gives.
    pub names: BTreeMap<ResourceId, String>,
    pub read: ReadTime,
}

/// An instance as AKS addresses it.
#[derive(Clone, Debug)]
pub struct Node {
    pub pool: NodePoolId,
    pub name: String,
}

impl NodePool {
    pub fn node(&self, instance: &ResourceId) -> Option<Node> {
        Some(Node { pool: self.id.clone(), name: self.names.get(instance)?.clone() })
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/providers/Microsoft.ContainerService/managedClusters/{}", self.group, self.name)
    }
}

impl fmt::Display for NodePoolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/agentPools/{}", self.cluster, self.name)
    }
}
