//! The one place where a request to Resource Manager gets its token and its turn, and leaves the process.

use std::{collections::HashSet, sync::Arc};

use chrono::{DateTime, TimeDelta};
use futures::future::select_ok;
use reqwest::Method;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::{
    actions,
    credential::Tokens,
    endpoint::Endpoint,
    pacer::{Call, Pacer},
    wire::{Reply, Request, Wire, unreadable},
};
use crate::{
    model::{azure::ReadTime, text::fingerprint},
    ports::{Clock, CloudError, CloudResult},
};

/// A read waits this long at most for room in the rate limits.
const LONGEST_WAIT: TimeDelta = TimeDelta::seconds(6);
/// Azure gives an empty page when a part of its search finds nothing.
const MOST_EMPTY_PAGES: usize = 100;
const MOST_PAGES: usize = 10_000;

pub struct Transport {
    pub endpoint: Endpoint,
    pub tokens: Arc<dyn Tokens>,
    pub wire: Arc<dyn Wire>,
    pub clock: Arc<dyn Clock>,
    pub pacer: Pacer,
}

impl Transport {
    pub async fn token(&self) -> CloudResult<String> {
        self.tokens.token(&self.endpoint.audience()).await.map_err(CloudError::Credential)
    }

    /// Says when a call began and ended. The start is worked out afterwards, since the answer may correct the clock.
    pub async fn timed<T>(&self, call: impl Future<Output = T>) -> (T, ReadTime) {
        let began = Instant::now();
        let result = call.await;
        let answered = self.clock.now();
        (result, ReadTime { asked: answered - began.elapsed(), answered })
    }

    /// `None` is a 404; every other status outside the 200s is an error.
    pub async fn send(&self, request: Request) -> CloudResult<Option<Reply>> {
        if request.url.origin() != self.endpoint.url().origin() {
            return Err(CloudError::Unavailable("Azure pointed to another origin, where no token is sent".into()));
        }
        if actions::allowed(&request.method, request.url.path()).is_none() {
            return Err(CloudError::Unavailable("a request was not among those that vm-janitor may make".into()));
        }
        let (method, path) = (request.method.clone(), request.url.path().to_owned());
        let token = self.token().await?;
        let call = Call::of(&request);
        // A write has had its turn, and its permit would not outlast a wait.
        if method == Method::GET {
            self.wait_for_room(&call).await?;
        }
        let (reply, read) = self.timed(timeout(call.timeout(), self.exchange(&call, request, &token))).await;
        let reply = reply.unwrap_or_else(|_| Err("it did not answer in time".into()));
        let reply =
            reply.map_err(|why| CloudError::Unavailable(format!("Resource Manager could not be reached: {why}")))?;
        if let Some(date) = reply.header("date").and_then(|date| DateTime::parse_from_rfc2822(date).ok()) {
            self.clock.follow(date.to_utc(), read.answered - read.asked);
        }
        tracing::debug!(%method, path, status = reply.status, "called Resource Manager");
        self.pacer.follow(&call, &reply, self.clock.now());
        if (200..300).contains(&reply.status) {
            return Ok(Some(reply));
        }
        let (now, code) = (self.clock.now(), reply.code());
        match (reply.status, reply.retry_at(now)) {
            // The wrong tenant's token gets this 404, which says nothing of the resource.
            (404, _) if code != "SubscriptionNotFound" => Ok(None),
            (429, until) if code != "RetryableError" => {
                let until = until.unwrap_or(now + TimeDelta::seconds(5));
                let whole_lane = self.pacer.throttle(&call, &reply, until, now);
                Err(if whole_lane { CloudError::Throttled { until } } else { CloudError::Paced { until } })
            }
            (503, Some(until)) => Err(CloudError::Throttled { until }),
            (status @ (400..=407 | 409..=499), retry_at) => Err(CloudError::Refused { status, code, retry_at }),
            (status, _) => Err(CloudError::Unavailable(format!("Azure answered {status} {code}"))),
        }
    }

