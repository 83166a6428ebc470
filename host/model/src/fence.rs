//! Keeps a controller from doing harm late.
//!
//! A controller decides on what it saw, and may write long afterwards, as when a webhook is slow or the process was
//! paused. A fence names a stored key and the revision that it was seen at. The store makes each write of the fenced
//! work in one transaction with a check that this is still so.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use api::{Result, Status};
use store::cache::{Collection, Object};
use store::{Precondition, Revision};

tokio::task_local! {
    static FENCES: Fences;
}

pub struct Fence {
    collection: Arc<Collection>,
    key: Arc<str>,
    /// 0 if the key must be absent. The fenced work's own writes move it along.
    revision: AtomicI64,
}

impl Fence {
    pub fn new(collection: &Arc<Collection>, key: &str, revision: Revision) -> Arc<Self> {
        Arc::new(Self { collection: collection.clone(), key: key.into(), revision: revision.into() })
    }

    pub fn on(collection: &Arc<Collection>, seen: &Object) -> Arc<Self> {
        Self::new(collection, &seen.key, seen.revision)
    }

    pub fn revision(&self) -> Revision {
        self.revision.load(Ordering::Acquire)
    }

    /// As far as the cache knows.
    pub fn holds(&self) -> bool {
        self.collection.get(&self.key).map_or(0, |object| object.revision) == self.revision()
    }

    fn store_key(&self) -> String {
        self.collection.store_key(&self.key)
    }
}

/// The fences around some work.
#[derive(Clone, Default)]
pub struct Fences(Vec<Arc<Fence>>);

impl Fences {
    /// Those around the caller. A task that it spawns has none, unless it is run under these.
    pub fn current() -> Self {
        FENCES.try_with(Self::clone).unwrap_or_default()
    }

    pub fn and(mut self, more: impl IntoIterator<Item = Arc<Fence>>) -> Self {
        self.0.extend(more);
        self
    }

    /// Once a fence no longer holds, each of the work's writes fails with a 409.
    pub fn around<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        FENCES.scope(self, work)
    }

    pub(crate) fn preconditions(&self) -> impl Iterator<Item = Precondition> {
        self.0.iter().map(|fence| Precondition { key: fence.store_key(), revision: fence.revision() })
    }

    /// `revision` is 0 after a delete.
    pub(crate) fn follow_own_write(&self, store_key: &str, revision: Revision) {
        for fence in self.0.iter().filter(|fence| fence.store_key() == store_key) {
            fence.revision.store(revision, Ordering::Release);
        }
    }

    pub fn require_holding(&self) -> Result<()> {
        match self.0.iter().find(|fence| !fence.holds()) {
            Some(fence) => {
                Err(Status::new(409, format!("{} has changed since the controller saw it", fence.store_key())))
            }
            None => Ok(()),
        }
    }
}

/// Runs `work` under one more fence.
pub async fn fenced<F: Future>(fence: Arc<Fence>, work: F) -> F::Output {
    Fences::current().and([fence]).around(work).await
}

#[cfg(test)]
mod tests {
    use store::Write;
    use store::sqlite::Sqlite;

    use super::*;
    use crate::Storage;

    #[tokio::test]
    async fn fenced_work_commits_until_someone_else_changes_the_key() {
        let dir = tempfile::tempdir().unwrap();
        let storage = Storage::new(Arc::new(Sqlite::open(&dir.path().join("db"), Arc::default()).unwrap()), None);
        storage.store.follow(storage.cache.clone()).await.unwrap();
        let collection = storage.cache.collection("g/r");
        let put = async |key: &str| {
            let expected = collection.get(key).map_or(0, |stored| stored.revision);
            storage.commit(Write::put(collection.store_key(key), "{}", expected)).await.map_err(|status| status.code)
        };
        let fence = Fence::new(&collection, "term", put("term").await.unwrap().unwrap());
        for key in ["a", "term", "b"] {
            assert!(fenced(fence.clone(), put(key)).await.unwrap().is_some(), "{key}");
        }
        put("term").await.unwrap();
        for key in ["c", "term"] {
            assert_eq!(fenced(fence.clone(), put(key)).await, Err(409), "{key}");
        }
        assert!(collection.get("c").is_none());
    }
}
