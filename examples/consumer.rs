//! A signal consumer: reads one message a line, and prints what is held after each.
//!
//!     vm-janitor signals --sandbox --follow | cargo run --example consumer

use std::{collections::HashMap, io};

use chrono::Utc;
use vm_janitor::{Backoff, Signal};

fn main() -> io::Result<()> {
    let mut newest: HashMap<String, Backoff> = HashMap::new();
    for line in io::stdin().lines() {
        let backoff = match Signal::parse(&line?) {
            Ok(signal) => signal.backoff,
            Err(error) => {
                eprintln!("skipped: {error}");
                continue;
            }
        };
        // Messages repeat and overtake each other, so only a higher sequence is news.
        if newest.get(&backoff.key).is_some_and(|known| known.sequence >= backoff.sequence) {
            continue;
        }
        // A cleared backoff's `until` has passed, so it needs no case of its own.
        let verb = if backoff.until > Utc::now() { "hold" } else { "release" };
        let what = backoff.sizes.as_ref().map_or(backoff.key.clone(), |sizes| sizes.join(" "));
        let zone = backoff.applies_to.zone.as_deref().unwrap_or("any");
        println!("{verb} {what} (zone {zone}, {})", backoff.class);
        newest.insert(backoff.key.clone(), backoff);
    }
    Ok(())
}
