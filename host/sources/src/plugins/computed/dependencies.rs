//! What one call has read, so that its answer is known to be outdated when any of that changes.

use std::sync::Arc;

use futures::future::select_all;
use model::{Selector, Served};
use parking_lot::Mutex;
use store::Revision;
use store::cache::{Collection, Scope};

use crate::plugins::serving::ReadLog;

/// Past this many reads of one resource, any change to it counts.
const EXACT_READS: usize = 16;
/// No object has a longer namespace and name, and the plugin must not fill the host's memory with them.
const LONGEST_SCOPE: usize = 1024;

struct Read {
    collection: Arc<Collection>,
    scope: Scope,
    /// The read saw every change up to this one.
    revision: Revision,
}

#[derive(Default)]
pub struct Dependencies(Mutex<State>);

#[derive(Default)]
struct State {
    reads: Vec<Read>,
    is_blind: bool,
    has_failed: bool,
}

impl Dependencies {
    fn add(&self, collection: &Arc<Collection>, scope: Scope) {
        let reads = &mut self.0.lock().reads;
        let same = || reads.iter().filter(|read| Arc::ptr_eq(&read.collection, collection));
        if same().any(|read| read.scope == scope || read.scope == Scope::default()) {
            return;
        }
        let is_exact = same().count() < EXACT_READS && scope.namespace.len() + scope.name.len() <= LONGEST_SCOPE;
        let scope = if is_exact { scope } else { Scope::default() };
        reads.push(Read { collection: collection.clone(), scope, revision: collection.revision() });
    }

    /// It has asked something whose changes the server does not hear of.
    pub fn mark_blind(&self) {
        self.0.lock().is_blind = true;
    }

    /// Whether the answer is likely to change with no word of that.
    pub fn is_blind(&self) -> bool {
        let state = self.0.lock();
        state.is_blind || state.reads.is_empty()
    }

    /// Whether something that it wanted to read could not be had.
    pub fn has_failed(&self) -> bool {
        self.0.lock().has_failed
    }

    pub fn have_changed(&self) -> bool {
        self.0.lock().reads.iter().any(|read| read.collection.has_changed(&read.scope, read.revision))
    }

    pub async fn change(&self) {
        let follow = |read: &Read| Box::pin(read.collection.clone().change_in(read.scope.clone(), read.revision));
        let changes: Vec<_> = self.0.lock().reads.iter().map(follow).collect();
        if changes.is_empty() { std::future::pending().await } else { drop(select_all(changes).await) }
    }
}

impl ReadLog for Dependencies {
    fn get(&self, served: &Served, namespace: &str, name: &str) {
        let namespace = if served.is_namespaced() { namespace } else { "" };
        self.add(&served.resource.collection, Scope { namespace: namespace.into(), name: name.into() });
    }

    fn list(&self, served: &Served, selector: &Selector) {
        self.add(&served.resource.collection, selector.scope.clone());
    }

    fn unavailable(&self) {
        let mut state = self.0.lock();
        (state.is_blind, state.has_failed) = (true, true);
    }

    fn access(&self, inputs: Option<Vec<Arc<Collection>>>) {
        match inputs {
            Some(inputs) => inputs.iter().for_each(|collection| self.add(collection, Scope::default())),
            None => self.mark_blind(),
        }
    }
}
