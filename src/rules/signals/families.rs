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

/// The same in a message, for the code that Compute gives to refusals of every kind.
const MISTAKEN_IN_TEXT: [&str; 9] = [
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

const VAGUE: &str = "OperationNotAllowed";

pub fn guess(error: &AzureError) -> Option<Fault> {
    let has = |words: &[&str]| words.iter().any(|word| error.code.contains(word));
    let is_mistaken = match error.code == VAGUE {
        true => MISTAKEN_IN_TEXT.iter().any(|words| error.message.contains(words)),
        false => has(&MISTAKEN),
    };
    if is_mistaken && !has(&PASSING) { Some(Fault::Config) } else { has(&OF_THE_NETWORK).then_some(Fault::Network) }
}

/// Whether Azure's 400 is the only sign, and nothing speaks against it.
pub fn is_bad_request(outermost: &AzureError, code: &str) -> bool {
    outermost.bad_request && !PASSING.iter().any(|word| code.contains(word))
}
