//! The store for several replicas.
//!
//! Every write also touches one small key, `.head`. Its revision is then the latest that a follower has to reach,
//! whatever else shares the etcd. That needs no watch progress requests, which old etcd releases answer wrongly.

mod endpoints;
mod follow;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use etcd_client::{Compare, CompareOp, GetOptions, KeyValue, PutOptions, Txn, TxnOp};
use tokio::sync::{mpsc, oneshot};

use self::endpoints::Endpoints;
pub use self::endpoints::{ReadTls, Tls};
use crate::{BLOB_PREFIX, Entry, Error, FORMAT_VERSION, Follower, Result, Revision, Store, Write};

const HEAD_KEY: &str = ".head";
const FORMAT_KEY: &str = ".format";
/// Sorts after the first byte of every key.
const END: &str = "\x7f";
/// Entries in one read. They can be 1.5 MiB each, so a page that fails is asked for again in smaller ones.
const PAGES: [i64; 3] = [500, 50, 5];

pub struct Settings {
    pub endpoints: Vec<String>,
    pub prefix: String,
    pub tls: ReadTls,
    /// Zero leaves compaction to someone else.
    pub compaction_interval: Duration,
}

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Format {
    version: i64,
    /// Added to etcd's revisions to make ours. A restore raises it, since etcd's own cannot be moved.
    #[serde(default)]
    revision_offset: Revision,
}

impl Format {
    fn write(revision_offset: Revision, expected: Revision) -> Write {
        Write::put(
            FORMAT_KEY,
            serde_json::json!(Self { version: FORMAT_VERSION, revision_offset }).to_string(),
            expected,
        )
    }
}

pub struct Etcd {
    shared: Arc<Shared>,
    barriers: mpsc::UnboundedSender<oneshot::Sender<Result<Revision>>>,
    /// For each time to live, a lease and when it was granted.
    leases: tokio::sync::Mutex<HashMap<Duration, (i64, Instant)>>,
}

struct Shared {
    endpoints: Endpoints,
    prefix: String,
    offset: AtomicI64,
    /// How far the follower has got.
    followed: AtomicI64,
    /// Tells the follower that etcd has gone back in time, as it does when it is restored from a snapshot.
    rewound: tokio::sync::Notify,
}

impl Etcd {
    /// Fails with [`Error::Unavailable`] while etcd is away, so that the caller can wait and try again.
    pub async fn connect(settings: &Settings) -> Result<Self> {
        let endpoints = Endpoints::connect(&settings.endpoints, settings.tls.clone()).await?;
        let shared = Arc::new(Shared {
            endpoints,
            prefix: format!("{}/", settings.prefix.trim_end_matches('/')),
            offset: 0.into(),
            followed: 0.into(),
            rewound: tokio::sync::Notify::new(),
        });
        let (barriers, waiting) = mpsc::unbounded_channel();
        tokio::spawn(serve_barriers(shared.clone(), waiting));
        let store = Self { shared, barriers, leases: tokio::sync::Mutex::default() };
        store.read_format().await?;
        if !settings.compaction_interval.is_zero() {
            tokio::spawn(compact(Arc::downgrade(&store.shared), settings.compaction_interval));
        }
        Ok(store)
    }

    async fn read_format(&self) -> Result<()> {
        let Some(entry) = self.get(FORMAT_KEY).await? else {
            return match self.commit(Format::write(0, 0)).await {
                Err(Error::Conflict) => Box::pin(self.read_format()).await,
                outcome => outcome.map(drop),
            };
        };
        let format: Format = serde_json::from_slice(&entry.value)
            .map_err(|error| Error::Unavailable(format!("{FORMAT_KEY}: {error}")))?;
        self.shared.offset.store(format.revision_offset, Ordering::Relaxed);
        if format.version > FORMAT_VERSION { Err(Error::NewerFormat(format.version)) } else { Ok(()) }
    }

