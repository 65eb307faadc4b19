//! A webhook and a chat that keep what they are sent, unless they are down.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;

use crate::{
    model::signal::Signal,
    ports::{Chat, Sink, SinkError},
};

#[derive(Default)]
pub struct Receiver {
    pub signals: Mutex<Vec<Signal>>,
    pub messages: Mutex<Vec<String>>,
    /// Each call then hangs until its time-out.
    pub is_down: AtomicBool,
}

pub struct Room(pub Arc<Receiver>);

#[async_trait]
impl Sink for Receiver {
    fn name(&self) -> &str {
        "webhook"
    }

    async fn send(&self, signal: &Signal) -> Result<(), SinkError> {
        self.probe().await.map(|()| self.signals.lock().unwrap().push(signal.clone()))
    }

    async fn probe(&self) -> Result<(), SinkError> {
        if !self.is_down.load(Ordering::Relaxed) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(10)).await;
        Err("it timed out".into())
    }
}

#[async_trait]
impl Chat for Room {
    fn name(&self) -> &str {
        "chat"
    }

    async fn say(&self, text: &str) -> Result<(), SinkError> {
        self.probe().await.map(|()| self.0.messages.lock().unwrap().push(text.into()))
    }

    async fn probe(&self) -> Result<(), SinkError> {
        self.0.probe().await
    }
}
