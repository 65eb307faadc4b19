//! Resource Manager, credentials and Storage. No SDK type leaves this module.

pub mod access;
pub mod actions;
mod activity_log;
mod aks;
mod arm;
#[cfg(feature = "canary")]
mod canary;
mod compute;
pub mod credential;
mod deployments;
pub mod endpoint;
mod groups;
mod history;
pub mod pacer;
mod parts;
pub mod prices;
mod requested;
mod sdk;
pub mod storage;
pub mod transport;
pub mod wire;
mod writes;

pub use arm::Arm;
