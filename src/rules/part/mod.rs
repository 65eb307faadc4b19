//! May a NIC, disk, public IP or NSG go, and what comes next for it?

pub mod cascade;
pub mod eligibility;
pub mod forecast;
pub mod once;
pub mod origin;
pub mod trace;
