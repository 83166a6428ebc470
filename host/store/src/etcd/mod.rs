//! The store for several replicas.
//!
//! Every write also touches one small key, `.head`. Its revision is then the latest that a follower has to reach,
//! whatever else shares the etcd. That needs no watch progress requests, which old etcd releases answer wrongly.

mod endpoints;
mod follow;
mod guards;
mod keyspace;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use etcd_client::{Compare, CompareOp, GetOptions, PutOptions, Txn, TxnOp};
use tokio::sync::{Notify, mpsc, oneshot};

use self::endpoints::Endpoints;
pub use self::endpoints::{Tls, TlsSource};
use self::follow::Following;
use self::keyspace::{FORMAT_KEY, HEAD_KEY, Keyspace, encode_format, fresh_token, header_revision, is_bookkeeping};
use crate::{BLOB_PREFIX, Entry, Error, Follower, Result, Revision, Store, Write};

/// Sorts after the first byte of every key.
const END: &str = "\x7f";

pub struct Settings {
    pub endpoints: Vec<String>,
    pub prefix: String,
    /// It is needed for `https://` endpoints.
    pub tls: Option<Arc<dyn TlsSource>>,
    /// Zero leaves compaction to someone else.
    pub compaction_interval: Duration,
}

struct Lease {
    id: i64,
    granted: Instant,
    /// The offset that it was granted under. A restored etcd may not have it.
    offset: Revision,
}

pub struct Etcd {
    keyspace: Arc<Keyspace>,
    following: Arc<Following>,
    barriers: mpsc::UnboundedSender<oneshot::Sender<Result<Revision>>>,
    /// By time to live.
    leases: parking_lot::Mutex<HashMap<Duration, Lease>>,
    guards_used: Arc<Notify>,
}

impl Etcd {
    /// Fails with [`Error::Unavailable`] while etcd is away, so that the caller can wait and try again.
    pub async fn connect(settings: &Settings) -> Result<Self> {
        let endpoints = Endpoints::connect(&settings.endpoints, settings.tls.clone()).await?;
        let keyspace = Arc::new(Keyspace::new(endpoints, &settings.prefix));
        let following = Arc::new(Following::new(keyspace.clone()));
        let (barriers, waiting) = mpsc::unbounded_channel();
        tokio::spawn(serve_barriers(following.clone(), waiting));
        let store =
            Self { keyspace, following, barriers, leases: parking_lot::Mutex::default(), guards_used: Arc::default() };
        store.read_format().await?;
        tokio::spawn(guards::keep_sweeping(Arc::downgrade(&store.keyspace), store.guards_used.clone()));
        if !settings.compaction_interval.is_zero() {
            tokio::spawn(compact(Arc::downgrade(&store.keyspace), settings.compaction_interval));
        }
        Ok(store)
    }

    /// Deletes the keys that guards have left. The store does this by itself, a minute after they were used.
    pub async fn sweep_guards(&self) -> Result<()> {
        guards::sweep(&self.keyspace).await
    }

    async fn read_format(&self) -> Result<()> {
        let format = self.keyspace.format(0).await?;
        self.keyspace.set_offset(format.offset);
        if format.modified_at > 0 {
            return Ok(());
        }
        match self.commit(Write::put(FORMAT_KEY, encode_format(0), 0)).await {
            Err(Error::Conflict) => Box::pin(self.read_format()).await,
            outcome => outcome.map(drop),
        }
    }

    /// Writes that are close in time share a lease, which is granted for that much longer.
    async fn lease(&self, ttl: Duration) -> Result<i64> {
        let reuse = (ttl / 20).min(Duration::from_secs(60));
        let offset = self.keyspace.offset();
        if let Some(lease) =
            self.leases.lock().get(&ttl).filter(|lease| lease.granted.elapsed() < reuse && lease.offset == offset)
        {
            return Ok(lease.id);
        }
        let seconds = (ttl + reuse).as_secs().cast_signed() + 1;
        let grant = |client: etcd_client::Client| async move { client.lease_client().grant(seconds, None).await };
        let id = self.keyspace.endpoints.read(grant).await?.id();
        self.leases.lock().insert(ttl, Lease { id, granted: Instant::now(), offset });
        Ok(id)
    }

    async fn transact(&self, write: &Write, operations: [TxnOp; 2]) -> Result<Revision> {
        let keyspace = &self.keyspace;
        let is_at = |key: &str, revision| {
            Compare::mod_revision(keyspace.key(key), CompareOp::Equal, keyspace.to_etcd(revision))
        };
        let mut comparisons = vec![is_at(&write.key, write.expected)];
        comparisons.extend(write.preconditions.iter().map(|other| is_at(&other.key, other.revision)));
        comparisons.extend(guards::comparisons(keyspace, &write.guards));
        let operations: Vec<TxnOp> = operations.into_iter().chain(guards::touches(keyspace, &write.guards)).collect();
        if !write.guards.names.is_empty() {
            self.guards_used.notify_one();
        }
        let transaction = Txn::new().when(comparisons).and_then(operations);
        let reply = keyspace.endpoints.write(|client| async move { client.kv_client().txn(transaction).await }).await?;
        reply.succeeded().then(|| header_revision(reply.header()) + keyspace.offset()).ok_or(Error::Conflict)
    }
}

