//! Reading the facts that a ruling needs, for a step or for a person who asks. Nothing here changes anything.

pub mod background;
pub mod linked;
pub mod machine;
mod memo;
pub mod part;
mod reader;
pub mod run;
mod set;

pub use self::{
    reader::{ReadFor, Reader, Sources},
    set::SetFacts,
};
