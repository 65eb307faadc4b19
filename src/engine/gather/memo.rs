//! One reader's answers to one kind of read, so that it asks for nothing twice. A failure is remembered too.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use tokio::sync::OnceCell;

use crate::{
    engine::cache::lock,
    model::{
        azure::{CloudResult, ReadTime},
        time::Time,
    },
    ports::Clock,
};

/// With when it was asked for and answered.
type Remembered<T> = (ReadTime, CloudResult<T>);

pub struct Memo<T>(Mutex<BTreeMap<String, Arc<OnceCell<Remembered<T>>>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    /// Those who ask at the same time share one fetch.
    pub async fn read(
        &self,
        key: &str,
        clock: &dyn Clock,
        fetch: impl Future<Output = CloudResult<T>>,
    ) -> CloudResult<(ReadTime, T)> {
        let cell = lock(&self.0).entry(key.to_owned()).or_default().clone();
        let timed = || async {
            let asked = clock.now();
            let result = fetch.await;
            // The answer may have set the clock back.
            (ReadTime { asked: asked.min(clock.now()), answered: clock.now() }, result)
        };
        let (read, result) = cell.get_or_init(timed).await;
        Ok((*read, result.clone()?))
    }

    /// Takes an answer from elsewhere, unless it has one.
    pub fn seed(&self, key: &str, read: ReadTime, value: T) {
        lock(&self.0).entry(key.to_owned()).or_insert_with(|| Arc::new(OnceCell::from((read, Ok(value)))));
    }

    pub fn has(&self, key: &str) -> bool {
        lock(&self.0).contains_key(key)
    }

    pub fn forget(&self, key: &str) {
        lock(&self.0).remove(key);
    }

    /// An answer can be as old as its question.
    pub fn forget_before(&self, time: Time) {
        lock(&self.0).retain(|_, cell| cell.get().is_some_and(|(read, _)| read.asked >= time));
    }
}
