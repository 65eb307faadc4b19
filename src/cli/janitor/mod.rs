//! The commands that talk to a running janitor.

pub mod backoffs;
pub mod cases;
pub mod check;
pub mod choose;
pub mod client;
pub mod exports;
pub mod ledger;
pub mod pause;
pub mod replay;
pub mod summary;
