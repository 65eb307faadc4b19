//! From Azure's error to what it means. Azure has many wordings, so the table matches meanings, not sentences.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

use super::table::{self, Row};
use crate::model::{
    cause::{AzureError, Diagnosis, Fault, Logged},
    id::is_name,
    observed::{LogEntry, location_name},
    signal::Quota,
};

/// Codes that say only that something inside them failed.
const WRAPPERS: [&str; 7] = [
    "",
    "Conflict",
    "DeploymentFailed",
    "InvalidTemplateDeployment",
    "MultipleErrorsOccurred",
    "ResourceDeploymentFailure",
    "ResourceOperationFailure",
];

/// Codes with many meanings, which only the text tells apart.
const VAGUE: [&str; 4] = ["BadRequest", "InvalidParameter", "OperationNotAllowed", "QuotaExceeded"];

pub fn is_guest_code(code: &str) -> bool {
    PATTERNS.iter().any(|it| it.row.fault == Fault::Guest && it.code.is_match(code))
}

/// A guest's code that says only that it did not report in time. It may still come up.
pub fn is_late_guest_code(code: &str) -> bool {
    let folded = code.to_lowercase();
    is_guest_code(code) && (folded.contains("timedout") || folded.contains("timeout"))
}

/// Whether Azure had no capacity, quota or such size to give.
pub fn is_shortage(error: &AzureError) -> bool {
    table::row(classify(error).fault).class.is_shortage()
}

pub fn classify(error: &AzureError) -> Diagnosis {
    let mut nodes = Vec::new();
    flatten(error, &mut nodes);
    // Of several meanings the table's first wins, and of equals the innermost.
    let meanings = nodes.iter().rev().filter_map(|node| Some((meaning(node)?, *node)));
    let (fault, node) = meanings.min_by_key(|(fault, _)| *fault).unwrap_or((Fault::Unknown, error));
    let explains =
        |node: &&AzureError| !WRAPPERS.contains(&node.code.as_str()) && is_name(&node.code) && node.code.len() <= 100;
    let coded =
        Some(node).filter(|_| fault != Fault::Unknown).filter(explains).or(nodes.iter().rev().copied().find(explains));
    let code = coded.map_or("provisioning-state-failed", |node| &node.code);
    read_facts(Diagnosis::bare(fault, code), &node.message)
}

/// An entry of the Activity Log by its meaning. A failed delete says nothing of the next request, and is left out.
pub fn logged(entry: LogEntry) -> Option<Logged> {
    let LogEntry { resource, correlation, operation, error } = entry;
    (!operation.to_lowercase().contains("/delete")).then(|| Logged {
        resource,
        correlation,
        diagnosis: classify(&error),
    })
}

/// Outermost first. What a guest's error holds is the guest's output, which could say anything.
fn flatten<'a>(error: &'a AzureError, nodes: &mut Vec<&'a AzureError>) {
    nodes.push(error);
    if !is_guest_code(&error.code) {
        error.details.iter().for_each(|inner| flatten(inner, nodes));
    }
}

fn meaning(error: &AzureError) -> Option<Fault> {
    let by_code = PATTERNS.iter().find(|it| it.code.is_match(&error.code));
    let by_text = || PATTERNS.iter().find(|it| it.text.is_match(&error.message));
    let vague = VAGUE.contains(&error.code.as_str()) || by_code.is_some_and(|it| it.row.fault == Fault::OtherQuota);
    let found = if vague { by_text().or(by_code) } else { by_code.or_else(by_text) };
    found.map(|it| it.row.fault)
}

fn read_facts(mut diagnosis: Diagnosis, text: &str) -> Diagnosis {
    let found =
        |pattern: &Regex| pattern.captures(text)?.iter().skip(1).flatten().next().map(|it| it.as_str().to_owned());
    let number = |pattern| found(pattern)?.replace(',', "").parse::<u32>().ok().map(u64::from);
    let row = table::row(diagnosis.fault);
    if row.class.is_shortage() {
        diagnosis.location = found(&FACTS.location).map(|name| location_name(&name));
        diagnosis.quota =
            Quota { limit: number(&FACTS.limit), usage: number(&FACTS.usage), requested: number(&FACTS.requested) };
    }
    if diagnosis.fault == Fault::FamilyQuota {
        diagnosis.family = found(&FACTS.family);
    }
    if diagnosis.fault == Fault::SkuUnavailable {
        diagnosis.size = found(&FACTS.size);
    }
    if diagnosis.fault == Fault::SubnetFull {
        diagnosis.subnet = found(&FACTS.subnet);
    }
    diagnosis
}

struct Patterns {
    row: &'static Row,
    code: Regex,
    text: Regex,
}

static PATTERNS: LazyLock<Vec<Patterns>> = LazyLock::new(|| {
    let never = r"\b\B";
    let compile = |row: &'static Row| Patterns {
        row,
        code: pattern(&row.code.map_or(never.into(), |code| format!("^(?:{code})$"))),
        text: pattern(row.text.unwrap_or(never)),
    };
    table::TABLE.iter().map(compile).collect()
});

struct FactPatterns {
    location: Regex,
    size: Regex,
    family: Regex,
    subnet: Regex,
    limit: Regex,
    usage: Regex,
    requested: Regex,
}

static FACTS: LazyLock<FactPatterns> = LazyLock::new(|| {
    let figure = |label: &str| pattern(&format!(r"(?:{label})\s*[:=]?\s*(\d+(?:,\d{{3}})*)"));
    FactPatterns {
        location: pattern(
            r"\b(?:location|region)(?:\s*:\s*([a-z][a-z0-9 ]{2,30}?)\s*(?:[,.;]|$)|\s+'([a-z][a-z0-9 ]{2,30})')",
        ),
        size: pattern(r"(?:^|[\s':])((?:standard|basic)_[a-z0-9_-]{1,40})\b"),
        family: pattern(r"\b((?:standard|basic)[a-z0-9_ -]{1,40}?family)\b"),
        subnet: pattern(
            r"(/subscriptions/[\w-]+/resourceGroups/[\w.()-]+/providers/Microsoft\.Network/virtualNetworks/[\w.-]+/subnets/[\w.-]*\w)",
        ),
        limit: figure("current limit|maximum allowed|quota of|more than"),
        usage: figure("current usage|current in use|currently has"),
        requested: figure("additional required|additional requested|amount required"),
    }
});

#[expect(clippy::expect_used, reason = "the patterns are constants, and every classifying test compiles them")]
fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).case_insensitive(true).unicode(false).build().expect("a valid pattern")
}
