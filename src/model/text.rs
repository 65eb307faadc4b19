//! Making text safe to show, and short enough to be a key.

use sha2::{Digest, Sha256};

/// A short, stable name for `text` that is safe in a URL or a blob name. Stored keys depend on it.
pub fn fingerprint(text: &str) -> String {
    Sha256::digest(text.as_bytes()).iter().take(12).map(|byte| format!("{byte:02x}")).collect()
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

/// The one kind of pattern that a policy has: the text itself, or its start and then a `*`.
pub fn fits(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(text == pattern, |start| text.starts_with(start))
}