    /// Writes that are close in time share a lease, which is granted for that much longer.
    async fn lease(&self, ttl: Duration) -> Result<i64> {
        let reuse = (ttl / 20).min(Duration::from_secs(60));
        let mut leases = self.leases.lock().await;
        if let Some((id, _)) = leases.get(&ttl).filter(|(_, granted)| granted.elapsed() < reuse) {
            return Ok(*id);
        }
        let seconds = (ttl + reuse).as_secs().cast_signed() + 1;
        let id = self
            .shared
            .endpoints
            .read(|client| async move { client.lease_client().grant(seconds, None).await })
            .await?
            .id();
        leases.insert(ttl, (id, Instant::now()));
        Ok(id)
    }
}

impl Shared {
    fn key(&self, key: &str) -> String {
        [&self.prefix, key].concat()
    }

    fn offset(&self) -> Revision {
        self.offset.load(Ordering::Relaxed)
    }

    /// etcd's own name for one of our revisions. 0 stays 0.
    fn native(&self, revision: Revision) -> Revision {
        if revision == 0 { 0 } else { revision - self.offset() }
    }

    fn revision_of(&self, header: Option<&etcd_client::ResponseHeader>) -> Revision {
        header.map_or(0, etcd_client::ResponseHeader::revision) + self.offset()
    }

    fn entry(&self, pair: &KeyValue) -> Entry {
        let key = String::from_utf8_lossy(pair.key().get(self.prefix.len()..).unwrap_or_default()).into_owned();
        Entry { key, value: pair.value().to_vec().into(), revision: pair.mod_revision() + self.offset() }
    }

    async fn get(&self, key: &str, options: GetOptions) -> Result<etcd_client::GetResponse> {
        let request = (self.key(key), options);
        self.endpoints
            .read(|client| {
                let (key, options) = request.clone();
                async move { client.kv_client().max_decoding_message_size(usize::MAX).get(key, Some(options)).await }
            })
            .await
    }

    async fn head(&self) -> Result<Revision> {
        let followed = self.followed.load(Ordering::Acquire);
        let reply = self.get(HEAD_KEY, GetOptions::new()).await?;
        if self.revision_of(reply.header()) < followed {
            self.rewound.notify_one();
            return Err(Error::Unavailable("etcd has gone back to an earlier revision; loading it again".into()));
        }
        Ok(reply.kvs().first().map_or(0, |pair| self.entry(pair).revision))
    }

    /// Every entry but the blobs, at a revision that every replica's follower will reach.
    async fn dump(&self) -> Result<(Revision, Vec<Entry>)> {
        let revision = match self.touch().await {
            Ok(revision) => revision,
            // An etcd that is full can still be read.
            Err(_) => self.revision_of(self.get(HEAD_KEY, GetOptions::new()).await?.header()),
        };
        Ok((revision, self.range("", BLOB_PREFIX, GetOptions::new(), revision).await?))
    }

    /// The entries from `first` up to `end`, page by page, at one revision. 0 is the latest, as each page is read.
    async fn range(&self, first: &str, end: &str, options: GetOptions, revision: Revision) -> Result<Vec<Entry>> {
        let options = options.with_range(self.key(end)).with_revision(self.native(revision));
        let mut from = first.to_owned();
        let mut entries = Vec::new();
        let mut size = 0;
        loop {
            let page = match self.get(&from, options.clone().with_limit(PAGES[size])).await {
                Err(_) if size + 1 < PAGES.len() => {
                    size += 1;
                    continue;
                }
                page => page?,
            };
            size = size.saturating_sub(usize::from(
                page.kvs().iter().map(|pair| pair.value().len()).sum::<usize>() < api::limits::MIB,
            ));
            entries.extend(page.kvs().iter().map(|pair| self.entry(pair)));
            match entries.last().filter(|_| page.more()) {
                Some(last) => from = format!("{}\0", last.key),
                None => return Ok(entries.into_iter().filter(|entry| !entry.key.starts_with('.')).collect()),
            }
        }
    }

