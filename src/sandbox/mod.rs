//! A simulated subscription that speaks Resource Manager's HTTP, so that the real client is what runs against it.
//! It shares no types or logic with the rest of the crate.

mod aks;
mod conditions;
mod creator;
mod event_grid;
mod exchange;
mod limits;
mod log;
mod provisioning;
mod put_template;
mod put_vm;
mod puts;
mod reads;
mod render;
mod server;
mod shortages;
mod sign_in;
pub mod stories;
mod templates;
mod tls;
mod world;
mod writes;

pub use self::{
    server::Sandbox,
    shortages::Shortage,
    sign_in::{CLOUD, TENANT, TOKEN},
};
#[cfg(test)]
pub use {creator::*, world::*};
