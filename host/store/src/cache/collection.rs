use std::ops::Bound;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};

use imbl::OrdMap;
use parking_lot::RwLock;
use tokio::sync::Notify;

use super::Object;
use super::history::{Event, Expired, History};
use super::labels::{LabelIndex, LabelIndexes};
use super::watcher::{Delivery, Scope, Watcher, Watchers};
use crate::Revision;

/// A resource's objects at one revision. Taking one copies nothing.
#[derive(Clone)]
pub struct Snapshot {
    pub revision: Revision,
    objects: OrdMap<Arc<str>, Arc<Object>>,
}

impl Snapshot {
    pub fn get(&self, key: &str) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> + Send {
        self.objects.values()
    }

    /// The objects of `namespace`, or of all if it is empty, whose keys come after `after`.
    pub fn range<'a>(&'a self, namespace: &str, after: &str) -> impl Iterator<Item = &'a Arc<Object>> + Send + use<'a> {
        let prefix = super::object_key(namespace, "");
        let start: Arc<str> = after.max(&prefix).into();
        // "0" is the character after "/".
        let end =
            if namespace.is_empty() { Bound::Unbounded } else { Bound::Excluded(Arc::from([namespace, "0"].concat())) };
        let is_past = matches!(&end, Bound::Excluded(end) if start >= *end);
        (!is_past)
            .then(|| self.objects.range::<_, Arc<str>>((Bound::Excluded(start), end)))
            .into_iter()
            .flatten()
            .map(|(_, object)| object)
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }
}

struct State {
    objects: OrdMap<Arc<str>, Arc<Object>>,
    history: History,
    label_indexes: Arc<LabelIndexes>,
}

impl State {
    fn new(objects: OrdMap<Arc<str>, Arc<Object>>, revision: Revision) -> Self {
        Self { objects, history: History::starting_at(revision), label_indexes: Arc::default() }
    }
}

/// One resource's objects, recent events and watchers.
pub struct Collection {
    /// `<group>/<resource>`.
    pub name: Box<str>,
    state: RwLock<State>,
    pub(super) watchers: Watchers,
    head: Arc<AtomicI64>,
    changed_at: AtomicI64,
    changed: Notify,
}

impl Collection {
    pub(super) fn new(name: &str, head: Arc<AtomicI64>, floor: Revision) -> Self {
        let state = RwLock::new(State::new(OrdMap::new(), floor));
        Self {
            name: name.into(),
            state,
            watchers: Watchers::default(),
            head,
            changed_at: floor.into(),
            changed: Notify::new(),
        }
    }

    pub fn store_key(&self, key: &str) -> String {
        [&self.name, "/", key].concat()
    }

    /// The revision of the latest change. What is derived from the collection is current while this stays the same.
    pub fn changed_at(&self) -> Revision {
        self.changed_at.load(Ordering::Acquire)
    }

    pub async fn change_after(&self, revision: Revision) {
        loop {
            let changed = self.changed.notified();
            if self.changed_at() != revision {
                return;
            }
            changed.await;
        }
    }

    /// Every event up to this revision has been applied, and handed to the watchers.
    pub fn revision(&self) -> Revision {
        self.cache_revision().max(self.changed_at())
    }

    /// Every collection of the cache has all the changes up to this revision.
    pub fn cache_revision(&self) -> Revision {
        self.head.load(Ordering::Acquire)
    }

    pub fn get(&self, key: &str) -> Option<Arc<Object>> {
        self.state.read().objects.get(key).cloned()
    }

    pub fn is_empty(&self) -> bool {
        self.state.read().objects.is_empty()
    }

    pub fn snapshot(&self) -> Snapshot {
        let state = self.state.read();
        Snapshot { revision: self.revision(), objects: state.objects.clone() }
    }

    /// The objects as they were at a past revision, found by undoing what has happened since. Unless `namespace` is
    /// empty, the snapshot is right for that namespace only.
    pub fn snapshot_at(&self, namespace: &str, revision: Revision) -> Result<Snapshot, Expired> {
        let (mut objects, undone) = {
            let state = self.state.read();
            (state.objects.clone(), state.history.since(namespace, revision)?.rev().cloned().collect::<Vec<_>>())
        };
        for event in undone {
            match &event.old {
                Some(old) => objects.insert(event.key.clone(), old.clone()),
                None => objects.remove(&event.key),
            };
        }
        Ok(Snapshot { revision, objects })
    }

