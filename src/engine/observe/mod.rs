//! Bringing a case's work up to date with Azure. It changes nothing else, so `scan` and `explain` do it too.

pub mod named_nics;
pub mod targets;
