//! The Activity Log: the entries that operations leave, which show late.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{
    reads::{next_link, quoted_after},
    world::{Conditions, Event, Reply, Request, Time, World, after, scatter},
};

const PAGE: usize = 200;

impl World {
    /// For an operation that took a few seconds.
    pub fn log_success(&mut self, event: &Event) {
        self.log_accepted(event, event.at - TimeDelta::seconds(4), None);
    }

    /// An operation that Azure refuses outright leaves no `Accepted`.
    pub fn log_refusal(&mut self, event: &Event, error: &Value) {
        self.log_entry(event, "Started", event.at, None);
        self.log_entry(event, "Failed", event.at, Some(error));
    }

    /// For an operation that Azure took on at `began`, and that ends with its event.
    pub fn log_accepted(&mut self, event: &Event, began: Time, error: Option<&Value>) {
        self.log_begin(event, began);
        self.log_entry(event, if error.is_some() { "Failed" } else { "Succeeded" }, event.at, error);
    }

    pub fn log_begin(&mut self, event: &Event, began: Time) {
        self.log_entry(event, "Started", began, None);
        self.log_entry(event, "Accepted", began, None);
    }

    /// Adds the resource's body to the entry of an operation's acceptance.
    pub(super) fn log_body(&mut self, event: &Event, body: &Value) {
        let is_it = |entry: &Value| entry["resourceId"] == *event.subject && entry["status"]["value"] == "Accepted";
        if let Some((_, entry)) = self.log.iter_mut().rfind(|(_, entry)| is_it(entry)) {
            entry["properties"]["responseBody"] = body.to_string().into();
        }
    }

    pub fn log_entry(&mut self, event: &Event, status: &str, at: Time, error: Option<&Value>) {
        let entry = json!({
            "correlationId": event.correlation,
            "eventTimestamp": at,
            "resourceId": event.subject,
            "resourceGroupName": event.subject.split('/').nth(4),
            "operationName": { "value": event.operation() },
            "status": { "value": status },
            "properties": { "statusMessage": error.map(|error| json!({ "error": error }).to_string()) },
        });
        let Conditions { log_lag_ms, log_jitter_ms, .. } = self.conditions;
        let jitter = scatter(self.log.len()) % log_jitter_ms.saturating_add(1);
        self.log.push((after(at, log_lag_ms.saturating_add_unsigned(jitter)), entry));
    }

    pub(super) fn activity_log(&self, request: &Request<'_>) -> Reply {
        let filter = request.query("$filter").unwrap_or_default();
        let bound = |marker| quoted_after(&filter, marker).and_then(|time| time.parse::<Time>().ok());
        let Some(since) = bound("eventTimestamp ge ") else { return Reply::error(400, "BadRequest") };
        let until = bound("eventTimestamp le ").unwrap_or(request.now);
        let (group, status) = (quoted_after(&filter, "resourceGroupName eq "), quoted_after(&filter, "status eq "));
        let provider = quoted_after(&filter, "resourceProvider eq ");
        if provider.is_some() && group.is_some() || request.now - since > TimeDelta::days(90) {
            return Reply::error(400, "BadRequest");
        }
        if status.is_some() && self.conditions.log_refuses_status {
            return Reply { body: Some(json!({ "Code": "BadRequest", "Message": "" })), ..Reply::error(400, "") };
        }
        let is_wanted = |(visible, entry): &(Time, Value)| {
            let in_group = |group: &String| {
                entry["resourceGroupName"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(group))
            };
            let at = || entry["eventTimestamp"].as_str().and_then(|time| time.parse().ok()).unwrap_or(*visible);
            (since..=request.now).contains(visible)
                && status.as_ref().is_none_or(|status| entry["status"]["value"] == **status)
                && provider.as_ref().is_none_or(|it| entry["resourceId"].as_str().is_some_and(|id| id.contains(it)))
                && group.as_ref().is_none_or(in_group)
                && (since..=until).contains(&at())
        };
        let skipped = request.query("$skiptoken").and_then(|it| it.parse().ok()).unwrap_or(0);
        let mut shown = self.log.iter().enumerate().skip(skipped).filter(|(_, logged)| is_wanted(logged));
        let page: Vec<_> = shown.by_ref().take(PAGE).map(|(_, (_, entry))| entry).collect();
        let next = shown.next().map(|(index, _)| next_link(request, &index.to_string()));
        Reply::ok(json!({ "value": page, "nextLink": next }))
    }
}