    async fn wait_for_room(&self, call: &Call) -> CloudResult<()> {
        let mut waited = TimeDelta::zero();
        while let Some(until) = self.pacer.opens(call, self.clock.now()) {
            let wait = (until - self.clock.now()).max(TimeDelta::milliseconds(1));
            waited += wait;
            if waited > LONGEST_WAIT {
                return Err(CloudError::Paced { until });
            }
            sleep(wait.to_std().unwrap_or_default()).await;
        }
        Ok(())
    }

    /// A read that seems to hang is sent once more, and the first answer counts. A write is sent only once.
    async fn exchange(&self, call: &Call, request: Request, token: &str) -> Result<Reply, String> {
        self.pacer.charge(call, self.clock.now());
        let Some(patience) = call.repeat_after() else { return self.wire.send(request, token).await };
        let mut first = self.wire.send(request.clone(), token);
        if let Ok(reply) = timeout(patience, &mut first).await {
            return reply;
        }
        let second = Box::pin(async {
            self.wait_for_room(call).await.map_err(|error| error.to_string())?;
            self.pacer.charge(call, self.clock.now());
            self.wire.send(request, token).await
        });
        select_ok([first, second]).await.map(|(reply, _)| reply)
    }

    pub async fn get(&self, url: Url) -> CloudResult<Option<Reply>> {
        self.send(Request { method: Method::GET, url, body: Vec::new() }).await
    }

    /// For the APIs that have no client among our crates.
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.endpoint.url().clone();
        url.set_path(path);
        url.query_pairs_mut().extend_pairs(query);
        url
    }

    /// Reads a list to its end, an item at a time, so that one odd item cannot hide the rest. `translate` also gets
    /// the times of the item's page. A 404 is an empty list only on the first page.
    pub async fn list<T>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        mut translate: impl FnMut(Value, ReadTime) -> Option<T>,
    ) -> CloudResult<Vec<T>> {
        let mut items = Vec::new();
        self.visit_list(path, query, |value, read| items.extend(translate(value, read))).await?;
        Ok(items)
    }

    /// As [`Self::list`], for a caller that has a use for the pages before an error.
    pub async fn visit_list(
        &self,
        path: &str,
        query: &[(&str, &str)],
        visit: impl FnMut(Value, ReadTime),
    ) -> CloudResult<()> {
        self.visit_if_it_exists(path, query, visit).await.map(drop)
    }

    /// Says whether the list exists, for a caller to whom an empty one would prove something.
    pub async fn visit_if_it_exists(
        &self,
        path: &str,
        query: &[(&str, &str)],
        visit: impl FnMut(Value, ReadTime),
    ) -> CloudResult<bool> {
        self.visit_some(path, query, usize::MAX, visit).await
    }

    /// The same, but it gives [`CloudError::TooLong`] at the page on which it has seen `enough` items.
    pub async fn visit_some(
        &self,
        path: &str,
        query: &[(&str, &str)],
        enough: usize,
        mut visit: impl FnMut(Value, ReadTime),
    ) -> CloudResult<bool> {
        let (mut url, mut asked_for) = (self.url(path, query), HashSet::new());
        let (mut seen, mut empty_in_a_row) = (0, 0);
        for page in 0..MOST_PAGES {
            let (reply, read) = self.timed(self.get(url.clone())).await;
            let mut body = match reply? {
                Some(reply) => reply.json()?,
                None if page == 0 => return Ok(false),
                None => return Err(CloudError::Unavailable("a page of a list was missing".into())),
            };
            let Some(Value::Array(values)) = body.get_mut("value").map(Value::take) else {
                return Err(unreadable("a list"));
            };
            seen += values.len();
            empty_in_a_row = if values.is_empty() { empty_in_a_row + 1 } else { 0 };
            values.into_iter().for_each(|value| visit(value, read));
            asked_for.insert(fingerprint(url.as_str()));
            url = match &body["nextLink"] {
                _ if seen >= enough => return Err(CloudError::TooLong),
                Value::Null => return Ok(true),
                Value::String(link) if link.is_empty() => return Ok(true),
                link => link.as_str().and_then(|link| url.join(link).ok()).ok_or_else(|| unreadable("a nextLink"))?,
            };
            if asked_for.contains(&fingerprint(url.as_str())) || empty_in_a_row == MOST_EMPTY_PAGES {
                break;
            }
        }
        Err(CloudError::Unavailable("a list did not end".into()))
    }
}
