//! Encrypts chosen resources on their way into another store, with AES-GCM.
//!
//! A value is `k8s:enc:aesgcm:v1:<key name>:`, a 12-byte nonce, and the ciphertext with its tag.
//! The store key is the associated data, so a value cannot be moved to another object.

use std::sync::Arc;

use arc_swap::ArcSwap;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::SystemRandom;
use serde::Deserialize;

use crate::{Change, Entry, Error, Follower, Result, Revision, Store, Write};

const MARK: &str = "k8s:enc:aesgcm:v1:";

/// An `EncryptionConfiguration`, as kube-apiserver reads it, with the `aesgcm` and `identity` providers.
#[derive(Deserialize)]
pub struct Keys {
    resources: Vec<Section>,
}

#[derive(Deserialize)]
struct Section {
    resources: Vec<String>,
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Provider {
    Aesgcm { keys: Vec<Key> },
    Identity {},
}

#[derive(Deserialize)]
struct Key {
    name: String,
    secret: Secret,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Secret {
    cipher: LessSafeKey,
    /// Tells one secret from another.
    digest: String,
}

impl TryFrom<String> for Secret {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(text.trim()).unwrap_or_default();
        let key = UnboundKey::new(if bytes.len() == 16 { &AES_128_GCM } else { &AES_256_GCM }, &bytes);
        key.map(|key| Self { cipher: LessSafeKey::new(key), digest: api::sha256(&bytes) })
            .map_err(|_| "a secret must be 16 or 32 bytes, in base64")
    }
}

impl Keys {
    pub fn parse(bytes: &[u8]) -> std::result::Result<Self, String> {
        let keys: Self = api::encoding::yaml::parse_config(bytes)?;
        let is_usable = |provider: &Provider| !matches!(provider, Provider::Aesgcm { keys } if keys.is_empty());
        match keys
            .resources
            .iter()
            .position(|section| section.providers.is_empty() || !section.providers.iter().all(is_usable))
        {
            Some(index) => Err(format!("resources[{index}] needs a provider, and aesgcm needs a key")),
            None => Ok(keys),
        }
    }

    /// The key that new values at `store_key` are encrypted with: the first of the first provider.
    fn writing_key(&self, store_key: &str) -> Option<&Key> {
        let mut steps = store_key.split('/');
        let group = steps.next().map(|group| if group == "core" { "" } else { group })?;
        let resource = steps.next()?;
        let names = |pattern: &String| {
            let (own_resource, own_group) = pattern.split_once('.').unwrap_or((pattern, ""));
            (own_resource == "*" || own_resource == resource) && (own_group == "*" || own_group == group)
        };
        match self.resources.iter().find(|section| section.resources.iter().any(names))?.providers.first()? {
            Provider::Aesgcm { keys } if !store_key.starts_with(crate::BLOB_PREFIX) => keys.first(),
            _ => None,
        }
    }

    fn seal(&self, store_key: &str, value: Bytes) -> Result<Bytes> {
        let Some(key) = self.writing_key(store_key) else { return Ok(value) };
        let failed = |_| Error::Unavailable("encryption failed".into());
        let nonce: [u8; NONCE_LEN] = ring::rand::generate(&SystemRandom::new()).map_err(failed)?.expose();
        let mut sealed = value.to_vec();
        key.secret
            .cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(store_key), &mut sealed)
            .map_err(failed)?;
        Ok([MARK.as_bytes(), key.name.as_bytes(), b":", &nonce, &sealed].concat().into())
    }

    fn all(&self) -> impl Iterator<Item = &Key> {
        let providers = self.resources.iter().flat_map(|section| &section.providers);
        providers.flat_map(|provider| if let Provider::Aesgcm { keys } = provider { keys.as_slice() } else { &[] })
    }

    fn open_all(&self, entries: Vec<Entry>) -> Vec<Entry> {
        entries.into_iter().map(|entry| Entry { value: self.open(&entry.key, entry.value), ..entry }).collect()
    }

    /// A value that no key opens stays as it is. Reading its object then fails, and nothing is lost.
    fn open(&self, store_key: &str, value: Bytes) -> Bytes {
        let Some(marked) = value.strip_prefix(MARK.as_bytes()) else { return value };
        let opened = self.all().find_map(|key| {
            let (nonce, sealed) = marked.strip_prefix(key.name.as_bytes())?.strip_prefix(b":")?.split_first_chunk()?;
            let mut buffer = sealed.to_vec();
            key.secret
                .cipher
                .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(store_key), &mut buffer)
                .ok()
                .map(|plain| plain.to_vec())
        });
        opened.map_or(value, Bytes::from)
    }
}

pub struct Encrypted {
    pub inner: Arc<dyn Store>,
    pub keys: Arc<ArcSwap<Keys>>,
}

impl Encrypted {
    /// Goes over to `keys`, unless that would leave entries unreadable. It then changes nothing, and returns their keys.
    pub async fn change_keys(&self, keys: Arc<Keys>) -> Result<Vec<String>> {
        let present = self.keys.load_full();
        let mut stranded = Vec::new();
        if !present
            .all()
            .all(|key| keys.all().any(|kept| kept.name == key.name && kept.secret.digest == key.secret.digest))
        {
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
            Some(key) => !entry.value.starts_with(format!("{MARK}{}:", key.name).as_bytes()),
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

    async fn blobs(&self) -> Result<Vec<(String, Revision)>> {
        self.inner.blobs().await
    }

    async fn close(&self) -> Result<()> {
        self.inner.close().await
    }
}
