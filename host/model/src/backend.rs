//! The backends whose objects are all in memory.

use std::sync::Arc;

use api::{Result, Status};
use async_trait::async_trait;
use bytes::Bytes;
use store::cache::{Collection, Object};
use store::{Guards, Revision, Write};

use crate::catalog::{Attributes, Backend};
use crate::storage::{Storage, to_status};

/// The server's own store: SQLite or etcd. Each write is a compare-and-swap on the object's revision.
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
        write: &Attributes<'_>,
        object: Bytes,
        stored: Option<&Arc<Object>>,
        guards: Guards,
    ) -> Result<Option<Arc<Object>>> {
        // The hold may have begun while the write was in its hooks.
        write.target.require_not_held()?;
        let key = write.target.key();
        let put =
            Write::put(self.collection.store_key(&key), object.clone(), stored.map_or(0, |stored| stored.revision));
        let revision =
            self.storage.commit(Write { ttl: write.target.served.resource.options.ttl, guards, ..put }).await?;
        Ok(revision.map(|revision| {
            let cached = self.collection.get(&key).filter(|cached| cached.revision == revision);
            cached.unwrap_or_else(|| Arc::new(Object::new(&key, revision, &object)))
        }))
    }

    async fn delete(&self, write: &Attributes<'_>, stored: &Object, guards: Guards) -> Result<bool> {
        write.target.require_not_held()?;
        let write = Write { guards, ..Write::delete(self.collection.store_key(&stored.key), stored.revision) };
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

    async fn put(
        &self,
        _: &Attributes<'_>,
        _: Bytes,
        _: Option<&Arc<Object>>,
        _: Guards,
    ) -> Result<Option<Arc<Object>>> {
        Err(Status::wrong_method())
    }

    async fn delete(&self, _: &Attributes<'_>, _: &Object, _: Guards) -> Result<bool> {
        Err(Status::wrong_method())
    }
}
