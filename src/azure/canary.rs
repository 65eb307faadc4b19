//! The canary's own calls. They go past the transport's table of what a janitor may do, so the package leaves them out.

use std::sync::atomic::Ordering;

use reqwest::Method;
use serde_json::Value;

use super::{
    Arm,
    wire::{Reply, Request},
};
use crate::ports::{CloudError, CloudResult};

impl Arm {
    /// Any status is a reply. `path` is made of checked ids.
    pub async fn call_as_user(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: &Value,
    ) -> CloudResult<Reply> {
        let request = Request { method, url: self.transport.url(path, query), body: body.to_string().into() };
        let reply = self.transport.wire.send(request, &self.transport.token().await?).await;
        reply.map_err(|why| CloudError::Unavailable(format!("Resource Manager could not be reached: {why}")))
    }

    pub fn log_refuses_status_filter(&self) -> bool {
        self.log.refuses_status_filter.load(Ordering::Relaxed)
    }

    /// The items as Azure gives them, for a list that a janitor may read too.
    pub async fn list_as_given(&self, path: &str, query: &[(&str, &str)]) -> CloudResult<Vec<Value>> {
        self.transport.list(path, query, |item, _| Some(item)).await
    }
}
