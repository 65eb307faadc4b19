//! What others rely on: the ports, Azure's API, the formats of events and records, and the manual.

pub mod client;
mod docs;
pub mod formats;
mod ports;
mod stored;
