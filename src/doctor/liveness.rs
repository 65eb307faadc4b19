//! Whether anything still runs by itself: the worker, the timer, and the reader of the intake queue.

use super::{Asker, Doctor, Report, Status};
use crate::{engine::UNREADABLE_QUEUE, model::time::spoken, ports::StoreResult, rules::liveness::Liveness};

impl Doctor {
    /// If the store fails, the check of the storage has said so.
    pub(super) async fn check_liveness(&self, report: &mut Report, asker: Asker) -> StoreResult<()> {
        let engine = &self.engine;
        if let count @ 1.. = engine.mailbox.count_set_aside().await? {
            let detail =
                format!("messages that could not be read are in the queue {UNREADABLE_QUEUE}: {count} or more");
            report.add("intake queue", Status::Warning, detail, "The log says why. Replay what you can, and clear it.");
        }
        let last_sweep = engine.sweeper.last_begun().await?;
        let if_dead = match asker {
            Asker::RunningJanitor => Status::Failed,
            // The janitor of this store may be switched off on purpose, or have yet to start.
            Asker::Command if last_sweep.is_some() => Status::Warning,
            Asker::Command => return Ok(()),
        };
        let visits = engine.pulse.take().await?;
        let now = engine.clock.now();

        let worker = visits.worker(now);
        report.undecided = worker == Liveness::TooEarlyToSay;
        let (status, detail) = match worker {
            Liveness::Alive => (Status::Ok, "one was consumed".into()),
            Liveness::TooEarlyToSay => (Status::Warning, "none is consumed yet, which can take three minutes".into()),
            Liveness::Dead(span) => (if_dead, format!("none has been consumed for {}", spoken(span))),
        };
        report.add("wake-ups", status, detail, "Check that the function `work` is enabled, or that `serve` runs.");

        let (status, detail) = match visits.timer(last_sweep, &engine.policy.timing, now) {
            Liveness::Alive => (Status::Ok, format!("the last began {} ago", spoken(now - last_sweep.unwrap_or(now)))),
            Liveness::TooEarlyToSay => (Status::Warning, "none has run yet; ask again in 15 minutes".into()),
            Liveness::Dead(span) => (if_dead, format!("none has begun for {}", spoken(span))),
        };
        report.add("sweeps", status, detail, "Check that the function `sweep` is enabled, or that `serve` runs.");
        Ok(())
    }
}
