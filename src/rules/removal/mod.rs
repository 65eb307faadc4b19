//! A delete's life, for a machine and a part alike: intended, permitted, sent, answered, and tracked to its end.

pub mod answer;
pub mod flight;
pub mod permit;
pub mod state;
