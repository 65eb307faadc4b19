//! The nouns: what Azure shows, what is stored, what is signalled, and the policy. Imports nothing of ours.

pub mod azure;
pub mod case;
pub mod policy;
pub mod pool;
pub mod signal;
pub mod text;
pub mod time;
