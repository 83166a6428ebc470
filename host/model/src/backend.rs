//! Where a resource's objects live.

use std::sync::Arc;
use std::time::Duration;

use api::{Result, Status};
use async_trait::async_trait;
use bytes::Bytes;
use store::cache::Collection;
use store::{Guards, Revision, Write};

use crate::storage::{Storage, to_status};

/// A `key` is an object's `namespace/name`. Each write is a compare-and-swap on `expected`, which is the object's
/// present revision, or 0 if it must not exist.
#[async_trait]
pub trait Backend: Send + Sync {
    /// The objects, in memory. Every get, list and watch is answered from here.
    fn collection(&self) -> &Arc<Collection>;

    /// Waits until the collection shows a revision that a client has named.
    async fn wait_for(&self, revision: Revision) -> Result<()>;

    /// Returns the object's new revision, or None if another write got in first.
    async fn put(
        &self,
        key: &str,
        object: Bytes,
        expected: Revision,
        ttl: Option<Duration>,
        guards: Guards,
    ) -> Result<Option<Revision>>;

    /// Returns false if another write got in first.
    async fn delete(&self, key: &str, expected: Revision, guards: Guards) -> Result<bool>;

    /// Whether writing an object back unchanged would still change what is stored, as after a key rotation.
    async fn needs_rewrite(&self, key: &str) -> Result<bool>;
}

/// The server's own store: SQLite or etcd.
pub struct StoreBackend {
    storage: Arc<Storage>,
    collection: Arc<Collection>,
}

impl StoreBackend {
    pub fn new(storage: &Arc<Storage>, group: &str, plural: &str) -> Arc<Self> {
        Arc::new(Self { storage: storage.clone(), collection: storage.cache.resource(group, plural) })
    }
}

#[async_trait]
impl Backend for StoreBackend {
    fn collection(&self) -> &Arc<Collection> {
        &self.collection
    }

    async fn wait_for(&self, revision: Revision) -> Result<()> {
        self.storage.reach(revision).await
    }

    async fn put(
        &self,
        key: &str,
        object: Bytes,
        expected: Revision,
        ttl: Option<Duration>,
        guards: Guards,
    ) -> Result<Option<Revision>> {
        self.storage.commit(Write { ttl, guards, ..Write::put(self.collection.store_key(key), object, expected) }).await
    }

    async fn delete(&self, key: &str, expected: Revision, guards: Guards) -> Result<bool> {
        let write = Write { guards, ..Write::delete(self.collection.store_key(key), expected) };
        Ok(self.storage.commit(write).await?.is_some())
    }

    async fn needs_rewrite(&self, key: &str) -> Result<bool> {
        match &self.storage.encrypted {
            Some(encrypted) => encrypted.is_stale(&self.collection.store_key(key)).await.map_err(to_status),
            None => Ok(false),
        }
    }
}

/// A copy of another server's objects.
pub struct ReadOnlyBackend(pub Arc<Collection>);

#[async_trait]
impl Backend for ReadOnlyBackend {
    fn collection(&self) -> &Arc<Collection> {
        &self.0
    }

    async fn wait_for(&self, _: Revision) -> Result<()> {
        Err(Status::wrong_method())
    }

    async fn put(&self, _: &str, _: Bytes, _: Revision, _: Option<Duration>, _: Guards) -> Result<Option<Revision>> {
        Err(Status::wrong_method())
    }

    async fn delete(&self, _: &str, _: Revision, _: Guards) -> Result<bool> {
        Err(Status::wrong_method())
    }

    async fn needs_rewrite(&self, _: &str) -> Result<bool> {
        Ok(false)
    }
}
