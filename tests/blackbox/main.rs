//! The built binary, driven from outside as its users drive it. Everything stays on loopback.

#![cfg(all(unix, feature = "sandbox"))]
#![allow(clippy::unwrap_used, reason = "the helpers of tests should panic as tests do")]

mod api;
mod azurite;
mod commands;
mod deploy;
mod host;
mod page;
mod rig;
mod serve;
mod storage;
