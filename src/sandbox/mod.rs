//! A simulated subscription that speaks Resource Manager's HTTP, so that the real client is what runs against it.
//! It shares no types or logic with the rest of the crate.

mod aks;
mod creator;
mod limits;
mod log;
mod provisioning;
mod puts;
mod reads;
mod render;
mod server;
pub mod stories;
mod templates;
mod world;
mod writes;

pub use server::{Sandbox, TOKEN};
#[cfg(test)]
pub use {creator::*, templates::Deployment, world::*};
