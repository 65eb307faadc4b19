//! A template's deployment and its operations.
//!
//! A deployment's body has the template's parameters and outputs, passwords included. Only ids, times and errors are
//! taken from it, and no error of ours quotes it.

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    transport::Transport,
    wire::{error_of, unreadable},
};
use crate::{
    model::{
        azure::{ResourceId, Run, RunState, RunWrite, ScopePath},
        time::{Time, Window},
    },
    ports::CloudResult,
};

const API: (&str, &str) = ("api-version", "2021-04-01");

pub async fn run(transport: &Transport, id: &ResourceId) -> CloudResult<Option<Run>> {
    let Some(reply) = transport.get(transport.url(id.as_str(), &[API])).await? else { return Ok(None) };
    let run = translate_run(&reply.json()?["properties"]);
    if run.correlation.is_empty() {
        return Err(unreadable("a deployment"));
    }
    Ok(Some(run))
}

pub async fn runs(transport: &Transport, group: &ScopePath) -> CloudResult<Vec<Run>> {
    let is_network = |id: &String| ResourceId::owning(id).is_some_and(|id| id.kind().is_network());
    let trimmed = |deployment: Value, _| {
        let mut run = translate_run(&deployment["properties"]);
        run.dependencies.retain(|id, needs| is_network(id) || needs.iter().any(is_network));
        Some(run)
    };
    transport.list(&format!("{group}/providers/Microsoft.Resources/deployments"), &[API], trimmed).await
}

pub async fn writes(transport: &Transport, id: &ResourceId) -> CloudResult<Vec<RunWrite>> {
    let path = format!("{}/deployments/{}/operations", id.group_path(), id.name());
    transport.list(&path, &[API], |operation, _| translate_write(&operation["properties"])).await
}

/// An odd body still gives a run, since a run that is left out could not object to a delete. With no state, it counts
/// as running.
fn translate_run(run: &Value) -> Run {
    let state = match run["provisioningState"].as_str().unwrap_or_default() {
        "Failed" => RunState::Failed,
        "Succeeded" | "Canceled" | "Deleting" | "Deleted" => RunState::Over,
        _ => RunState::Running,
    };
    let needs = |resource: &Value| {
        let ids = items(&resource["dependsOn"]).filter_map(|it| it["id"].as_str()).map(str::to_owned);
        Some((resource["id"].as_str()?.to_lowercase(), ids.collect()))
    };
    Run {
        correlation: run["correlationId"].as_str().filter(|id| id.len() <= 64).unwrap_or_default().to_lowercase(),
        state,
        window: window(run),
        dependencies: items(&run["dependencies"]).filter_map(needs).collect(),
        may_have_machines: items(&run["providers"]).next().is_none() || items(&run["providers"]).any(is_of_machines),
    }
}

/// Its `timestamp` is its end.
fn window(run: &Value) -> Option<Window> {
    let ended = time(&run["timestamp"])?;
    // `P1DT2H3M4.5S` without its two markers is `1d2h3m4.5s`. Azure gives no months.
    let took = run["duration"].as_str()?.strip_prefix('P')?.replace('T', "").to_lowercase();
    let began = ended.checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(&took).ok()?).ok()?)?;
    Some(Window { began, last_failure: ended })
}

fn is_of_machines(provider: &Value) -> bool {
    let namespace = provider["namespace"].as_str().unwrap_or_default().to_lowercase();
    matches!(namespace.as_str(), "microsoft.compute" | "microsoft.network" | "microsoft.resources")
}

/// A run also has operations that only read, evaluate or delete.
fn translate_write(operation: &Value) -> Option<RunWrite> {
    let is_write = operation["provisioningOperation"].as_str().is_none_or(|kind| kind == "Create");
    Some(RunWrite {
        resource: operation["targetResource"]["id"].as_str().filter(|_| is_write)?.to_owned(),
        ended: time(&operation["timestamp"]),
        error: (operation["provisioningState"] == "Failed").then(|| error_of(operation)),
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn time(value: &Value) -> Option<Time> {
    value.as_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_run_began_its_duration_before_its_timestamp() {
        for (duration, ms) in [("PT0S", 0), ("PT1M3.2500001S", 63_250), ("P1DT2H", 93_600_000)] {
            let run = window(&json!({"timestamp": "2026-01-15T10:00:00Z", "duration": duration})).unwrap();
            assert_eq!((run.last_failure - run.began).num_milliseconds(), ms, "{duration}");
        }
    }

    #[test]
    fn a_deployment_with_an_odd_body_still_names_what_it_depends_on_and_counts_as_running() {
        let run = translate_run(&json!({"dependencies": [{"id": "/A", "dependsOn": [{"id": "/b"}]}]}));
        assert_eq!(run.state, RunState::Running);
        assert_eq!(run.dependencies["/a"], ["/b"]);
    }
}
