//! A request to the simulated Resource Manager, and its reply.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

pub type Time = DateTime<Utc>;

#[derive(Clone, Debug, Serialize)]
pub struct Call {
    pub at: Time,
    pub method: String,
    pub path: String,
    pub query: String,
    pub body: String,
    pub status: u16,
}

pub struct Request<'a> {
    pub method: &'a str,
    pub url: &'a Url,
    pub body: &'a [u8],
    pub now: Time,
}

impl Request<'_> {
    /// Decoded, in lower case.
    pub fn path(&self) -> String {
        percent_encoding::percent_decode_str(self.url.path()).decode_utf8_lossy().to_lowercase()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<Value>,
}

impl Reply {
    pub fn ok(body: Value) -> Self {
        Self { status: 200, headers: Vec::new(), body: Some(body) }
    }

    pub fn error(status: u16, code: &str) -> Self {
        Self { status, ..Self::ok(json!({ "error": { "code": code, "message": "The sandbox did not do this." } })) }
    }

    /// No client tries a 501 again, and none takes it to mean that something is gone.
    pub fn not_simulated(what: &str) -> Self {
        let message = format!("The vm-janitor sandbox does not simulate {what}.");
        Self { status: 501, ..Self::ok(json!({ "error": { "code": "NotSimulated", "message": message } })) }
    }
}
