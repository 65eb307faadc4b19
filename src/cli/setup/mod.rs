//! From the settings to a process that is ready to work.

pub mod assemble;
pub mod logging;
pub mod settings;
pub mod stop;
pub mod subscription;
