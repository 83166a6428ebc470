//! What a controller with `watches` has yet to be told. However far behind it is, that is one entry for each object.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use store::cache::{Event, Object, Snapshot};
use tokio::sync::Notify;

use super::{Key, split_key};

/// A place in the controller's `watches`, and an object's key.
pub type Watched = (usize, Key);

/// Why an object is due. Where there are several reasons, the greatest counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Written,
    Resync,
    Listed,
}

/// The old and the new object.
pub type Step = [Option<Arc<Object>>; 2];

#[derive(Default)]
struct State {
    /// Each object as the plugin last heard of it.
    told: HashMap<Watched, Arc<Object>>,
    due: BTreeMap<Watched, Cause>,
}

#[derive(Default)]
pub struct Changes {
    state: Mutex<State>,
    pub added: Notify,
}

impl State {
    fn mark(&mut self, watched: Watched, cause: Cause) {
        let known = self.due.entry(watched).or_insert(cause);
        *known = cause.max(*known);
    }
}

impl Changes {
    pub fn mark(&self, all: impl IntoIterator<Item = (Watched, Cause)>) {
        let mut state = self.state.lock();
        all.into_iter().for_each(|(watched, cause)| state.mark(watched, cause));
        self.added.notify_one();
    }

    /// An object that goes before the plugin has heard of it is still told as gone, since a reconcile may have made it.
    pub fn note(&self, watch: usize, event: &Event) {
        let watched = (watch, event.key.clone());
        if let (Some(old), None) = (&event.old, &event.new) {
            self.state.lock().told.entry(watched.clone()).or_insert_with(|| old.clone());
        }
        self.mark([(watched, Cause::Written)]);
    }

    /// A watch has begun, or has missed changes.
    pub fn relist(&self, watch: usize, namespace: &str, snapshot: &Snapshot) {
        let state = self.state.lock();
        let is_new = |object: &&Arc<Object>| {
            state.told.get(&(watch, object.key.clone())).is_none_or(|told| told.revision != object.revision)
        };
        let listed = snapshot.range(namespace, "").filter(is_new).map(|own| ((watch, own.key.clone()), Cause::Listed));
        let is_gone = |(own, key): &&Watched| {
            *own == watch && (namespace.is_empty() || split_key(key).0 == namespace) && snapshot.get(key).is_none()
        };
        let all: Vec<_> =
            state.told.keys().filter(is_gone).map(|own| (own.clone(), Cause::Written)).chain(listed).collect();
        drop(state);
        self.mark(all);
    }

    pub fn resync(&self) {
        let all: Vec<_> = self.state.lock().told.keys().map(|own| (own.clone(), Cause::Resync)).collect();
        self.mark(all);
    }

    pub fn take(&self) -> BTreeMap<Watched, Cause> {
        std::mem::take(&mut self.state.lock().due)
    }

    /// What there is to tell of an object that is `latest` now, if anything.
    pub fn step(&self, watched: &Watched, cause: Cause, latest: Option<Arc<Object>>) -> Option<Step> {
        let told = self.state.lock().told.get(watched).cloned();
        let [before, after] = [&told, &latest].map(|own| own.as_ref().map(|own| own.revision));
        (before != after || (cause == Cause::Resync && after.is_some())).then_some([told, latest])
    }

    pub fn confirm(&self, watched: &Watched, told: Option<Arc<Object>>) {
        let all = &mut self.state.lock().told;
        match told {
            Some(object) => all.insert(watched.clone(), object),
            None => all.remove(watched),
        };
    }
}
