//! The Activity Log: the entries that operations leave, which show late.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{
    creator::Event,
    reads::{next_link, quoted_after},
    world::{Reply, Request, Time, World, after},
};

const PAGE: usize = 200;

impl World {
    pub fn log_success(&mut self, event: &Event) {
        self.log_operation(event, "Succeeded", &json!({}));
    }

    pub fn log_failure(&mut self, event: &Event, error: &Value) {
        self.log_operation(event, "Failed", &json!({ "statusMessage": json!({ "error": error }).to_string() }));
    }

    /// As in Azure, an operation leaves entries before the one that says how it ended.
    fn log_operation(&mut self, event: &Event, end: &str, properties: &Value) {
        for (status, earlier) in [("Started", 4), ("Accepted", 3), (end, 0)] {
            let entry = json!({
                "correlationId": event.correlation,
                "eventTimestamp": event.at - TimeDelta::seconds(earlier),
                "resourceId": event.subject,
                "resourceGroupName": event.subject.split('/').nth(4),
                "operationName": { "value": event.operation() },
                "status": { "value": status },
                "properties": if status == end { properties.clone() } else { json!({}) },
            });
            self.log.push((after(event.at, self.conditions.log_lag_ms), entry));
        }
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
