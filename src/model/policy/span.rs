//! Durations as the policy writes them: `"90s"`, `"1h 30m"`.

use chrono::TimeDelta;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span(#[serde(with = "self")] pub TimeDelta);

pub fn serialize<S: Serializer>(span: &TimeDelta, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_duration(span.to_std().unwrap_or_default()))
}

/// The limit also catches `3M`, which is three months.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeDelta, D::Error> {
    let parsed = humantime::parse_duration(&String::deserialize(deserializer)?);
    let parsed =
        parsed.map_err(|why| D::Error::custom(format!("expected a duration such as \"90s\" or \"3m\": {why}")))?;
    let span = TimeDelta::from_std(parsed).ok().filter(|span| *span <= TimeDelta::days(30));
    span.ok_or_else(|| D::Error::custom("a duration can be 30 days at most"))
}

pub mod positive {
    pub use super::serialize;
    use super::{Deserializer, Error, TimeDelta};

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeDelta, D::Error> {
        let span = Some(super::deserialize(deserializer)?).filter(|span| *span >= TimeDelta::milliseconds(1));
        span.ok_or_else(|| D::Error::custom("this duration must be 1ms or more"))
    }
}
