//! The seats of this process's steps: taking one, waiting a moment for one, and giving it back.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::Notify;

use crate::{
    engine::cache::lock,
    model::time::Time,
    ports::Clock,
    rules::seating::{Party, Seating},
};

/// Coming back through the queue costs four storage operations, which a moment's wait often saves.
const MOMENT: Duration = Duration::from_millis(100);

pub struct Seats {
    seating: Mutex<Seating>,
    freed: Notify,
    clock: Arc<dyn Clock>,
}

/// Frees its seat when dropped.
pub struct Seat<'a> {
    seats: &'a Seats,
    party: Party,
}

impl Seats {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { seating: Mutex::default(), freed: Notify::new(), clock }
    }

    pub fn try_take(&self, party: &Party) -> Option<Seat<'_>> {
        let seated = lock(&self.seating).sit(party);
        seated.then(|| Seat { seats: self, party: party.clone() })
    }

    /// A seat, or when to come back.
    pub async fn take(&self, party: &Party) -> Result<Seat<'_>, Time> {
        let has_a_line = lock(&self.seating).has_a_line(party, self.clock.now());
        let seat = match has_a_line {
            true => self.try_take(party),
            false => tokio::time::timeout(MOMENT, self.wait_for_one(party)).await.ok(),
        };
        seat.ok_or_else(|| lock(&self.seating).turn_away(party, self.clock.now()))
    }

    async fn wait_for_one(&self, party: &Party) -> Seat<'_> {
        loop {
            let freed = self.freed.notified();
            if let Some(seat) = self.try_take(party) {
                return seat;
            }
            freed.await;
        }
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        lock(&self.seats.seating).leave(&self.party);
        self.seats.freed.notify_waiters();
    }
}
