//! What Azure has and says, in our own types.

mod activity;
mod aks;
mod error;
mod history;
mod id;
mod kind;
mod observed;
mod priority;
mod reply;
mod run;
pub mod typed;

pub use self::{activity::*, aks::*, error::*, history::*, id::*, kind::*, observed::*, priority::*, reply::*, run::*};
