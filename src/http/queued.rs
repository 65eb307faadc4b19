//! Events that come through the intake queue, one a message.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::{App, events, intake};
use crate::{
    engine::{INTAKE_QUEUE, Mailbox, POISON_QUEUE},
    model::signal::unwrap_message,
    ports::{Message, StoreResult},
};

/// Between looks at an empty queue, each of which is a billed operation.
const IDLE: Duration = Duration::from_secs(2);
/// So that the timer's invocation stays short. The next one goes on.
const MOST_POISONED_BATCHES: usize = 30;

/// Stores a message's events, or sets it aside. After an error, it must be delivered again.
pub async fn take(app: &App, message: &str) -> StoreResult<()> {
    let fault = match events::split(&unwrap_message(message), intake::MOST_EVENTS) {
        Ok(events) if events.is_empty() => Some("it holds no event".to_owned()),
        Ok(events) => intake::take(app, &events).await?.rejected.pop().map(|remark| remark.reason),
        Err(error) => Some(error.to_string()),
    };
    match fault {
        Some(why) => app.engine.mailbox.set_aside(message, &why).await,
        None => Ok(()),
    }
}

/// Reads each account's queue until `stop`, where no Functions host does.
pub async fn run(app: Arc<App>, stop: CancellationToken) {
    join_all(app.engine.mailboxes().map(|mailbox| keep_reading(&app, mailbox, &stop))).await;
}

async fn keep_reading(app: &App, mailbox: &Mailbox, stop: &CancellationToken) {
    while !stop.is_cancelled() {
        if take_batch(app, mailbox, INTAKE_QUEUE).await == 0 {
            stop.run_until_cancelled(tokio::time::sleep(IDLE)).await;
        }
    }
}

/// The host gives up on a message after a minute without storage, and at once on one that is plain text.
pub async fn take_poisoned(app: &App) {
    for mailbox in app.engine.mailboxes() {
        for _ in 0..MOST_POISONED_BATCHES {
            if take_batch(app, mailbox, POISON_QUEUE).await == 0 {
                break;
            }
        }
    }
}

/// Says how many messages it has dealt with. The rest come back by themselves.
async fn take_batch(app: &App, mailbox: &Mailbox, queue: &str) -> usize {
    let finish = |message: Message| async move {
        take(app, &message.text).await?;
        mailbox.acknowledge(queue, &message).await
    };
    let results = match mailbox.receive(queue).await {
        Ok(messages) => join_all(messages.into_iter().map(finish)).await,
        Err(error) => vec![Err(error)],
    };
    if let Some(error) = results.iter().find_map(|result| result.as_ref().err()) {
        tracing::error!(%error, queue, "some events wait in their queue");
    }
    results.iter().flatten().count()
}
