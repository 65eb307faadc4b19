//! Azure's public price list, which takes no credential.

use serde::Deserialize;
use url::Url;

use super::wire::{body_of, describe, http_client};
use crate::rules::prices::{Line, Meter};

/// One meter has a handful of lines, and a page up to a thousand.
const MOST_PAGES: usize = 20;

pub struct PriceList {
    http: reqwest::Client,
    url: Url,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PricePage {
    items: Vec<serde_json::Value>,
    next_page_link: Option<String>,
}

impl PriceList {
    pub const PUBLIC: &str = "https://prices.azure.com";

    pub fn at(mut url: Url) -> reqwest::Result<Self> {
        url.set_path("/api/retail/prices");
        Ok(Self { http: http_client(&url)?, url })
    }

    /// In US dollars. `None` if the list has no such line.
    pub async fn monthly(&self, meter: &Meter) -> Result<Option<f64>, String> {
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair("$filter", &meter.filter());
        for _ in 0..MOST_PAGES {
            let reply =
                self.http.get(url).send().await.and_then(reqwest::Response::error_for_status).map_err(describe)?;
            let page: PricePage =
                serde_json::from_slice(&body_of(reply).await?).map_err(|_| "its reply did not parse")?;
            let lines: Vec<_> = page.items.iter().filter_map(|item| Line::deserialize(item).ok()).collect();
            let next = page.next_page_link.and_then(|link| link.parse::<Url>().ok());
            match (meter.monthly(&lines), next) {
                (None, Some(next)) if next.origin() == self.url.origin() => url = next,
                (price, _) => return Ok(price),
            }
        }
        Ok(None)
    }
}
