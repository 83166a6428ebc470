//! Calls a reconciler for each object of a collection when it changes, and again when it asks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use api::Result;

use async_trait::async_trait;
use model::Controller;
use store::Revision;
use store::cache::{Collection, Object};
use tokio::task::JoinSet;
use tokio::time::Instant;

const WORKERS: usize = 8;
const AFTER_ERROR: Duration = Duration::from_secs(1);

/// When to look at an object again, even if it has not changed.
pub type RequeueAfter = Option<Duration>;

#[async_trait]
pub trait Reconciler: Send + Sync {
    /// Brings the world into line with one object. After an error, it is called again.
    async fn reconcile(&self, object: Arc<Object>) -> Result<RequeueAfter>;
}

/// No two calls for the same object overlap.
pub struct WorkQueue {
    collection: Arc<Collection>,
    reconciler: Arc<dyn Reconciler>,
}

impl WorkQueue {
    pub fn new(collection: Arc<Collection>, reconciler: impl Reconciler + 'static) -> Arc<Self> {
        Arc::new(Self { collection, reconciler: Arc::new(reconciler) })
    }
}

#[async_trait]
impl Controller for WorkQueue {
    async fn run(&self) {
        run(&self.collection, &self.reconciler).await
    }
}

async fn run(collection: &Collection, reconciler: &Arc<dyn Reconciler>) {
    let reconcile = |object| {
        let reconciler = reconciler.clone();
        async move { reconciler.reconcile(object).await }
    };
    // Each object's revision when it was last reconciled, and when that is due again.
    let mut seen: HashMap<Arc<str>, (Revision, Option<Instant>)> = HashMap::new();
    let mut tasks = JoinSet::new();
    let mut busy = HashMap::new();
    loop {
        let changed_at = collection.changed_at();
        let snapshot = collection.snapshot();
        seen.retain(|key, _| snapshot.get(key).is_some());
        let now = Instant::now();
        for object in snapshot.all() {
            let is_due = seen.get(&object.key).is_none_or(|(revision, again)| {
                *revision != object.revision || again.is_some_and(|again| again <= now)
            });
            if is_due && busy.len() < WORKERS && !busy.values().any(|key| *key == object.key) {
                seen.insert(object.key.clone(), (object.revision, None));
                busy.insert(tasks.spawn(reconcile(object.clone())).id(), object.key.clone());
            }
        }
        drop(snapshot);
        let next = seen.values().filter_map(|(_, again)| *again).filter(|again| *again > now).min();
        tokio::select! {
            () = collection.change_after(changed_at) => {}
            () = tokio::time::sleep_until(next.unwrap_or(now)), if next.is_some() => {}
            Some(joined) = tasks.join_next_with_id() => {
                let (id, outcome) = joined.unwrap_or_else(|panic| (panic.id(), Err(api::Status::internal(panic))));
                let key = busy.remove(&id).unwrap_or_default();
                let again = outcome.unwrap_or_else(|status| {
                    tracing::debug!(collection = &*collection.name, key = &*key, cause = status.message, "a controller will try again");
                    Some(AFTER_ERROR)
                });
                seen.entry(key).and_modify(|entry| entry.1 = again.map(|again| Instant::now() + again));
            }
        }
    }
}
