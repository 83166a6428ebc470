use std::sync::Arc;

use crate::store::cache::{Cache, Collection, Delivery, Expired, Object, Scope};
use crate::store::{Change, Entry, Follower};

/// A cache that has had one change for each step, at revisions from 1. A step is a key, after a `-` for a delete.
fn cache_after(steps: &[&str]) -> (Cache, Arc<Collection>) {
    let cache = Cache::default();
    let collection = cache.collection("g/r");
    steps.iter().for_each(|step| apply(&cache, step));
    (cache, collection)
}

fn apply(cache: &Cache, step: &str) {
    let revision = cache.revision() + 1;
    let value = (!step.starts_with('-')).then(|| r#"{"metadata":{}}"#.into());
    cache.apply(revision, vec![Change { key: format!("g/r/{}", step.trim_start_matches('-')), value, revision }]);
}

fn describe<'a>(objects: impl Iterator<Item = &'a Arc<Object>>) -> String {
    objects.map(|object| format!("{}@{}", object.key, object.revision)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_snapshot_at_a_past_revision_shows_what_was_there() {
    let (_cache, collection) = cache_after(&["a", "b", "a", "-b", "b"]);
    for (revision, expected) in (0..).zip(["", "a@1", "a@1 b@2", "a@3 b@2", "a@3", "a@3 b@5"]) {
        assert_eq!(describe(collection.snapshot_at("", revision).unwrap().all()), expected, "at {revision}");
    }
}

#[test]
fn a_range_keeps_to_its_namespace_and_starts_after_its_key() {
    let (_cache, collection) = cache_after(&["a/x", "a/y", "a-b/x", "a0/x", "b/x"]);
    for (namespace, after, expected) in [
        ("", "", "a-b/x@3 a/x@1 a/y@2 a0/x@4 b/x@5"),
        ("a", "", "a/x@1 a/y@2"),
        ("a", "a/x", "a/y@2"),
        ("a", "b/x", ""),
        ("b", "a/x", "b/x@5"),
        ("", "a/y", "a0/x@4 b/x@5"),
        ("missing", "", ""),
    ] {
        assert_eq!(describe(collection.snapshot().range(namespace, after)), expected, "{namespace:?} after {after:?}");
    }
}

#[test]
fn a_watcher_gets_past_and_later_events_in_its_scope_once_each() {
    for (namespace, name, from, expected) in [
        ("", "", 0, &[1, 2, 3, 4, 5][..]),
        ("", "", 2, &[3, 4, 5]),
        ("a", "", 0, &[1, 3, 4]),
        ("a", "x", 0, &[1, 4]),
        ("", "x", 1, &[2, 4, 5]),
        ("c", "", 0, &[]),
    ] {
        let (cache, collection) = cache_after(&["a/x", "b/x", "a/y"]);
        let watcher = collection.watch(Scope { namespace: namespace.into(), name: name.into() }, from).unwrap();
        ["-a/x", "b/x"].iter().for_each(|step| apply(&cache, step));
        let Delivery::Events(events) = watcher.take() else { panic!("the watcher was closed") };
        assert_eq!(
            events.iter().map(|event| event.revision).collect::<Vec<_>>(),
            expected,
            "{namespace}/{name} from {from}"
        );
        drop(watcher);
        assert_eq!(collection.watchers(), 0);
    }
}

#[test]
fn compaction_expires_only_the_revisions_before_it() {
    let (cache, collection) = cache_after(&["a", "b", "c"]);
    cache.compact(2);
    for (revision, expected) in [(1, Err(Expired { oldest: 2 })), (2, Ok(1)), (3, Ok(0))] {
        assert_eq!(collection.events_since(revision).map(|events| events.len()), expected);
        assert_eq!(collection.watch(Scope::default(), revision).is_ok(), expected.is_ok());
    }
    assert_eq!(collection.snapshot().len(), 3);
}

#[test]
fn a_reset_replaces_the_objects_and_closes_every_watcher() {
    let (cache, collection) = cache_after(&["a"]);
    let watcher = collection.watch(Scope::default(), 1).unwrap();
    cache.reset(9, Vec::new());
    assert!(matches!(watcher.take(), Delivery::Closed));
    assert!(collection.is_empty());
    assert_eq!(collection.events_since(1).err(), Some(Expired { oldest: 9 }));
}

#[test]
fn an_object_is_served_with_its_revision_and_stored_without() {
    for (given, served, stored) in [
        (r#"{"metadata":{}}"#, r#"{"metadata":{"resourceVersion":"7"}}"#, r#"{"metadata":{}}"#),
        (r#"{"metadata":{"a":1}}"#, r#"{"metadata":{"resourceVersion":"7","a":1}}"#, r#"{"metadata":{"a":1}}"#),
        (r#"{"metadata":{"resourceVersion":"1"}}"#, r#"{"metadata":{"resourceVersion":"7"}}"#, r#"{"metadata":{}}"#),
        ("not JSON", "not JSON", "not JSON"),
    ] {
        let object = Object::new("a", 7, given.as_bytes());
        assert_eq!(object.json, served);
        assert_eq!(object.stored(), stored.as_bytes());
    }
}

#[test]
fn a_busy_namespace_loses_its_own_history_and_no_others() {
    let (cache, collection) = cache_after(&["quiet/a", "quiet/b", "-quiet/a"]);
    let large = bytes::Bytes::from(format!(r#"{{"metadata":{{}},"a":"{}"}}"#, "x".repeat(1 << 20)));
    for revision in 4..50 {
        cache.apply(revision, vec![Change { key: "g/r/busy/a".into(), value: Some(large.clone()), revision }]);
    }
    assert_eq!(describe(collection.snapshot_at("quiet", 2).unwrap().range("quiet", "")), "quiet/a@1 quiet/b@2");
    for (namespace, revision, is_kept) in
        [("quiet", 0, true), ("busy", 5, false), ("", 5, false), ("busy", 40, true), ("", 40, true)]
    {
        let scope = Scope { namespace: namespace.into(), ..Scope::default() };
        assert_eq!(collection.watch(scope, revision).is_ok(), is_kept, "{namespace:?} from {revision}");
    }
}

#[tokio::test]
async fn a_labels_index_agrees_with_a_scan_through_changes_compactions_and_reloads() {
    let mut random = fastrand::Rng::with_seed(7);
    let (cache, collection) = cache_after(&[]);
    let labelled = |random: &mut fastrand::Rng| {
        format!(r#"{{"metadata":{{"labels":{{"l{}":"{}"}}}}}}"#, random.u8(..2), "x".repeat(random.usize(..3))).into()
    };
    let mut found = 0;
    for _ in 0..3000 {
        let key = format!("g/r/{}/{}", random.choice(["a", "ab", "b"]).unwrap(), random.u8(..6));
        let revision = cache.revision() + 1;
        match random.u8(..100) {
            0 => cache.reset(revision - 1, vec![Entry { key, value: labelled(&mut random), revision: revision - 1 }]),
            1..4 => cache.compact(revision - 1),
            4..20 => cache.apply(revision, vec![Change { key, value: None, revision }]),
            20..60 => cache.apply(revision, vec![Change { key, value: Some(labelled(&mut random)), revision }]),
            _ => {
                let [namespace, label, value, after] =
                    [["", "a"], ["l0", "l1"], ["", "x"], ["", "a/2"]].map(|choices| random.choice(choices).unwrap());
                let (snapshot, index) = collection.snapshot_by_label(namespace, label).await;
                let scanned = snapshot.range(namespace, after).filter(|object| object.label(label) == Some(value));
                let scanned: Vec<&str> = scanned.map(|object| &*object.key).collect();
                assert_eq!(index.keys(value, after).collect::<Vec<_>>(), scanned);
                found += scanned.len();
            }
        }
    }
    assert!(found > 300, "{found}");
}
