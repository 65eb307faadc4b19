//! Errors that no row of the table names. Azure's codes are sentences, so their words say what kind of error it is.

use crate::model::{azure::AzureError, signal::Fault};

/// Words of trouble that passes, whatever else the code says.
const PASSING: [&str; 12] = [
    "Being",
    "Busy",
    "Concurren",
    "InProgress",
    "Internal",
    "Preempt",
    "Retry",
    "Temporar",
    "TimedOut",
    "Timeout",
    "Transient",
    "Unavailable",
];

/// Words that say what is wrong with a request.
#[rustfmt::skip]
const MISTAKEN: [&str; 36] = [
    "AlreadyExist", "CanNot", "Cannot", "Conflicting", "Deprecated", "Different", "Disabled", "DoNot", "DoesNot",
    "Duplicate", "Exceed", "Expired", "Incompatible", "Inconsistent", "Incorrect", "Invalid", "IsNot", "Malformed",
    "Mismatch", "Missing", "Must", "NotAccepted", "NotAllowed", "NotAvailable", "NotEnabled", "NotFound", "NotMatch",
    "NotRegistered", "NotSupport", "NotValid", "Only", "OutOfRange", "Require", "Retired", "Too", "Unsupported",
];

/// The same in a message, for the codes that say little.
const MISTAKEN_IN_TEXT: [&str; 17] = [
    "maximum number of",
    "can only be",
    "only be used",
    "used only",
    "cannot be attached",
    "cannot be used",
    "not compatible",
    "is not valid",
    "not supported",
    "does not support",
    "not enabled",
    "is invalid",
    "must be",
    "is required",
    "exceeds the",
    "smaller than",
    "deprecated",
];

#[rustfmt::skip]
const OF_THE_NETWORK: [&str; 16] = [
    "Backend", "Dns", "Gateway", "IPAddress", "IPConfig", "IpAddress", "IpConfig", "LoadBalancer", "Network", "Nic",
    "Outbound", "PublicIP", "PublicIp", "SecurityRule", "Subnet", "Vnet",
];

const VAGUE: [&str; 3] = ["OperationNotAllowed", "Conflict", "Failed"];

pub fn guess(error: &AzureError) -> Option<Fault> {
    let has = |words: &[&str]| words.iter().any(|word| error.code.contains(word));
    let is_mistaken = match VAGUE.contains(&error.code.as_str()) {
        true => MISTAKEN_IN_TEXT.iter().any(|words| error.message.to_lowercase().contains(words)),
        false => has(&MISTAKEN),
    };
    if is_mistaken && !has(&PASSING) { Some(Fault::Config) } else { has(&OF_THE_NETWORK).then_some(Fault::Network) }
}

/// Whether Azure's 400 is the only sign, and nothing speaks against it.
pub fn is_bad_request(outermost: &AzureError, code: &str) -> bool {
    outermost.bad_request && !PASSING.iter().any(|word| code.contains(word))
}
