//! The events of what came through Resource Manager, each delivered when its operation ends, with one try.

use serde_json::Value;

use super::world::{Event, Time, World};

impl World {
    pub(super) fn raise(&mut self, event: Event) {
        if self.subscriber().is_some() {
            self.raised.insert(event.correlation.clone());
            self.undelivered.push(event);
        }
    }

    fn subscriber(&self) -> Option<&String> {
        self.janitor_url.as_ref().or(self.conditions.event_url.as_ref())
    }

    pub(super) fn deliver_events(&mut self, now: Time) {
        let due: Vec<Value> =
            self.undelivered.extract_if(.., |event| event.at <= now).map(|event| event.to_json()).collect();
        let Some(url) = self.subscriber().filter(|_| !due.is_empty()).cloned() else { return };
        tokio::spawn(async move {
            let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
            http.post(url).json(&due).send().await
        });
    }
}
