use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use api::Json;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Revision;

/// `namespace/name`, or just the name. Keys sort as kube-apiserver's lists do.
pub fn object_key(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.into() } else { [namespace, "/", name].concat() }
}

/// Something worked out from an object.
#[derive(Debug)]
struct Memo {
    slot: u32,
    /// Names whatever worked it out.
    stamp: u32,
    value: Arc<dyn Any + Send + Sync>,
}

/// One revision of one object.
#[derive(Debug)]
pub struct Object {
    pub key: Arc<str>,
    pub revision: Revision,
    /// The stored JSON, with its `resourceVersion` put in.
    pub json: Bytes,
    pub is_deleting: bool,
    pub has_owners: bool,
    /// Where in `json` the `resourceVersion` was put.
    inserted: Range<u32>,
    /// Keys and values in turn, each ended by a newline, which no label can hold.
    labels: Box<str>,
    memos: Mutex<Vec<Memo>>,
}

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
}

#[derive(Deserialize)]
struct Lineage {
    metadata: LineageMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LineageMetadata {
    uid: Value,
    owner_references: Value,
    finalizers: Value,
    deletion_timestamp: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    labels: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
    owner_references: Vec<IgnoredAny>,
    deletion_timestamp: Option<IgnoredAny>,
    resource_version: Option<IgnoredAny>,
}

impl Object {
    /// A value that is not an object's JSON is kept as it is, and fails when it is read. The revision 0 is for an object
    /// that exists nowhere, and so has no `resourceVersion`.
    pub fn new(key: &str, revision: Revision, stored: &[u8]) -> Self {
        let stored = stored.trim_ascii();
        let raw = serde_json::from_slice::<Outline<'_>>(stored)
            .ok()
            .map(|outline| outline.metadata.get())
            .filter(|raw| raw.starts_with('{'));
        let metadata: Metadata<'_> = raw.and_then(|raw| serde_json::from_str(raw).ok()).unwrap_or_default();
        if let Some(Ok(mut object)) = metadata.resource_version.map(|_| api::encoding::json::parse_stored(stored)) {
            object.set_meta("resourceVersion", Value::Null);
            return Self::new(key, revision, &api::encoding::json::encode(&object));
        }
        let (at, member) = raw.filter(|_| revision != 0).map_or((0, String::new()), |raw| {
            let comma = if raw[1..].trim_start().starts_with('}') { "" } else { "," };
            (raw.as_ptr().addr() - stored.as_ptr().addr() + 1, format!("\"resourceVersion\":\"{revision}\"{comma}"))
        });
        Self {
            key: key.into(),
            revision,
            json: [&stored[..at], member.as_bytes(), &stored[at..]].concat().into(),
            is_deleting: metadata.deletion_timestamp.is_some(),
            has_owners: !metadata.owner_references.is_empty(),
            inserted: at as u32..(at + member.len()) as u32,
            labels: metadata.labels.iter().flat_map(|(key, value)| [key, "\n", value, "\n"]).collect::<String>().into(),
            memos: Mutex::default(),
        }
    }

    /// The JSON as the store holds it.
    pub fn stored(&self) -> Vec<u8> {
        [&self.json[..self.inserted.start as usize], &self.json[self.inserted.end as usize..]].concat()
    }

    pub fn outline(&self) -> Option<api::encoding::Outline<'_>> {
        api::encoding::Outline::of(&self.json, self.inserted.start.checked_sub(1)? as usize)
    }

    pub fn namespace(&self) -> &str {
        self.key.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.key.split_once('/').map_or(&self.key, |(_, name)| name)
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut lines = self.labels.split_terminator('\n');
        std::iter::from_fn(move || lines.next().zip(lines.next()))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels().find(|(own, _)| *own == key).map(|(_, value)| value)
    }

    /// Whether it came with a key that this server did not have.
    pub fn is_encrypted(&self) -> bool {
        self.json.starts_with(b"k8s:enc:")
    }

    pub fn parse(&self) -> Result<Value, String> {
        if self.is_encrypted() {
            // It begins `k8s:enc:PROVIDER:v1:NAME:`.
            let name = String::from_utf8_lossy(self.json.split(|byte| *byte == b':').nth(4).unwrap_or_default());
            return Err(format!(
                "it is encrypted with a key that this server does not have: add {name:?} to --encryption-provider-config"
            ));
        }
        api::encoding::json::parse_stored(&self.json)
            .and_then(|value| value.is_object().then_some(value).ok_or("it is not an object".into()))
    }

    /// The object, or null if it cannot be read.
    pub fn value(&self) -> Value {
        self.parse().unwrap_or_default()
    }

    /// The object with only the metadata that says who owns it and whether it is going, which is far cheaper to make.
    pub fn lineage(&self) -> Option<Value> {
        let Lineage { metadata } = serde_json::from_slice(&self.json).ok()?;
        let LineageMetadata { uid, owner_references, finalizers, deletion_timestamp } = metadata;
        let mut object = Value::Null;
        for (key, value) in [
            ("uid", uid),
            ("ownerReferences", owner_references),
            ("finalizers", finalizers),
            ("deletionTimestamp", deletion_timestamp),
        ] {
            object.set_meta(key, value);
        }
        Some(object)
    }

    /// What was remembered in `slot`, unless something with another stamp worked it out.
    pub fn memo<T: Any + Send + Sync>(&self, slot: u32, stamp: u32) -> Option<Arc<T>> {
        self.memos
            .lock()
            .iter()
            .find(|memo| memo.slot == slot && memo.stamp == stamp)
            .and_then(|memo| memo.value.clone().downcast().ok())
    }

    pub fn remember<T: Any + Send + Sync>(&self, slot: u32, stamp: u32, value: Arc<T>) {
        let mut memos = self.memos.lock();
        memos.retain(|memo| memo.slot != slot && memo.stamp == stamp);
        memos.reserve_exact(1);
        memos.push(Memo { slot, stamp, value });
    }
}
