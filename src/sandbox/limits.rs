//! Azure's published rate limits, as token buckets.

use std::collections::HashMap;

use super::world::{Request, Time};

#[derive(Default)]
pub struct Limits(HashMap<String, (f64, Time)>);

impl Limits {
    /// Takes a token from each bucket of a request, or says for how many seconds it must wait.
    pub fn take(&mut self, request: &Request<'_>) -> Option<u64> {
        let mut wait = None;
        for (name, size, per_second) in buckets(request) {
            let (tokens, at) = self.0.entry(name).or_insert((size, request.now));
            *tokens = size.min(*tokens + (request.now - *at).as_seconds_f64().max(0.0) * per_second);
            *at = request.now;
            if *tokens >= 1.0 {
                *tokens -= 1.0;
            } else {
                wait = wait.max(Some(((1.0 - *tokens) / per_second).ceil() as u64));
            }
        }
        wait
    }
}

/// Name, size and refill per second.
fn buckets(request: &Request<'_>) -> Vec<(String, f64, f64)> {
    let (path, reads) = (request.path(), request.method == "GET");
    let parent = path.rsplit('/').nth(1).unwrap_or_default();
    let (one_machine, network) =
        (matches!(parent, "virtualmachines" | "virtualmachinescalesets"), path.contains("/microsoft.network/"));
    [
        (reads, "reads".to_owned(), 250.0, 25.0),
        (!reads, format!("all {}", request.method), 200.0, 10.0),
        (reads && one_machine, format!("get {path}"), 36.0, 12.0 / 60.0),
        (!reads && one_machine, format!("delete {path}"), 12.0, 4.0 / 60.0),
        (parent == "operations", format!("poll {path}"), 45.0, 15.0 / 60.0),
        (path.ends_with("/virtualmachines"), "vm lists".to_owned(), 900.0, 5.0),
        (network && reads, "network reads".to_owned(), 10_000.0, 10_000.0 / 300.0),
        (network && !reads, "network writes".to_owned(), 1000.0, 1000.0 / 300.0),
        (path.ends_with("/values"), "activity log".to_owned(), 50.0, 50.0 / 60.0),
    ]
    .into_iter()
    .filter_map(|(applies, name, size, rate)| applies.then_some((name, size, rate)))
    .collect()
}
