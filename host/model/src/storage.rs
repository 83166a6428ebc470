//! The store and its cache, as the rest of the server uses them.

use std::sync::Arc;
use std::time::Duration;

use api::{Result, Status};
use serde_json::Value;
use store::cache::{Cache, Collection};
use store::encrypted::Encrypted;
use store::{Error, Revision, Store, Write};

use crate::fence::Fences;
use crate::outage::Outage;

/// How long a request waits for the cache to catch up with a revision.
const CATCH_UP: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const INSUFFICIENT_STORAGE: u16 = 507;
/// The cause of a write that may or may not have happened.
const UNCONFIRMED: &str = "WriteUnconfirmed";
/// The group under which the server keeps its own records. It is never served.
pub const INTERNAL_GROUP: &str = "internal.wasm-apiserver.io";

pub struct Storage {
    pub store: Arc<dyn Store>,
    /// The same store without encryption, which gives values as they are on disk.
    pub raw: Arc<dyn Store>,
    pub cache: Arc<Cache>,
    pub encrypted: Option<Arc<Encrypted>>,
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

/// Whether a write was refused for lack of space.
pub fn is_full(status: &Status) -> bool {
    status.code == INSUFFICIENT_STORAGE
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
        Error::Full => Status { reason: "InternalError".into(), ..Status::new(INSUFFICIENT_STORAGE, error) },
        Error::TooLarge => Status::too_large(error.to_string()),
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
        let outcome = loop {
            let resets = self.cache.resets();
            match self.store.barrier().await {
                Ok(revision) if !self.cache.reach(revision, CATCH_UP).await => {
                    break Err(Status::try_later("this replica is behind the store"));
                }
                // After a restore, the cache passes every revision of before, whatever it has.
                Ok(_) if self.cache.resets() != resets => {}
                outcome => break outcome.map(drop).map_err(to_status),
            }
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
    /// It fails if one of the caller's [`Fences`] no longer holds.
    pub async fn commit(&self, mut write: Write) -> Result<Option<Revision>> {
        let fences = Fences::current();
        write.preconditions.extend(fences.preconditions());
        let fenced_key = write.preconditions.iter().any(|fence| fence.key == write.key).then(|| write.key.clone());
        let is_delete = write.value.is_none();
        match self.store.commit(write).await {
            Ok(revision) => {
                if let Some(key) = fenced_key {
                    fences.follow_own_write(&key, if is_delete { 0 } else { revision });
                }
                // The write stands even if the cache is slow: the next request's barrier waits for it.
                self.cache.reach(revision, CATCH_UP).await;
                Ok(Some(revision))
            }
            Err(Error::Conflict) => {
                self.barrier().await?;
                fences.require_holding().map(|()| None)
            }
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
            let expected = stored.map_or(0, |stored| stored.revision);
            let write = Write { value, ..Write::delete(records.store_key(name), expected) };
            if new == old || self.commit(write).await?.is_some() {
                return Ok(new);
            }
        }
    }

    /// Loads the cache afresh if it has values that came before their key did, as from a replica that got it sooner.
    pub async fn decrypt_again(&self) -> Result<()> {
        let has_encrypted =
            |collection: &Arc<Collection>| collection.snapshot().all().any(|object| object.is_encrypted());
        if fairness::blocking(|| self.cache.collections().iter().any(has_encrypted)) {
            self.store.reload().await.map_err(to_status)?;
        }
        Ok(())
    }

    /// Encrypts the server's own records as the keys now say. No admin can do that, since they are not served.
    pub async fn rewrite_records(&self) -> Result<()> {
        let Some(encrypted) = &self.encrypted else { return Ok(()) };
        let is_internal = |collection: &Arc<Collection>| collection.name.split('/').next() == Some(INTERNAL_GROUP);
        for records in self.cache.collections().into_iter().filter(is_internal) {
            for record in records.snapshot().all().filter(|record| record.parse().is_ok()).cloned().collect::<Vec<_>>()
            {
                let key = records.store_key(&record.key);
                if encrypted.is_stale(&key).await.map_err(to_status)? {
                    self.commit(Write::put(key, record.stored(), record.revision)).await?;
                }
            }
        }
        Ok(())
    }

    /// Deletes a collection's objects in `namespace`, or all of them, with no hooks and no finalizers.
    pub async fn purge(&self, collection: &Collection, namespace: &str) -> Result<()> {
        let doomed: Vec<Write> = collection
            .snapshot()
            .range(namespace, "")
            .map(|object| Write::delete(collection.store_key(&object.key), object.revision))
            .collect();
        self.commit_all(doomed).await.map(drop)
    }

    /// Commits each write by itself. Returns whether none of them met a conflict.
    pub async fn commit_all(&self, writes: Vec<Write>) -> Result<bool> {
        let mut has_all = true;
        for batch in writes.chunks(64) {
            let outcomes = futures::future::try_join_all(batch.iter().map(|write| self.commit(write.clone()))).await?;
            has_all &= outcomes.iter().all(Option::is_some);
        }
        Ok(has_all)
    }
}
