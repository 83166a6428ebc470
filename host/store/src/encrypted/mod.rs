//! Encrypts chosen resources on their way into another store.

mod cipher;
mod keys;

use std::sync::Arc;

use arc_swap::ArcSwap;
use async_trait::async_trait;

pub use self::keys::Keys;
use self::keys::MARK;
use crate::{Change, Entry, Follower, Result, Revision, Store, Write};

pub struct Encrypted {
    pub inner: Arc<dyn Store>,
    pub keys: Arc<ArcSwap<Keys>>,
}

impl Encrypted {
    /// Goes over to `keys`, unless that would leave entries unreadable. It then changes nothing, and returns their keys.
    pub async fn change_keys(&self, keys: Arc<Keys>) -> Result<Vec<String>> {
        let present = self.keys.load_full();
        let mut stranded = Vec::new();
        if !present.all().all(|key| keys.all().any(|kept| kept.is_same(key))) {
            for Entry { key, value, .. } in self.inner.dump().await?.1 {
                let opens_with = |keys: &Keys| !keys.open(&key, value.clone()).starts_with(MARK.as_bytes());
                if !opens_with(&keys) && opens_with(&present) {
                    stranded.push(key);
                }
            }
        }
        if stranded.is_empty() {
            self.keys.store(keys);
        }
        Ok(stranded)
    }

    /// Whether the stored value at `key` is other than a write would leave it now. After a key rotation,
    /// writing such an object back unchanged re-encrypts it.
    pub async fn is_stale(&self, key: &str) -> Result<bool> {
        let Some(entry) = self.inner.get(key).await? else { return Ok(false) };
        Ok(match self.keys.load().writing_key(key) {
            Some(key) => !entry.value.starts_with(key.prefix.as_bytes()),
            None => entry.value.starts_with(MARK.as_bytes()),
        })
    }
}

struct Decrypting(Arc<dyn Follower>, Arc<ArcSwap<Keys>>);

impl Follower for Decrypting {
    fn reset(&self, revision: Revision, entries: Vec<Entry>) {
        self.0.reset(revision, self.1.load().open_all(entries));
    }

    fn apply(&self, revision: Revision, changes: Vec<Change>) {
        let keys = self.1.load();
        let open = |change: Change| Change { value: change.value.map(|value| keys.open(&change.key, value)), ..change };
        self.0.apply(revision, changes.into_iter().map(open).collect());
    }
}

#[async_trait]
impl Store for Encrypted {
    async fn follow(&self, follower: Arc<dyn Follower>) -> Result<()> {
        self.inner.follow(Arc::new(Decrypting(follower, self.keys.clone()))).await
    }

    async fn reload(&self) -> Result<()> {
        self.inner.reload().await
    }

    async fn commit(&self, write: Write) -> Result<Revision> {
        let value = write.value.map(|value| self.keys.load().seal(&write.key, value)).transpose()?;
        self.inner.commit(Write { value, ..write }).await
    }

    async fn barrier(&self) -> Result<Revision> {
        self.inner.barrier().await
    }

    async fn get(&self, key: &str) -> Result<Option<Entry>> {
        Ok(self.inner.get(key).await?.map(|entry| Entry { value: self.keys.load().open(key, entry.value), ..entry }))
    }

    async fn dump(&self) -> Result<(Revision, Vec<Entry>)> {
        let (revision, entries) = self.inner.dump().await?;
        Ok((revision, self.keys.load().open_all(entries)))
    }

    async fn skip_to(&self, revision: Revision) -> Result<()> {
        self.inner.skip_to(revision).await
    }

    async fn size_in_bytes(&self) -> Result<i64> {
        self.inner.size_in_bytes().await
    }

    async fn blobs(&self) -> Result<Vec<(String, Revision)>> {
        self.inner.blobs().await
    }

    async fn close(&self) -> Result<()> {
        self.inner.close().await
    }
}
