//! An operator's word to stop deleting.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{azure::ScopePath, time::Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Pause {
    /// `None` is everywhere.
    pub scope: Option<ScopePath>,
    pub since: Time,
    pub why: Option<String>,
}

impl Pause {
    pub fn covers(&self, group: &ScopePath) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.covers(group))
    }
}

/// A whole sentence.
impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.scope.as_ref().map_or(String::new(), |scope| format!(" in {scope}"));
        let why = self.why.as_ref().map_or(String::new(), |why| format!(": {}", why.trim_end_matches('.')));
        write!(f, "Deleting has been paused{place} since {}{why}.", self.since.format("%FT%TZ"))
    }
}

/// The command that lifts the pause of a scope, and of no other.
pub fn resume_command(scope: Option<&ScopePath>) -> String {
    scope.map_or("vm-janitor resume".into(), |scope| format!("vm-janitor resume --scope '{scope}'"))
}
