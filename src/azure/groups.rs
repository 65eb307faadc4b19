//! A resource group's own tags, and what manages it.

use super::{compute::tags, transport::Transport};
use crate::{
    model::azure::{Group, ScopePath},
    ports::CloudResult,
};

pub async fn read(transport: &Transport, group: &ScopePath) -> CloudResult<Option<Group>> {
    let url = transport.url(&group.to_string(), &[("api-version", "2021-04-01")]);
    let Some(reply) = transport.get(url).await? else { return Ok(None) };
    let body = reply.json()?;
    Ok(Some(Group { tags: tags(body.get("tags")), managed_by: body["managedBy"].as_str().map(str::to_owned) }))
}
