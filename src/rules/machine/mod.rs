//! May a machine go, and what comes next for it?

pub mod aks;
mod billing;
pub mod creation;
pub mod departure;
pub mod eligibility;
pub mod fleet;
pub mod history;
pub mod life;
pub mod members;
pub mod next;
pub mod registration;
pub mod targets;
pub mod tracking;
