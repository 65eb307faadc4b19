//! The Activity Log's entries on writes of VMs, scale sets and deployments, for `backtest`.

use chrono::SecondsFormat;
use serde_json::Value;

use super::{
    Arm,
    activity_log::{API, path},
    requested::requested,
    wire::error_of,
};
use crate::{
    model::{
        azure::{Kind, ResourceId, ScopePath, WriteEntry, WriteStatus},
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
