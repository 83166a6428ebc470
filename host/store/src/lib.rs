//! A revisioned key-value store, on SQLite or etcd, and the cache that answers every read.
//!
//! Keys are `<group>/<resource>/[<namespace>/]<name>`. `docs/reference/storage.md` describes the formats.

pub mod archive;
pub mod cache;
pub mod encrypted;
#[cfg(feature = "etcd")]
pub mod etcd;
pub mod sqlite;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;

/// The version of what is stored. A store that holds a later one is refused.
pub const FORMAT_VERSION: i64 = 1;

/// Keys that start with this are blobs: too large to mirror, so followers never see them.
pub const BLOB_PREFIX: &str = "~";

/// Each takes a comparison and a put, and by default etcd allows a transaction 128 of each.
pub const MAX_GUARDS: usize = 100;

/// Rises with every write. An entry's revision is its object's `resourceVersion`.
pub type Revision = i64;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("a key is not at the expected revision")]
    Conflict,
    /// Nothing was written.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The write may or may not have happened.
    #[error("the store did not confirm the write: {0}")]
    Unconfirmed(String),
    #[error("the store is out of space")]
    Full,
    #[error("the write exceeds the store's limit on the size of a request")]
    TooLarge,
    #[error("the data is in format {0}, and this server reads only up to {FORMAT_VERSION}: run a newer wasm-apiserver")]
    NewerFormat(i64),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub key: String,
    pub value: Bytes,
    pub revision: Revision,
}

/// A committed write. A delete has no value.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub key: String,
    pub value: Option<Bytes>,
    pub revision: Revision,
}

/// A compare-and-swap on one key.
#[derive(Debug, Clone)]
pub struct Write {
    pub key: String,
    /// None deletes.
    pub value: Option<Bytes>,
    /// The key's present revision, or 0 if it must be absent.
    pub expected: Revision,
    /// The key is deleted this long after the write, or a little later.
    pub ttl: Option<Duration>,
    /// Other keys that must be unchanged too.
    pub preconditions: Vec<Precondition>,
    pub guards: Guards,
}

/// Makes a write conflict with every other that has one of the same names, and was committed after `seen`.
/// Now and then, a store may also report a conflict where there was none.
#[derive(Debug, Clone, Default)]
pub struct Guards {
    /// At most [`MAX_GUARDS`], all different.
    pub names: Vec<String>,
    pub seen: Revision,
}

#[derive(Debug, Clone)]
pub struct Precondition {
    pub key: String,
    /// 0 if the key must be absent.
    pub revision: Revision,
}

impl Write {
    pub fn put(key: impl Into<String>, value: impl Into<Bytes>, expected: Revision) -> Self {
        Self { value: Some(value.into()), ..Self::delete(key, expected) }
    }

    pub fn delete(key: impl Into<String>, expected: Revision) -> Self {
        Self { key: key.into(), value: None, expected, ttl: None, preconditions: Vec::new(), guards: Guards::default() }
    }
}

/// Where revisions go on after a restore. No client may hold a revision that comes to mean something else, even if the
/// store had got far past `last_known`, or is restored twice from the same backup.
fn revision_after_restore(last_known: Revision) -> Revision {
    const LEAP: Revision = 1_000_000_000;
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_micros() as Revision);
    now.max(last_known.saturating_add(LEAP))
}

/// Mirrors a store. It is called from one thread at a time, in revision order.
pub trait Follower: Send + Sync {
    /// Replaces everything: at the start, and after a gap that cannot be replayed.
    fn reset(&self, revision: Revision, entries: Vec<Entry>);
    /// These are all the changes since the last call, up to `revision`.
    fn apply(&self, revision: Revision, changes: Vec<Change>);
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Loads `follower`, and keeps it up to date from then on.
    async fn follow(&self, follower: Arc<dyn Follower>) -> Result<()>;

    /// Has the follower loaded afresh, now or soon.
    async fn reload(&self) -> Result<()>;

    /// Returns the write's revision once it is on disk.
    async fn commit(&self, write: Write) -> Result<Revision>;

    /// A follower that has reached this revision has seen every write acknowledged before the call.
    async fn barrier(&self) -> Result<Revision>;

    async fn get(&self, key: &str) -> Result<Option<Entry>>;

    /// Every entry but the blobs, at one revision.
    async fn dump(&self) -> Result<(Revision, Vec<Entry>)>;

    /// Makes every later revision greater than this one. Followers must then be loaded afresh.
    async fn skip_to(&self, revision: Revision) -> Result<()>;

    /// The size of the database's files. On etcd, that includes what others keep there.
    async fn size_in_bytes(&self) -> Result<i64>;

    /// Every blob's key and revision.
    async fn blobs(&self) -> Result<Vec<(String, Revision)>>;

    /// Leaves the store's files whole, when the server stops. No other call may follow.
    async fn close(&self) -> Result<()> {
        Ok(())
    }
}
