//! Slack and Teams. A message has names and tags in it, so neither may read it as markup.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::Hook;
use crate::ports::{Chat, SinkError};

pub struct ChatHook {
    pub hook: Hook,
    /// [`slack`] or [`teams`].
    pub format: fn(&str) -> Value,
}

pub fn slack(text: &str) -> Value {
    json!({ "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false })
}

/// For a Workflows webhook. A `TextBlock` would render links.
pub fn teams(text: &str) -> Value {
    let block = |line| json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": line }] });
    let card = json!({ "type": "AdaptiveCard", "version": "1.4", "body": text.lines().map(block).collect::<Vec<_>>() });
    json!({ "type": "message", "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }] })
}

#[async_trait]
impl Chat for ChatHook {
    fn name(&self) -> &str {
        self.hook.name
    }

    async fn say(&self, text: &str) -> Result<(), SinkError> {
        self.hook.post("application/json", (self.format)(text).to_string()).await
    }

    async fn probe(&self) -> Result<(), SinkError> {
        self.hook.probe().await
    }
}
