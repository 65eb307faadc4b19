//! Azure's errors, out of their wrappers.

use serde_json::Value;

/// An error as Azure words it. Its message can hold guest output and callers' names, so it is never stored or logged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AzureError {
    pub code: String,
    pub message: String,
    pub details: Vec<AzureError>,
    /// It came with the status 400.
    pub bad_request: bool,
}

impl AzureError {
    /// Deeper than Azure ever wraps, and shallow enough for any stack.
    const DEEPEST: usize = 12;

    /// Reads an error with or without its `error` wrapper, and opens messages that are JSON again.
    pub fn from_json(body: &Value) -> Self {
        Self::read(body, Self::DEEPEST)
    }

    fn read(body: &Value, depth: usize) -> Self {
        let Some(depth) = depth.checked_sub(1) else { return Self::default() };
        if let Some(text) = body.as_str() {
            let plain = || Self { message: text.to_owned(), ..Self::default() };
            return serde_json::from_str(text).map_or_else(|_| plain(), |inner| Self::read(&inner, depth));
        }
        let field =
            |name: &str| body.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|it| it.1);
        if let Some(inner) = field("error").filter(|inner| inner.is_object()) {
            return Self::read(inner, depth);
        }
        let text = |name| field(name).and_then(Value::as_str).unwrap_or_default().to_owned();
        let message = text("message");
        let quoted = serde_json::from_str::<Value>(&message).ok().filter(Value::is_object);
        let listed = field("details").and_then(Value::as_array).into_iter().flatten();
        let details = listed.chain(field("innererror")).chain(&quoted).map(|inner| Self::read(inner, depth)).collect();
        let message = if quoted.is_some() { String::new() } else { message };
        Self { code: text("code"), message, details, bad_request: false }
    }
}
