//! May this go? Each rule gives a finding, and the findings add up to a ruling.

pub mod aks;
pub mod cascade;
pub mod creation;
pub mod fleet;
pub mod forecast;
pub mod guards;
pub mod life;
pub mod machine;
mod once;
pub mod part;
pub mod registration;
pub mod ruling;
pub mod settings;
pub mod trace;
