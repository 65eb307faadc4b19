//! The generated management clients, run over our own transport.
//!
//! They log every request whole at debug level, so they are given a placeholder for a token. The real one is added
//! below them. Their retries are off, and the transport's errors pass through them unchanged.

use std::sync::Arc;

use async_trait::async_trait;
use azure_core::time::OffsetDateTime;
use azure_core_legacy::{
    self as legacy, RetryOptions, TransportOptions,
    auth::{AccessToken, TokenCredential},
    error::ErrorKind,
    headers::Headers,
};
use reqwest::header::{HeaderName, HeaderValue};

use super::{
    transport::Transport,
    wire::{Reply, Request},
};
use crate::ports::{CloudError, CloudResult};

pub struct Clients {
    pub compute: azure_mgmt_compute::package_2024_07_01::Client,
    pub network: azure_mgmt_network::package_2024_03::Client,
}

impl Clients {
    pub fn over(transport: &Arc<Transport>) -> Self {
        let bridge = Arc::new(Bridge(transport.clone()));
        let options = legacy::ClientOptions::new(TransportOptions::new(bridge.clone())).retry(RetryOptions::none());
        let (endpoint, scopes) = (transport.endpoint.url(), vec![transport.endpoint.audience()]);
        Self {
            compute: azure_mgmt_compute::package_2024_07_01::Client::new(
                endpoint.clone(),
                bridge.clone(),
                scopes.clone(),
                options.clone(),
            ),
            network: azure_mgmt_network::package_2024_03::Client::new(endpoint.clone(), bridge, scopes, options),
        }
    }
}

/// Turns what a client's `send` returned back into what the transport said.
pub async fn reply(sent: legacy::Result<impl Into<legacy::Response>>) -> CloudResult<Option<Reply>> {
    let failed = |error: legacy::Error| match error.downcast_ref::<Unsuccessful>() {
        Some(Unsuccessful(error)) => error.clone().map_or(Ok(None), Err),
        None => Err(CloudError::Unavailable(format!("the Azure SDK failed: {}", error.kind()))),
    };
    let (status, headers, body) = match sent.map(Into::into) {
        Ok(response) => response.deconstruct(),
        Err(error) => return failed(error),
    };
    let header = |(name, value): (&legacy::headers::HeaderName, &legacy::headers::HeaderValue)| {
        Some((HeaderName::try_from(name.as_str()).ok()?, HeaderValue::try_from(value.as_str()).ok()?))
    };
    let headers = headers.iter().filter_map(header).collect();
    body.collect()
        .await
        .map_or_else(failed, |body| Ok(Some(Reply { status: status.into(), headers, body: body.into() })))
}

/// An error of the transport's or, with none, a 404.
#[derive(Debug, thiserror::Error)]
#[error("the request did not succeed")]
struct Unsuccessful(Option<CloudError>);

struct Bridge(Arc<Transport>);

impl std::fmt::Debug for Bridge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Bridge")
    }
}

#[async_trait]
impl TokenCredential for Bridge {
    async fn get_token(&self, _scopes: &[&str]) -> legacy::Result<AccessToken> {
        Ok(AccessToken::new("added-by-the-transport", OffsetDateTime::UNIX_EPOCH))
    }

    async fn clear_cache(&self) -> legacy::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl legacy::HttpClient for Bridge {
    async fn execute_request(&self, request: &legacy::Request) -> legacy::Result<legacy::Response> {
        let (Ok(method), legacy::Body::Bytes(body)) = (request.method().as_ref().parse(), request.body()) else {
            return Err(ErrorKind::DataConversion.into_error());
        };
        let reply = match self.0.send(Request { method, url: request.url().clone(), body: body.to_vec() }).await {
            Ok(Some(reply)) => reply,
            other => return Err(legacy::Error::new(ErrorKind::Other, Unsuccessful(other.err()))),
        };
        let mut headers = Headers::new();
        for (name, value) in &reply.headers {
            headers.insert(name.to_string(), value.to_str().unwrap_or_default().to_owned());
        }
        let status = legacy::StatusCode::try_from(reply.status).map_err(|_| ErrorKind::DataConversion.into_error())?;
        Ok(legacy::Response::new(status, headers, Box::pin(futures::stream::iter([Ok(reply.body.into())]))))
    }
}
