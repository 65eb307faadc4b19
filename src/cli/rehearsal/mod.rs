//! The commands that need no account, because they use the simulated subscription.

pub mod demo;
pub mod sandbox;
