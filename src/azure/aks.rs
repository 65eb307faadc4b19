//! AKS's own view of a node pool, and its own way to remove nodes.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    groups,
    transport::Transport,
    wire::{Reply, Request},
};
use crate::{
    model::azure::{ClusterId, NodePool, NodePoolId, ScopePath},
    ports::{CloudError, CloudResult},
};

const API: (&str, &str) = ("api-version", "2024-07-01");

/// The cluster that the group says it is managed by.
pub async fn cluster(transport: &Transport, group: &ScopePath) -> CloudResult<Option<ClusterId>> {
    let managed_by = groups::read(transport, group).await?.and_then(|group| group.managed_by);
    Ok(managed_by.and_then(|managed_by| ClusterId::managing(group, &managed_by)))
}

pub async fn node_pool(transport: &Transport, group: &ScopePath, name: &str) -> CloudResult<Option<NodePool>> {
    let Some(id) = cluster(transport, group).await?.and_then(|cluster| cluster.pool(name)) else { return Ok(None) };
    let (path, machines) = (id.to_string(), format!("{id}/machines"));
    let named = |machine: Value, _| {
        Some((machine["properties"]["resourceId"].as_str()?.parse().ok()?, machine["name"].as_str()?.to_owned()))
    };
    let both = async {
        tokio::try_join!(transport.get(transport.url(&path, &[API])), transport.list(&machines, &[API], named))
    };
    let (answers, read) = transport.timed(both).await;
    let (Some(pool), names) = answers? else { return Ok(None) };
    let minimum = pool.json()?["properties"]["minCount"].as_u64().unwrap_or(0);
    Ok(Some(NodePool { id, minimum, names: names.into_iter().collect(), read }))
}

pub async fn delete_machines(transport: &Transport, pool: &NodePoolId, names: &[String]) -> CloudResult<Option<Reply>> {
    let url = transport.url(&format!("{pool}/deleteMachines"), &[API]);
    let body = json!({ "machineNames": names }).to_string().into_bytes();
    // This 404 is about the pool, and does not say that the instances are gone.
    let no_pool = || CloudError::Refused { status: 404, code: "NotFound".into(), retry_at: None };
    transport.send(Request { method: Method::POST, url, body }).await?.ok_or_else(no_pool).map(Some)
}
