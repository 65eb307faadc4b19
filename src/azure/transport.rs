//! The one place where a request to Resource Manager gets its token and leaves the process.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta};
use reqwest::{Method, header::HeaderMap};
use serde_json::Value;
use tokio::{sync::OnceCell, time::Instant};
use url::Url;

use super::{
    actions,
    credential::Tokens,
    endpoint::{Endpoint, is_loopback},
};
use crate::{
    model::{
        Time,
        cause::AzureError,
        id::{ResourceId, is_name},
        observed::ReadTime,
    },
    ports::{Clock, CloudError, CloudResult},
};

/// A client that follows no redirect, and keeps loopback traffic away from proxies.
pub fn http_client(target: &Url) -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("vm-janitor/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(5))
        .timeout(Duration::from_secs(60));
    // Loading the system's certificates is slow, and plain http needs none.
    let builder = if target.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
    if is_loopback(target) { builder.no_proxy() } else { builder }.build()
}

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub body: Vec<u8>,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn json(&self) -> CloudResult<Value> {
        serde_json::from_slice(&self.body).map_err(|_| unreadable("a reply"))
    }

    /// `Retry-After` is seconds or a date. An hour is three times the longest that Azure is known to ask for.
    pub fn retry_at(&self, now: Time) -> Option<Time> {
        let value = self.header("retry-after")?.trim();
        let seconds = value.parse::<u32>().ok().map(|seconds| now + TimeDelta::seconds(seconds.into()));
        let at = seconds.or_else(|| Some(DateTime::parse_from_rfc2822(value).ok()?.to_utc()))?;
        Some(at.clamp(now + TimeDelta::seconds(1), now + TimeDelta::hours(1)))
    }

    /// The error's code alone: its message can name callers.
    pub fn code(&self) -> String {
        safe_code(self.json().map(|body| AzureError::from_json(&body).code).unwrap_or_default())
    }
}

pub(super) fn safe_code(code: String) -> String {
    if is_name(&code) && code.len() <= 100 { code } else { "UnknownError".into() }
}

pub(super) fn unreadable(what: &str) -> CloudError {
    CloudError::Unavailable(format!("{what} from Azure did not parse"))
}

pub(super) fn wrong_kind(id: &ResourceId) -> CloudError {
    CloudError::Unavailable(format!("that cannot be asked of a {}", id.kind().noun()))
}

/// Carries a request. Simulations put something else here than HTTP.
#[async_trait]
pub trait Wire: Send + Sync {
    async fn send(&self, request: Request, token: &str) -> Result<Reply, String>;
}

/// Makes its client on first use, which keeps start-up short.
#[derive(Default)]
pub struct Http(OnceCell<reqwest::Client>);

#[async_trait]
impl Wire for Http {
    async fn send(&self, request: Request, token: &str) -> Result<Reply, String> {
        let client = self.0.get_or_try_init(|| async { http_client(&request.url) }).await.map_err(describe)?;
        let mut builder = client.request(request.method.clone(), request.url).bearer_auth(token);
        if request.method == Method::POST {
            builder = builder
                .header("content-type", "application/json")
                .header("content-length", request.body.len())
                .body(request.body);
        }
        let response = builder.send().await.map_err(describe)?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Reply { status, headers, body: response.bytes().await.map_err(describe)?.into() })
    }
}

/// The innermost cause, and not the URL, which can be signed.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

pub struct Transport {
    pub endpoint: Endpoint,
    pub tokens: Arc<dyn Tokens>,
    pub wire: Arc<dyn Wire>,
    pub clock: Arc<dyn Clock>,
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

    /// Sends once. `None` is a 404; every other status outside the 200s is an error.
    pub async fn send(&self, request: Request) -> CloudResult<Option<Reply>> {
        if request.url.origin() != self.endpoint.url().origin() {
            return Err(CloudError::Unavailable("Azure pointed to another origin, where no token is sent".into()));
        }
        if actions::allowed(&request.method, request.url.path()).is_none() {
            return Err(CloudError::Unavailable("a request was not among those that vm-janitor may make".into()));
        }
        let (method, path) = (request.method.clone(), request.url.path().to_owned());
        let token = self.token().await?;
        let (reply, read) = self.timed(self.wire.send(request, &token)).await;
        let reply =
            reply.map_err(|why| CloudError::Unavailable(format!("Resource Manager could not be reached: {why}")))?;
        if let Some(date) = reply.header("date").and_then(|date| DateTime::parse_from_rfc2822(date).ok()) {
            self.clock.follow(date.to_utc(), read.answered - read.asked);
        }
        tracing::debug!(%method, path, status = reply.status, "called Resource Manager");
        if (200..300).contains(&reply.status) {
            return Ok(Some(reply));
        }
        let (now, code) = (self.clock.now(), reply.code());
        match (reply.status, reply.retry_at(now)) {
            // The wrong tenant's token gets this 404, which says nothing of the resource.
            (404, _) if code != "SubscriptionNotFound" => Ok(None),
            (429, until) if code != "RetryableError" => {
                Err(CloudError::Throttled { until: until.unwrap_or(now + TimeDelta::seconds(5)) })
            }
            (503, Some(until)) => Err(CloudError::Throttled { until }),
            (status @ (400..=407 | 409..=499), retry_at) => Err(CloudError::Refused { status, code, retry_at }),
            (status, _) => Err(CloudError::Unavailable(format!("Azure answered {status} {code}"))),
        }
    }

    pub async fn get(&self, url: Url) -> CloudResult<Option<Reply>> {
        self.send(Request { method: Method::GET, url, body: Vec::new() }).await
    }

    /// Reads a list to its end, an item at a time, so that one odd item cannot hide the rest. `translate` also gets
    /// the times of the item's page. A 404 is an empty list only on the first page.
    pub async fn list<T>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        mut translate: impl FnMut(Value, ReadTime) -> Option<T>,
    ) -> CloudResult<Vec<T>> {
        const MOST_PAGES: usize = 10_000;
        let mut url = self.endpoint.url().clone();
        url.set_path(path);
        url.query_pairs_mut().extend_pairs(query);
        let mut items = Vec::new();
        for page in 0..MOST_PAGES {
            let (reply, read) = self.timed(self.get(url.clone())).await;
            let mut body = match reply? {
                Some(reply) => reply.json()?,
                None if page == 0 => return Ok(items),
                None => return Err(CloudError::Unavailable("a page of a list was missing".into())),
            };
            let Some(Value::Array(values)) = body.get_mut("value").map(Value::take) else {
                return Err(unreadable("a list"));
            };
            items.extend(values.into_iter().filter_map(|value| translate(value, read)));
            url = match &body["nextLink"] {
                Value::Null => return Ok(items),
                Value::String(link) if link.is_empty() => return Ok(items),
                link => link
                    .as_str()
                    .and_then(|link| url.join(link).ok())
                    .filter(|next| *next != url)
                    .ok_or_else(|| unreadable("a nextLink"))?,
            };
        }
        Err(CloudError::Unavailable("a list did not end".into()))
    }
}
