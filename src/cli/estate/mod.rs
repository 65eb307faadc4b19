//! The commands that read a subscription themselves, with no janitor running.

pub mod backtest;
pub mod clean;
pub mod doctor;
pub mod explain;
mod findings;
pub mod scan;
pub mod scopes;