/// One read answers everyone who asked before it began. Whoever asks later waits for the next.
async fn serve_barriers(
    following: Arc<Following>,
    mut waiting: mpsc::UnboundedReceiver<oneshot::Sender<Result<Revision>>>,
) {
    let mut askers = Vec::new();
    while waiting.recv_many(&mut askers, usize::MAX).await > 0 {
        let latest = following.latest().await;
        askers.drain(..).for_each(|asker| drop(asker.send(latest.clone())));
    }
}

/// Drops the history that is older than one interval.
async fn compact(keyspace: Weak<Keyspace>, interval: Duration) {
    let mut previous = None;
    while let Some(keyspace) = keyspace.upgrade() {
        if let Some(revision) = previous {
            // Another replica, or kube-apiserver, may have compacted further already.
            let _ = keyspace
                .endpoints
                .write(|client| async move { client.kv_client().compact(revision, None).await })
                .await;
        }
        let head = keyspace.get(HEAD_KEY, GetOptions::new()).await;
        // A full etcd may have no head, and needs compaction most.
        previous = head.ok().map(|reply| {
            reply.kvs().first().map_or(header_revision(reply.header()), etcd_client::KeyValue::mod_revision)
        });
        drop(keyspace);
        tokio::time::sleep(interval).await;
    }
}

#[async_trait]
impl Store for Etcd {
    async fn follow(&self, follower: Arc<dyn Follower>) -> Result<()> {
        self.following.follow(follower).await
    }

    async fn reload(&self) -> Result<()> {
        self.following.reload();
        Ok(())
    }

    async fn commit(&self, write: Write) -> Result<Revision> {
        let key = self.keyspace.key(&write.key);
        let touch_head = TxnOp::put(self.keyspace.key(HEAD_KEY), fresh_token(), None);
        let Some(value) = &write.value else {
            if write.expected == 0 {
                return Err(Error::Conflict);
            }
            let delete = TxnOp::delete(key, None);
            return match self.transact(&write, [delete.clone(), touch_head]).await {
                // A full etcd refuses every put, and deleting is how its admin makes room.
                Err(Error::Full) => {
                    self.transact(&write, [delete, TxnOp::delete(self.keyspace.key(HEAD_KEY), None)]).await
                }
                outcome => outcome,
            };
        };
        let options = match write.ttl {
            Some(ttl) => Some(PutOptions::new().with_lease(self.lease(ttl).await?)),
            None => None,
        };
        self.transact(&write, [TxnOp::put(key, value.to_vec(), options), touch_head]).await
    }

    async fn barrier(&self) -> Result<Revision> {
        let (asker, answer) = oneshot::channel();
        // If the task has gone, the asker is dropped, and the wait below says so.
        let _ = self.barriers.send(asker);
        answer.await.map_err(|_| Error::Unavailable("the server is stopping".into()))?
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>> {
        Ok(self.keyspace.get(key, GetOptions::new()).await?.kvs().first().map(|pair| self.keyspace.entry(pair)))
    }

    async fn dump(&self) -> Result<(Revision, Vec<Entry>)> {
        let revision = self.keyspace.fresh_revision().await?;
        let mut entries = self.keyspace.range("", BLOB_PREFIX, GetOptions::new(), revision).await?;
        entries.retain(|entry| !is_bookkeeping(&entry.key));
        Ok((revision + self.keyspace.offset(), entries))
    }

    async fn skip_to(&self, revision: Revision) -> Result<()> {
        let format = self.get(FORMAT_KEY).await?.map_or(0, |entry| entry.revision);
        let offset = revision.max(self.keyspace.offset());
        self.commit(Write::put(FORMAT_KEY, encode_format(offset), format)).await?;
        self.keyspace.set_offset(offset);
        Ok(())
    }

    async fn size_in_bytes(&self) -> Result<i64> {
        let status = |client: etcd_client::Client| async move { client.maintenance_client().status().await };
        Ok(self.keyspace.endpoints.read(status).await?.db_size())
    }

    async fn blobs(&self) -> Result<Vec<(String, Revision)>> {
        let entries = self.keyspace.range(BLOB_PREFIX, END, GetOptions::new().with_keys_only(), 0).await?;
        Ok(entries.into_iter().map(|entry| (entry.key, entry.revision)).collect())
    }
}
