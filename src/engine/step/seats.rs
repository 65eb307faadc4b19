//! The seats of this process's steps: taking one, waiting a moment for one, and giving it back.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::Notify;

use crate::{
    engine::cache::lock,
    model::{Time, id::ScopePath},
    ports::Clock,
    rules::seating::Seating,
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
    group: ScopePath,
}

impl Seats {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { seating: Mutex::default(), freed: Notify::new(), clock }
    }

    pub fn try_take(&self, group: &ScopePath) -> Option<Seat<'_>> {
        let seated = lock(&self.seating).sit(group);
        seated.then(|| Seat { seats: self, group: group.clone() })
    }

    /// A seat, or when to come back.
    pub async fn take(&self, group: &ScopePath) -> Result<Seat<'_>, Time> {
        let has_a_line = lock(&self.seating).has_a_line(group, self.clock.now());
        let seat = match has_a_line {
            true => self.try_take(group),
            false => tokio::time::timeout(MOMENT, self.wait_for_one(group)).await.ok(),
        };
        seat.ok_or_else(|| lock(&self.seating).turn_away(group, self.clock.now()))
    }

    async fn wait_for_one(&self, group: &ScopePath) -> Seat<'_> {
        loop {
            let freed = self.freed.notified();
            if let Some(seat) = self.try_take(group) {
                return seat;
            }
            freed.await;
        }
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        lock(&self.seats.seating).leave(&self.group);
        self.seats.freed.notify_waiters();
    }
}
