//! Azure as the engine meets it: every call paced, and the reads that a storm has in common made once.

mod paced;
mod shared;
mod shelf;

pub use self::{paced::PacedCloud, shared::SharedReads, shelf::Wait};
