//! An error as a creator has it: Azure's JSON, what an SDK or a tool has printed, or some trouble of the creator's own.

use std::sync::LazyLock;

use regex::Regex;

use super::classify::{classify, pattern};
use crate::model::{azure::AzureError, signal::Fault};

/// More than any tool prints for one failure.
const MOST_CODES: usize = 16;

/// `Code: X`, `"code": "X"`, `Code="X"`, `ERROR CODE: X`, Terraform's `Status: "X"` and `with error: X:`, `(X) …`, and a bare code.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    let code = "((?-i:[A-Z][A-Za-z]{3,80}))";
    pattern(&format!(
        r#"(?m)(?:code|status)\\?["']?\s*[:=]\s*\\?["']?{code}\b|with error: {code}:|(?:^|: )\({code}\)|\A\s*{code}\s*(?:\z|:)"#
    ))
});

/// What runtimes and HTTP libraries call their own troubles, and words that tools print before any error.
static NOT_AZURES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?-i:[A-Z0-9_]+$|[a-z0-9])|Exception$|^(Error|Failed|Failure|Unknown|None|Null|Traceback|DeadlineExceeded)$",
        r"|^(Read|Write|Connect|Connection|Request|Socket|Pool|Task|Client)?Time(d?Out)(Error)?$",
        r"|^(Connection\w*|Connect|ServiceRe\w+|HttpResponse|Rest|Response|SSL|Proxy|Abort|Cancelled|OS|IO|Type|Value|Key|Runtime)Error$",
    ))
});

/// `None` if nothing shows that the error is Azure's.
pub fn of_azure(error: &AzureError) -> Option<AzureError> {
    if !error.details.is_empty() || !error.code.is_empty() && !NOT_AZURES.is_match(&error.code) {
        return Some(error.clone());
    }
    let codes = CODE.captures_iter(&error.message).filter_map(|found| found.iter().skip(1).flatten().next());
    let codes = codes.map(|code| code.as_str()).filter(|code| !NOT_AZURES.is_match(code)).take(MOST_CODES);
    let with_the_text =
        |code: &str| AzureError { code: code.into(), message: error.message.clone(), ..AzureError::default() };
    let details: Vec<_> = codes.map(with_the_text).collect();
    if details.is_empty() {
        return Some(with_the_text("")).filter(|text| classify(text).fault != Fault::Unknown);
    }
    Some(AzureError { details, ..AzureError::default() })
}
