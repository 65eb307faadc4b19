//! The nouns: ids, what was observed, what was decided, and what is stored. Imports nothing of ours.

pub mod activity;
pub mod aks;
pub mod case;
pub mod cause;
pub mod decision;
pub mod extent;
pub mod footprint;
pub mod hint;
pub mod history;
pub mod id;
pub mod job;
pub mod kind;
pub mod observed;
pub mod pause;
pub mod policy;
pub mod policy_file;
pub mod pool;
pub mod rejections;
pub mod removal;
pub mod reply;
pub mod roster;
pub mod run;
pub mod signal;
pub mod span;

use chrono::{DateTime, TimeDelta, Utc};
use sha2::{Digest, Sha256};

pub type Time = DateTime<Utc>;

/// Instances whose clocks follow Azure's differ by less. A stored time further in the future shows a wrong clock.
pub const CLOCKS_AGREE_WITHIN: TimeDelta = TimeDelta::seconds(10);

/// The later of two times, either of which may be unknown.
pub fn latest(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    one.into_iter().chain(other).max()
}

/// The earlier of two times, either of which may be unknown.
pub fn earliest(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    one.into_iter().chain(other).min()
}

/// Whether `time` is past a high-water mark. Everything is past one that has not been set.
pub fn is_past(time: Time, mark: Option<Time>) -> bool {
    mark.is_none_or(|mark| time > mark)
}

/// A short, stable name for `text` that is safe in a URL or a blob name. Stored keys depend on it.
pub fn fingerprint(text: &str) -> String {
    Sha256::digest(text.as_bytes()).iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}

/// A span as a sentence says it, in its two largest units: `3m 20s`.
pub fn spoken(span: TimeDelta) -> String {
    if span.num_days().abs() >= 2 {
        return format!("{} days", span.num_days().abs());
    }
    let whole = match span.num_seconds().abs() {
        0 => TimeDelta::milliseconds(span.num_milliseconds().abs()),
        seconds => TimeDelta::seconds(seconds),
    };
    let text = humantime::format_duration(whole.to_std().unwrap_or_default()).to_string();
    text.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// Text from a file or a request, as UTF-8 or as its byte-order mark says.
pub fn decode_text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Whether a character can end a line, begin an escape sequence, or turn the text around it backwards.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Outside text with a space for each character that could steer a terminal or a page.
pub fn inert(text: &str) -> String {
    text.chars().map(|c| if steers(c) { ' ' } else { c }).collect()
}

/// The same JSON, with those characters as escapes. Its writer has seen to those below a space.
pub fn inert_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c > ' ' && steers(c) {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => safe.push(c),
        }
    }
    safe
}

/// Outside text made fit for one line of a message: bounded, and inert.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 300;
    let mut line = inert(&text.chars().take(LONGEST).collect::<String>());
    if text.chars().nth(LONGEST).is_some() {
        line.push('…');
    }
    line
}
