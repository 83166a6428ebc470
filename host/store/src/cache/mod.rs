//! A mirror of the whole store, as encoded bytes, with each resource's recent history.

mod collection;
mod history;
mod labels;
mod object;
mod watcher;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Notify;

pub use collection::{Collection, Snapshot};
pub use history::{Event, Expired};
pub use labels::LabelIndex;
pub use object::{Object, object_key};
pub use watcher::{Delivery, Scope, Watcher};

use crate::{Change, Entry, Follower, Revision};

/// Told of every event, on the store's own thread, so it must be quick.
pub type Observer = Box<dyn Fn(&Arc<Collection>, &Event) + Send + Sync>;

#[derive(Default)]
pub struct Cache {
    collections: RwLock<HashMap<Box<str>, Arc<Collection>>>,
    head: Arc<AtomicI64>,
    /// A collection that does not exist has had no change after this revision.
    base: AtomicI64,
    resets: AtomicI64,
    was_reset: Notify,
    advanced: Notify,
    observers: RwLock<Vec<Observer>>,
}

/// A store key's collection, and the object's key within it.
fn split_key(key: &str) -> Option<(&str, &str)> {
    key.match_indices('/').nth(1).map(|(at, _)| (&key[..at], &key[at + 1..]))
}

impl Cache {
    /// The name of a resource's collection, which is also its keys' prefix.
    pub fn collection_name(group: &str, resource: &str) -> String {
        format!("{}/{resource}", if group.is_empty() { "core" } else { group })
    }

    /// The group and the resource in a collection's name.
    pub fn resource_of(collection: &str) -> (&str, &str) {
        let (group, resource) = collection.split_once('/').unwrap_or_default();
        (if group == "core" { "" } else { group }, resource)
    }

    pub fn resource(&self, group: &str, resource: &str) -> Arc<Collection> {
        self.collection(&Self::collection_name(group, resource))
    }

    pub fn collection(&self, name: &str) -> Arc<Collection> {
        if let Some(collection) = self.collections.read().get(name) {
            return collection.clone();
        }
        let create = || Arc::new(Collection::new(name, self.head.clone(), self.base.load(Ordering::Acquire)));
        self.collections.write().entry(name.into()).or_insert_with(create).clone()
    }

    pub fn collections(&self) -> Vec<Arc<Collection>> {
        self.collections.read().values().cloned().collect()
    }

    pub fn revision(&self) -> Revision {
        self.head.load(Ordering::Acquire)
    }

    /// How often it has begun to be loaded afresh.
    pub fn resets(&self) -> i64 {
        self.resets.load(Ordering::Acquire)
    }

    /// Resolves when the cache is next loaded afresh, which sends observers no events.
    pub fn next_reset(&self) -> tokio::sync::futures::Notified<'_> {
        self.was_reset.notified()
    }

    pub fn observe(&self, observer: Observer) {
        self.observers.write().push(observer);
    }

    /// Waits until the cache holds every change up to `revision`. False if `timeout` runs out first.
    pub async fn reach(&self, revision: Revision, timeout: Duration) -> bool {
        let wait = async {
            loop {
                let advanced = self.advanced.notified();
                if self.revision() >= revision {
                    return;
                }
                advanced.await;
            }
        };
        self.revision() >= revision || tokio::time::timeout(timeout, wait).await.is_ok()
    }

    /// Forgets the history up to `revision`, and the collections that are empty and unused.
    pub fn compact(&self, revision: Revision) {
        self.collections.write().retain(|_, collection| {
            collection.compact(revision);
            let is_needed =
                Arc::strong_count(collection) > 1 || !collection.is_empty() || collection.changed_at() > revision;
            if !is_needed {
                self.base.fetch_max(collection.changed_at(), Ordering::AcqRel);
            }
            is_needed
        });
    }

    fn advance(&self, revision: Revision) {
        self.head.store(revision, Ordering::Release);
        self.advanced.notify_waiters();
    }
}

impl Follower for Cache {
    fn reset(&self, revision: Revision, entries: Vec<Entry>) {
        self.resets.fetch_add(1, Ordering::AcqRel);
        self.base.store(revision, Ordering::Release);
        let mut loaded: HashMap<Box<str>, Vec<Object>> =
            self.collections.read().keys().map(|name| (name.clone(), Vec::new())).collect();
        for entry in entries {
            if let Some((name, key)) = split_key(&entry.key) {
                loaded.entry(name.into()).or_default().push(Object::new(key, entry.revision, &entry.value));
            }
        }
        loaded.into_iter().for_each(|(name, objects)| self.collection(&name).reset(revision, objects));
        self.advance(revision);
        self.was_reset.notify_waiters();
    }

    fn apply(&self, revision: Revision, changes: Vec<Change>) {
        let keyed: Vec<(&str, &str, &Change)> =
            changes.iter().filter_map(|change| split_key(&change.key).map(|(name, key)| (name, key, change))).collect();
        // Changes that share a revision reach their collection together, so that no list sees half of them.
        for run in keyed.chunk_by(|a, b| a.0 == b.0) {
            let collection = self.collection(run[0].0);
            let parsed = run.iter().map(|(_, key, change)| {
                (*key, change.revision, change.value.as_ref().map(|value| Object::new(key, change.revision, value)))
            });
            for event in collection.apply(parsed.collect()) {
                self.observers.read().iter().for_each(|observer| observer(&collection, &event));
            }
        }
        self.advance(revision);
    }
}
