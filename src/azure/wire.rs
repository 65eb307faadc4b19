//! A request to Resource Manager, its reply, and the HTTP that carries them.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta};
use reqwest::{Method, header::HeaderMap};
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::endpoint::is_loopback;
use crate::{
    model::{
        azure::{AzureError, ResourceId, is_name},
        time::Time,
    },
    ports::{CloudError, CloudResult},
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

#[derive(Clone)]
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

/// The error in the `properties` of an Activity Log entry or of a deployment's operation.
pub(super) fn error_of(properties: &Value) -> AzureError {
    let bad_request = properties["statusCode"] == "BadRequest";
    let error = AzureError { bad_request, ..AzureError::from_json(&properties["statusMessage"]) };
    match properties["statusCode"] == "PreconditionFailed" {
        true => AzureError { code: "PreconditionFailed".into(), ..AzureError::default() },
        false => error,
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
        if matches!(request.method, Method::POST | Method::PUT) {
            builder = builder
                .header("content-type", "application/json")
                .header("content-length", request.body.len())
                .body(request.body);
        }
        let response = builder.send().await.map_err(describe)?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Reply { status, headers, body: body_of(response).await? })
    }
}

/// Several times a location's list of sizes, which is the longest reply known.
const LONGEST_REPLY: usize = 32 << 20;

pub async fn body_of(mut response: reqwest::Response) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > LONGEST_REPLY {
            return Err("its reply is over the limit of 32 MiB".into());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The innermost cause, and not the URL, which can be signed.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
