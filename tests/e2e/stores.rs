//! One suite for every `Store`.

use std::sync::Arc;
use std::time::Duration;

use store::cache::{Cache, Delivery, Scope};
use store::{Error, Store, Write};

use crate::harness::eventually;
use crate::harness::peers::Etcd;

const OBJECT: &str = r#"{"metadata":{}}"#;

async fn suite(store: &dyn Store) {
    let early = store.commit(Write::put("g/r/early", OBJECT, 0)).await.unwrap();
    let cache = Arc::new(Cache::default());
    store.follow(cache.clone()).await.unwrap();
    let (collection, caught_up) = (cache.collection("g/r"), async || {
        assert!(cache.reach(store.barrier().await.unwrap(), Duration::from_secs(60)).await)
    });
    assert_eq!(collection.get("early").unwrap().revision, early);
    let watcher = collection.watch(Scope::default(), cache.revision()).unwrap();

    let racers = futures::future::join_all((0..8).map(|_| store.commit(Write::put("g/r/a", OBJECT, 0)))).await;
    let [created] = racers.iter().flatten().copied().collect::<Vec<_>>()[..] else {
        panic!("exactly one create wins: {racers:?}")
    };
    let updated = store.commit(Write::put("g/r/a", OBJECT, created)).await.unwrap();
    for stale in
        [Write::put("g/r/a", OBJECT, created), Write::delete("g/r/a", created), Write::delete("g/r/missing", 0)]
    {
        assert_eq!(store.commit(stale).await, Err(Error::Conflict));
    }
    let deleted = store.commit(Write::delete("g/r/a", updated)).await.unwrap();
    let blob = store.commit(Write::put("~g/r/blob", "bytes", 0)).await.unwrap();
    caught_up().await;
    let Delivery::Events(events) = watcher.take() else { panic!("the watcher was closed") };
    assert_eq!(events.iter().map(|event| event.revision).collect::<Vec<_>>(), [created, updated, deleted]);
    assert_eq!(collection.snapshot_at(created).unwrap().get("a").unwrap().revision, created);
    assert_eq!(store.blobs().await.unwrap(), [("~g/r/blob".to_owned(), blob)]);
    assert_eq!(store.get("~g/r/blob").await.unwrap().unwrap().value, "bytes");
    assert!(cache.collection("~g/r").is_empty());
    let (revision, entries) = store.dump().await.unwrap();
    assert!(revision >= blob && entries.iter().map(|entry| &entry.key).eq(["g/r/early"]));
    cache.compact(updated);
    assert!(collection.snapshot_at(created).is_err() && collection.snapshot_at(updated).is_ok());

    let large = format!(r#"{{"metadata":{{}},"a":"{}"}}"#, "x".repeat(1 << 20));
    let mut revision = 0;
    for _ in 0..40 {
        revision = store.commit(Write::put("g/r/large", large.clone(), revision)).await.unwrap();
    }
    store.commit(Write { ttl: Some(Duration::from_secs(1)), ..Write::put("g/r/brief", OBJECT, 0) }).await.unwrap();
    caught_up().await;
    assert!(matches!(watcher.take(), Delivery::Closed), "a watcher that takes nothing is closed");
    tokio::task::block_in_place(|| eventually("the entry to expire", || collection.get("brief").is_none()));
}

fn run(task: impl Future<Output = ()>) {
    tokio::runtime::Runtime::new().unwrap().block_on(task);
}

#[test]
fn sqlite_passes_the_store_suite() {
    let dir = tempfile::tempdir().unwrap();
    run(suite(&store::sqlite::Sqlite::open(&dir.path().join("db"), Arc::default()).unwrap()));
}

#[test]
fn etcd_passes_the_store_suite_behind_a_dead_endpoint() {
    let (etcd, dead) = (Etcd::start(), format!("http://127.0.0.1:{}", crate::harness::peers::free_port()));
    let settings = store::etcd::Settings {
        endpoints: vec![dead, etcd.url.clone()],
        prefix: "/test".into(),
        tls: Arc::new(|| Ok(Default::default())),
        compaction_interval: Duration::ZERO,
    };
    run(async { suite(&store::etcd::Etcd::connect(&settings).await.unwrap()).await });
}
