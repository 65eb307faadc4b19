//! What a write asked for, from the body that the Activity Log has of it.

use serde_json::Value;

use super::compute;
use crate::model::azure::{Priority, Requested, location_name};

/// From the `properties` of an entry. A body can have passwords, so only these facts leave it.
pub(super) fn requested(properties: &Value) -> Option<Requested> {
    let bodies = ["responseBody", "requestbody"].into_iter().filter_map(|name| properties[name].as_str());
    bodies.filter_map(|body| serde_json::from_str(body).ok()).find_map(|body| requested_by(&body))
}

fn requested_by(body: &Value) -> Option<Requested> {
    let text = |pointers: [&str; 2]| pointers.into_iter().find_map(|pointer| body.pointer(pointer)?.as_str());
    let names = |property: &str| body.pointer(&format!("/properties/{property}/id")).is_some_and(Value::is_string);
    let priority = text(["/properties/priority", "/properties/virtualMachineProfile/priority"]);
    let is_spot = priority.is_some_and(|priority| !priority.eq_ignore_ascii_case("Regular"));
    Some(Requested {
        size: Some(text(["/properties/hardwareProfile/vmSize", "/sku/name"])?.to_owned()),
        location: body["location"].as_str().map(location_name),
        zone: body["zones"][0].as_str().filter(|_| body["zones"][1].is_null()).map(str::to_owned),
        priority: Some(if is_spot { Priority::Spot } else { Priority::Regular }),
        pinned: ["availabilitySet", "proximityPlacementGroup"].into_iter().any(names),
        reserved: ["host", "hostGroup", "capacityReservation/capacityReservationGroup"].into_iter().any(names),
        tags: compute::tags(body.get("tags")),
    })
}
