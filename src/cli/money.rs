//! `--prices`: a month's list price for disks, addresses and running machines. Nothing else calls the price list.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use anyhow::Result;
use futures::{StreamExt, stream};
use serde::Serialize;

use super::{output::remark, setup::settings::Settings};
use crate::{
    model::{azure::Kind, case::Footprint},
    rules::prices::{Meter, is_billed},
};

const AT_ONCE: usize = 4;

pub struct Prices(BTreeMap<Meter, Option<f64>>);

impl Prices {
    /// A price that cannot be read is unknown.
    pub async fn of(things: impl Iterator<Item = (Kind, Footprint)>, settings: &Settings) -> Result<Self> {
        let list = &settings.price_list()?;
        let billed = things.filter(|(kind, footprint)| is_billed(*kind, footprint));
        let meters: BTreeSet<_> = billed.filter_map(|(kind, footprint)| Meter::of(kind, &footprint)).collect();
        let prices: Vec<_> = stream::iter(&meters).map(|meter| list.monthly(meter)).buffered(AT_ONCE).collect().await;
        if let Some(Err(why)) = prices.iter().find(|price| price.is_err()) {
            remark(&format!("warning: Azure's price list could not be read ({why}), so some prices are unknown."));
        }
        Ok(Self(meters.into_iter().zip(prices.into_iter().map(Result::unwrap_or_default)).collect()))
    }

    pub fn bill(&self, things: impl Iterator<Item = (Kind, Footprint)>) -> Bill {
        let billed = things.filter(|(kind, footprint)| is_billed(*kind, footprint));
        let prices: Vec<_> = billed.map(|(kind, footprint)| *self.0.get(&Meter::of(kind, &footprint)?)?).collect();
        let unknown = prices.iter().filter(|price| price.is_none()).count();
        let dollars = (prices.iter().flatten().fold(0.0, |sum, price| sum + price) * 100.0).round() / 100.0;
        Bill { usd_per_month: (unknown == 0 || unknown < prices.len()).then_some(dollars), unknown }
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    /// `None` if no price is known.
    pub usd_per_month: Option<f64>,
    /// How many things are billed, and are not in that sum.
    pub unknown: usize,
}

impl fmt::Display for Bill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.usd_per_month, self.unknown) {
            (None, _) => write!(f, "unknown"),
            (Some(dollars), 0) => write!(f, "${dollars:.2} a month"),
            (Some(dollars), unknown) => write!(f, "${dollars:.2} a month, and {unknown} unknown"),
        }
    }
}
