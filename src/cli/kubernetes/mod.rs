//! The commands for cluster-autoscaler's priorities.

pub mod agent;
pub mod priorities;
