//! Our keys within etcd, and our revisions as against etcd's own.

use std::sync::atomic::{AtomicI64, Ordering};

use etcd_client::{GetOptions, GetResponse, KeyValue, ResponseHeader};
use serde::{Deserialize, Serialize};

use super::endpoints::Endpoints;
use crate::{Entry, Error, FORMAT_VERSION, Result, Revision};

pub const HEAD_KEY: &str = ".head";
pub const FORMAT_KEY: &str = ".format";
/// Entries in one read. They can be 1.5 MiB each, so a page that fails is asked for again in smaller ones.
const PAGES: [i64; 3] = [500, 50, 5];

/// A revision as etcd counts it, without the offset.
pub type EtcdRevision = i64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Format {
    version: i64,
    /// Added to etcd's revisions to make ours. A restore raises it, since etcd's own cannot be moved.
    #[serde(default)]
    revision_offset: Revision,
}

/// What `.format` holds.
#[derive(Default)]
pub struct StoredFormat {
    pub offset: Revision,
    /// 0 if the key is absent.
    pub modified_at: EtcdRevision,
}

pub fn encode_format(revision_offset: Revision) -> String {
    serde_json::json!(Format { version: FORMAT_VERSION, revision_offset }).to_string()
}

/// A value for `.head` that no other write has.
pub fn fresh_token() -> String {
    format!("{:016x}", fastrand::u64(..))
}

pub fn header_revision(header: Option<&ResponseHeader>) -> EtcdRevision {
    header.map_or(0, ResponseHeader::revision)
}

pub struct Keyspace {
    pub endpoints: Endpoints,
    prefix: String,
    offset: AtomicI64,
}

impl Keyspace {
    pub fn new(endpoints: Endpoints, prefix: &str) -> Self {
        Self { endpoints, prefix: format!("{}/", prefix.trim_end_matches('/')), offset: 0.into() }
    }

    pub fn key(&self, key: &str) -> String {
        [&self.prefix, key].concat()
    }

    pub fn offset(&self) -> Revision {
        self.offset.load(Ordering::Acquire)
    }

    pub fn set_offset(&self, offset: Revision) {
        self.offset.store(offset, Ordering::Release);
    }

    /// 0 stays 0. A revision from before the offset was raised becomes -1, which no key has.
    pub fn to_etcd(&self, revision: Revision) -> EtcdRevision {
        match revision - self.offset() {
            _ if revision == 0 => 0,
            ..=0 => -1,
            own => own,
        }
    }

    pub fn entry(&self, pair: &KeyValue) -> Entry {
        let key = String::from_utf8_lossy(pair.key().get(self.prefix.len()..).unwrap_or_default()).into_owned();
        Entry { key, value: pair.value().to_vec().into(), revision: pair.mod_revision() + self.offset() }
    }

    pub async fn get(&self, key: &str, options: GetOptions) -> Result<GetResponse> {
        let request = (self.key(key), options);
        self.endpoints
            .read(|client| {
                let (key, options) = request.clone();
                async move { client.kv_client().max_decoding_message_size(usize::MAX).get(key, Some(options)).await }
            })
            .await
    }

    /// `at` is 0 for the latest.
    pub async fn format(&self, at: EtcdRevision) -> Result<StoredFormat> {
        let reply = self.get(FORMAT_KEY, GetOptions::new().with_revision(at)).await?;
        let Some(pair) = reply.kvs().first() else { return Ok(StoredFormat::default()) };
        let format: Format = serde_json::from_slice(pair.value())
            .map_err(|error| Error::Unavailable(format!("{FORMAT_KEY}: {error}")))?;
        if format.version > FORMAT_VERSION {
            return Err(Error::NewerFormat(format.version));
        }
        Ok(StoredFormat { offset: format.revision_offset, modified_at: pair.mod_revision() })
    }

    /// The entries from `first` up to `end`, page by page, at one revision. 0 is the latest, as each page is read.
    pub async fn range(&self, first: &str, end: &str, options: GetOptions, at: EtcdRevision) -> Result<Vec<Entry>> {
        let options = options.with_range(self.key(end)).with_revision(at);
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
            let bytes: usize = page.kvs().iter().map(|pair| pair.value().len()).sum();
            size = size.saturating_sub(usize::from(bytes < api::limits::MIB));
            entries.extend(page.kvs().iter().map(|pair| self.entry(pair)));
            match entries.last().filter(|_| page.more()) {
                Some(last) => from = format!("{}\0", last.key),
                None => return Ok(entries),
            }
        }
    }

    /// Touches the head, so that there is a fresh revision which every replica's follower will see.
    pub async fn fresh_revision(&self) -> Result<EtcdRevision> {
        let key = &self.key(HEAD_KEY);
        let touch =
            |client: etcd_client::Client| async move { client.kv_client().put(key.clone(), fresh_token(), None).await };
        Ok(match self.endpoints.read(touch).await {
            Ok(reply) => header_revision(reply.header()),
            // An etcd that is full can still be read.
            Err(_) => header_revision(self.get(HEAD_KEY, GetOptions::new()).await?.header()),
        })
    }
}

/// Whether a key is one of those that only this store reads.
pub fn is_bookkeeping(key: &str) -> bool {
    key.starts_with('.')
}
