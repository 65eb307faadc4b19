//! The manual agrees with the code.

use std::{fs, path::Path};

use strum::IntoEnumIterator;

use crate::{
    model::{
        case::Reason,
        policy::{Policy, Scope, Timing, file::Switches},
        signal::Signal,
        time::spoken,
    },
    rules::{
        signals::table::{Reach, TABLE, holds},
        warnings,
    },
    tests::support::rig::json,
};

const POLICY: &str = include_str!("../../../docs/policy.md");
const SIGNALS: &str = include_str!("../../../docs/signals.md");

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn every_reason_code_is_listed_and_every_block_has_a_remedy() {
    let (reasons, runbook) = (include_str!("../../../docs/reasons.md"), include_str!("../../../docs/runbook.md"));
    for reason in Reason::iter() {
        let row = format!("\n| `{reason}` |");
        assert!(
            reasons.contains(&row) || (reasons.contains(&format!("`{reason}`")) && runbook.contains(&row)),
            "{reason}"
        );
    }
}

#[test]
fn the_table_of_causes_is_the_codes() {
    let policy = Policy::report_only(Switches::default());
    let expected = TABLE.iter().filter_map(|row| {
        let reach = match row.reach? {
            Reach::Size { zonal: true } => "location, size, zone; priority if spot",
            Reach::Size { zonal: false } => "location, size; priority if spot",
            Reach::Constrained { zonal: true } => "location, size, zone, priority",
            Reach::Constrained { zonal: false } => "location, size, priority",
            Reach::Family => "location, family, priority regular",
            Reach::RegularCores => "location, priority regular",
            Reach::SpotCores => "location, priority spot",
            Reach::Offer => "location, that size alone, each zone that it names, or else the request's; priority, or pool if that is unknown",
            Reach::Subnet => "subnet",
            Reach::Pool if row.needs_person() => "pool; needs a person",
            Reach::Pool => "pool",
        };
        let holds = holds(row.class, false, &policy);
        Some(format!("{} | {reach} | {} | {} |", row.class, spoken(holds.first), spoken(holds.longest)))
    });
    let rows =
        SIGNALS.lines().skip_while(|line| !line.starts_with("| Cause |")).skip(2).take_while(|line| !line.is_empty());
    assert_eq!(rows.map(|row| row.split_once(" | ").unwrap().1).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn every_policy_key_is_listed_with_its_default() {
    for (key, default) in
        [json!(Scope::default()), json!(Timing::default())].iter().flat_map(|it| it.as_object().unwrap())
    {
        let default = if default.is_null() { String::new() } else { format!("`{default}` ") };
        assert!(POLICY.contains(&format!("| `{key}` | {default}|")), "{key} {default}");
    }
}

#[test]
fn the_example_policies_and_the_example_signal_are_valid() {
    let policies: Vec<_> =
        blocks(POLICY, "toml").map(|text| Policy::parse(text, Switches::default()).unwrap()).collect();
    assert_eq!(policies.iter().filter(|it| !it.scopes.is_empty() && warnings::futile(it).is_empty()).count(), 3);
    let backoff = Signal::parse(blocks(SIGNALS, "json").next().unwrap()).unwrap().backoff;
    assert_eq!(backoff.key, backoff.applies_to.key(backoff.class));
}

#[test]
fn every_link_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (link, mut pages) = (regex::Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap(), vec![root.join("README.md")]);
    let anchor = |heading: &str| {
        heading.trim().to_lowercase().replace(' ', "-").replace(|it: char| !it.is_alphanumeric() && it != '-', "")
    };
    let mut checked = 0;
    while let Some(page) = pages.get(checked).cloned() {
        for (_, [path, part]) in link.captures_iter(&fs::read_to_string(&page).unwrap()).map(|it| it.extract()) {
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let target = target.canonicalize().unwrap_or_else(|_| panic!("{page:?} has a dead link to {path}"));
            if target.extension().is_some_and(|it| it == "md") {
                let text = fs::read_to_string(&target).unwrap();
                let mut headings =
                    text.lines().filter(|line| line.starts_with('#')).map(|line| anchor(line.trim_start_matches('#')));
                assert!(part.is_empty() || headings.any(|it| it == part), "{page:?} has a dead link to {path}#{part}");
                pages.extend(Some(target).filter(|it| !pages.contains(it)));
            }
        }
        checked += 1;
    }
    assert!(checked > 15);
}
