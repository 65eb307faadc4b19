//! A request to Azure as a scheduler describes it. It is read strictly, since a field that is ignored would say "go".

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    model::{
        azure::{Priority, is_name, location_name, subscription_id},
        text::excerpt,
    },
    rules::signals::question::Asked,
};

const LONGEST_NAME: usize = 100;
const LONGEST_ID: usize = 2048;

/// A query has only text, and JSON may have a zone as a number or `reserved` as a boolean.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Fields {
    pub subscription: Option<String>,
    location: Option<String>,
    size: Option<String>,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    zone: Option<Value>,
    #[cfg_attr(test, schemars(with = "Option<Priority>"))]
    priority: Option<String>,
    pub pool: Option<String>,
    subnet: Option<String>,
    #[cfg_attr(test, schemars(with = "Option<bool>"))]
    reserved: Option<Value>,
    #[serde(rename = "code")]
    _key: Option<String>,
}

impl Fields {
    pub fn read(self) -> Result<Asked, String> {
        let text = |value: Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let Self { subscription, location, size, zone, priority, pool, subnet, reserved, .. } = self;
        let [subscription, location, size, zone, priority, pool, subnet, reserved] =
            [subscription, location, size, zone.map(text), priority, pool, subnet, reserved.map(text)].map(tidy);
        let (names, ids) = ([&location, &size, &zone], [&pool, &subnet]);
        if names.into_iter().flatten().any(|it| it.len() > LONGEST_NAME)
            || ids.into_iter().flatten().any(|it| it.len() > LONGEST_ID)
        {
            return Err(format!(
                "a location, size or zone can have {LONGEST_NAME} bytes, and a pool or subnet {LONGEST_ID}"
            ));
        }
        let location = location.map(|name| location_name(&name));
        for (name, value) in [("location", &location), ("size", &size), ("zone", &zone)] {
            value.as_ref().filter(|value| !is_name(value)).map_or(Ok(()), |odd| Err(invalid(name, odd, "one name")))?;
        }
        for (name, value) in [("pool", &pool), ("subnet", &subnet)] {
            let partial = value.as_ref().filter(|id| !id.to_lowercase().starts_with("/subscriptions/"));
            partial.map_or(Ok(()), |odd| Err(invalid(name, odd, "a whole id")))?;
        }
        // Kubernetes labels a zone as `eastus-2`.
        let label = zone.as_ref().and_then(|zone| zone.rsplit_once('-'));
        let label = label.filter(|(place, _)| location.as_ref().is_none_or(|it| *it == location_name(place)));
        let mut asked = Asked {
            subscription: String::new(),
            location: location.clone().or(label.map(|(place, _)| location_name(place))),
            size: size.map(with_tier),
            zone: label.map(|(_, number)| number.to_owned()).or(zone.clone()),
            priority: one_of("priority", priority, [("regular", Priority::Regular), ("spot", Priority::Spot)])?,
            reserved: one_of("reserved", reserved, [("true", true), ("false", false)])?,
            pool,
            subnet,
        };
        let of_set = asked.scale_set().map(|set| set.subscription().to_owned());
        let given = subscription
            .or(of_set.clone())
            .ok_or("subscription is missing; only a scale set as pool can do without")?;
        asked.subscription = subscription_id(&given).map_err(|_| invalid("subscription", &given, "a GUID"))?;
        if of_set.is_some_and(|of_set| of_set != asked.subscription) {
            return Err("pool is in another subscription".into());
        }
        Ok(asked)
    }
}

/// Takes a field that is no part of a question out of a JSON object.
pub fn take(object: &mut Value, name: &str) -> Option<Value> {
    object.as_object_mut()?.remove(name).filter(|value| !value.is_null())
}

pub fn parse<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value).map_err(|why| excerpt(&why.to_string()))
}

fn tidy(value: Option<String>) -> Option<String> {
    value.map(|text| text.trim().trim_end_matches('/').to_owned()).filter(|text| !text.is_empty())
}

fn with_tier(size: String) -> String {
    let has_tier = ["standard_", "basic_"].iter().any(|tier| size.to_lowercase().starts_with(tier));
    if has_tier { size } else { format!("Standard_{size}") }
}

fn one_of<T: Copy>(name: &str, given: Option<String>, words: [(&str, T); 2]) -> Result<Option<T>, String> {
    let Some(given) = given else { return Ok(None) };
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(&given)).map(|(_, value)| Some(*value));
    found.ok_or_else(|| invalid(name, &given, &words.map(|(word, _)| word).join(" or ")))
}

pub fn invalid(name: &str, value: &str, expected: &str) -> String {
    format!("{name} is `{}`, but must be {expected}", excerpt(value))
}
