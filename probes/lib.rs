//! The modules that need nothing of Azure's SDK or the engine.

#![allow(dead_code, reason = "the engine uses the rest")]

pub mod model;
pub mod rules;
mod switch;

#[cfg(feature = "fuzz")]
pub mod http {
    pub mod envelope;
    pub mod events;
}
