//! What the doctor found.

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Doctor"))]
pub struct Report {
    pub ok: bool,
    /// The object id whose rights were checked.
    pub principal: Option<String>,
    pub checks: Vec<Check>,
    /// A check needs more time, so asking again soon can give another result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undecided: bool,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

impl Report {
    pub fn add(&mut self, name: &str, status: Status, detail: impl Into<String>, remedy: &str) {
        let remedy = (status != Status::Ok).then(|| remedy.to_owned());
        self.checks.push(Check { name: name.to_owned(), status, detail: detail.into(), remedy });
        self.ok = self.checks.iter().all(|check| check.status != Status::Failed);
    }

    pub(super) fn result(&mut self, name: &str, result: Result<String, impl ToString>, remedy: &str) {
        match result {
            Ok(detail) => self.add(name, Status::Ok, detail, remedy),
            Err(error) => self.add(name, Status::Failed, error.to_string(), remedy),
        }
    }
}