    /// The latest objects, and an index of one label among those of `namespace`, or among all if it is empty.
    pub async fn snapshot_by_label(&self, namespace: &str, label: &str) -> (Snapshot, LabelIndex) {
        let (snapshot, indexes, known) = {
            let state = self.state.read();
            let known = state.label_indexes.get(namespace, label).and_then(|index| {
                let events = state.history.since(namespace, index.revision).ok()?.cloned().collect();
                Some((index, events))
            });
            (Snapshot { revision: self.revision(), objects: state.objects.clone() }, state.label_indexes.clone(), known)
        };
        let index = match known {
            Some((index, events)) => index.advance(events, snapshot.revision).await,
            None => LabelIndex::build(&snapshot, namespace, label).await,
        };
        indexes.keep(index.clone());
        (snapshot, index)
    }

    pub fn events_since(&self, revision: Revision) -> Result<Vec<Arc<Event>>, Expired> {
        Ok(self.state.read().history.since("", revision)?.cloned().collect())
    }

    /// Watches, for a client, every event in `scope` after `revision`.
    pub fn watch(self: &Arc<Self>, scope: Scope, revision: Revision) -> Result<Watcher, Expired> {
        self.join_watchers(scope, revision, true)
    }

    /// As [`Self::watch`], for the server itself, so that [`Self::watchers`] does not count it.
    pub fn follow(self: &Arc<Self>, scope: Scope, revision: Revision) -> Result<Watcher, Expired> {
        self.join_watchers(scope, revision, false)
    }

    fn join_watchers(self: &Arc<Self>, scope: Scope, revision: Revision, is_client: bool) -> Result<Watcher, Expired> {
        let state = self.state.read();
        let backlog =
            state.history.since(&scope.namespace, revision)?.filter(|event| scope.holds(&event.key)).cloned().collect();
        Ok(Watcher::join(self.clone(), scope, backlog, is_client))
    }

    /// Resolves once something in `scope` may have changed after `revision`.
    pub fn change_in(self: Arc<Self>, scope: Scope, revision: Revision) -> impl Future<Output = ()> + use<> {
        // It watches from now, not from when it is awaited, so that it cannot miss a reload.
        let watcher = self.follow(scope, revision);
        async move {
            let Ok(watcher) = watcher else { return };
            while matches!(watcher.take(), Delivery::Events(events) if events.is_empty()) {
                watcher.woken().await;
            }
        }
    }

    /// Whether something in `scope` may have changed after `revision`.
    pub fn has_changed(&self, scope: &Scope, revision: Revision) -> bool {
        let is_in_scope = |event: &Arc<Event>| scope.holds(&event.key);
        self.changed_at() > revision
            && self
                .state
                .read()
                .history
                .since(&scope.namespace, revision)
                .ok()
                .is_none_or(|mut later| later.any(is_in_scope))
    }

    /// Wakes every watcher, with no event, so that it looks at whether it should go on.
    pub fn wake_watchers(&self) {
        self.watchers.wake_all();
    }

    pub fn watchers(&self) -> usize {
        self.watchers.clients()
    }

    pub(super) fn apply(&self, changes: Vec<(&str, Revision, Option<Object>)>) -> Vec<Arc<Event>> {
        let mut state = self.state.write();
        let mut events = Vec::with_capacity(changes.len());
        for (key, revision, new) in changes {
            let new = new.map(Arc::new);
            let key = new.as_ref().map_or_else(|| key.into(), |new| new.key.clone());
            let old = match &new {
                Some(new) => state.objects.insert(key.clone(), new.clone()),
                None => state.objects.remove(&key),
            };
            let event = Arc::new(Event { revision, key, old, new, departed: OnceLock::new() });
            state.history.push(event.clone());
            events.push(event);
        }
        self.watchers.deliver(&events);
        self.changed_at.store(events.last().map_or(self.changed_at(), |last| last.revision), Ordering::Release);
        self.changed.notify_waiters();
        events
    }

    pub(super) fn reset(&self, revision: Revision, objects: Vec<Object>) {
        let objects = objects.into_iter().map(|object| (object.key.clone(), Arc::new(object))).collect();
        let mut state = self.state.write();
        *state = State::new(objects, revision);
        self.watchers.close_all();
        self.changed_at.store(revision, Ordering::Release);
        self.changed.notify_waiters();
    }

    pub(super) fn compact(&self, revision: Revision) {
        let mut state = self.state.write();
        state.history.forget_up_to(revision);
        state.label_indexes.forget_before(revision);
    }
}
