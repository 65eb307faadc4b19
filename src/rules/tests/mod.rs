//! Each rule on its own, at its boundaries. These need nothing but `model` and `rules`.

mod attempt;
mod backoff;
mod cases;
mod discovery;
mod families;
pub mod fixtures;
mod fleet;
mod flight;
mod history;
mod life;
mod limits;
mod machine;
mod members;
mod origin;
mod ownership;
pub mod part;
mod quota;
mod removal;
pub mod table;
mod tracing;
mod warnings;
