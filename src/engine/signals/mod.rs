//! Backoffs: saving and sending them, listing those in force, answering schedulers, telling people, and counting failures.

mod advisor;
mod courier;
mod holds;
mod in_force;
mod notifier;
mod outages;
mod outbox;
mod proposal;
mod record;
mod tally;

pub use self::{
    advisor::Advisor,
    courier::Courier,
    holds::Holds,
    in_force::InForce,
    notifier::Notifier,
    outages::{Failing, KEY as OUTAGES_KEY, Outage, Outages},
    outbox::{Audience, Outbox},
    proposal::{Proposal, may_still_come, propose_with_detail},
    record::BackoffRecord,
    tally::{Counts, KEY as TALLY_KEY, Tally},
};
