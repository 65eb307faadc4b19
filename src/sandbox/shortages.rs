//! What a person does to the subscription in a rehearsal: sell something out, fill a quota, and put it all right.

use serde::{Deserialize, Serialize};

use super::world::{SIZES, World, quotas_of};

/// A request with no zone has the empty one.
const ZONES: [&str; 4] = ["", "1", "2", "3"];

#[derive(Serialize, Deserialize)]
pub enum Shortage {
    /// What is left out means all.
    SoldOut {
        size: Option<String>,
        zone: Option<String>,
    },
    /// By a size of its family, or by the usages API's name.
    FullQuota(String),
    None,
}

impl World {
    /// Says what is so now, or why nothing has changed.
    pub(super) fn bring_about(&mut self, shortage: Shortage) -> Result<String, String> {
        match shortage {
            Shortage::SoldOut { size, zone } => self.sell_out(size.as_deref(), zone.as_deref()),
            Shortage::FullQuota(name) => self.fill_quota(&name),
            Shortage::None => {
                self.conditions.stock_outs.clear();
                self.conditions.quotas.clear();
                Ok("Every size is in stock, and every quota has room.".into())
            }
        }
    }

    fn sell_out(&mut self, size: Option<&str>, zone: Option<&str>) -> Result<String, String> {
        let size = size.map(|size| size_named(size).ok_or_else(|| no_such_size(size))).transpose()?;
        if let Some(zone) = zone.filter(|zone| !ZONES[1..].contains(zone)) {
            return Err(format!("the sandbox has the zones 1, 2 and 3, and not `{zone}`"));
        }
        for (name, ..) in SIZES.iter().filter(|(name, ..)| size.is_none_or(|size| size == *name)) {
            let zones = ZONES.iter().filter(|it| zone.is_none_or(|zone| zone == **it));
            self.conditions.stock_outs.extend(zones.map(|zone| (name.to_string(), zone.to_string())));
        }
        let place = zone.map_or("everywhere".into(), |zone| format!("in zone {zone}"));
        Ok(format!("{} is sold out {place}.", size.unwrap_or("Every size")))
    }

    fn fill_quota(&mut self, given: &str) -> Result<String, String> {
        let of_a_size = size_named(given).and_then(|size| quotas_of(size, false).next()).map(|(family, _)| family);
        let mut names = SIZES.iter().map(|(_, family, _)| *family).chain(["cores", "lowPriorityCores"]);
        let name =
            of_a_size.or(names.find(|name| name.eq_ignore_ascii_case(given))).ok_or_else(|| no_such_size(given))?;
        // Others take up the rest of it.
        let (ours, limit) = (self.quota(name).0 - self.conditions.quotas.get(name).map_or(0, |it| it.0), 1000);
        self.conditions.quotas.insert(name.into(), (u64::saturating_sub(limit, ours), limit));
        Ok(format!("The quota {name} is full."))
    }
}

pub(super) fn size_named(given: &str) -> Option<&'static str> {
    let is_it =
        |name: &&str| [*name, name.trim_start_matches("Standard_")].iter().any(|it| it.eq_ignore_ascii_case(given));
    SIZES.iter().map(|(name, ..)| *name).find(is_it)
}

pub(super) fn no_such_size(given: &str) -> String {
    format!("the sandbox has no size `{given}`; choose from {}", SIZES.map(|(name, ..)| name).join(", "))
}
