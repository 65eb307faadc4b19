//! A webhook: one CloudEvent a request, in the structured mode.

use async_trait::async_trait;

use super::Hook;
use crate::{
    model::signal::Signal,
    ports::{Sink, SinkError},
};

pub struct Webhook(pub Hook);

#[async_trait]
impl Sink for Webhook {
    fn name(&self) -> &str {
        self.0.name
    }

    async fn send(&self, signal: &Signal) -> Result<(), SinkError> {
        self.0.post("application/cloudevents+json; charset=utf-8", signal.to_cloud_event()?).await
    }

    async fn probe(&self) -> Result<(), SinkError> {
        self.0.probe().await
    }
}
