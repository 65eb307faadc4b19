//! Talking to a running janitor, local or deployed.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::{
    azure::{
        endpoint::private_url,
        wire::{body_of, describe, http_client},
    },
    cli::setup::settings::{Settings, keys},
    http::keys::PREFIXES,
    model::text::excerpt,
};

/// In the sandbox's folder: where its janitor last listened.
pub const ADDRESS_FILE: &str = "address";

pub struct Client {
    http: reqwest::Client,
    base: Url,
    key: Option<String>,
    /// What to do if it does not answer.
    remedy: &'static str,
}

impl Client {
    pub fn new(settings: &Settings) -> Result<Self> {
        let noted = || std::fs::read_to_string(settings.state_folder().ok()?.join(ADDRESS_FILE)).ok()?.parse().ok();
        match settings.url() {
            _ if settings.sandbox => {
                let remedy = "start one with `vm-janitor serve --sandbox`";
                Ok(Self { remedy, ..Self::local(noted().with_context(|| format!("no sandbox has run; {remedy}"))?)? })
            }
            Some(url) => {
                let url = private_url(url).map_err(|why| anyhow!("JANITOR_URL: {why}"))?;
                ensure!(url.query().is_none(), "JANITOR_URL must have no query; the key goes in JANITOR_API_KEY");
                Self::at(url)
            }
            None => Self::local(settings.listen()?),
        }
    }

    pub fn local(address: SocketAddr) -> Result<Self> {
        Self::at(format!("http://{}", reachable(address)).parse()?)
    }

    fn at(base: Url) -> Result<Self> {
        Ok(Self {
            http: http_client(&base)?,
            base,
            key: keys().into_iter().next().map(|(key, _)| key),
            remedy: "start one with `vm-janitor serve`, or set JANITOR_URL",
        })
    }

    pub fn place(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str, query: &[(&str, String)]) -> Result<T> {
        self.send(self.request(Method::GET, route).query(query)).await
    }

    /// As [`Self::get`], but a 404 is `None`.
    pub async fn find<T: DeserializeOwned>(&self, route: &str) -> Result<Option<T>> {
        match self.request(Method::GET, route).send().await {
            Ok(response) if response.status() == StatusCode::NOT_FOUND => Ok(None),
            sent => self.read(sent).await.map(Some),
        }
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let mut url = self.base.clone();
        let base = format!("{}/", self.base.path().trim_end_matches('/').trim_end_matches("/api"));
        let has_a_prefix = PREFIXES.iter().any(|(prefix, _)| base.ends_with(prefix));
        url.set_path(&format!("{base}{}{route}", if has_a_prefix { "" } else { "api/" }));
        self.key.iter().fold(self.http.request(method, url), |request, key| request.header("x-functions-key", key))
    }

    /// Every way of failing is one line, with its remedy.
    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.read(request.send().await).await
    }

    async fn read<T: DeserializeOwned>(&self, sent: reqwest::Result<reqwest::Response>) -> Result<T> {
        let place = self.place();
        let unreachable = |why: String| anyhow!("no janitor answers at {place} ({why}); {}", self.remedy);
        let response = sent.map_err(describe).map_err(unreachable)?;
        let status = response.status();
        let body = serde_json::from_slice::<Value>(&body_of(response).await.map_err(unreachable)?).unwrap_or_default();
        if status == StatusCode::UNAUTHORIZED {
            bail!("the janitor at {place} refused the key; set JANITOR_API_KEY to its API key or function key");
        }
        // A batch of events that were all rejected still has a receipt.
        if let Some(error) = body["error"].as_str().filter(|_| body.get("rejected").is_none()) {
            bail!("{}", excerpt(error));
        }
        serde_json::from_value(body)
            .map_err(|_| anyhow!("{place} answered {status}, and not as a janitor does; check JANITOR_URL"))
    }
}

/// Where a listener on this address is reached from the same machine.
pub fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
}
