//! Every form in which events arrive, read into hints. Of an event, only its type, subject, time, operation and
//! correlation id are looked at, so its claims go nowhere.

use axum::http::HeaderMap;
use chrono::Datelike;
use cloudevents::AttributesReader;
use serde_json::{Value, json};

use crate::model::{
    azure::{IdError, Kind, ResourceId},
    case::{Hint, News},
    text::{decode_text, excerpt},
    time::Time,
};

const VALIDATION: &str = "microsoft.eventgrid.subscriptionvalidationevent";

/// Why an event gives no hint.
#[derive(Debug, PartialEq)]
pub enum Skip {
    /// It is sound, and none of our business.
    Ignored(String),
    Rejected(String),
}

/// The events in a file or a body: one, an array, several of either in a row, or a `{"value": […]}` page.
pub fn split(bytes: &[u8], most: usize) -> Result<Vec<Value>, SplitError> {
    let (text, mut events) = (decode_text(bytes), Vec::new());
    for document in serde_json::Deserializer::from_str(&text).into_iter::<Value>() {
        let mut document = document.map_err(SplitError::NotJson)?;
        match document.get_mut("value").filter(|page| page.is_array()).map(Value::take).unwrap_or(document) {
            Value::Array(batch) if events.is_empty() => events = batch,
            Value::Array(batch) => events.extend(batch),
            event => events.push(event),
        }
        if events.len() > most {
            return Err(SplitError::TooMany(most));
        }
    }
    Ok(events)
}

#[derive(Debug, thiserror::Error)]
pub enum SplitError {
    #[error("it is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("it has more than {0} events")]
    TooMany(usize),
}

/// A CloudEvent in binary mode, whose attributes are headers, in its structured form.
pub fn structured(headers: &HeaderMap, data: Value) -> Value {
    let mut event = json!({ "data": data });
    for name in ["specversion", "id", "source", "type", "subject", "time"] {
        let value = headers.get(format!("ce-{name}")).map(|value| percent_encoding::percent_decode(value.as_bytes()));
        if let Some(value) = value {
            event[name] = value.decode_utf8_lossy().into();
        }
    }
    event
}

/// The code to echo, if this is Event Grid's handshake.
pub fn validation_code(event: &Value) -> Option<&str> {
    event["eventType"]
        .as_str()
        .filter(|kind| kind.eq_ignore_ascii_case(VALIDATION))
        .and(event["data"]["validationCode"].as_str())
}

/// An event with no time is taken to be of `now`.
pub fn read(event: &Value, now: Time) -> Result<Hint, Skip> {
    let alert = &event["data"]["alertContext"];
    let classic_alert = &event["data"]["context"]["activityLog"];
    if event.get("specversion").is_some() {
        cloud_event(event, now)
    } else if let Some(kind) = event["eventType"].as_str() {
        typed(kind, event["subject"].as_str(), time(&event["eventTime"], now)?, &event["data"])
    } else if alert.is_object() {
        let named = [&alert["properties"]["entity"], &event["data"]["essentials"]["alertTargetIDs"][0]];
        logged(alert, named.into_iter().find_map(Value::as_str), now)
    } else if let Some(entry) = [classic_alert, event].into_iter().find(|entry| entry.get("eventTimestamp").is_some()) {
        logged(entry, entry["resourceId"].as_str(), now)
    } else {
        Err(Skip::Rejected(
            "it is not an event: it has no eventType, specversion, alertContext or eventTimestamp".into(),
        ))
    }
}

fn cloud_event(event: &Value, now: Time) -> Result<Hint, Skip> {
    // Attributes alone: the SDK rejects Azure's `"dataschema": "#"`, and its errors could quote the data.
    let attributes =
        ["specversion", "id", "source", "type", "subject"].map(|name| Some((name, event.get(name)?.clone())));
    let parsed = serde_json::from_value::<cloudevents::Event>(attributes.into_iter().flatten().collect());
    let parsed =
        parsed.map_err(|why| Skip::Rejected(format!("it is not a valid CloudEvent: {}", excerpt(&why.to_string()))))?;
    typed(parsed.ty(), parsed.subject(), time(&event["time"], now)?, &event["data"])
}

/// Goes by the event's type, never its `status`: Azure's own examples of failures say `Succeeded`.
fn typed(kind: &str, subject: Option<&str>, at: Time, data: &Value) -> Result<Hint, Skip> {
    let ignored = |why: &str| Err(Skip::Ignored(why.into()));
    let (mut subject, info) =
        (subject.filter(|it| !it.is_empty()).or(data["resourceUri"].as_str()), &data["resourceInfo"]);
    let news = match kind.to_lowercase().as_str() {
        "microsoft.resources.resourcewritefailure" => News::WriteFailed,
        "microsoft.resources.resourcewritecancel" => News::WriteCancelled,
        "microsoft.resources.resourcewritesuccess" => News::Written,
        "microsoft.resources.resourcedeletesuccess" => News::Deleted,
        "microsoft.resources.resourceactionfailure" => failed_action(&data["operationName"])?,
        "microsoft.resourcenotifications.healthresources.resourceannotated" => {
            subject = info["properties"]["targetResourceId"].as_str().or(subject);
            match says(&info["properties"]["annotationName"], "VirtualMachineProvisioningTimedOut") {
                true => News::SeenFailed,
                false => return ignored("the annotation is not VirtualMachineProvisioningTimedOut"),
            }
        }
        "microsoft.resourcenotifications.resources.createdorupdated" => {
            subject = info["id"].as_str().or(subject);
            match says(&info["properties"]["provisioningState"], "Failed") {
                true => News::SeenFailed,
                false => return ignored("the resource is not in a failed state"),
            }
        }
        VALIDATION => return ignored("it is a handshake, which is answered only when sent alone"),
        _ => return Err(Skip::Ignored(format!("{} is not a type of event that vm-janitor acts on", excerpt(kind)))),
    };
    hint(subject, news, at, data)
}

