//! What every `Store` must do.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::store::cache::{Cache, Collection, Delivery, Scope};
use super::store::{Error, Guards, MAX_GUARDS, Precondition, Store, Write};

const OBJECT: &str = r#"{"metadata":{}}"#;
const PATIENCE: Duration = Duration::from_secs(120);

type Scenario = fn(Arc<dyn Store>) -> BoxFuture<'static, ()>;

macro_rules! scenarios {
    ($($name:ident),* $(,)?) => { &[$((stringify!($name), |store| $name(store).boxed())),*] };
}

const SCENARIOS: &[(&str, Scenario)] = scenarios![
    a_follower_starts_with_what_was_written_before,
    exactly_one_of_several_creates_wins,
    a_write_at_the_wrong_revision_is_a_conflict,
    a_write_holds_only_while_its_preconditions_do,
    of_two_writes_from_one_view_only_one_passes_a_guard,
    a_follower_gets_each_change_in_order,
    blobs_are_kept_out_of_followers_and_dumps,
    a_watcher_that_takes_nothing_is_closed,
    an_entry_with_a_ttl_expires,
    revisions_go_on_from_where_a_restore_skipped_to,
];

/// `open` gives an empty store, which is another for each name.
pub async fn run<S: Store + 'static>(open: impl AsyncFn(&str) -> Arc<S>) {
    for (name, scenario) in SCENARIOS {
        println!("{name}");
        tokio::time::timeout(PATIENCE, scenario(open(name).await)).await.unwrap();
    }
}

async fn follow(store: &dyn Store) -> (Arc<Cache>, Arc<Collection>) {
    let cache = Arc::new(Cache::default());
    store.follow(cache.clone()).await.unwrap();
    let collection = cache.collection("g/r");
    (cache, collection)
}

async fn catch_up(store: &dyn Store, cache: &Cache) {
    assert!(cache.reach(store.barrier().await.unwrap(), PATIENCE).await);
}

async fn a_follower_starts_with_what_was_written_before(store: Arc<dyn Store>) {
    let early = store.commit(Write::put("g/r/early", OBJECT, 0)).await.unwrap();
    let (_, collection) = follow(&*store).await;
    assert_eq!(collection.get("early").unwrap().revision, early);
    assert_eq!(collection.get("early").unwrap().stored(), OBJECT.as_bytes());
}

async fn exactly_one_of_several_creates_wins(store: Arc<dyn Store>) {
    let racers = futures::future::join_all((0..8).map(|_| store.commit(Write::put("g/r/a", OBJECT, 0)))).await;
    assert_eq!(racers.iter().flatten().count(), 1, "{racers:?}");
}

async fn a_write_at_the_wrong_revision_is_a_conflict(store: Arc<dyn Store>) {
    let created = store.commit(Write::put("g/r/a", OBJECT, 0)).await.unwrap();
    let updated = store.commit(Write::put("g/r/a", OBJECT, created)).await.unwrap();
    for stale in [
        Write::put("g/r/a", OBJECT, created),
        Write::put("g/r/a", OBJECT, 0),
        Write::put("g/r/missing", OBJECT, updated),
        Write::delete("g/r/a", created),
        Write::delete("g/r/missing", 0),
    ] {
        assert_eq!(store.commit(stale.clone()).await, Err(Error::Conflict), "{stale:?}");
    }
    assert_eq!(store.get("g/r/a").await.unwrap().unwrap().revision, updated);
}

async fn a_follower_gets_each_change_in_order(store: Arc<dyn Store>) {
    let (cache, collection) = follow(&*store).await;
    let watcher = collection.watch(Scope::default(), cache.revision()).unwrap();
    let created = store.commit(Write::put("g/r/a", OBJECT, 0)).await.unwrap();
    let updated = store.commit(Write::put("g/r/a", OBJECT, created)).await.unwrap();
    let deleted = store.commit(Write::delete("g/r/a", updated)).await.unwrap();
    catch_up(&*store, &cache).await;
    let Delivery::Events(events) = watcher.take() else { panic!("the watcher was closed") };
    assert_eq!(events.iter().map(|event| event.revision).collect::<Vec<_>>(), [created, updated, deleted]);
    assert_eq!(collection.snapshot_at("", created).unwrap().get("a").unwrap().revision, created);
    cache.compact(updated);
    assert!(collection.snapshot_at("", created).is_err() && collection.snapshot_at("", updated).is_ok());
}

