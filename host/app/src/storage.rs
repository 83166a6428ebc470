//! Opens the store that the flags name.

use std::fs::File;
use std::io::BufRead;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use arc_swap::ArcSwap;
use config::{DEFAULT_EVENT_TTL, SetupError, StorageOptions, StoreKind};
use model::{CatalogSource, Lifecycle, Outage, Storage};
use store::archive::Reader;
use store::encrypted::{Encrypted, Keys};
use store::sqlite::Sqlite;
use store::{Error, Store};
use tokio::sync::watch;

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const KEY_RETRY_INTERVAL: Duration = Duration::from_secs(60);

/// Opens the store and loads the cache. It waits for as long as etcd is away.
pub async fn open(
    options: &StorageOptions,
    keys: Option<Arc<Keys>>,
    writers: Arc<AtomicUsize>,
) -> Result<Arc<Storage>, SetupError> {
    let outage = Outage::of("the store");
    let raw = open_store(options, Some(&outage), writers).await?;
    let storage = Storage::new(
        raw.clone(),
        keys.map(|keys| Arc::new(Encrypted { inner: raw, keys: Arc::new(ArcSwap::new(keys)) })),
    );
    let outage = options.is_shared().then_some(&outage);
    if await_store(outage, || storage.raw.get(store::archive::RESTORING_KEY)).await?.is_some() {
        return Err(SetupError(
            "a restore into this store has not finished: run `wasm-apiserver restore` again".into(),
        ));
    }
    await_store(outage, || storage.store.follow(storage.cache.clone())).await?;
    Ok(Arc::new(storage))
}

/// Keeps the store's keys as the configuration file says, and the server's own records encrypted with the newest.
pub async fn follow_keys(storage: Arc<Storage>, mut configured: watch::Receiver<Arc<Keys>>) {
    let Some(encrypted) = &storage.encrypted else { return };
    loop {
        let keys = configured.borrow_and_update().clone();
        let is_new = !Arc::ptr_eq(&keys, &encrypted.keys.load());
        let outcome = match encrypted.change_keys(keys).await {
            Ok(stranded) if stranded.is_empty() => {
                let reloaded = if is_new { storage.decrypt_again().await } else { Ok(()) };
                reloaded.and(storage.rewrite_records().await).map_err(|status| status.message)
            }
            Ok(stranded) => Err(format!(
                "it drops a key that is still in use by {} stored objects, such as {}; the earlier keys stay in use. List the old key after the new one, rewrite those objects, and then drop it",
                stranded.len(),
                stranded[0]
            )),
            Err(error) => Err(error.to_string()),
        };
        match &outcome {
            Ok(()) => tracing::info!("the encryption configuration is in use, and the server's own records follow it"),
            Err(cause) => tracing::error!(cause, "cannot apply the encryption configuration; trying again"),
        }
        tokio::select! {
            Ok(()) = configured.changed() => {}
            () = tokio::time::sleep(KEY_RETRY_INTERVAL), if outcome.is_err() => {}
            else => return,
        }
    }
}

/// A misspelt resource would leave the real one in plain text, with nothing to show it.
pub async fn warn_of_unknown_resources(
    catalogs: Arc<dyn CatalogSource>,
    lifecycle: Arc<Lifecycle>,
    mut configured: watch::Receiver<Arc<Keys>>,
) {
    while !lifecycle.has_started() {
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
    loop {
        let (catalog, keys) = (catalogs.current(), configured.borrow_and_update().clone());
        let served =
            catalog.resources().map(|own| (own.definition.group.as_str(), own.definition.names.plural.as_str()));
        for resource in keys.unmatched(&served.chain([(model::INTERNAL_GROUP, "keys")]).collect::<Vec<_>>()) {
            tracing::warn!(
                resource,
                "the encryption configuration names a resource that is not served; a name is PLURAL.GROUP"
            );
        }
        drop(catalog);
        if configured.changed().await.is_err() {
            return;
        }
    }
}

/// Loads a backup into a store that no server is using. Returns the number of entries restored.
pub async fn restore(options: &StorageOptions, archive: Reader<impl BufRead>) -> Result<usize, SetupError> {
    let _lock = (!options.is_shared()).then(|| lock_data_dir(&options.data_dir)).transpose()?;
    let store = open_store(options, None, Arc::default()).await?;

    let adapt = |write: store::Write| {
        let ttl = write.key.starts_with("core/events/").then_some(DEFAULT_EVENT_TTL);
        (!sources::namespace_sweeper::is_record(&write.key)).then_some(store::Write { ttl, ..write })
    };
    store::archive::restore(&*store, archive, adapt).await.map_err(SetupError)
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
async fn open_store(
    options: &StorageOptions,
    outage: Option<&Outage>,
    writers: Arc<AtomicUsize>,
) -> Result<Arc<dyn Store>, SetupError> {
    match options.kind() {
        StoreKind::Etcd => open_etcd(options, outage).await,
        StoreKind::Sqlite => {
            let path = options.data_dir.join("store.db");
            Ok(Arc::new(Sqlite::open(&path, writers).map_err(|error| SetupError::about(path.display(), error))?))
        }
    }
}

#[cfg(feature = "etcd")]
async fn open_etcd(options: &StorageOptions, outage: Option<&Outage>) -> Result<Arc<dyn Store>, SetupError> {
    use store::etcd::{Etcd, Settings};
    if let Some(bad) = options
        .etcd_servers
        .iter()
        .find(|address| !url::Url::parse(address).is_ok_and(|url| url.scheme().starts_with("http")))
    {
        return Err(SetupError(format!("--etcd-servers: {bad:?} is not an http:// or https:// URL")));
    }
    let settings = Settings {
        endpoints: options.etcd_servers.clone(),
        prefix: options.etcd_prefix.clone(),
        tls: Some(Arc::new(crate::etcd_tls::EtcdTlsFiles::check(options)?)),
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

/// Forgets the revisions that are older than `history`, after which they can no longer be listed or watched from.
pub async fn compact_cache(cache: Arc<store::cache::Cache>, history: Duration) {
    let mut marks = std::collections::VecDeque::new();
    loop {
        marks.push_back((std::time::Instant::now(), cache.revision()));
        while let Some((_, revision)) = marks.pop_front_if(|(taken, _)| taken.elapsed() >= history) {
            cache.compact(revision);
        }
        tokio::time::sleep((history / 30).max(Duration::from_secs(1))).await;
    }
}
