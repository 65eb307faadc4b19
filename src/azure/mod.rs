//! Resource Manager, credentials and Storage. No SDK type leaves this module.

pub mod access;
pub mod actions;
mod arm;
mod compute;
pub mod credential;
mod network;
mod sdk;
pub mod storage;
pub mod transport;

pub use arm::Arm;
