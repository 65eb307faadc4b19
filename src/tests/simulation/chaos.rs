//! What goes wrong around one worker process.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{
    run::{Run, WORKERS},
    setup::Pace,
};
use crate::{
    sandbox::{Request, World},
    tests::support::{
        memory::{Fate, Hook},
        rig::{TimeDelta, seconds},
    },
};

pub struct Chaos {
    pub run: Arc<Run>,
    pub worker: usize,
    pub reporting: bool,
    pub dead: CancellationToken,
    /// Until Azure's first answer, a clock that is far ahead makes every lease look over.
    pub is_far_ahead: AtomicBool,
}

#[async_trait]
impl Hook for Chaos {
    async fn fate(&self, call: &str) -> Fate {
        let run = &self.run;
        let (storm, to_azure) = (run.now() < run.calm_from, call.starts_with(char::is_uppercase));
        let changes_azure = to_azure && !call.starts_with("GET");
        // A process can stall anywhere, well past its lease, but only at an instant pace with a delete on the wire.
        let may_stall = !changes_azure || run.setup.pace == Pace::Instant;
        // Such a call never arrives.
        if storm && to_azure && run.chance(0.02) {
            run.referee.lock().unwrap().counts.mishaps += 1;
            run.trace(|| format!("worker {}: {call} hangs", self.worker));
            return std::future::pending().await;
        }
        let (began, stalls) = (run.now(), storm && may_stall && run.chance(0.004));
        let takes =
            run.up_to(if stalls { seconds(60) } else { TimeDelta::milliseconds(if to_azure { 300 } else { 20 }) });
        if stalls {
            run.referee.lock().unwrap().mishaps.strike(self.worker, began, began + takes);
        }
        run.wait(takes).await;
        if self.dead.is_cancelled() {
            return Fate::FailBefore;
        }
        let writes =
            changes_azure || ["put", "delete", "send", "acknowledge"].iter().any(|verb| call.starts_with(verb));
        let either = || if run.chance(0.5) { Fate::FailBefore } else { Fate::FailAfter };
        let fate = if !storm {
            Fate::Fine
        } else if writes && run.chance(if changes_azure { 0.08 } else { 0.01 }) {
            self.dead.cancel();
            either()
        } else if to_azure && run.chance(0.06) {
            if run.chance(0.3) {
                Fate::Answer(429, Some(run.up_to(seconds(40)).num_seconds() as u32))
            } else {
                Fate::Answer(500, None)
            }
        } else if run.chance(if to_azure { 0.05 } else { 0.015 }) {
            either()
        } else {
            Fate::Fine
        };
        run.referee.lock().unwrap().counts.mishaps += usize::from(stalls || fate != Fate::Fine);
        let is_lost = changes_azure && fate == Fate::FailAfter || call.starts_with("put cases/") && fate != Fate::Fine;
        if is_lost {
            run.referee.lock().unwrap().mishaps.strike(self.worker, began, run.now());
        }
        if to_azure && fate == Fate::Fine {
            self.is_far_ahead.store(false, Ordering::Relaxed);
        }
        if fate != Fate::Fine || to_azure || stalls {
            let (stalled, died) =
                (if stalls { " after a stall" } else { "" }, if self.dead.is_cancelled() { ", and dies" } else { "" });
            run.trace(|| format!("worker {}: {call}: {fate:?}{stalled}{died}", self.worker));
        }
        fate
    }

    async fn after_answer(&self) {
        let run = &self.run;
        if run.setup.pace == Pace::Instant && run.now() < run.calm_from && run.chance(0.004) {
            let stall = run.up_to(seconds(60));
            run.referee.lock().unwrap().mishaps.strike(self.worker, run.now(), run.now() + stall);
            run.wait(stall).await;
        }
    }

    fn before_request(&self, world: &World, request: &Request<'_>) {
        let mut referee = self.run.referee.lock().unwrap();
        if self.reporting && request.method != "GET" {
            referee.faults.push(format!("{} was changed in report mode", request.path()));
        }
        referee.see_request(self.worker, world, request);
    }

    fn before_put(&self, key: &str, old: Option<&[u8]>, new: &[u8]) {
        let mut referee = self.run.referee.lock().unwrap();
        let now = self.run.now();
        referee.see_record(now, key, old, new);
        if key.starts_with("cases/") && self.is_far_ahead.load(Ordering::Relaxed) {
            // Whoever had the lease may still send a request, until its last read is too old.
            for other in (0..WORKERS).filter(|other| *other != self.worker) {
                referee.mishaps.strike(other, now, now + seconds(6));
            }
        }
        if referee.announce_intents() {
            self.dead.cancel();
        }
    }
}
