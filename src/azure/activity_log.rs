//! The failed operations in a group's Activity Log.

use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{SecondsFormat, TimeDelta};
use serde_json::Value;

use super::transport::Transport;
use crate::{
    model::{Time, cause::AzureError, id::ScopePath, observed::LogEntry},
    ports::{CloudError, CloudResult},
};

#[derive(Default)]
pub struct ActivityLog {
    /// Every write logs two or three entries, so only failures are asked for. The Azure CLI does the same, but the
    /// API's reference does not promise it.
    refuses_status_filter: AtomicBool,
}

impl ActivityLog {
    pub async fn failures(&self, transport: &Transport, group: &ScopePath, since: Time) -> CloudResult<Vec<LogEntry>> {
        let until = transport.clock.now() + TimeDelta::minutes(1);
        let [from, to] = [since, until].map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true));
        let name = group.group().unwrap_or_default();
        let filter =
            format!("eventTimestamp ge '{from}' and eventTimestamp le '{to}' and resourceGroupName eq '{name}'");
        if !self.refuses_status_filter.load(Ordering::Relaxed) {
            match query(transport, group, &format!("{filter} and status eq 'Failed'")).await {
                Err(CloudError::Refused { status: 400, .. }) => {}
                other => return other,
            }
        }
        let entries = query(transport, group, &filter).await?;
        self.refuses_status_filter.store(true, Ordering::Relaxed);
        Ok(entries)
    }
}

/// The entries of the pages that could be read. A case whose entry is missing asks again later.
async fn query(transport: &Transport, group: &ScopePath, filter: &str) -> CloudResult<Vec<LogEntry>> {
    let path =
        format!("/subscriptions/{}/providers/Microsoft.Insights/eventtypes/management/values", group.subscription());
    let select = "correlationId,operationName,properties,resourceId,status";
    let query = [("api-version", "2015-04-01"), ("$filter", filter), ("$select", select)];
    let mut entries = Vec::new();
    match transport.visit_list(&path, &query, |entry, _| entries.extend(failed_operation(&entry))).await {
        Err(error) if entries.is_empty() => return Err(error),
        Err(error) => tracing::warn!(%error, "only a part of the Activity Log could be read"),
        Ok(()) => {}
    }
    Ok(entries)
}

fn failed_operation(entry: &Value) -> Option<LogEntry> {
    entry["status"]["value"].as_str().filter(|status| status.eq_ignore_ascii_case("Failed"))?;
    Some(LogEntry {
        resource: entry["resourceId"].as_str()?.parse().ok()?,
        correlation: entry["correlationId"].as_str()?.to_owned(),
        operation: entry["operationName"]["value"].as_str().unwrap_or_default().to_owned(),
        error: Some(AzureError::from_json(&entry["properties"]["statusMessage"]))
            .filter(|it| !it.code.is_empty() || !it.details.is_empty())?,
    })
}
