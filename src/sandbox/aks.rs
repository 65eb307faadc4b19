//! AKS: a cluster's node pools, its own names for their instances, and its slow way of deleting them.

use serde_json::{Value, json};

use super::world::{Body, Cluster, Reply, Request, Resource, World, resource_id};

pub const POOL_TAG: &str = "aks-managed-poolName";

impl World {
    /// Has a cluster of the same name manage a group, unless one does.
    pub fn manage(&mut self, group: &str) -> &mut Cluster {
        let name = group.rsplit('/').next().unwrap_or_default();
        let id = resource_id("clusters", "Microsoft.ContainerService/managedClusters", name);
        self.clusters.entry(group.to_lowercase()).or_insert(Cluster { id, min_count: None })
    }

    /// Answers a GET of a node pool or of its machines.
    pub(super) fn read_node_pool(&self, path: &str) -> Reply {
        let listed = path.strip_suffix("/machines");
        let Some((cluster, set)) = self.node_pool(listed.unwrap_or(path)) else { return Reply::error(404, "NotFound") };
        let machine = |it: &Resource| json!({ "name": node_name(set, it), "properties": { "resourceId": it.id } });
        match listed {
            Some(_) => Reply::ok(json!({ "value": self.members(&set.id).map(machine).collect::<Vec<_>>() })),
            None => Reply::ok(json!({ "properties": { "minCount": cluster.min_count } })),
        }
    }

    pub(super) fn delete_machines(&mut self, pool: &str, request: &Request<'_>) -> Reply {
        let Some((_, set)) = self.node_pool(pool) else { return Reply::error(404, "NotFound") };
        let mut under_way = self.operations.values().filter(|operation| operation.through_aks && !operation.done);
        if under_way.any(|operation| operation.subjects.iter().any(|(id, _)| id.starts_with(&set.id))) {
            return Reply::error(409, "OperationNotAllowed");
        }
        match self.nodes_named(pool, request.body) {
            Some(ids) => self.start(&ids, false, request),
            None => Reply::error(400, "InvalidParameter"),
        }
    }

    /// The ids of the instances that a `deleteMachines` names. One unknown name refuses them all.
    pub fn nodes_named(&self, pool: &str, body: &[u8]) -> Option<Vec<String>> {
        let ((_, set), body) = (self.node_pool(pool)?, serde_json::from_slice::<Value>(body).ok()?);
        let names = body["machineNames"].as_array().filter(|names| !names.is_empty())?;
        let id_of = |name: &Value| Some(self.members(&set.id).find(|it| *name == node_name(set, it))?.id.clone());
        names.iter().map(id_of).collect()
    }

    /// The cluster and the scale set of the pool at this path, which is in lower case.
    fn node_pool(&self, path: &str) -> Option<(&Cluster, &Resource)> {
        let (id, name) = path.split_once("/agentpools/")?;
        let (group, cluster) = self.clusters.iter().find(|(_, cluster)| cluster.id.eq_ignore_ascii_case(id))?;
        let in_group = self.resources.iter().filter(|(id, _)| id.starts_with(&format!("{group}/")));
        let mut sets = in_group.map(|(_, it)| it).filter(|it| matches!(it.body, Body::ScaleSet { .. }));
        let set = sets.find(|it| it.tags.get(POOL_TAG).is_some_and(|pool| pool == name))?;
        Some((cluster, set))
    }
}

/// The set's name, and the instance's number as six digits in base 36.
fn node_name(set: &Resource, instance: &Resource) -> String {
    let number: u32 = instance.name().parse().unwrap_or_default();
    let digits = (0..6).rev().filter_map(|place| char::from_digit(number / 36_u32.pow(place) % 36, 36));
    set.name().chars().chain(digits).collect()
}
