//! Calls a reconciler for each object of a collection when it changes, and again when it asks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use api::Result;
use futures::future::BoxFuture;
use store::Revision;
use store::cache::{Collection, Object};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::state::Server;

const AT_ONCE: usize = 8;
const AFTER_ERROR: Duration = Duration::from_secs(1);

/// When to look at an object again, even if it has not changed.
pub type Again = Option<Duration>;

type Reconciler = fn(Arc<Server>, Arc<Object>) -> BoxFuture<'static, Result<Again>>;

pub async fn run(server: Arc<Server>, collection: Arc<Collection>, reconcile: Reconciler) {
    let mut seen: HashMap<Arc<str>, (Revision, Option<Instant>)> = HashMap::new();
    let (mut tasks, mut busy) = (JoinSet::new(), HashMap::new());
    loop {
        let (changed_at, snapshot) = (collection.changed_at(), collection.snapshot());
        seen.retain(|key, _| snapshot.get(key).is_some());
        let now = Instant::now();
        for object in snapshot.all() {
            let is_due = seen.get(&object.key).is_none_or(|(revision, again)| {
                *revision != object.revision || again.is_some_and(|again| again <= now)
            });
            if is_due && busy.len() < AT_ONCE && !busy.values().any(|key| *key == object.key) {
                seen.insert(object.key.clone(), (object.revision, None));
                busy.insert(tasks.spawn(reconcile(server.clone(), object.clone())).id(), object.key.clone());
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
