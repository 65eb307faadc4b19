//! Reading the files that people save or export, into the events that a janitor takes.

use anyhow::{Result, ensure};
use chrono::NaiveDateTime;
use serde_json::{Deserializer, Map, Value, json};

use crate::model::{text::decode_text, time::Time};

const NOT_JSON: &str = "it is not JSON or JSON Lines; export `az monitor activity-log list --offset 7d --max-events \
                        100000`, `az monitor log-analytics query`, or the PT1H.json blobs of a diagnostic setting";
/// The fields in which an export can have its list.
const WRAPPERS: [&str; 3] = ["value", "records", "Results"];

#[derive(Default)]
pub struct Export {
    pub events: Vec<Value>,
    /// What could not be read.
    pub faults: Vec<String>,
}

pub fn read(bytes: &[u8]) -> Result<Export> {
    let text = decode_text(bytes);
    ensure!(!skip_blanks(&text).is_empty(), "it is empty");
    let mut export = Export::default();
    let (mut rest, mut line) = (&text[..], 1);
    while !skip_blanks(rest).is_empty() {
        let blank = rest.len() - skip_blanks(rest).len();
        line += rest[..blank].matches('\n').count();
        rest = &rest[blank..];
        let used = export.take_document(rest, line);
        line += rest[..used].matches('\n').count();
        rest = &rest[used..];
    }
    ensure!(!export.events.is_empty() || export.faults.is_empty(), NOT_JSON);
    Ok(export)
}

/// Files that were joined have a byte order mark each.
fn skip_blanks(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// What follows the bracket, if the text begins a list of events.
fn opened_list(text: &str) -> Option<&str> {
    let after = |text, tokens: &[&str]| tokens.iter().try_fold(text, |rest, it| skip_blanks(rest).strip_prefix(it));
    after(text, &["["]).or_else(|| WRAPPERS.iter().find_map(|name| after(text, &["{", "\"", name, "\"", ":", "["])))
}

impl Export {
    /// Takes the document with which the text begins, or passes over it. Says how many bytes that was.
    fn take_document(&mut self, text: &str, line: usize) -> usize {
        let mut documents = Deserializer::from_str(text).into_iter();
        if let Some(Ok(document)) = documents.next() {
            self.events.extend(items_of(document).into_iter().map(as_event));
            return documents.byte_offset();
        }
        let broken = skip_blanks(opened_list(text).map_or(text, |items| self.take_whole_items(items)));
        let used = text.len() - broken.len();
        let line = line + text[..used].matches('\n').count();
        self.faults.push(format!("it is not JSON, or is cut short, from line {line}"));
        // Only a document's own first line begins with a brace or a bracket.
        let mut starts = broken.match_indices('\n').map(|(end, _)| used + end + 1);
        starts.find(|start| text[*start..].starts_with(['{', '[', '\u{feff}'])).unwrap_or(text.len())
    }

    /// For an array that does not end. Returns what follows the last whole item.
    fn take_whole_items<'a>(&mut self, mut items: &'a str) -> &'a str {
        loop {
            let mut next = Deserializer::from_str(items).into_iter();
            let Some(Ok(item)) = next.next() else { return items };
            self.events.push(as_event(item));
            let rest = items[next.byte_offset()..].trim_start();
            let Some(more) = rest.strip_prefix(',') else { return rest };
            items = more;
        }
    }
}

fn items_of(mut document: Value) -> Vec<Value> {
    if let Some(tables) = document["tables"].as_array() {
        return tables.iter().flat_map(rows_of).collect();
    }
    let wrapper = WRAPPERS.into_iter().find(|name| document[name].is_array());
    match wrapper.map(|name| document[name].take()).unwrap_or(document) {
        Value::Array(items) => items,
        item => vec![item],
    }
}

/// Log Analytics gives a table as its columns' names and a list of values for each row.
fn rows_of(table: &Value) -> Vec<Value> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let names: Vec<_> =
        list(&table["columns"]).iter().map(|it| it["name"].as_str().unwrap_or_default().to_owned()).collect();
    list(&table["rows"]).iter().map(|row| names.iter().cloned().zip(list(row)).collect::<Map<_, _>>().into()).collect()
}

/// Another spelling of an Activity Log entry becomes the log's own, and loses the rest. Anything else stays as it is.
fn as_event(item: Value) -> Value {
    let is_a_record = item.get("operationName").is_some() && item.get("time").is_some();
    if !is_a_record && item.get("EventTimestamp").is_none() && item.get("TimeGenerated").is_none() {
        return item;
    }
    let field =
        |pointers: &[&str]| pointers.iter().find_map(|it| item.pointer(it)?.as_str().filter(|text| !text.is_empty()));
    // PowerShell's `OperationName` and `Status` can be in the user's language.
    let operation = field(&[
        "/OperationNameValue",
        "/OperationName/Value",
        "/Authorization/Action",
        "/operationName",
        "/OperationName",
    ]);
    let status = match field(&["/ActivityStatusValue", "/Status/Value", "/resultType", "/Status", "/ActivityStatus"]) {
        Some("Failure") => Some("Failed"),
        Some("Success") => Some("Succeeded"),
        other => other,
    };
    let time = field(&["/time", "/EventTimestamp", "/EventTimestamp/value", "/TimeGenerated"]).unwrap_or_default();
    json!({
        "eventTimestamp": time_of(time).map_or(json!(time), |time| json!(time)),
        "resourceId": field(&["/resourceId", "/ResourceId", "/_ResourceId"]),
        "correlationId": field(&["/correlationId", "/CorrelationId"]),
        "operationName": operation,
        "status": status,
    })
}

/// Windows PowerShell writes `/Date(<milliseconds>)/`. A time with no zone is in UTC, as the log is.
fn time_of(text: &str) -> Option<Time> {
    match text.strip_prefix("/Date(").and_then(|rest| rest.strip_suffix(")/")) {
        Some(milliseconds) => Time::from_timestamp_millis(milliseconds.parse().ok()?),
        None => text.parse().ok().or_else(|| Some(text.parse::<NaiveDateTime>().ok()?.and_utc())),
    }
}
