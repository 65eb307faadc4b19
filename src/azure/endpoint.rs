//! The addresses to which a secret may be sent.

use std::str::FromStr;

use url::{Host, Url};

/// Resource Manager's address: https, or http on loopback.
#[derive(Clone, Debug)]
pub struct Endpoint(Url);

impl Endpoint {
    pub const PUBLIC: &str = "https://management.azure.com";

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The OAuth scope of its tokens.
    pub fn audience(&self) -> String {
        format!("{}/.default", self.0.origin().ascii_serialization())
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = private_url(text)?;
        let bare = url.path() == "/" && url.query().is_none();
        bare.then_some(Self(url)).ok_or_else(|| "expected an origin, with no path".into())
    }
}

/// A URL to which a secret may be sent.
pub fn private_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).map_err(|why| format!("not a URL: {why}"))?;
    match url.scheme() {
        _ if !url.username().is_empty() => Err("a URL with a user name is not accepted".into()),
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        _ => Err("expected https; plain http is allowed only on loopback".into()),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}