    /// Touches the head, so that there is a fresh revision which every replica's follower will see.
    async fn touch(&self) -> Result<Revision> {
        let key = &self.key(HEAD_KEY);
        let reply =
            self.endpoints.read(|client| async move { client.kv_client().put(key.clone(), "", None).await }).await?;
        Ok(self.revision_of(reply.header()))
    }
}

/// One read answers everyone who asked before it began. Whoever asks later waits for the next.
async fn serve_barriers(shared: Arc<Shared>, mut waiting: mpsc::UnboundedReceiver<oneshot::Sender<Result<Revision>>>) {
    let mut askers = Vec::new();
    while waiting.recv_many(&mut askers, usize::MAX).await > 0 {
        let head = shared.head().await;
        askers.drain(..).for_each(|asker| drop(asker.send(head.clone())));
    }
}

/// Drops the history that is older than one interval.
async fn compact(shared: std::sync::Weak<Shared>, interval: Duration) {
    let mut previous = None;
    while let Some(shared) = shared.upgrade() {
        if let Some(revision) = previous {
            // Another replica, or kube-apiserver, may have compacted further already.
            let _ =
                shared.endpoints.write(|client| async move { client.kv_client().compact(revision, None).await }).await;
        }
        previous = shared.head().await.ok().map(|head| shared.native(head));
        drop(shared);
        tokio::time::sleep(interval).await;
    }
}

#[async_trait]
impl Store for Etcd {
    async fn follow(&self, follower: Arc<dyn Follower>) -> Result<()> {
        let revision = follow::load(&self.shared, &*follower).await?;
        tokio::spawn(follow::run(self.shared.clone(), follower, revision));
        Ok(())
    }

    async fn commit(&self, write: Write) -> Result<Revision> {
        let key = self.shared.key(&write.key);
        let expected = self.shared.native(write.expected);
        if write.value.is_none() && expected == 0 {
            return Err(Error::Conflict);
        }
        let operation = match (write.value, write.ttl) {
            (None, _) => TxnOp::delete(key.clone(), None),
            (Some(value), None) => TxnOp::put(key.clone(), value, None),
            (Some(value), Some(ttl)) => {
                TxnOp::put(key.clone(), value, Some(PutOptions::new().with_lease(self.lease(ttl).await?)))
            }
        };
        let transaction = Txn::new()
            .when([Compare::mod_revision(key, CompareOp::Equal, expected)])
            .and_then([operation, TxnOp::put(self.shared.key(HEAD_KEY), "", None)]);
        let reply =
            self.shared.endpoints.write(|client| async move { client.kv_client().txn(transaction).await }).await?;
        reply.succeeded().then(|| self.shared.revision_of(reply.header())).ok_or(Error::Conflict)
    }

    async fn barrier(&self) -> Result<Revision> {
        let (asker, answer) = oneshot::channel();
        // If the task has gone, the asker is dropped, and the wait below says so.
        let _ = self.barriers.send(asker);
        answer.await.map_err(|_| Error::Unavailable("the server is stopping".into()))?
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>> {
        Ok(self.shared.get(key, GetOptions::new()).await?.kvs().first().map(|pair| self.shared.entry(pair)))
    }

    async fn dump(&self) -> Result<(Revision, Vec<Entry>)> {
        self.shared.dump().await
    }

    async fn skip_to(&self, revision: Revision) -> Result<()> {
        let format = self.get(FORMAT_KEY).await?.map_or(0, |entry| entry.revision);
        let offset = revision.max(self.shared.offset());
        self.commit(Format::write(offset, format)).await?;
        self.shared.offset.store(offset, Ordering::Relaxed);
        Ok(())
    }

    async fn blobs(&self) -> Result<Vec<(String, Revision)>> {
        let entries = self.shared.range(BLOB_PREFIX, END, GetOptions::new().with_keys_only(), 0).await?;
        Ok(entries.into_iter().map(|entry| (entry.key, entry.revision)).collect())
    }
}
