//! Storage queues.

use std::time::Duration;

use async_trait::async_trait;
use azure_storage_queue::{
    QueueClient, QueueClientOptions,
    models::{
        QueueClientPeekMessagesOptions, QueueClientReceiveMessagesOptions, QueueClientSendMessageOptions, QueueMessage,
    },
};
use chrono::TimeDelta;

use super::{Connection, Failure, account::child, timed};
use crate::ports::{Message, Queues, StoreResult};

const MOST_AT_ONCE: usize = 32;
/// A message lives for seven days. A step that is woken early finds nothing due, and sends another.
const LONGEST_DELAY: i32 = 24 * 60 * 60;

pub struct StorageQueues(pub Connection);

impl StorageQueues {
    fn client(&self, queue: &str) -> Result<QueueClient, Failure> {
        let options = QueueClientOptions { client_options: self.0.options(true), ..Default::default() };
        Ok(QueueClient::new(child(&self.0.account.queues, queue), self.0.credential.clone(), Some(options))?)
    }
}

/// Storage counts whole seconds, so this rounds up.
fn seconds(span: TimeDelta) -> i32 {
    i32::try_from((span.num_milliseconds() + 999) / 1000)
        .map_or(LONGEST_DELAY, |seconds| seconds.clamp(0, LONGEST_DELAY))
}

/// A queue that nothing has been sent to yet does not exist.
fn or_empty<T>(items: Result<Option<Vec<T>>, Failure>) -> StoreResult<Vec<T>> {
    match items {
        Err(Failure::Status(404, _)) => Ok(Vec::new()),
        other => Ok(other?.unwrap_or_default()),
    }
}

#[async_trait]
impl Queues for StorageQueues {
    async fn send(&self, queue: &str, text: String, delay: TimeDelta) -> StoreResult<()> {
        let client = self.client(queue)?;
        let send = || async {
            let options =
                QueueClientSendMessageOptions { visibility_timeout: Some(seconds(delay)), ..Default::default() };
            client
                .send_message(QueueMessage { message_text: Some(text.clone()) }.try_into()?, Some(options))
                .await
                .map(drop)
        };
        match timed(send()).await {
            Err(Failure::Status(404, _)) => match timed(client.create(None)).await {
                Ok(_) | Err(Failure::Status(409, _)) => Ok(timed(send()).await?),
                Err(failure) => Err(failure.into()),
            },
            other => Ok(other?),
        }
    }

    async fn receive(&self, queue: &str, most: usize, hide: TimeDelta) -> StoreResult<Vec<Message>> {
        let client = self.client(queue)?;
        let options = QueueClientReceiveMessagesOptions {
            number_of_messages: Some(most.clamp(1, MOST_AT_ONCE) as i32),
            visibility_timeout: Some(seconds(hide).max(1)),
            ..Default::default()
        };
        let received =
            or_empty(timed(async { Ok(client.receive_messages(Some(options)).await?.into_model()?.items) }).await)?;
        let messages = received.into_iter();
        Ok(messages
            .filter_map(|it| {
                Some(Message {
                    id: it.message_id?,
                    receipt: it.pop_receipt?,
                    text: it.message_text.unwrap_or_default(),
                })
            })
            .collect())
    }

    async fn peek(&self, queue: &str) -> StoreResult<Vec<String>> {
        let client = self.client(queue)?;
        let options =
            QueueClientPeekMessagesOptions { number_of_messages: Some(MOST_AT_ONCE as i32), ..Default::default() };
        let peeked =
            or_empty(timed(async { Ok(client.peek_messages(Some(options)).await?.into_model()?.items) }).await)?;
        Ok(peeked.into_iter().filter_map(|message| message.message_text).collect())
    }

    async fn acknowledge(&self, queue: &str, message: &Message) -> StoreResult<()> {
        match timed(self.client(queue)?.delete_message(&message.id, &message.receipt, None)).await {
            // Another receiver has it now.
            Ok(_) | Err(Failure::Status(400 | 404, _)) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    async fn idle(&self) {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
