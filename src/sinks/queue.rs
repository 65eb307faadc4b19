//! A signal queue: one CloudEvent a message.

use std::sync::Arc;

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::TimeDelta;

use crate::{
    model::signal::Signal,
    ports::{Queues, Sink, SinkError},
};

#[derive(Clone, Copy)]
pub enum Encoding {
    Base64,
    Json,
}

pub struct QueueSink {
    pub queues: Arc<dyn Queues>,
    pub name: String,
    pub encoding: Encoding,
}

#[async_trait]
impl Sink for QueueSink {
    fn name(&self) -> &str {
        &self.name
    }

    async fn send(&self, signal: &Signal) -> Result<(), SinkError> {
        let json = signal.to_cloud_event()?;
        let text = match self.encoding {
            Encoding::Base64 => BASE64_STANDARD.encode(json),
            Encoding::Json => json,
        };
        Ok(self.queues.send(&self.name, text, TimeDelta::zero()).await?)
    }

    async fn probe(&self) -> Result<(), SinkError> {
        self.queues.peek(&self.name).await?;
        Ok(())
    }
}
