//! Whether something failed for each hold.

use super::truth::Truth;
use crate::{
    Backoff, Class, Evidence,
    sandbox::{Body, World},
};

/// A creator's report is believed, and a full quota is a fact whatever failed.
pub fn is_unfounded(backoff: &Backoff, truth: &Truth, world: &World) -> bool {
    if matches!(backoff.evidence, Evidence::Report | Evidence::Usages | Evidence::Inventory) {
        return false;
    }
    let held = &backoff.applies_to;
    if backoff.class == Class::Capacity && held.size.is_some() {
        // Where a member cannot be read, what its set will ask for next stands in.
        let size_of_its_set = world.get(&backoff.pool).and_then(|set| match &set.body {
            Body::ScaleSet { flexible: true, size, .. } => Some(size),
            _ => None,
        });
        let is_alike = |(id, size, zone): &(String, String, Option<String>)| {
            id.starts_with(&backoff.resource)
                && (held.size.as_ref() == Some(size) || held.size.as_ref() == size_of_its_set)
                && (held.zone.is_none() || held.zone == *zone)
        };
        return !truth.failed.iter().any(is_alike);
    }
    let was_refused =
        world.log.iter().any(|(_, it)| it["resourceId"] == *backoff.resource && it["status"]["value"] == "Failed");
    !was_refused && !truth.failed.iter().any(|(id, ..)| *id == backoff.resource)
}
