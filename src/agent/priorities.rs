//! The priority expander's document: the operator's base, and what a hold makes of it.

use std::{cmp::Reverse, collections::BTreeMap};

use regex::bytes::{Regex, RegexBuilder};
use serde_saphyr::UserMessageFormatter;

use crate::model::text::excerpt;

/// Begins every document that we generate, so that none of them is ever taken for the operator's.
pub const MARK: &str = "# vm-janitor generated this";
const LONGEST: usize = 64 << 10;
/// With the size of each compiled pattern, this bounds the agent's memory.
const MOST_PATTERNS: usize = 500;
const LARGEST_PATTERN: usize = 64 << 10;

/// Patterns by tier.
pub struct Base(BTreeMap<i64, Vec<Regex>>);

#[derive(Debug, thiserror::Error)]
pub enum BaseError {
    #[error("it is over 64 KiB")]
    TooLong,
    #[error("it has over {MOST_PATTERNS} patterns")]
    TooMany,
    #[error("it has no tier")]
    Empty,
    #[error("it must be YAML that maps whole numbers to lists of patterns: {0}")]
    Shape(String),
    #[error("`{pattern}` in tier {tier} is no regular expression: {why}")]
    Pattern { tier: i64, pattern: String, why: String },
}

impl Base {
    pub fn parse(text: &str) -> Result<Self, BaseError> {
        if text.len() > LONGEST {
            return Err(BaseError::TooLong);
        }
        // The autoscaler reads YAML 1.1, where `010` is eight.
        let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
        let tiers: Option<BTreeMap<i64, Option<Vec<String>>>> = serde_saphyr::from_str_with_options(text, options)
            .map_err(|why| BaseError::Shape(excerpt(&why.render_with_formatter(&UserMessageFormatter))))?;
        let tiers = tiers.filter(|tiers| !tiers.is_empty()).ok_or(BaseError::Empty)?;
        if tiers.values().flatten().flatten().count() > MOST_PATTERNS {
            return Err(BaseError::TooMany);
        }
        let compile = |(tier, patterns): (i64, Option<Vec<String>>)| {
            Ok((tier, patterns.iter().flatten().map(|pattern| compile(tier, pattern)).collect::<Result<_, _>>()?))
        };
        tiers.into_iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// The highest tier that matches. The expander passes over those below -1.
    pub fn tier_of(&self, name: &str) -> Option<i64> {
        self.0
            .range(-1..)
            .rev()
            .find(|(_, patterns)| patterns.iter().any(|it| it.is_match(name.as_bytes())))
            .map(|it| *it.0)
    }

    /// A document that ranks the `open` pools as this one does, and every other pool below them.
    ///
    /// A pool takes the highest tier that matches, so no lower entry can demote it: the patterns have to go.
    pub fn only<'a>(&self, open: impl Iterator<Item = &'a str>) -> String {
        let mut names: BTreeMap<i64, Vec<String>> = BTreeMap::new();
        for (tier, name) in open.filter_map(|name| Some((self.tier_of(name)?, name))) {
            names.entry(tier).or_default().push(format!("(^|/){}$", regex::escape(name)));
        }
        let (mut tiers, mut below) = (BTreeMap::from([(Reverse(1), vec![".*".to_owned()])]), 1);
        for (tier, names) in names {
            below = tier.max(below + 1);
            tiers.insert(Reverse(below), names);
        }
        let tier = |(Reverse(tier), patterns): (_, Vec<String>)| {
            format!("{tier}:\n{}", patterns.iter().map(|pattern| format!("  - '{pattern}'\n")).collect::<String>())
        };
        tiers.into_iter().map(tier).collect()
    }
}

fn compile(tier: i64, pattern: &str) -> Result<Regex, BaseError> {
    // As in the autoscaler, `\w` and its like are ASCII.
    RegexBuilder::new(pattern).unicode(false).size_limit(LARGEST_PATTERN).build().map_err(|why| {
        let why = why.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
        BaseError::Pattern { tier, pattern: excerpt(pattern), why }
    })
}
