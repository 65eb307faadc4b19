//! A deployment owns nothing. It tells the case of each resource that failed in it the cause, and nominates the parts
//! that its run left.

pub mod lineage;
pub mod modules;
pub mod next;
