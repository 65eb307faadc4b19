//! Finding out what became of a target, and of our request for it.

use crate::{
    engine::gather::Reader,
    model::{
        azure::{CloudResult, Machine, OperationStatus, Polled, ResourceId, ScaleSet},
        case::{Flight, Target, Work},
    },
    rules::{machine::departure, signals::freeze::Setback},
};

/// `machine` is what has the target's name now. Returns how our delete ended, if it has left the machine there.
pub async fn track(
    reader: &Reader<'_>,
    work: &mut Work,
    target: &Target,
    machine: Option<&Machine>,
    set: Option<&ScaleSet>,
) -> Option<Setback> {
    let timing = &reader.policy.timing;
    let Some(machine) = machine.filter(|machine| target.could_be(machine)) else {
        let polled = match departure::delete_to_confirm(target, work) {
            Some(flight) => Some(poll(reader, work, &target.id, &flight).await),
            None => None,
        };
        work.release(target, polled.as_ref(), set, timing, reader.now());
        return None;
    };
    let status = match target.deletion.flight() {
        Some(flight) => status_of(reader, work, &target.id, &flight).await,
        None => OperationStatus::Unknown,
    };
    work.track_target(machine, &status, reader.policy, reader.now())
}

/// A poll that fails is no news: the resource's own state then has to tell.
pub async fn status_of(reader: &Reader<'_>, work: &mut Work, id: &ResourceId, flight: &Flight) -> OperationStatus {
    poll(reader, work, id, flight).await.map_or(OperationStatus::Unknown, |polled| polled.status)
}

async fn poll(reader: &Reader<'_>, work: &mut Work, id: &ResourceId, flight: &Flight) -> CloudResult<Polled> {
    let Some(operation) = flight.operation.as_ref().and_then(|key| work.operations.get_mut(key)) else {
        return Ok(Polled { ended: None, status: OperationStatus::Unknown, retry_at: None });
    };
    let polled = reader.poll(id.subscription(), operation).await?;
    operation.not_before = polled.retry_at;
    Ok(polled)
}
