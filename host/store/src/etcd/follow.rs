//! Keeps a follower up to date through one watch, across broken connections, compactions and restores.
//!
//! An etcd that is restored from a snapshot uses its revisions again. Each write gives `.head` a random value, so a
//! replica can tell whether a revision is the one that it saw. If it is not, the replica raises the offset in
//! `.format`. Every revision is then new, for all replicas and their clients, and nothing derived from an old one holds.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::{Client, Compare, CompareOp, Event, EventType, GetOptions, KeyValue, Txn, TxnOp, WatchOptions};
use tokio::sync::{Notify, watch};

use super::keyspace::{
    EtcdRevision, FORMAT_KEY, HEAD_KEY, Keyspace, encode_format, fresh_token, header_revision, is_bookkeeping,
};
use crate::{BLOB_PREFIX, Change, Error, Follower, Result, Revision, revision_after_restore};

const RETRY_DELAY: Duration = Duration::from_millis(100);
const CATCH_UP: Duration = Duration::from_secs(3);
/// gRPC's code for a revision that has been compacted, or has not been reached.
const OUT_OF_RANGE: i32 = 11;

/// The last write of `.head`.
#[derive(Clone, PartialEq)]
struct Head {
    revision: EtcdRevision,
    token: Vec<u8>,
}

impl Head {
    fn of(pair: &KeyValue) -> Self {
        Self { revision: pair.mod_revision(), token: pair.value().into() }
    }
}

/// How far the follower has got.
#[derive(Clone, Default)]
struct Position {
    revision: EtcdRevision,
    offset: Revision,
    head: Option<Head>,
    /// How many keys there are, blobs apart.
    keys: usize,
}

impl Position {
    fn our_revision(&self) -> Revision {
        self.revision + self.offset
    }
}

enum Ending {
    Broken,
    /// A barrier has seen a head that does not fit the position.
    Doubted,
    /// etcd no longer has the changes that the follower missed, or another replica has raised the offset.
    Lost,
    /// What the follower has seen is no longer etcd's history.
    Rewound,
}

pub struct Following {
    keyspace: Arc<Keyspace>,
    position: watch::Sender<Position>,
    doubted: Notify,
    reload: Notify,
}

impl Following {
    pub fn new(keyspace: Arc<Keyspace>) -> Self {
        Self { keyspace, position: watch::Sender::default(), doubted: Notify::new(), reload: Notify::new() }
    }

    /// The revision that the follower must reach to have every write so far.
    pub async fn latest(&self) -> Result<Revision> {
        let known = self.position.borrow().clone();
        let reply = self.keyspace.get(HEAD_KEY, GetOptions::new()).await?;
        let head = reply.kvs().first().map(Head::of);
        let is_another_history =
            head.as_ref().is_some_and(|head| head.revision <= known.revision) && head != known.head;
        if header_revision(reply.header()) < known.revision || is_another_history {
            self.doubted.notify_one();
            return Err(Error::Unavailable("etcd has gone back to an earlier revision; loading it again".into()));
        }
        match head {
            Some(head) => Ok(head.revision + self.keyspace.offset()),
            None => self.latest_without_head().await,
        }
    }

    /// A full etcd takes only deletes, which then delete the head too. Until the next put brings it back, keys can only
    /// go, so a follower that has as many keys as etcd is up to date.
    async fn latest_without_head(&self) -> Result<Revision> {
        let options = GetOptions::new().with_range(self.keyspace.key(BLOB_PREFIX)).with_count_only();
        let reply = self.keyspace.get("", options).await?;
        let is_enough = |position: &Position| {
            position.revision >= header_revision(reply.header())
                || (position.head.is_none() && i64::try_from(position.keys) == Ok(reply.count()))
        };
        let mut positions = self.position.subscribe();
        match tokio::time::timeout(CATCH_UP, positions.wait_for(is_enough)).await {
            Ok(Ok(position)) => Ok(position.our_revision()),
            _ => Err(Error::Unavailable("this replica is behind etcd".into())),
        }
    }

    pub fn reload(&self) {
        self.reload.notify_one();
    }

    pub async fn follow(self: &Arc<Self>, follower: Arc<dyn Follower>) -> Result<()> {
        self.load(&*follower, false).await?;
        tokio::spawn(self.clone().run(follower));
        Ok(())
    }

    /// Gives the follower all that etcd has now.
    async fn load(&self, follower: &dyn Follower, is_rewound: bool) -> Result<()> {
        let keyspace = &self.keyspace;
        let seen = self.position.borrow().our_revision();
        let (revision, offset) = loop {
            let revision = keyspace.fresh_revision().await?;
            let format = keyspace.format(revision).await?;
            if format.offset > seen || (!is_rewound && revision + format.offset >= seen) {
                break (revision, format.offset);
            }
            tracing::warn!("etcd has gone back in time, as after a restore; every resourceVersion is made new");
            self.raise_offset(revision_after_restore(seen), format.modified_at).await?;
        };
        keyspace.set_offset(offset);
        let mut entries = keyspace.range("", BLOB_PREFIX, GetOptions::new(), revision).await?;
        let head = entries.iter().find(|entry| entry.key == HEAD_KEY);
        let head = head.map(|entry| Head { revision: entry.revision - offset, token: entry.value.to_vec() });
        let position = Position { revision, offset, head, keys: entries.len() };
        entries.retain(|entry| !is_bookkeeping(&entry.key));
        follower.reset(position.our_revision(), entries);
        self.position.send_replace(position);
        Ok(())
    }

