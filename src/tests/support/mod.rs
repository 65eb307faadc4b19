//! What the other tests stand on: ports in memory, and one janitor over one subscription.

pub mod laptop;
pub mod memory;
pub mod receiver;
pub mod rig;
