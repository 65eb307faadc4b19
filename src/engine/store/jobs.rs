//! The work queue: how a case is woken, and a sweep carried on.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::TimeDelta;

use super::records::{Record, encode};
use crate::{
    model::{
        case::{Case, Job},
        time::Time,
    },
    ports::{Clock, Queues, StoreResult},
};

pub const WORK_QUEUE: &str = "janitor-work";

impl Record for Job {}

pub struct Jobs {
    queues: Arc<dyn Queues>,
    clock: Arc<dyn Clock>,
    instance: String,
    tokens: AtomicU64,
    last_send_failed: AtomicBool,
}

impl Jobs {
    pub fn new(queues: Arc<dyn Queues>, clock: Arc<dyn Clock>, instance: String) -> Self {
        Self { queues, clock, instance, tokens: AtomicU64::default(), last_send_failed: AtomicBool::default() }
    }

    /// Text that no other call, in any process, returns.
    pub fn token(&self) -> String {
        format!("{}-{}", self.instance, self.tokens.fetch_add(1, Ordering::Relaxed))
    }

    pub async fn enqueue(&self, job: &Job, at: Time) -> StoreResult<()> {
        let text = BASE64_STANDARD.encode(encode("job", job)?);
        let sent = self.queues.send(WORK_QUEUE, text, (at - self.clock.now()).max(TimeDelta::zero())).await;
        self.last_send_failed.store(sent.is_err(), Ordering::Relaxed);
        sent
    }

    pub fn last_send_failed(&self) -> bool {
        self.last_send_failed.load(Ordering::Relaxed)
    }

    pub async fn wake(&self, case: &Case, at: Time) -> StoreResult<()> {
        self.enqueue(&Job::Step(case.wake_up(self.token())), at).await
    }
}
