//! The store and the queues in one SQLite file, shared by the commands of one machine.

mod database;

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::TimeDelta;
use rusqlite::{OptionalExtension, params};
use tokio::sync::Notify;

use self::database::Database;
pub use self::database::OpenError;
use crate::ports::{Clock, Etag, Message, Queues, Store, StoreError, StoreResult};

pub struct Embedded {
    database: Database,
    clock: Arc<dyn Clock>,
    sent: Notify,
}

impl Embedded {
    /// With no folder, it lasts as long as the process.
    pub fn open(folder: Option<&Path>, clock: Arc<dyn Clock>) -> Result<Self, OpenError> {
        Ok(Self { database: Database::open(folder)?, clock, sent: Notify::new() })
    }

    pub fn exists_in(folder: &Path) -> bool {
        folder.join(database::FILE).exists()
    }

    fn millis(&self, from_now: TimeDelta) -> i64 {
        // Rounded up, so that nothing appears early.
        (self.clock.now() + from_now).timestamp_millis() + i64::from(from_now > TimeDelta::zero())
    }
}

fn unique() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

#[async_trait]
impl Store for Embedded {
    async fn get(&self, key: &str) -> StoreResult<Option<(Vec<u8>, Etag)>> {
        let key = key.to_owned();
        let sql = "SELECT value, etag FROM records WHERE key = ?";
        self.database
            .run(move |db| {
                db.prepare_cached(sql)?.query_row([key], |row| Ok((row.get(0)?, Etag(row.get(1)?)))).optional()
            })
            .await
    }

    async fn put(&self, key: &str, value: Vec<u8>, expected: Option<&Etag>) -> StoreResult<Etag> {
        let (name, expected, etag) = (key.to_owned(), expected.cloned(), unique());
        let written = self.database.run(move |db| {
            let changed = match expected {
                None => db
                    .prepare_cached("INSERT OR IGNORE INTO records (key, value, etag) VALUES (?, ?, ?)")?
                    .execute(params![name, value, etag]),
                Some(Etag(old)) => db
                    .prepare_cached("UPDATE records SET value = ?, etag = ? WHERE key = ? AND etag = ?")?
                    .execute(params![value, etag, name, old]),
            };
            Ok((changed? == 1).then_some(Etag(etag)))
        });
        written.await?.ok_or_else(|| StoreError::Conflict(key.to_owned()))
    }

    async fn delete(&self, key: &str, expected: Option<&Etag>) -> StoreResult<()> {
        let (name, expected) = (key.to_owned(), expected.map(|etag| etag.0.clone()));
        let survives = self.database.run(move |db| {
            db.prepare_cached("DELETE FROM records WHERE key = ?1 AND etag = coalesce(?2, etag)")?
                .execute(params![name, expected])?;
            db.prepare_cached("SELECT 1 FROM records WHERE key = ?")?.exists([name])
        });
        if survives.await? { Err(StoreError::Conflict(key.to_owned())) } else { Ok(()) }
    }

    async fn list(&self, prefix: &str, after: &str, limit: usize) -> StoreResult<Vec<String>> {
        let bounds =
            (prefix.to_owned(), after.to_owned(), format!("{prefix}\u{7f}"), i64::try_from(limit).unwrap_or(-1));
        let sql = "SELECT key FROM records WHERE key >= max(?1, ?2) AND key != ?2 AND key < ?3 ORDER BY key LIMIT ?4";
        self.database.run(move |db| db.prepare_cached(sql)?.query_map(bounds, |row| row.get(0))?.collect()).await
    }
}

#[async_trait]
impl Queues for Embedded {
    async fn send(&self, queue: &str, text: String, delay: TimeDelta) -> StoreResult<()> {
        let message = (queue.to_owned(), text, self.millis(delay));
        self.database
            .run(move |db| {
                db.prepare_cached("INSERT INTO messages (queue, text, visible_at) VALUES (?, ?, ?)")?.execute(message)
            })
            .await?;
        if delay <= TimeDelta::zero() {
            self.sent.notify_one();
        }
        Ok(())
    }

    async fn receive(&self, queue: &str, most: usize, hide: TimeDelta) -> StoreResult<Vec<Message>> {
        let receipt = unique();
        let taking =
            (self.millis(hide), receipt.clone(), queue.to_owned(), self.millis(TimeDelta::zero()), most.min(32) as i64);
        let sql = "UPDATE messages SET visible_at = ?, receipt = ? WHERE id IN \
            (SELECT id FROM messages WHERE queue = ? AND visible_at <= ? ORDER BY visible_at, id LIMIT ?) RETURNING id, text";
        let taken = self
            .database
            .run(move |db| db.prepare_cached(sql)?.query_map(taking, |row| Ok((row.get(0)?, row.get(1)?)))?.collect());
        let mut taken: Vec<(i64, String)> = taken.await?;
        taken.sort();
        Ok(taken.into_iter().map(|(id, text)| Message { id: id.to_string(), receipt: receipt.clone(), text }).collect())
    }

    async fn peek(&self, queue: &str) -> StoreResult<Vec<String>> {
        let waiting = (queue.to_owned(), self.millis(TimeDelta::zero()));
        let sql = "SELECT text FROM messages WHERE queue = ? AND visible_at <= ? ORDER BY id";
        self.database.run(move |db| db.prepare_cached(sql)?.query_map(waiting, |row| row.get(0))?.collect()).await
    }

    async fn acknowledge(&self, _queue: &str, message: &Message) -> StoreResult<()> {
        let taken = (message.id.clone(), message.receipt.clone());
        self.database
            .run(move |db| {
                db.prepare_cached("DELETE FROM messages WHERE id = ? AND receipt = ?")?.execute(taken).map(drop)
            })
            .await
    }

    /// Delayed messages, and those of other processes, are found by asking again.
    async fn idle(&self) {
        let _ = tokio::time::timeout(Duration::from_millis(50), self.sent.notified()).await;
    }
}
