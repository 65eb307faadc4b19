//! The commands that need no account, because they use the simulated subscription.

mod clients;
pub mod demo;
pub mod sandbox;