/// An Activity Log entry, whose fields are plain in alerts and `{"value": …}` in the log itself.
fn logged(entry: &Value, subject: Option<&str>, now: Time) -> Result<Hint, Skip> {
    let field = |name: &str| entry[name].get("value").unwrap_or(&entry[name]);
    let verb =
        field("operationName").as_str().unwrap_or_default().rsplit('/').next().unwrap_or_default().to_lowercase();
    let is_cancelled = says(field("status"), "Canceled") || says(field("status"), "Cancelled");
    let news = match (verb.as_str(), says(field("status"), "Failed"), says(field("status"), "Succeeded")) {
        ("write", true, _) => News::WriteFailed,
        ("write", ..) if is_cancelled => News::WriteCancelled,
        ("action", true, _) => failed_action(field("operationName"))?,
        ("write", _, true) => News::Written,
        ("delete", _, true) => News::Deleted,
        _ => {
            let status = excerpt(field("status").as_str().unwrap_or("none"));
            return Err(Skip::Ignored(format!(
                "the entry is not of a failed write or action, or of a finished write or delete; its status is {status}"
            )));
        }
    };
    hint(subject, news, time(&entry["eventTimestamp"], now)?, entry)
}

fn hint(subject: Option<&str>, news: News, at: Time, data: &Value) -> Result<Hint, Skip> {
    let subject = subject.ok_or(Skip::Rejected("it names no resource".into()))?;
    let folded = subject.to_ascii_lowercase();
    if folded.contains("/microsoft.resources/deployments/") && !folded.contains("/resourcegroups/") {
        return Err(Skip::Ignored(
            "a deployment outside any group is not followed; only those that it runs in groups are".into(),
        ));
    }
    let of_extension = extended(subject).filter(|_| news == News::WriteFailed);
    let (subject, news) = of_extension.map_or((subject, news), |machine| (machine, News::ExtensionFailed));
    let resource: ResourceId = subject.parse().map_err(|error| match error {
        IdError::Malformed(_) => Skip::Rejected(error.to_string()),
        IdError::Irrelevant(_) => Skip::Ignored(error.to_string()),
    })?;
    let wanted = match resource.kind() {
        Kind::Deployment => matches!(news, News::WriteFailed | News::ValidationFailed),
        _ if news == News::ValidationFailed => false,
        Kind::Vm | Kind::ScaleSet => true,
        Kind::Instance => !matches!(news, News::Written | News::Deleted),
        Kind::NIC | Kind::PUBLIC_IP => news == News::WriteFailed,
        Kind::Part(_) => false,
    };
    if !wanted {
        return Err(Skip::Ignored(format!("no rule needs this event about {}", resource.label())));
    }
    let correlation = data["correlationId"].as_str().filter(|id| (1..=64).contains(&id.len())).map(str::to_lowercase);
    Ok(Hint { resource, news, at, correlation })
}

fn time(value: &Value, now: Time) -> Result<Time, Skip> {
    let parsed = value
        .as_str()
        .and_then(|text| text.trim().parse::<Time>().ok())
        .filter(|time| (1..=9999).contains(&time.year()));
    let refusal =
        || Skip::Rejected(format!("its time {} is not like 2026-01-15T10:00:30Z", excerpt(&value.to_string())));
    parsed.or(value.is_null().then_some(now)).ok_or_else(refusal)
}

fn says(value: &Value, word: &str) -> bool {
    value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word))
}

/// What has this extension, if the id is an extension's.
fn extended(id: &str) -> Option<&str> {
    let (parent, kind) = id.rsplit_once('/')?.0.rsplit_once('/')?;
    (kind.eq_ignore_ascii_case("extensions") && parent.parse::<ResourceId>().is_ok()).then_some(parent)
}

fn failed_action(operation: &Value) -> Result<News, Skip> {
    let operation = operation.as_str().unwrap_or_default().to_lowercase();
    match operation.strip_suffix("/action").and_then(|rest| rest.rsplit_once('/')) {
        Some((_, "start" | "restart" | "redeploy")) => Ok(News::StartFailed),
        Some((_, "scaleout")) => Ok(News::WriteFailed),
        Some((_, "validate")) => Ok(News::ValidationFailed),
        _ => Err(Skip::Ignored("the action is not a start, restart, redeploy, scale-out or validation".into())),
    }
}