    /// It does nothing if another replica has got there first.
    async fn raise_offset(&self, offset: Revision, modified_at: EtcdRevision) -> Result<()> {
        let key = self.keyspace.key(FORMAT_KEY);
        let transaction =
            Txn::new().when([Compare::mod_revision(key.clone(), CompareOp::Equal, modified_at)]).and_then([
                TxnOp::put(key, encode_format(offset), None),
                TxnOp::put(self.keyspace.key(HEAD_KEY), fresh_token(), None),
            ]);
        self.keyspace.endpoints.write(|client| async move { client.kv_client().txn(transaction).await }).await.map(drop)
    }

    async fn run(self: Arc<Self>, follower: Arc<dyn Follower>) {
        let endpoints = &self.keyspace.endpoints;
        loop {
            let (round, client) = endpoints.current();
            let ending = tokio::select! {
                ending = self.watch(client, &*follower) => ending,
                () = endpoints.abandoned(round) => Ending::Broken,
                () = self.reload.notified() => Ending::Lost,
            };
            match ending {
                Ending::Doubted => continue,
                Ending::Broken => {
                    endpoints.give_up_on(round);
                    // If the files are caught half written, the old certificates serve until the next failure.
                    let _ = endpoints.renew().await;
                }
                // After a failure the position is as it was, so the next watch ends in the same way.
                Ending::Lost => drop(self.load(&*follower, false).await),
                Ending::Rewound => drop(self.load(&*follower, true).await),
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    /// Fails unless etcd's history still leads through `position`.
    async fn verify(&self, client: &Client, position: &Position) -> std::result::Result<(), Ending> {
        let head_at = async |revision| {
            let options = GetOptions::new().with_revision(revision);
            client.kv_client().get(self.keyspace.key(HEAD_KEY), Some(options)).await
        };
        if header_revision(head_at(0).await.map_err(|_| Ending::Broken)?.header()) < position.revision {
            return Err(Ending::Rewound);
        }
        match head_at(position.revision).await {
            Ok(reply) if reply.kvs().first().map(Head::of) == position.head => Ok(()),
            Ok(_) => Err(Ending::Rewound),
            Err(etcd_client::Error::GRpcStatus(status)) if i32::from(status.code()) == OUT_OF_RANGE => {
                Err(Ending::Lost)
            }
            Err(_) => Err(Ending::Broken),
        }
    }

    async fn watch(&self, client: Client, follower: &dyn Follower) -> Ending {
        let mut position = self.position.borrow().clone();
        // Starting at the revision already seen, not the next, shows up a compaction at exactly the next one,
        // which would drop that revision's deletes without a word.
        let options =
            WatchOptions::new().with_range(self.keyspace.key(BLOB_PREFIX)).with_start_revision(position.revision);
        let mut watches = client.watch_client().max_decoding_message_size(usize::MAX);
        let Ok(mut stream) = watches.watch(self.keyspace.key(""), Some(options)).await else { return Ending::Broken };
        // A restore breaks the stream, so a check that follows its opening holds for as long as it lasts.
        if let Err(ending) = self.verify(&client, &position).await {
            return ending;
        }
        loop {
            let message = tokio::select! {
            message = stream.message() => message,
            () = self.doubted.notified() => return Ending::Doubted,
            };
            let Ok(Some(response)) = message else { break };
            if response.compact_revision() > 0 {
                return Ending::Lost;
            }
            if response.canceled() {
                break;
            }
            let before = position.revision;
            let Some(changes) = self.advance(&mut position, response.events()) else { return Ending::Lost };
            if position.revision > before {
                follower.apply(position.our_revision(), changes);
                self.position.send_replace(position.clone());
            }
        }
        Ending::Broken
    }

    /// Moves `position` past the events, and returns their changes. None if the offset may have changed.
    fn advance(&self, position: &mut Position, events: &[Event]) -> Option<Vec<Change>> {
        let seen = position.revision;
        let mut changes = Vec::new();
        for event in events {
            let Some(pair) = event.kv().filter(|pair| pair.mod_revision() > seen) else { continue };
            let is_put = event.event_type() == EventType::Put;
            let entry = self.keyspace.entry(pair);
            position.revision = pair.mod_revision();
            position.keys = (position.keys + usize::from(pair.version() == 1)).saturating_sub(usize::from(!is_put));
            match entry.key.as_str() {
                FORMAT_KEY => return None,
                HEAD_KEY => position.head = is_put.then(|| Head::of(pair)),
                key if is_bookkeeping(key) => {}
                _ => changes.push(Change {
                    key: entry.key,
                    value: is_put.then_some(entry.value),
                    revision: entry.revision,
                }),
            }
        }
        Some(changes)
    }
}
