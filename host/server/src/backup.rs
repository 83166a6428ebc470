//! Backups from a live server, and restores into a store that no server is using.

use std::io::BufRead;
use std::sync::Arc;

use api::request::Action;
use api::{Result, Status};
use axum::body::Body;
use futures::{StreamExt, stream};
use store::archive::{Line, Reader};

pub use store::archive::Reader as Archive;

use crate::SetupError;
use crate::call::Call;
use crate::options::{DEFAULT_EVENT_TTL, StorageOptions};
use crate::storage::{self, to_status};

pub const PATH: &str = "/backup";

/// Each backup in progress holds a copy of every object.
static TURN: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(2);

/// Every entry at one revision, as it is stored, so that what is encrypted stays so.
pub(crate) async fn stream(call: &Call) -> Result<Body> {
    // It holds the keys that sign tokens, so leave to read every path, or every resource, is not enough.
    call.require(&Action::on("*", "*", "*", "", "")).await?;
    let turn =
        TURN.try_acquire().map_err(|_| Status::new(429, "two backups are already in progress").retry_after(1))?;
    let store = Arc::clone(&call.server.storage.raw);
    let (revision, entries) = store.dump().await.map_err(to_status)?;
    // A blob never changes, and outlives its last use by half an hour, so it need not be read at that revision.
    let blobs = store.blobs().await.map_err(to_status)?;
    let (start, end) =
        (Line::Start { format: store::FORMAT_VERSION, revision }, Line::End { entries: entries.len() + blobs.len() });
    let blobs = stream::iter(blobs).then(move |(key, _)| {
        let store = store.clone();
        async move { store.get(&key).await?.map(Line::of).ok_or(store::Error::Conflict) }
    });
    let lines = stream::iter(std::iter::once(start).chain(entries.into_iter().map(Line::of)).map(Ok))
        .chain(blobs)
        .chain(stream::iter([Ok(end)]));
    Ok(Body::from_stream(lines.map(move |line| {
        let _ = &turn;
        line.map(|line| line.encode())
    })))
}

/// Returns the number of entries restored.
pub async fn restore(options: &StorageOptions, archive: Reader<impl BufRead>) -> Result<usize, SetupError> {
    let _lock = options.etcd_servers.is_empty().then(|| storage::lock_data_dir(&options.data_dir)).transpose()?;
    let store = storage::open_store(options, None, Arc::default()).await?;
    let ttl = |key: &str| key.starts_with("core/events/").then_some(DEFAULT_EVENT_TTL);
    store::archive::restore(&*store, archive, ttl).await.map_err(SetupError)
}
