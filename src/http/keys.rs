//! The API's keys, and what each may do.

use axum::extract::Request;
use subtle::ConstantTimeEq;

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Rights {
    /// Reading, and `choose`.
    Read,
    /// Rosters too.
    Agent,
    All,
}

/// The Functions host checks keys itself, and has one set for each function. So the routes that lesser rights allow are
/// served again under these, each of which is a function in `function/`.
pub const PREFIXES: [(&str, Rights); 2] = [("/api/answers/", Rights::Read), ("/api/agent/", Rights::Agent)];

impl Rights {
    pub fn needed_for(path: &str) -> Self {
        let route = PREFIXES.iter().find_map(|(prefix, _)| path.strip_prefix(prefix)).or(path.strip_prefix("/api/"));
        match route {
            Some(
                "backoffs" | "cases" | "check" | "choose" | "explain" | "health" | "ledger" | "metrics" | "names"
                | "pools" | "status" | "summary",
            ) => Self::Read,
            Some(route) if route.starts_with("cases/") => Self::Read,
            Some("roster") => Self::Agent,
            _ => Self::All,
        }
    }
}

/// With none, anyone may do anything.
#[derive(Default)]
pub struct Keys(pub Vec<(String, Rights)>);

impl Keys {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn rights_of(&self, request: &Request) -> Option<Rights> {
        let shown = self.0.iter().filter(|(key, _)| has_key(request, key)).map(|(_, rights)| *rights);
        if self.is_empty() { Some(Rights::All) } else { shown.max() }
    }
}

fn has_key(request: &Request, key: &str) -> bool {
    let is_key = |given: &[u8]| bool::from(given.ct_eq(key.as_bytes()));
    let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    request.headers().get("x-functions-key").is_some_and(|given| is_key(given.as_bytes()))
        || query.any(|(name, given)| name == "code" && is_key(given.as_bytes()))
}
