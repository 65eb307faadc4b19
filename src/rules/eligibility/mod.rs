//! May this go? Each rule gives a finding, and the findings add up to a ruling.

pub mod aks;
pub mod background;
pub mod cascade;
pub mod creation;
pub mod fleet;
pub mod forecast;
pub mod guards;
pub mod history;
pub mod life;
pub mod machine;
mod once;
pub mod origin;
pub mod part;
pub mod registration;
pub mod ruling;
pub mod runs;
pub mod settings;
pub mod trace;
