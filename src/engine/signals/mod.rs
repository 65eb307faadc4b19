//! Backoffs: saving and sending them, listing those in force, answering schedulers, and counting failures.

mod advisor;
mod in_force;
mod outbox;
mod record;
mod tally;

pub use self::{
    advisor::Advisor,
    in_force::InForce,
    outbox::Outbox,
    record::BackoffRecord,
    tally::{Counts, KEY as TALLY_KEY, Tally},
};