async fn blobs_are_kept_out_of_followers_and_dumps(store: Arc<dyn Store>) {
    let (cache, _) = follow(&*store).await;
    store.commit(Write::put("g/r/a", OBJECT, 0)).await.unwrap();
    let blob = store.commit(Write::put("~g/r/blob", "bytes", 0)).await.unwrap();
    catch_up(&*store, &cache).await;
    assert_eq!(store.blobs().await.unwrap(), [("~g/r/blob".to_owned(), blob)]);
    assert_eq!(store.get("~g/r/blob").await.unwrap().unwrap().value, "bytes");
    assert!(cache.collection("~g/r").is_empty());
    let (revision, entries) = store.dump().await.unwrap();
    assert!(revision >= blob && entries.iter().map(|entry| &entry.key).eq(["g/r/a"]));
}

async fn a_watcher_that_takes_nothing_is_closed(store: Arc<dyn Store>) {
    let (cache, collection) = follow(&*store).await;
    let watcher = collection.watch(Scope::default(), cache.revision()).unwrap();
    let large = format!(r#"{{"metadata":{{}},"a":"{}"}}"#, "x".repeat(1 << 20));
    let mut revision = 0;
    for _ in 0..40 {
        revision = store.commit(Write::put("g/r/large", large.clone(), revision)).await.unwrap();
    }
    catch_up(&*store, &cache).await;
    assert!(matches!(watcher.take(), Delivery::Closed));
}

async fn an_entry_with_a_ttl_expires(store: Arc<dyn Store>) {
    let (cache, collection) = follow(&*store).await;
    store.commit(Write::put("g/r/lasting", OBJECT, 0)).await.unwrap();
    let brief =
        store.commit(Write { ttl: Some(Duration::from_secs(1)), ..Write::put("g/r/brief", OBJECT, 0) }).await.unwrap();
    catch_up(&*store, &cache).await;
    collection.change_after(brief).await;
    assert!(collection.get("brief").is_none() && collection.get("lasting").is_some());
}

async fn revisions_go_on_from_where_a_restore_skipped_to(store: Arc<dyn Store>) {
    store.skip_to(1_000_000).await.unwrap();
    assert!(store.commit(Write::put("g/r/a", OBJECT, 0)).await.unwrap() > 1_000_000);
}

async fn a_write_holds_only_while_its_preconditions_do(store: Arc<dyn Store>) {
    let present = store.commit(Write::put("g/r/present", OBJECT, 0)).await.unwrap();
    let cases = [
        ("present", present, true),
        ("present", present - 1, false),
        ("present", 0, false),
        ("absent", 0, true),
        ("absent", present, false),
    ];
    for (index, (name, revision, holds)) in cases.into_iter().enumerate() {
        let key = format!("g/r/{index}");
        let preconditions = vec![Precondition { key: format!("g/r/{name}"), revision }];
        let outcome = store.commit(Write { preconditions, ..Write::put(&key, OBJECT, 0) }).await;
        assert_eq!(outcome.err(), (!holds).then_some(Error::Conflict), "{name} at {revision}");
        assert_eq!(store.get(&key).await.unwrap().is_some(), holds);
    }
}

pub fn guarded(write: Write, names: &[&str], seen: i64) -> Write {
    Write { guards: Guards { names: names.iter().map(|&name| name.into()).collect(), seen }, ..write }
}

async fn of_two_writes_from_one_view_only_one_passes_a_guard(store: Arc<dyn Store>) {
    let (cache, _) = follow(&*store).await;
    let put = |name: &str| Write::put(format!("g/r/{name}"), OBJECT, 0);
    let seen = store.commit(put("first")).await.unwrap();
    let racers = ["a", "b", "c"].map(|name| store.commit(guarded(put(name), &["quota", name], seen)));
    let won: Vec<_> = futures::future::join_all(racers).await.into_iter().flatten().collect();
    assert_eq!(won.len(), 1);
    let delete = |seen| store.commit(guarded(Write::delete("g/r/first", seen), &["quota"], won[0]));
    // A write that fails leaves the guard as it was.
    assert_eq!(delete(seen - 1).await, Err(Error::Conflict));
    let deleted = delete(seen).await.unwrap();
    assert_eq!(store.commit(guarded(put("late"), &["quota"], won[0])).await, Err(Error::Conflict));
    let names: Vec<String> = (0..MAX_GUARDS).map(|index| index.to_string()).collect();
    store.commit(guarded(put("many"), &names.iter().map(String::as_str).collect::<Vec<_>>(), deleted)).await.unwrap();
    catch_up(&*store, &cache).await;
    assert_eq!((cache.collections().len(), store.dump().await.unwrap().1.len()), (1, 2));
}
