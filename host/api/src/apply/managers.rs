//! `metadata.managedFields`, read and written.

use serde_json::{Map, Value};

use super::{FieldSet, Writer};
use crate::Json;

/// Beyond this many managers that update, the oldest are folded into one.
const UPDATERS: usize = 10;
const FOLDED_MANAGER: &str = "ancient-changes";

#[derive(Debug, Clone, Default)]
pub(super) struct Entry {
    manager: String,
    applies: bool,
    subresource: String,
    pub api_version: String,
    pub time: String,
    pub fields: FieldSet,
}

impl Entry {
    /// An applier is one manager in every version. An updater is a different one in each.
    pub fn is(&self, writer: Writer<'_>, applies: bool) -> bool {
        (self.manager.as_str(), self.applies, self.subresource.as_str())
            == (writer.manager, applies, writer.subresource)
            && (applies || self.api_version == writer.api_version)
    }

    pub fn describe(&self) -> String {
        let through = if self.subresource.is_empty() {
            String::new()
        } else {
            format!(" with subresource {:?}", self.subresource)
        };
        let version = if self.applies { String::new() } else { format!(" using {}", self.api_version) };
        format!("{:?}{through}{version}", self.manager)
    }

    fn decode(entry: &Value) -> Option<Self> {
        let operation = entry["operation"].text();
        if !["Apply", "Update"].contains(&operation) || entry["fieldsType"] != "FieldsV1" {
            return None;
        }
        Some(Self {
            manager: entry["manager"].text().into(),
            applies: operation == "Apply",
            subresource: entry["subresource"].text().into(),
            api_version: entry["apiVersion"].as_str()?.into(),
            time: entry["time"].text().into(),
            fields: entry.get("fieldsV1").map_or(Some(FieldSet::default()), FieldSet::decode)?,
        })
    }

    fn encode(self) -> Value {
        let texts = [
            ("apiVersion", self.api_version),
            ("fieldsType", "FieldsV1".into()),
            ("manager", self.manager),
            ("operation", if self.applies { "Apply" } else { "Update" }.into()),
            ("subresource", self.subresource),
            ("time", self.time),
        ];
        let mut entry: Map<_, _> = texts
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| (key.into(), text.into()))
            .collect();
        entry.insert("fieldsV1".into(), self.fields.encode());
        entry.into()
    }
}

/// Who owns which of an object's fields.
#[derive(Debug, Clone, Default)]
pub struct Ownership {
    pub(super) entries: Vec<Entry>,
}

impl Ownership {
    /// None if any entry is malformed.
    pub fn decode(managed_fields: &Value) -> Option<Self> {
        Some(Self { entries: managed_fields.items().iter().map(Entry::decode).collect::<Option<_>>()? })
    }

    /// What an update starts from: the entries that the client sent, if they are sound, and otherwise the stored ones.
    /// A list of one empty entry clears them.
    pub fn for_update(sent: &Value, stored: &Value) -> Self {
        if matches!(sent.items(), [only] if only.entries().is_empty()) {
            return Self::default();
        }
        Self::decode(sent).filter(|sent| !sent.is_empty()).or_else(|| Self::decode(stored)).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn encode(mut self) -> Vec<Value> {
        self.entries.retain(|entry| !entry.fields.is_empty());
        fn order(entry: &Entry) -> impl Ord + '_ {
            (!entry.applies, &entry.time, &entry.manager, &entry.api_version, &entry.subresource)
        }
        self.entries.sort_by(|a, b| order(a).cmp(&order(b)));
        self.entries.into_iter().map(Entry::encode).collect()
    }

    /// Whether two `managedFields` lists differ in nothing but their times, and the order that follows from those.
    pub fn differ_only_in_time(left: &Value, right: &Value) -> bool {
        let same = |a: &Value, b: &Value| {
            ["manager", "operation", "apiVersion", "subresource", "fieldsV1"].iter().all(|key| a[key] == b[key])
        };
        left.items().len() == right.items().len()
            && left.items().iter().all(|a| right.items().iter().any(|b| same(a, b)))
    }

    pub(super) fn entry(&mut self, writer: Writer<'_>, applies: bool) -> &mut Entry {
        let index = self.entries.iter().position(|entry| entry.is(writer, applies)).unwrap_or_else(|| {
            let manager = writer.manager.into();
            let subresource = writer.subresource.into();
            let api_version = writer.api_version.into();
            self.entries.push(Entry { manager, applies, subresource, api_version, ..Entry::default() });
            self.entries.len() - 1
        });
        &mut self.entries[index]
    }

    pub(super) fn cap_updaters(&mut self) {
        self.entries.retain(|entry| !entry.fields.is_empty());
        let mut excess = self.entries.iter().filter(|entry| !entry.applies).count().saturating_sub(UPDATERS);
        if excess == 0 {
            return;
        }
        self.entries.sort_by(|a, b| (&a.time, &a.manager).cmp(&(&b.time, &b.manager)));
        let mut kept: Vec<Entry> = Vec::new();
        for entry in std::mem::take(&mut self.entries) {
            let foldable = excess > 0 && !entry.applies;
            match foldable
                .then(|| kept.iter_mut().find(|older| !older.applies && older.api_version == entry.api_version))
                .flatten()
            {
                Some(older) => {
                    older.manager = FOLDED_MANAGER.into();
                    older.subresource = String::new();
                    older.time = entry.time;
                    older.fields.add(entry.fields);
                    excess -= 1;
                }
                None => kept.push(entry),
            }
        }
        self.entries = kept;
    }
}
