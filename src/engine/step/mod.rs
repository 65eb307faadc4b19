//! What one step of one case works with: its seat, its lease, its brakes, and the case's work as it changes.

mod brakes;
mod context;
mod lease;
mod seats;

pub use self::{
    brakes::Brakes,
    context::{Effects, Step},
    lease::{Lease, Leases, Taken},
    seats::Seats,
};
