//! Whether something failed for each hold.

use super::truth::Truth;
use crate::{Backoff, Class, Evidence, sandbox::World};

/// A creator's report is believed, and a full quota is a fact whatever failed.
pub fn is_unfounded(backoff: &Backoff, truth: &Truth, world: &World) -> bool {
    if matches!(backoff.evidence, Evidence::Report | Evidence::Usages | Evidence::Inventory) {
        return false;
    }
    let held = &backoff.applies_to;
    if backoff.class == Class::Capacity && held.size.is_some() {
        let is_alike = |(id, size, zone): &(String, String, Option<String>)| {
            id.starts_with(&backoff.resource)
                && held.size.as_ref() == Some(size)
                && (held.zone.is_none() || held.zone == *zone)
        };
        return !truth.failed.iter().any(is_alike);
    }
    let was_refused =
        world.log.iter().any(|(_, it)| it["resourceId"] == *backoff.resource && it["status"]["value"] == "Failed");
    !was_refused && !truth.failed.iter().any(|(id, ..)| *id == backoff.resource)
}
