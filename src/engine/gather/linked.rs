//! Reads the parts that a machine or a NIC points at.

use futures::future::try_join_all;

use super::reader::{ReadFor, Reader};
use crate::{
    model::{
        azure::{Attachment, CloudResult, Machine, Part, ResourceId},
        case::Work,
        time::Time,
    },
    rules::part::{cascade::LinkedPart, origin},
};

/// Reads a machine's parts, and then what they point at in turn.
pub async fn of_machine(reader: &Reader<'_>, work: &Work, machine: &Machine) -> CloudResult<Vec<LinkedPart>> {
    read(reader, work, &machine.id, &machine.attachments, Some(machine)).await
}

pub async fn of_nic(reader: &Reader<'_>, work: &Work, nic: &Part) -> CloudResult<Vec<LinkedPart>> {
    read(reader, work, &nic.id, &nic.attachments, None).await
}

async fn read(
    reader: &Reader<'_>,
    work: &Work,
    parent: &ResourceId,
    attachments: &[Attachment],
    machine: Option<&Machine>,
) -> CloudResult<Vec<LinkedPart>> {
    let via = Some(parent).filter(|_| machine.is_none());
    let mut linked = read_level(reader, work, attachments, via).await?;
    let nics = linked.iter().filter_map(|linked| linked.part.as_ref());
    let reads: Vec<_> = nics.map(|nic| read_level(reader, work, &nic.attachments, Some(&nic.id))).collect();
    let children = try_join_all(reads).await?;
    linked.extend(children.into_iter().flatten());
    for linked in linked.iter_mut().filter(|linked| linked.part.is_some() && linked.age.created.is_none()) {
        if linked.is_judged_with_its_parent() || reader.forecasts(parent) {
            linked.age.created = age(reader, &linked.id, linked.has_had_its_name_since(machine)).await?;
        }
    }
    Ok(linked)
}

async fn read_level(
    reader: &Reader<'_>,
    work: &Work,
    attachments: &[Attachment],
    via: Option<&ResourceId>,
) -> CloudResult<Vec<LinkedPart>> {
    let mut reads = Vec::new();
    for attachment in attachments {
        let Some(id) = attachment.id.as_ref().filter(|id| !work.is_unwanted_nsg(id, reader.policy)) else { continue };
        reads.push(async move { Ok(LinkedPart::new(id, attachment, reader.part(id).await?, via, work, reader.now())) });
    }
    try_join_all(reads).await
}

/// The creation time of a network part that is known to have had its name since `seen`.
pub async fn age(reader: &Reader<'_>, id: &ResourceId, seen: Time) -> CloudResult<Option<Time>> {
    if !id.kind().is_network() {
        return Ok(None);
    }
    let group = id.group_path();
    let ages = reader.shared(&group, |shared, wait| shared.ages(&group, wait)).await?;
    let is_of_this_part = reader.read_for == ReadFor::Person || origin::list_can_date(ages.at, seen, reader.policy);
    Ok(ages.value.get(id).copied().filter(|_| is_of_this_part))
}
