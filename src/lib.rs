//! vm-janitor hears of failed Azure VM creations, publishes a precise backoff signal, and removes what they left.
//!
//! The product is the `vm-janitor` binary. This library offers what a consumer of its signals needs: read each queue
//! message with [`Signal::parse`], and keep the [`Backoff`] with the highest `sequence` of each `key`.

#[cfg(feature = "agent")]
mod agent;
mod azure;
mod backtest;
mod cli;
mod clock;
mod doctor;
mod embedded;
mod engine;
mod http;
mod model;
mod patience;
mod ports;
mod rules;
#[cfg(feature = "sandbox")]
mod sandbox;
mod sinks;
#[cfg(test)]
#[cfg(feature = "sandbox")]
mod tests;

pub use cli::run;
pub use model::{
    azure::Priority,
    signal::{AppliesTo, Backoff, Change, Class, Evidence, Quota, Signal, SignalError},
};
