//! A URL that takes a POST. The URL is a secret, so no error names it, and no redirect is followed.

use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder, Response};
use url::Url;

use crate::{
    azure::wire::{describe, http_client},
    ports::SinkError,
};

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Hook {
    /// The name of its setting.
    pub name: &'static str,
    target: Option<(Client, Url)>,
}

impl Hook {
    pub fn new(name: &'static str, url: Url) -> reqwest::Result<Self> {
        Ok(Self { name, target: Some((http_client(&url)?, url)) })
    }

    /// Azure passes on a Key Vault reference that it cannot resolve as it is. That must not stop the janitor.
    pub fn unresolved(name: &'static str) -> Self {
        Self { name, target: None }
    }

    fn request(&self, method: Method) -> Result<RequestBuilder, SinkError> {
        let (http, url) = self.target.as_ref().ok_or("Azure could not resolve its Key Vault reference")?;
        Ok(http.request(method, url.clone()))
    }

    pub(super) async fn post(&self, content_type: &str, body: String) -> Result<(), SinkError> {
        let response = send(self.request(Method::POST)?.header("content-type", content_type).body(body)).await?;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("it answered {status}").into()),
        }
    }

    /// Any answer will do: only a POST would show more, and that would be a message.
    pub(super) async fn probe(&self) -> Result<(), SinkError> {
        send(self.request(Method::OPTIONS)?).await.map(drop)
    }
}

async fn send(request: RequestBuilder) -> Result<Response, SinkError> {
    request
        .timeout(PATIENCE)
        .send()
        .await
        .map_err(|error| format!("it could not be reached: {}", describe(error)).into())
}
