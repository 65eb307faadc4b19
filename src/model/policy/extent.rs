//! What a scope's `path` covers: a subscription, one group, or the groups whose names begin a certain way.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::model::{
    azure::{IdError, ScopePath},
    text::fits,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline, with = "String"))]
#[serde(try_from = "String", into = "String")]
pub struct Extent {
    /// For a pattern, its subscription, so that no `*` can reach a URL.
    within: ScopePath,
    /// Of groups' names, in lower case.
    pattern: Option<String>,
}

impl Extent {
    /// The least that can be listed, or given a role, and has all of it.
    pub fn within(&self) -> &ScopePath {
        &self.within
    }

    pub fn is_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// Its group's name, or what those of its groups begin with.
    pub fn group(&self) -> Option<&str> {
        self.pattern.as_deref().map(|pattern| pattern.trim_end_matches('*')).or(self.within.group())
    }

    pub fn covers(&self, path: &ScopePath) -> bool {
        let has_it = |pattern: &String| path.group().is_some_and(|group| fits(pattern, &group.to_lowercase()));
        self.within.covers(path) && self.pattern.as_ref().is_none_or(has_it)
    }

    /// Of those that cover one group, the greatest governs it: its own, then the longest pattern, then its subscription's.
    pub fn precision(&self) -> (bool, usize) {
        (self.within.group().is_some(), self.pattern.as_ref().map_or(0, String::len))
    }

    pub fn folded(&self) -> String {
        self.to_string().to_lowercase()
    }
}

impl From<ScopePath> for Extent {
    fn from(within: ScopePath) -> Self {
        Self { within, pattern: None }
    }
}

impl FromStr for Extent {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let Some(stem) = text.trim().trim_end_matches('/').strip_suffix('*') else {
            return text.parse::<ScopePath>().map(Self::from);
        };
        let first = stem.parse::<ScopePath>().ok().filter(|first| first.group().is_some() && !stem.ends_with('/'));
        let why = "a pattern is the start of a group's name and then one `*`, as in …/resourceGroups/pkr-*";
        let first = first.ok_or(IdError::Malformed(why.into()))?;
        Ok(Self { within: first.whole_subscription(), pattern: first.group().map(|start| start.to_lowercase() + "*") })
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.within)?;
        self.pattern.iter().try_for_each(|pattern| write!(f, "/resourceGroups/{pattern}"))
    }
}

impl TryFrom<String> for Extent {
    type Error = IdError;

    fn try_from(text: String) -> Result<Self, IdError> {
        text.parse()
    }
}

impl From<Extent> for String {
    fn from(extent: Extent) -> Self {
        extent.to_string()
    }
}
