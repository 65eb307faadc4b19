//! May a machine go, and what comes next for it?

pub mod aks;
pub mod creation;
pub mod eligibility;
pub mod fleet;
pub mod history;
pub mod life;
pub mod registration;
