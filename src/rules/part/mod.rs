//! May a NIC, disk, public IP or NSG go, and what comes next for it?

pub mod cascade;
pub mod eligibility;
pub mod forecast;
pub mod names;
pub mod next;
pub mod once;
pub mod origin;
pub mod ownership;
pub mod saving;
pub mod trace;
