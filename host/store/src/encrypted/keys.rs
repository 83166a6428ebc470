//! An `EncryptionConfiguration`, as kube-apiserver reads it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Deserialize;

use super::cipher::Cipher;
use crate::cache::Cache;
use crate::{Entry, Error, Result};

pub const MARK: &str = "k8s:enc:";

#[derive(Deserialize)]
pub struct Keys {
    resources: Vec<Section>,
}

#[derive(Deserialize)]
struct Section {
    resources: Vec<String>,
    providers: Vec<Provider>,
}

/// `identity` has no keys.
#[derive(Deserialize)]
#[serde(try_from = "WrittenProvider")]
struct Provider(Vec<Key>);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum WrittenProvider {
    Aesgcm { keys: Vec<WrittenKey> },
    Aescbc { keys: Vec<WrittenKey> },
    Secretbox { keys: Vec<WrittenKey> },
    Identity {},
}

#[derive(Deserialize)]
struct WrittenKey {
    name: String,
    secret: String,
}

pub struct Key {
    /// What its values begin with: `k8s:enc:PROVIDER:v1:NAME:`.
    pub prefix: String,
    cipher: Cipher,
    /// Tells one secret from another.
    digest: String,
}

impl Key {
    pub fn is_same(&self, other: &Self) -> bool {
        self.prefix == other.prefix && self.digest == other.digest
    }
}

impl TryFrom<WrittenProvider> for Provider {
    type Error = String;

    fn try_from(written: WrittenProvider) -> std::result::Result<Self, String> {
        let (provider, keys, cipher): (_, _, fn(&[u8]) -> _) = match written {
            WrittenProvider::Aesgcm { keys } => ("aesgcm", keys, Cipher::aes_gcm),
            WrittenProvider::Aescbc { keys } => ("aescbc", keys, Cipher::aes_cbc),
            WrittenProvider::Secretbox { keys } => ("secretbox", keys, Cipher::secretbox),
            WrittenProvider::Identity {} => return Ok(Self(Vec::new())),
        };
        if keys.is_empty() {
            return Err(format!("{provider} needs a key"));
        }
        let read = |WrittenKey { name, secret }| {
            let secret = BASE64_STANDARD.decode(secret.trim()).unwrap_or_default();
            let cipher = cipher(&secret).map_err(|lengths| format!("a secret must be {lengths} bytes, in base64"))?;
            Ok(Key { prefix: format!("{MARK}{provider}:v1:{name}:"), cipher, digest: api::sha256(&secret) })
        };
        keys.into_iter().map(read).collect::<std::result::Result<_, _>>().map(Self)
    }
}

fn names(pattern: &str, group: &str, resource: &str) -> bool {
    let (own_resource, own_group) = api::status::split_qualified(pattern);
    (own_resource == "*" || own_resource == resource) && (own_group == "*" || own_group == group)
}

impl Keys {
    pub fn parse(bytes: &[u8]) -> std::result::Result<Self, String> {
        let keys: Self = api::encoding::yaml::parse_config(bytes)?;
        match keys.resources.iter().position(|section| section.providers.is_empty()) {
            Some(index) => Err(format!("resources[{index}] needs a provider")),
            None => Ok(keys),
        }
    }

    /// The entries of `resources` that name none of these groups and plurals.
    pub fn unmatched(&self, known: &[(&str, &str)]) -> Vec<&str> {
        let patterns = self.resources.iter().flat_map(|section| &section.resources).map(String::as_str);
        patterns.filter(|pattern| !known.iter().any(|(group, plural)| names(pattern, group, plural))).collect()
    }

    /// The key that new values at `store_key` are encrypted with: the first of the first provider.
    pub(super) fn writing_key(&self, store_key: &str) -> Option<&Key> {
        let (group, rest) = Cache::resource_of(Some(store_key).filter(|key| !key.starts_with(crate::BLOB_PREFIX))?);
        let resource = rest.split('/').next()?;
        let covers = |section: &&Section| section.resources.iter().any(|pattern| names(pattern, group, resource));
        self.resources.iter().find(covers)?.providers.first()?.0.first()
    }

    pub(super) fn seal(&self, store_key: &str, value: Bytes) -> Result<Bytes> {
        let Some(key) = self.writing_key(store_key) else { return Ok(value) };
        let sealed =
            key.cipher.seal(store_key, &value).ok_or_else(|| Error::Unavailable("encryption failed".into()))?;
        Ok([key.prefix.as_bytes(), &sealed].concat().into())
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Key> {
        self.resources.iter().flat_map(|section| &section.providers).flat_map(|provider| &provider.0)
    }

    pub(super) fn open_all(&self, entries: Vec<Entry>) -> Vec<Entry> {
        entries.into_iter().map(|entry| Entry { value: self.open(&entry.key, entry.value), ..entry }).collect()
    }

    /// A value that no key opens stays as it is. Reading its object then fails, and nothing is lost.
    pub(super) fn open(&self, store_key: &str, value: Bytes) -> Bytes {
        let opened = self.all().find_map(|key| key.cipher.open(store_key, value.strip_prefix(key.prefix.as_bytes())?));
        opened.map_or(value, Bytes::from)
    }
}
