//! What the engine keeps: typed records, the cases with their index, the work queue, and old formats.

mod cases;
mod jobs;
pub mod migrations;
mod records;

pub use self::{
    cases::{Cases, Listed, Page, REPORTED, by_name, index},
    jobs::{Jobs, WORK_QUEUE},
    records::{AT_ONCE, Record, Records, Stored, decode, newest_first, read_entry, spare},
};
