//! Azure's published rate limits, as token buckets, and the headers that say what is left of them.

use std::collections::HashMap;

use serde_json::json;

use super::exchange::{Reply, Request, Time};

/// By subscription and bucket: its tokens, and as of when.
#[derive(Default)]
pub struct Limits(HashMap<String, (f64, Time)>);

struct Bucket {
    name: String,
    size: f64,
    per_second: f64,
    shown: Shown,
}

/// Where a reply says what is left of a bucket.
#[derive(Clone, Copy)]
enum Shown {
    Header(&'static str),
    /// In Compute's header, under this policy's name.
    Policy(&'static str),
    Nowhere,
}

impl Limits {
    /// Takes a token from each bucket of a request. Gives the reply's headers, or a 429.
    pub fn take(&mut self, request: &Request<'_>) -> Result<Vec<(&'static str, String)>, Reply> {
        let (mut headers, mut policies, mut empty) = (Vec::new(), Vec::new(), None);
        for Bucket { name, size, per_second, shown } in buckets(request) {
            let (tokens, at) = self.0.entry(name).or_insert((size, request.now));
            *tokens = size.min(*tokens + (request.now - *at).as_seconds_f64().max(0.0) * per_second);
            *at = request.now;
            if *tokens >= 1.0 {
                *tokens -= 1.0;
            } else if empty.is_none() {
                empty = Some((((1.0 - *tokens) / per_second).ceil(), shown));
            }
            match shown {
                Shown::Header(header) => headers.push((header, tokens.floor().to_string())),
                Shown::Policy(policy) => policies.push(format!("Microsoft.Compute/{policy};{}", tokens.floor())),
                Shown::Nowhere => {}
            }
        }
        if !policies.is_empty() {
            headers.push(("x-ms-ratelimit-remaining-resource", policies.join(",")));
        }
        let Some((seconds, shown)) = empty else { return Ok(headers) };
        headers.push(("retry-after", seconds.to_string()));
        let error = match shown {
            Shown::Policy(policy) => {
                json!({ "code": "OperationNotAllowed", "details": [{ "code": "TooManyRequests", "target": policy }] })
            }
            Shown::Header(_) | Shown::Nowhere => json!({ "code": "SubscriptionRequestsThrottled" }),
        };
        Err(Reply { status: 429, headers, body: Some(json!({ "error": error })) })
    }

    /// Leaves at most so many tokens in each bucket that has been used, as other callers would.
    #[cfg(test)]
    pub fn drain_to(&mut self, most: f64, now: Time) {
        self.0.values_mut().for_each(|bucket| *bucket = (bucket.0.min(most), now));
    }
}

fn buckets(request: &Request<'_>) -> Vec<Bucket> {
    use Shown::{Header, Nowhere, Policy};

    let (path, method) = (request.path(), request.method);
    let (reads, deletes) = (method == "GET", method == "DELETE");
    let parent = path.rsplit('/').nth(1).unwrap_or_default();
    let (of_vm, of_set) = (parent == "virtualmachines", parent == "virtualmachinescalesets");
    let network = path.contains("/microsoft.network/");
    let lists_machines = path.ends_with("/virtualmachines") || path.ends_with("/virtualmachinescalesets");
    // Whether it applies, whose it is, its size, its refill a minute, and where it shows.
    let table = [
        (reads, "", 250.0, 1500.0, Header("x-ms-ratelimit-remaining-subscription-reads")),
        (deletes, "", 200.0, 600.0, Header("x-ms-ratelimit-remaining-subscription-deletes")),
        (!reads && !deletes, "", 200.0, 600.0, Header("x-ms-ratelimit-remaining-subscription-writes")),
        (lists_machines, "", 900.0, 300.0, Policy("HighCostGetSubscriptionMaximum")),
        (reads && of_set, "", 2400.0, 800.0, Policy("GetVMScaleSetSubscriptionMaximum")),
        (deletes && of_vm, "", 1500.0, 500.0, Policy("DeleteVMSubscriptionMaximum")),
        (reads && of_vm, &path, 36.0, 12.0, Policy("LowCostGetResource")),
        (reads && of_set, &path, 36.0, 12.0, Policy("GetVMScaleSetResource")),
        (deletes && of_vm, &path, 12.0, 4.0, Policy("DeleteVMResource")),
        (parent == "operations", &path, 45.0, 15.0, Policy("GetOperationResource")),
        (network && reads, "", 10_000.0, 2000.0, Nowhere),
        (network && !reads, "", 1000.0, 200.0, Nowhere),
        (path.ends_with("/values"), "", 50.0, 50.0, Nowhere),
    ];
    let subscription = path.split('/').nth(2).unwrap_or_default();
    let applying = table.into_iter().enumerate().filter(|(_, (applies, ..))| *applies);
    applying
        .map(|(row, (_, owner, size, per_minute, shown))| Bucket {
            name: format!("{subscription} {row} {owner}"),
            size,
            per_second: per_minute / 60.0,
            shown,
        })
        .collect()
}
