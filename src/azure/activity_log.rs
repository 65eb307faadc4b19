//! A group's Activity Log: its failed operations, or all that was done to its machines.

use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{SecondsFormat, TimeDelta};
use serde_json::Value;

use super::{transport::Transport, wire::error_of};
use crate::{
    model::{
        Time,
        id::ScopePath,
        observed::{Activity, LogEntry},
    },
    ports::{CloudError, CloudResult},
};

pub(super) const API: (&str, &str) = ("api-version", "2015-04-01");

#[derive(Default)]
pub struct ActivityLog {
    /// Every write logs two or three entries, so only failures are asked for. The Azure CLI does the same, but the
    /// API's reference does not promise it.
    refuses_status_filter: AtomicBool,
}

impl ActivityLog {
    pub async fn failures(&self, transport: &Transport, group: &ScopePath, since: Time) -> CloudResult<Vec<LogEntry>> {
        let filter = between(group, since, transport.clock.now() + TimeDelta::minutes(1));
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

/// Complete, or an error.
pub async fn activity(transport: &Transport, group: &ScopePath, from: Time, to: Time) -> CloudResult<Vec<Activity>> {
    let filter = between(group, from, to);
    let query = [API, ("$filter", &filter), ("$select", "category,eventTimestamp,operationName,resourceId,status")];
    transport.list(&path(group), &query, |entry, _| on_a_machine(&entry)).await
}

fn on_a_machine(entry: &Value) -> Option<Activity> {
    let text = |name: &str| entry[name]["value"].as_str().unwrap_or_default().to_lowercase();
    let resource = entry["resourceId"].as_str()?.to_lowercase();
    // Azure Policy and Advisor log what they think of a resource, and do nothing to it.
    let is_an_opinion = matches!(text("category").as_str(), "policy" | "recommendation");
    (resource.contains("/microsoft.compute/virtualmachine") && !is_an_opinion).then(|| Activity {
        resource,
        operation: text("operationName"),
        at: time_of(entry),
        succeeded: text("status") == "succeeded",
        failed: text("status") == "failed",
    })
}

fn time_of(entry: &Value) -> Option<Time> {
    entry["eventTimestamp"].as_str()?.parse().ok()
}

pub(super) fn path(group: &ScopePath) -> String {
    format!("/subscriptions/{}/providers/Microsoft.Insights/eventtypes/management/values", group.subscription())
}

fn between(group: &ScopePath, from: Time, to: Time) -> String {
    let [from, to] = [from, to].map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true));
    let name = group.group().unwrap_or_default();
    format!("eventTimestamp ge '{from}' and eventTimestamp le '{to}' and resourceGroupName eq '{name}'")
}

/// The entries of the pages that could be read. A case whose entry is missing asks again later.
async fn query(transport: &Transport, group: &ScopePath, filter: &str) -> CloudResult<Vec<LogEntry>> {
    let select = "correlationId,eventTimestamp,operationName,properties,resourceId,status";
    let query = [API, ("$filter", filter), ("$select", select)];
    let mut entries = Vec::new();
    match transport.visit_list(&path(group), &query, |entry, _| entries.extend(failed_operation(&entry))).await {
        Err(error) if entries.is_empty() => return Err(error),
        Err(error) => tracing::warn!(%error, "only a part of the Activity Log could be read"),
        Ok(()) => {}
    }
    Ok(entries)
}

fn failed_operation(entry: &Value) -> Option<LogEntry> {
    entry["status"]["value"].as_str().filter(|status| status.eq_ignore_ascii_case("Failed"))?;
    Some(LogEntry {
        at: time_of(entry),
        resource: entry["resourceId"].as_str()?.parse().ok()?,
        correlation: entry["correlationId"].as_str()?.to_owned(),
        operation: entry["operationName"]["value"].as_str().unwrap_or_default().to_owned(),
        error: Some(error_of(&entry["properties"])).filter(|it| !it.code.is_empty() || !it.details.is_empty())?,
    })
}
