//! Resource Manager, credentials and Storage. No SDK type leaves this module.

pub mod access;
pub mod actions;
mod arm;
mod compute;
pub mod credential;
pub mod endpoint;
mod parts;
mod sdk;
pub mod storage;
pub mod transport;
mod writes;

pub use arm::Arm;
