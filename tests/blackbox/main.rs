//! The built binary, driven from outside as its users drive it. Everything stays on loopback.

#![cfg(all(unix, feature = "sandbox"))]
#![allow(clippy::unwrap_used, reason = "the helpers of tests should panic as tests do")]

#[cfg(feature = "agent")]
mod agent;
mod answers;
mod api;
mod azurite;
mod browser;
mod bundle;
#[cfg(feature = "canary")]
mod canary;
mod clients;
mod commands;
mod deploy;
mod host;
mod interrupted;
#[cfg(feature = "agent")]
mod kubernetes;
mod mistakes;
mod operating;
mod page;
mod page_in_use;
#[cfg(feature = "agent")]
mod priorities;
mod rig;
mod schedulers;
mod serve;
mod storage;
mod templates;
mod terraform;
