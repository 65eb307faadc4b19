//! What the engine relies on in a store and its queues, asked of every back end.

#[path = "../../../tests/blackbox/azurite.rs"]
mod azurite;

use std::{sync::Arc, time::Duration};

use crate::tests::support::rig::{Rig, seconds};
use crate::{
    azure::storage::{Account, Blobs, Connection, StorageQueues},
    embedded::Embedded,
    ports::{Message, Queues, Store, StoreError},
};

async fn records_change_only_by_compare_and_swap(store: &dyn Store) {
    let conflicts =
        |result: Result<(), StoreError>| assert!(matches!(result, Err(StoreError::Conflict(_))), "{result:?}");
    assert!(store.get("a/1").await.unwrap().is_none() && store.list("a/", "", 9).await.unwrap().is_empty());
    store.delete("a/1", None).await.unwrap();
    let first = store.put("a/1", b"one".into(), None).await.unwrap();
    conflicts(store.put("a/1", b"again".into(), None).await.map(drop));
    assert_eq!(store.get("a/1").await.unwrap(), Some((b"one".into(), first.clone())));

    let large = |n: u8| vec![n; 300_000];
    let race = futures::future::join_all((0..8).map(|n| store.put("a/1", large(n), Some(&first)))).await;
    let winners: Vec<_> = (0..).zip(race).filter_map(|(n, result)| Some((large(n), result.ok()?))).collect();
    assert!(winners.len() == 1 && store.get("a/1").await.unwrap().as_ref() == winners.first());

    conflicts(store.delete("a/1", Some(&first)).await);
    store.delete("a/1", Some(&winners[0].1)).await.unwrap();
    store.delete("a/1", Some(&winners[0].1)).await.unwrap();
    conflicts(store.put("a/1", b"late".into(), Some(&winners[0].1)).await.map(drop));
    assert_ne!(store.put("a/1", b"one".into(), None).await.unwrap(), first);
}

async fn keys_are_listed_in_order_from_any_point(store: &dyn Store) {
    let keys: Vec<_> = (0..130).map(|n| format!("b/{n:03}-x")).collect();
    for key in keys.iter().rev().map(String::as_str).chain(["b0", "c/1"]) {
        store.put(key, Vec::new(), None).await.unwrap();
    }
    assert_eq!(store.list("b/", "", usize::MAX).await.unwrap(), keys);
    assert_eq!(store.list("b/", "b/", 2).await.unwrap(), keys[..2]);
    assert_eq!(store.list("b/", "b/098-x", 5).await.unwrap(), keys[99..104]);
    assert_eq!(store.list("b/", "b/128", 5).await.unwrap(), keys[128..]);
}

async fn next(queues: &dyn Queues, hide: i64) -> Message {
    for _ in 0..600 {
        if let Some(message) = queues.receive("work", 1, seconds(hide)).await.unwrap().pop() {
            return message;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("no message came");
}

async fn messages_wait_their_delay_and_return_until_acknowledged(queues: &dyn Queues) {
    assert!(
        queues.receive("work", 5, seconds(1)).await.unwrap().is_empty()
            && queues.peek("work").await.unwrap().is_empty()
    );
    let text = r#"{"a": "<b> & é"}"#;
    for (queue, text, delay) in
        [("work", "next week", 9 * 86_400), ("work", "soon", 2), ("other", "elsewhere", 0), ("other", text, 0)]
    {
        queues.send(queue, text.into(), seconds(delay)).await.unwrap();
    }
    assert_eq!(queues.peek("other").await.unwrap(), ["elsewhere", text]);
    let (first, second) = (next(queues, 1).await, next(queues, 1).await);
    assert_eq!((first.text.as_str(), second.text.as_str()), ("soon", "soon"));
    queues.acknowledge("work", &first).await.unwrap();
    let third = next(queues, 1).await;
    queues.acknowledge("work", &third).await.unwrap();
    tokio::time::sleep(Duration::from_millis(2100)).await;
    assert!(queues.receive("work", 5, seconds(1)).await.unwrap().is_empty());
    assert_eq!(queues.receive("other", 5, seconds(600)).await.unwrap().len(), 2);
    assert!(queues.peek("other").await.unwrap().is_empty());
}

async fn contract(store: &dyn Store, queues: &dyn Queues) {
    records_change_only_by_compare_and_swap(store).await;
    keys_are_listed_in_order_from_any_point(store).await;
    messages_wait_their_delay_and_return_until_acknowledged(queues).await;
}

#[tokio::test]
async fn sqlite_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    let embedded = Embedded::open(Some(folder.path()), Arc::new(crate::clock::SteadyClock::from_wall_clock())).unwrap();
    contract(&embedded, &embedded).await;
}

#[tokio::test]
#[ignore = "needs Azurite"]
async fn azure_storage_keeps_the_contract() {
    let azurite = azurite::Azurite::start(&[]);
    let account =
        Account::from_settings("AzureWebJobsStorage", |_| Some(azurite.connection_string())).unwrap().unwrap();
    let connection = Connection::new(account, || unreachable!("a key needs no identity")).unwrap();
    contract(&Blobs::new(&connection).unwrap(), &StorageQueues(connection)).await;
}

#[tokio::test(start_paused = true)]
async fn the_simulations_memory_keeps_the_contract() {
    let line = Rig::new("").line;
    contract(&*line, &*line).await;
}
