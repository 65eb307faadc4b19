//! The Activity Log's entries on writes of VMs, scale sets and deployments, for `backtest`.

use chrono::SecondsFormat;
use serde_json::Value;

use super::{
    Arm,
    activity_log::{API, path},
    compute,
    wire::error_of,
};
use crate::{
    model::{
        azure::{Kind, Priority, Requested, ResourceId, ScopePath, WriteEntry, WriteStatus, location_name},
        time::Time,
    },
    ports::CloudResult,
};

const FIELDS: &str = "correlationId,eventTimestamp,operationName,properties,resourceId,status,subStatus";

impl Arm {
    /// After an error, `visit` has seen only some.
    pub async fn visit_writes(
        &self,
        scope: &ScopePath,
        from: Time,
        to: Time,
        mut visit: impl FnMut(WriteEntry),
    ) -> CloudResult<()> {
        let [from, to] = [from, to].map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true));
        // A filter can have only one term beside the times.
        let terms = match scope.group() {
            Some(group) => vec![format!("resourceGroupName eq '{group}'")],
            None => ["Compute", "Resources"].map(|name| format!("resourceProvider eq 'Microsoft.{name}'")).into(),
        };
        for term in terms {
            let filter = format!("eventTimestamp ge '{from}' and eventTimestamp le '{to}' and {term}");
            let query = [API, ("$filter", &filter), ("$select", FIELDS)];
            self.transport
                .visit_list(&path(scope), &query, |entry, _| write_of(&entry).into_iter().for_each(&mut visit))
                .await?;
        }
        Ok(())
    }
}

fn write_of(entry: &Value) -> Option<WriteEntry> {
    let word = |name: &str| entry[name]["value"].as_str().unwrap_or_default().to_lowercase();
    let resource: ResourceId = entry["resourceId"].as_str()?.parse().ok()?;
    let verb = word("operationName").strip_prefix(&resource.kind().resource_type().to_lowercase())?.to_owned();
    let is_wanted = matches!(resource.kind(), Kind::Vm | Kind::ScaleSet | Kind::Deployment)
        && matches!(verb.as_str(), "/write" | "/scaleout/action" | "/validate/action");
    let properties = Some(&entry["properties"]).filter(|_| is_wanted)?;
    Some(WriteEntry {
        request: requested(properties),
        creates: word("subStatus") == "created" || properties["statusCode"] == "Created",
        status: match word("status").as_str() {
            "failed" => WriteStatus::Failed(error_of(properties)),
            "succeeded" => WriteStatus::Succeeded,
            _ => WriteStatus::UnderWay,
        },
        at: entry["eventTimestamp"].as_str()?.parse().ok()?,
        correlation: entry["correlationId"].as_str().unwrap_or_default().to_owned(),
        resource,
    })
}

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
