//! Tells the chats what needs a person. It goes by what is stored, so a message that is lost goes out with the next sweep.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;

use super::{courier::DELAYS, in_force::InForce, outages::Outages};
use crate::{
    engine::{
        cache::lock,
        store::{Cases, Record, Records},
    },
    model::{case::State, signal::Backoff, text::fingerprint},
    ports::{Chat, Clock, StoreResult},
    rules::signals::notice::{self, Board, Topics, Turn},
};

/// The rest of a storm has this long to get into its message.
const GATHERING: Duration = Duration::from_secs(2);
const MOST_CASES: usize = 500;

impl Record for Board {}

pub struct Notifier {
    pub(in crate::engine) chats: Vec<Arc<dyn Chat>>,
    pub(in crate::engine) records: Arc<Records>,
    pub(in crate::engine) cases: Arc<Cases>,
    pub(in crate::engine) in_force: Arc<InForce>,
    pub(in crate::engine) outages: Arc<Outages>,
    pub(in crate::engine) clock: Arc<dyn Clock>,
    /// Whether a task has been started that has yet to look.
    pub(in crate::engine) is_due: AtomicBool,
    /// Holds that were set since the last look, and may be over by the next.
    pub(in crate::engine) fresh: Mutex<Topics>,
    pub(in crate::engine) telling: tokio::sync::Mutex<()>,
}

impl Notifier {
    pub(in crate::engine) fn wake_for(self: &Arc<Self>, hold: &Backoff) {
        if !self.chats.is_empty() {
            lock(&self.fresh).extend(notice::topics(std::slice::from_ref(hold), &[]));
        }
        self.wake();
    }

    /// Something may need a person. This returns at once.
    pub(in crate::engine) fn wake(self: &Arc<Self>) {
        if self.chats.is_empty() || self.is_due.swap(true, Ordering::SeqCst) {
            return;
        }
        let notifier = self.clone();
        tokio::spawn(async move {
            let _turn = notifier.telling.lock().await;
            tokio::time::sleep(GATHERING).await;
            notifier.is_due.store(false, Ordering::SeqCst);
            let fresh = std::mem::take(&mut *lock(&notifier.fresh));
            join_all(notifier.chats.iter().map(|chat| notifier.insist(chat.as_ref(), &fresh))).await;
        });
    }

    async fn insist(&self, chat: &dyn Chat, fresh: &Topics) {
        for delay in DELAYS {
            tokio::time::sleep(delay).await;
            match self.tell(chat, fresh).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, "could not work out what needs a person"),
            }
        }
    }

    /// Says whether the chat has been told all.
    async fn tell(&self, chat: &dyn Chat, fresh: &Topics) -> StoreResult<bool> {
        let mut topics = fresh.clone();
        topics.extend(self.topics().await?);
        if topics.is_empty() {
            return Ok(true);
        }
        let key = format!("notices/{}", fingerprint(chat.name()));
        let claim = |board: &mut Option<Board>| board.get_or_insert_default().claim(&topics, self.clock.now());
        let new = match self.records.update_or_spare(&key, claim).await? {
            Turn::NothingNew => return Ok(true),
            Turn::NotBefore(later) => {
                tokio::time::sleep((later - self.clock.now()).to_std().unwrap_or_default()).await;
                return Ok(false);
            }
            Turn::Say(new) => new,
        };
        let sent = chat.say(&notice::message(&new)).await;
        let settle = |board: &mut Option<Board>| match sent {
            Ok(()) => board.get_or_insert_default().note_told(&new, self.clock.now()),
            Err(_) => board.get_or_insert_default().release(),
        };
        self.records.update_or_spare(&key, settle).await?;
        self.outages.note(chat.name(), &sent).await;
        Ok(sent.is_ok())
    }

    async fn topics(&self) -> StoreResult<Topics> {
        let blocked = self.cases.page(&[State::Blocked], "", MOST_CASES).await?.cases;
        let billed = self.cases.billed_since(self.clock.now() - notice::REPEAT_AFTER, MOST_CASES).await?;
        let mut topics = notice::topics(&self.in_force.list().await?, &blocked);
        topics.extend(billed.iter().map(notice::of_billed));
        Ok(topics)
    }
}
