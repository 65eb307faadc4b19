//! Which line of Azure's price list is a resource's, and what that makes a month.

use serde::Deserialize;

use crate::model::{
    azure::{Kind, is_name},
    case::Footprint,
};

const HOURS_A_MONTH: f64 = 730.0;
/// A disk is priced as the first tier that it fits: its largest GiB, and its number.
const TIERS: [(u64, u8); 14] = [
    (4, 1),
    (8, 2),
    (16, 3),
    (32, 4),
    (64, 6),
    (128, 10),
    (256, 15),
    (512, 20),
    (1024, 30),
    (2048, 40),
    (4096, 50),
    (8192, 60),
    (16384, 70),
    (32767, 80),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Meter {
    location: String,
    what: Billable,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Billable {
    Machine {
        size: String,
        is_spot: bool,
    },
    /// As in `P10 LRS`.
    Disk {
        tier: String,
    },
    Address {
        meter: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Line {
    retail_price: Option<f64>,
    unit_of_measure: String,
    arm_region_name: String,
    arm_sku_name: String,
    product_name: String,
    sku_name: String,
    meter_name: String,
    #[serde(rename = "type")]
    kind: String,
}

/// A NIC, an NSG and a machine that is on no host cost nothing.
pub fn is_billed(kind: Kind, footprint: &Footprint) -> bool {
    matches!(kind, Kind::DISK | Kind::PUBLIC_IP) || kind.is_machine() && footprint.sku.is_some()
}

impl Meter {
    /// `None` if a fact is missing, or the price goes by more than a tier, as an Ultra disk's does.
    pub fn of(kind: Kind, footprint: &Footprint) -> Option<Self> {
        // These go into a filter.
        let location = footprint.location.clone().filter(|name| is_name(name))?;
        let sku = footprint.sku.as_deref().filter(|sku| sku.split(' ').all(is_name))?;
        let what = match kind {
            Kind::DISK => Billable::Disk { tier: tier_of(sku, footprint.gib?)? },
            Kind::PUBLIC_IP => Billable::Address { meter: format!("{sku} Public IP") },
            _ => {
                Billable::Machine { size: footprint.size.clone().filter(|name| is_name(name))?, is_spot: sku == "spot" }
            }
        };
        Some(Self { location, what })
    }

    pub fn filter(&self) -> String {
        let (service, field, value) = match &self.what {
            Billable::Machine { size, .. } => ("Virtual Machines", "armSkuName", size),
            Billable::Disk { tier } => ("Storage", "skuName", tier),
            Billable::Address { meter } => ("Virtual Network", "meterName", meter),
        };
        format!("serviceName eq '{service}' and armRegionName eq '{}' and {field} eq '{value}'", self.location)
    }

    /// A machine's is that of Linux, with no licence, reservation or savings plan.
    pub fn monthly(&self, lines: &[Line]) -> Option<f64> {
        let is_payg =
            |line: &&Line| matches!(line.kind.as_str(), "Consumption" | "") && line.arm_region_name == self.location;
        let line = lines.iter().filter(is_payg).find(|line| self.is_on(line))?;
        match line.unit_of_measure.as_str() {
            "1 Hour" => Some(line.retail_price? * HOURS_A_MONTH),
            "1/Month" | "1 Month" => line.retail_price,
            _ => None,
        }
    }

    fn is_on(&self, line: &Line) -> bool {
        match &self.what {
            Billable::Machine { size, is_spot } => {
                let says = |word: &str| {
                    [&line.product_name, &line.sku_name, &line.meter_name].iter().any(|it| it.contains(word))
                };
                let is_another_product =
                    ["Windows", "Low Priority", "Cloud Services", "CloudServices"].into_iter().any(says);
                line.arm_sku_name.eq_ignore_ascii_case(size) && says("Spot") == *is_spot && !is_another_product
            }
            Billable::Disk { tier } => {
                line.meter_name == format!("{tier} Disk") && line.product_name.ends_with("Managed Disks")
            }
            Billable::Address { meter } => line.meter_name == *meter,
        }
    }
}

fn tier_of(sku: &str, gib: u64) -> Option<String> {
    let (medium, redundancy) = sku.split_once('_')?;
    let (letter, least) = match medium {
        "Premium" => ('P', 1),
        "StandardSSD" => ('E', 1),
        "Standard" => ('S', 32),
        _ => return None,
    };
    let (_, number) = TIERS.iter().find(|(largest, _)| gib.max(least) <= *largest)?;
    Some(format!("{letter}{number} {redundancy}"))
}

#[test]
fn a_disk_is_priced_as_the_first_tier_that_it_fits() {
    let disks =
        [("Premium_LRS", 128), ("Premium_ZRS", 129), ("Standard_LRS", 8), ("StandardSSD_LRS", 8), ("UltraSSD_LRS", 8)];
    assert_eq!(
        disks.map(|(sku, gib)| tier_of(sku, gib).unwrap_or_default()),
        ["P10 LRS", "P15 ZRS", "S4 LRS", "E2 LRS", ""]
    );
}
