//! One connection on its own thread. Operations that arrive together share a transaction, and so one flush to disk.

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
    time::Duration,
};

use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::ports::{StoreError, StoreResult};

pub const FILE: &str = "janitor.sqlite";
const SCHEMA_VERSION: i64 = 1;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY NOT NULL, etag TEXT NOT NULL, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, visible_at INTEGER NOT NULL, receipt TEXT, text TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS messages_by_time ON messages (queue, visible_at);";
const LARGEST_BATCH: usize = 512;

#[derive(Debug, thiserror::Error)]
#[error("cannot keep state in {}: {why}", folder.display())]
pub struct OpenError {
    folder: PathBuf,
    why: Box<dyn std::error::Error + Send + Sync>,
}

/// Does its work, and returns how to answer once it is known whether that was committed.
type Operation = Box<dyn FnOnce(StoreResult<&Connection>) -> Answer + Send>;
type Answer = Box<dyn FnOnce(StoreResult<()>)>;

pub struct Database(mpsc::Sender<Operation>);

impl Database {
    pub fn open(folder: Option<&Path>) -> Result<Self, OpenError> {
        let (sender, operations) = mpsc::channel();
        let start = || {
            let connection = connect(folder)?;
            Ok(std::thread::Builder::new().name("sqlite".into()).spawn(move || serve(&connection, &operations))?)
        };
        start()
            .map(|_| Self(sender))
            .map_err(|why| OpenError { folder: folder.unwrap_or(Path::new("memory")).to_owned(), why })
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        let (reply, answer) = oneshot::channel();
        let operation: Operation = Box::new(move |connection| {
            let result = connection.and_then(|connection| work(connection).map_err(unavailable));
            Box::new(move |committed| _ = reply.send(result.and_then(|value| committed.map(|()| value))))
        });
        self.0.send(operation).map_err(unavailable)?;
        answer.await.map_err(unavailable)?
    }
}

fn connect(folder: Option<&Path>) -> Result<Connection, Box<dyn std::error::Error + Send + Sync>> {
    let mut private = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
    folder.map(|folder| private.recursive(true).create(folder)).transpose()?;
    let connection = folder.map_or_else(Connection::open_in_memory, |folder| Connection::open(folder.join(FILE)))?;
    connection.busy_timeout(Duration::from_secs(10))?;
    let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > SCHEMA_VERSION {
        return Err(format!("its database has version {version}, which is newer than this vm-janitor").into());
    }
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN IMMEDIATE;")?;
    if version < SCHEMA_VERSION {
        connection.execute_batch(SCHEMA)?;
        connection.pragma_update(None, "user_version", SCHEMA_VERSION)?;
    }
    connection.execute_batch("COMMIT")?;
    Ok(connection)
}

fn serve(connection: &Connection, operations: &mpsc::Receiver<Operation>) {
    while let Ok(first) = operations.recv() {
        let begun = connection.execute_batch("BEGIN IMMEDIATE").map_err(unavailable);
        let batch = std::iter::once(first).chain(operations.try_iter().take(LARGEST_BATCH));
        let answers: Vec<_> = batch.map(|operation| operation(begun.clone().map(|()| connection))).collect();
        let committed = connection.execute_batch("COMMIT").map_err(unavailable);
        if !connection.is_autocommit() {
            // If even this fails, so does the next BEGIN, and its callers hear of it.
            let _ = connection.execute_batch("ROLLBACK");
        }
        answers.into_iter().for_each(|answer| answer(committed.clone()));
    }
}

fn unavailable(error: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("SQLite: {error}"))
}
