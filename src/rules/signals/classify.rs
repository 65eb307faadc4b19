//! From Azure's error to what it means. Azure has many wordings, so the table matches meanings, not sentences.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

use super::{
    families,
    table::{self, Row},
};
use crate::model::{
    azure::{AzureError, Kind, LogEntry, ResourceId, is_name, location_name},
    signal::{Diagnosis, Fault, Logged, Quota},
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
    is_guest_code(code) && ["timedout", "timeout", "communicationerror"].iter().any(|word| folded.contains(word))
}

/// Whether Azure had no capacity, quota or such size to give.
pub fn is_shortage(error: &AzureError) -> bool {
    table::row(classify(error).fault).class.is_shortage()
}

pub fn classify(error: &AzureError) -> Diagnosis {
    let nodes = nodes_of(error);
    let found = plainest(&nodes, meaning).or_else(|| plainest(&nodes, families::guess));
    let code = code_of(&nodes, found);
    let otherwise = if families::is_bad_request(error, code) { Fault::Config } else { Fault::Unknown };
    let (fault, node) = found.unwrap_or((otherwise, error));
    read_facts(Diagnosis::bare(fault, code), &node.message)
}

/// A template can fail for any of its resources, and only what is about machines counts.
fn classify_template(error: &AzureError) -> Diagnosis {
    let nodes = nodes_of(error);
    let of_machines = |node: &AzureError| {
        meaning(node).or_else(|| families::guess(node)).filter(|fault| is_about_machines(*fault, node))
    };
    let found = plainest(&nodes, of_machines);
    let (fault, node) = found.unwrap_or((Fault::Unrelated, error));
    read_facts(Diagnosis::bare(fault, code_of(&nodes, found)), &node.message)
}

/// The meaning of the error with which a write of this resource failed.
pub fn of_write(resource: &ResourceId, error: &AzureError) -> Diagnosis {
    if resource.kind() == Kind::Deployment {
        return classify_template(error);
    }
    let own_name = format!("{}/{}'", resource.top_level().kind().resource_type(), resource.name()).to_lowercase();
    let is_about_itself = |node: &AzureError| {
        let message = node.message.to_lowercase();
        node.code == "ResourceNotFound" && (message.contains(&own_name) || !message.contains("microsoft."))
    };
    match nodes_of(error).into_iter().any(is_about_itself) {
        // It was an update of something that had just been deleted.
        true => Diagnosis::bare(Fault::Superseded, "ResourceNotFound"),
        false => classify(error),
    }
}

/// An entry of the Activity Log by its meaning. A failed delete says nothing of the next request, and is left out.
pub fn logged(entry: LogEntry) -> Option<Logged> {
    let LogEntry { resource, correlation, operation, error, at } = entry;
    (!operation.to_lowercase().contains("/delete")).then(|| Logged {
        diagnosis: of_write(&resource, &error),
        is_write: operation.to_lowercase().ends_with("/write") && !operation.to_lowercase().contains("/extensions/"),
        ran: error.code == "DeploymentFailed",
        resource,
        correlation,
        at,
    })
}

/// Storage accounts, databases and web apps have quotas and SKUs too, and a typo's message can name anything.
fn is_about_machines(fault: Fault, error: &AzureError) -> bool {
    let says = |pattern: &Regex| pattern.is_match(&error.code) || pattern.is_match(&error.message);
    match fault {
        _ if error.code == "InvalidTemplate" => false,
        Fault::ZonalStockOut | Fault::RegionalStockOut | Fault::OverconstrainedZonal | Fault::Overconstrained => true,
        Fault::FamilyQuota | Fault::RegionalQuota | Fault::SpotQuota | Fault::SubnetFull => true,
        Fault::OtherQuota => says(&SUBJECTS.limit),
        Fault::SkuUnavailable => says(&SUBJECTS.size),
        Fault::Config => says(&SUBJECTS.size) || says(&SUBJECTS.image),
        _ => false,
    }
}

/// Of several meanings the table's first wins, and of equals the innermost.
fn plainest<'a>(
    nodes: &[&'a AzureError],
    meaning: impl Fn(&AzureError) -> Option<Fault>,
) -> Option<(Fault, &'a AzureError)> {
    nodes.iter().rev().filter_map(|node| Some((meaning(node)?, *node))).min_by_key(|(fault, _)| *fault)
}

/// The code of the error that gave the meaning, else the innermost that says anything.
fn code_of<'a>(nodes: &[&'a AzureError], found: Option<(Fault, &'a AzureError)>) -> &'a str {
    let explains =
        |node: &&AzureError| !WRAPPERS.contains(&node.code.as_str()) && is_name(&node.code) && node.code.len() <= 100;
    let coded = found.map(|(_, node)| node).filter(explains).or(nodes.iter().rev().copied().find(explains));
    coded.map_or("provisioning-state-failed", |node| &node.code)
}

fn nodes_of(error: &AzureError) -> Vec<&AzureError> {
    let mut nodes = Vec::new();
    flatten(error, &mut nodes);
    nodes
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
        let zones = found(&FACTS.zones).unwrap_or_default();
        diagnosis.zones = zones.matches(|c: char| c.is_ascii_digit()).map(str::to_owned).collect();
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

/// What shows, in a code or a message, that an error of a template is about machines.
struct Subjects {
    limit: Regex,
    size: Regex,
    image: Regex,
}

static SUBJECTS: LazyLock<Subjects> = LazyLock::new(|| Subjects {
    limit: pattern(r"^DeploymentQuotaExceeded$|public ?ip|Microsoft\.Compute/|networkInterfaces"),
    size: pattern(r"^VMSize|\bvm ?size\b|virtual machine size|size for resource [ -~]*/virtualMachine"),
    image: pattern(
        r"^(Platform|Gallery)?Image|^VMMarketplace|imageReference|\b(platform|marketplace|gallery|vm) image\b",
    ),
});

struct FactPatterns {
    location: Regex,
    size: Regex,
    zones: Regex,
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
        zones: pattern(r"\bzones? '([1-9](?:, ?[1-9]){0,8})'"),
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
pub(super) fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).case_insensitive(true).unicode(false).build().expect("a valid pattern")
}
