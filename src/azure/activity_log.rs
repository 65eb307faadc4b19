//! A group's Activity Log: its failed operations, or all that was done to its machines.

use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{SecondsFormat, TimeDelta};
use serde_json::Value;

use super::{requested::requested, transport::Transport, wire::error_of};
use crate::{
    model::{
        azure::{Activity, Ending, LogEntry, Requested, ResourceId, ScopePath},
        signal::Fault,
        time::Time,
    },
    ports::{CloudError, CloudResult},
    rules::signals::classify::classify,
};

pub(super) const API: (&str, &str) = ("api-version", "2015-04-01");

const SELECT: &str = "correlationId,eventTimestamp,operationName,properties,resourceId,status";

#[derive(Default)]
pub struct ActivityLog {
    /// Every write logs two or three entries, so only failures are asked for. The Azure CLI does the same, but the
    /// API's reference does not promise it.
    pub(super) refuses_status_filter: AtomicBool,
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
    let query = [API, ("$filter", &filter), ("$select", SELECT)];
    let mut entries = Vec::new();
    if !transport.visit_if_it_exists(&path(group), &query, |entry, _| entries.extend(on_a_machine(&entry, to))).await? {
        return Err(CloudError::Refused { status: 404, code: "NotFound".into(), retry_at: None });
    }
    Ok(into_operations(entries))
}

struct Entry {
    resource: String,
    operation: String,
    correlation: String,
    at: Time,
    status: Status,
    reached_a_guest: bool,
    request: Option<Box<Requested>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Started,
    Accepted,
    Ended(Ending),
}

/// An entry with no time is taken to be of `latest`, which keeps more.
fn on_a_machine(entry: &Value, latest: Time) -> Option<Entry> {
    let text = |name: &str| entry[name]["value"].as_str().unwrap_or_default().to_lowercase();
    let (resource, operation) = (entry["resourceId"].as_str()?.to_lowercase(), text("operationName"));
    // These log what they think of a resource, and do nothing to it.
    let is_an_opinion =
        ["microsoft.authorization/policies/", "microsoft.advisor/"].iter().any(|it| operation.starts_with(it));
    let status = match text("status").as_str() {
        "started" => Status::Started,
        "succeeded" => Status::Ended(Ending::Succeeded),
        "failed" => Status::Ended(Ending::Failed),
        "canceled" | "cancelled" => Status::Ended(Ending::Cancelled),
        _ => Status::Accepted,
    };
    (resource.contains("/microsoft.compute/virtualmachine") && !is_an_opinion).then(|| Entry {
        resource,
        operation,
        correlation: entry["correlationId"].as_str().unwrap_or_default().to_lowercase(),
        at: time_of(entry).unwrap_or(latest),
        status,
        reached_a_guest: status == Status::Ended(Ending::Failed)
            && classify(&error_of(&entry["properties"])).fault == Fault::Guest,
        request: (status == Status::Accepted).then(|| requested(&entry["properties"])).flatten().map(Box::new),
    })
}

/// Terraform gives all its calls one correlation id, so whatever is started after an end is another operation.
fn into_operations(mut entries: Vec<Entry>) -> Vec<Activity> {
    // The entries of one operation then lie side by side and in their order.
    entries
        .sort_by_cached_key(|it| (it.resource.clone(), it.operation.clone(), it.correlation.clone(), it.at, it.status));
    let mut operations: Vec<Activity> = Vec::new();
    for Entry { resource, operation, correlation, at, status, reached_a_guest, request } in entries {
        let continues = operations.last().is_some_and(|last| {
            let is_open = last.end.is_none_or(|(_, ending)| status == Status::Ended(ending));
            is_open && last.resource == resource && last.operation == operation && last.correlation == correlation
        });
        if !continues {
            operations.push(Activity {
                resource,
                operation,
                correlation,
                began: at,
                accepted: false,
                end: None,
                reached_a_guest,
                request: None,
            });
        }
        let Some(last) = operations.last_mut() else { continue };
        last.reached_a_guest |= reached_a_guest;
        last.request = last.request.take().or(request);
        match status {
            Status::Started => {}
            Status::Accepted => last.accepted = true,
            Status::Ended(ending) => last.end = last.end.or(Some((at, ending))),
        }
    }
    operations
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
    let query = [API, ("$filter", filter), ("$select", SELECT)];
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
    let id = entry["resourceId"].as_str()?;
    let is_of_an_extension = id.to_lowercase().contains("/extensions/");
    Some(LogEntry {
        at: time_of(entry),
        resource: if is_of_an_extension { ResourceId::owning(id)? } else { id.parse().ok()? },
        correlation: entry["correlationId"].as_str()?.to_owned(),
        operation: entry["operationName"]["value"].as_str().unwrap_or_default().to_owned(),
        error: Some(error_of(&entry["properties"])).filter(|it| !it.code.is_empty() || !it.details.is_empty())?,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn entries_in_any_order_make_the_operations_of_one_correlation_id() {
        let entry = |(second, status): (u32, &str)| {
            let entry = json!({
                "resourceId": "/subscriptions/1/resourceGroups/a/providers/Microsoft.Compute/virtualMachines/VM",
                "operationName": { "value": "Microsoft.Compute/virtualMachines/write" },
                "eventTimestamp": format!("2026-01-01T00:00:{second:02}Z"),
                "status": { "value": status },
                "correlationId": "one",
            });
            on_a_machine(&entry, Time::MAX_UTC).unwrap()
        };
        let refused_twice_logged = [(1, "Failed"), (1, "Started"), (2, "Failed")];
        let accepted = [(30, "Succeeded"), (10, "Started"), (11, "Accepted"), (40, "Started")];
        let operations = into_operations(accepted.into_iter().chain(refused_twice_logged).map(entry).collect());
        let shown: Vec<_> = operations.iter().map(|it| (it.was_refused(), it.succeeded(), it.end.is_some())).collect();
        assert_eq!(shown, [(true, false, true), (false, true, true), (false, false, false)]);
    }
}
