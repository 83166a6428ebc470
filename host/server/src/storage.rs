//! The store and its cache, as the rest of the server uses them.

use std::fs::File;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use api::{Result, Status};
use serde_json::Value;
use store::cache::{Cache, Collection};
use store::encrypted::{Encrypted, Keys};
use store::sqlite::Sqlite;
use store::{Error, Revision, Store, Write};

use crate::SetupError;
use crate::files::Reloading;
use crate::options::StorageOptions;
use crate::state::Outage;

/// How long a request waits for the cache to catch up with a revision.
const CATCH_UP: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// The cause of a write that may or may not have happened.
const UNCONFIRMED: &str = "WriteUnconfirmed";
/// The group under which the server keeps its own records. It is never served.
pub const INTERNAL_GROUP: &str = "internal.wasm-apiserver.io";

pub struct Storage {
    pub store: Arc<dyn Store>,
    /// As `store`, less any encryption.
    pub raw: Arc<dyn Store>,
    pub cache: Arc<Cache>,
    pub encrypted: Option<Arc<Encrypted>>,
    outage: Outage,
}

/// Makes the data directory, and holds it against other servers for as long as the file stays open.
pub fn lock_data_dir(dir: &Path) -> Result<File, SetupError> {
    let about =
        |cause: &dyn std::fmt::Display| SetupError::about(format_args!("data directory {}", dir.display()), cause);
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(|error| about(&error))?;
    let lock = File::create(dir.join("lock")).map_err(|error| about(&error))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(std::fs::TryLockError::WouldBlock) => {
            Err(about(&"another server is using it; stop that one, or choose another --data-dir"))
        }
        Err(error) => Err(about(&error)),
    }
}

/// With an `outage` to note it in, this waits for as long as etcd is away.
pub async fn open_store(
    options: &StorageOptions,
    outage: Option<&Outage>,
    writers: Arc<AtomicUsize>,
) -> Result<Arc<dyn Store>, SetupError> {
    if options.is_shared() {
        return open_etcd(options, outage).await;
    }
    let path = options.data_dir.join("store.db");
    Ok(Arc::new(Sqlite::open(&path, writers).map_err(|error| SetupError::about(path.display(), error))?))
}

#[cfg(feature = "etcd")]
async fn open_etcd(options: &StorageOptions, outage: Option<&Outage>) -> Result<Arc<dyn Store>, SetupError> {
    use store::etcd::{Etcd, Settings, Tls};
    if let Some(bad) = options
        .etcd_servers
        .iter()
        .find(|address| !url::Url::parse(address).is_ok_and(|url| url.scheme().starts_with("http")))
    {
        return Err(SetupError(format!("--etcd-servers: {bad:?} is not an http:// or https:// URL")));
    }
    let paths = [&options.etcd_cafile, &options.etcd_certfile, &options.etcd_keyfile].map(Option::clone);
    let tls: store::etcd::ReadTls = Arc::new(move || {
        let [ca, certificate, key] =
            paths.each_ref().map(|path| path.as_deref().map(crate::files::read).transpose().map_err(|error| error.0));
        Ok(Tls { ca: ca?, certificate_and_key: certificate?.zip(key?) })
    });
    tls().map_err(SetupError)?;
    let settings = Settings {
        endpoints: options.etcd_servers.clone(),
        prefix: options.etcd_prefix.clone(),
        tls,
        compaction_interval: options.etcd_compaction_interval,
    };
    Ok(Arc::new(await_store(outage, || Etcd::connect(&settings)).await?))
}

#[cfg(not(feature = "etcd"))]
async fn open_etcd(_: &StorageOptions, _: Option<&Outage>) -> Result<Arc<dyn Store>, SetupError> {
    Err(SetupError(
        "--etcd-servers: this binary was built without etcd; install protoc, and build with `--features etcd`".into(),
    ))
}

async fn await_store<T, F: Future<Output = store::Result<T>>>(
    outage: Option<&Outage>,
    attempt: impl Fn() -> F,
) -> Result<T, SetupError> {
    loop {
        let outcome = attempt().await;
        let Some(outage) = outage.filter(|_| matches!(outcome, Err(Error::Unavailable(_) | Error::Unconfirmed(_))))
        else {
            return outcome.map_err(|error| SetupError(error.to_string()));
        };
        outage.note(&outcome);
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

/// Repeats a step of the start, which must be safe to repeat, for as long as the store is away.
pub async fn patiently<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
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
    /// Waits for as long as etcd is away.
    pub async fn open(
        options: &StorageOptions,
        keys: Option<Reloading<Keys>>,
        writers: Arc<AtomicUsize>,
    ) -> Result<Self, SetupError> {
        let outage = Outage::of("the store");
        let raw = open_store(options, Some(&outage), writers).await?;
        let encrypted = keys.map(|keys| Arc::new(Encrypted { inner: raw.clone(), keys }));
        let store = encrypted.clone().map_or(raw.clone(), |encrypted| encrypted as Arc<dyn Store>);
        let (cache, patience) = (Arc::new(Cache::default()), options.is_shared().then_some(&outage));
        if await_store(patience, || raw.get(store::archive::RESTORING_KEY)).await?.is_some() {
            return Err(SetupError(
                "a restore into this store has not finished: run `wasm-apiserver restore` again".into(),
            ));
        }
        await_store(patience, || store.follow(cache.clone())).await?;
        Ok(Self { store, raw, cache, encrypted, outage })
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
