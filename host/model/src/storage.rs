//! The store and its cache, as the rest of the server uses them.

use std::sync::Arc;
use std::time::Duration;

use api::{Result, Status};
use serde_json::Value;
use store::cache::{Cache, Collection};
use store::encrypted::Encrypted;
use store::{Error, Revision, Store, Write};

use crate::outage::Outage;

/// How long a request waits for the cache to catch up with a revision.
const CATCH_UP: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// The cause of a write that may or may not have happened.
const UNCONFIRMED: &str = "WriteUnconfirmed";
/// The group under which the server keeps its own records. It is never served.
pub const INTERNAL_GROUP: &str = "internal.wasm-apiserver.io";

pub struct Storage {
    pub store: Arc<dyn Store>,
    /// The same store without encryption, which gives values as they are on disk.
    pub raw: Arc<dyn Store>,
    pub cache: Arc<Cache>,
    pub(crate) encrypted: Option<Arc<Encrypted>>,
    outage: Outage,
}

/// Repeats a step of the start, which must be safe to repeat, for as long as the store is away.
pub async fn retry_while_unavailable<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let outage = Outage::of("the store");
    loop {
        match attempt().await {
            outcome if outcome.as_ref().is_err_and(is_outage) => outage.note(&outcome),
            outcome => return outcome,
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

fn is_outage(status: &Status) -> bool {
    status.code == 503
        || status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == UNCONFIRMED)
}

/// Only an error that rules out a commit may invite a retry: client-go repeats even a POST when it is invited.
pub fn to_status(error: Error) -> Status {
    match error {
        Error::Conflict => Status::new(409, error),
        Error::Unavailable(_) => Status::try_later(error),
        Error::Full => Status { reason: "InternalError".into(), ..Status::new(507, error) },
        Error::Unconfirmed(_) => {
            Status::new(500, format!("Internal error occurred: {error}")).with_cause(UNCONFIRMED, error, "")
        }
        Error::NewerFormat(_) => Status::internal(error),
    }
}

impl Storage {
    /// With `encrypted`, which must wrap `raw`, all but backups go through it. The cache is empty until the caller has
    /// the store follow it.
    pub fn new(raw: Arc<dyn Store>, encrypted: Option<Arc<Encrypted>>) -> Self {
        let store = encrypted.clone().map_or(raw.clone(), |encrypted| encrypted as Arc<dyn Store>);
        Self { store, raw, cache: Arc::default(), encrypted, outage: Outage::of("the store") }
    }

    /// Returns once the cache has every write that any replica had acknowledged.
    pub async fn barrier(&self) -> Result<()> {
        let outcome = match self.store.barrier().await {
            Ok(revision) if self.cache.reach(revision, CATCH_UP).await => Ok(()),
            Ok(_) => Err(Status::try_later("this replica is behind the store")),
            Err(error) => Err(to_status(error)),
        };
        self.outage.note(&outcome);
        outcome
    }

    /// Waits for a revision that a client has named.
    pub async fn reach(&self, revision: Revision) -> Result<()> {
        if self.cache.reach(revision, CATCH_UP).await {
            Ok(())
        } else {
            Err(Status::revision_too_large(revision, self.cache.revision()))
        }
    }

    /// None if another write got in first. Either way, the cache then shows the outcome.
    pub async fn commit(&self, write: Write) -> Result<Option<Revision>> {
        match self.store.commit(write).await {
            Ok(revision) => {
                // The write stands even if the cache is slow: the next request's barrier waits for it.
                self.cache.reach(revision, CATCH_UP).await;
                Ok(Some(revision))
            }
            Err(Error::Conflict) => self.barrier().await.map(|()| None),
            Err(error) => Err(to_status(error)),
        }
    }

    pub fn records(&self, kind: &str) -> Arc<Collection> {
        self.cache.resource(INTERNAL_GROUP, kind)
    }

    /// One of the server's own records, or null.
    pub fn record(&self, kind: &str, name: &str) -> Value {
        self.records(kind).get(name).map(|record| record.value()).unwrap_or_default()
    }

    /// Changes a record, and returns it. A missing record is null, and null deletes it.
    pub async fn edit_record(&self, kind: &str, name: &str, edit: impl Fn(&mut Value)) -> Result<Value> {
        let records = self.records(kind);
        loop {
            let stored = records.get(name);
            let unreadable = |cause| Status::internal(format!("the record {kind}/{name} cannot be read: {cause}"));
            let old = stored.as_ref().map(|stored| stored.parse()).transpose().map_err(unreadable)?.unwrap_or_default();
            let mut new = old.clone();
            edit(&mut new);
            let value = (!new.is_null()).then(|| new.to_string().into());
            let write = Write {
                key: records.store_key(name),
                value,
                expected: stored.map_or(0, |stored| stored.revision),
                ttl: None,
            };
            if new == old || self.commit(write).await?.is_some() {
                return Ok(new);
            }
        }
    }

    /// Deletes a collection's objects in `namespace`, or all of them, with no hooks and no finalizers.
    pub async fn purge(&self, collection: &Collection, namespace: &str) -> Result<()> {
        self.purge_from(collection, &collection.snapshot(), namespace).await
    }

    /// As [`Self::purge`], sparing whatever has been written since the snapshot.
    pub async fn purge_from(
        &self,
        collection: &Collection,
        snapshot: &store::cache::Snapshot,
        namespace: &str,
    ) -> Result<()> {
        let doomed: Vec<Write> = snapshot
            .range(namespace, "")
            .map(|object| Write::delete(collection.store_key(&object.key), object.revision))
            .collect();
        for batch in doomed.chunks(64) {
            futures::future::try_join_all(batch.iter().map(|write| self.commit(write.clone()))).await?;
        }
        Ok(())
    }
}
