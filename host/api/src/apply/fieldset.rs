use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::schema::{ListKind, Shape};
use crate::{Json, go};

/// A set of paths into an object, as a tree. A step is spelled as in `fieldsV1`: `f:name`, `k:{key}` or `v:value`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FieldSet {
    /// The path that leads here is itself in the set.
    pub(super) member: bool,
    pub(super) children: BTreeMap<String, FieldSet>,
}

impl FieldSet {
    pub(super) fn leaf() -> Self {
        Self { member: true, children: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    /// Adds the paths under `step`, which is only spelled out if there are any.
    pub(super) fn attach(&mut self, step: impl FnOnce() -> String, child: Self) {
        if !child.is_empty() {
            self.children.entry(step()).or_default().add(child);
        }
    }

    /// Reads `fieldsV1`. None if it is malformed.
    pub fn decode(value: &Value) -> Option<Self> {
        let mut set = Self::decode_below(value)?;
        set.member = false;
        Some(set)
    }

    fn decode_below(value: &Value) -> Option<Self> {
        let map = value.as_object()?;
        let mut set = Self { member: map.is_empty() || map.contains_key("."), children: BTreeMap::new() };
        for (step, child) in map.iter().filter(|(step, _)| *step != ".") {
            let step = match step.split_once(':')? {
                ("f" | "i", _) => step.clone(),
                // Another writer may order or escape the JSON differently.
                (kind @ ("k" | "v"), json) => {
                    format!(
                        "{kind}:{}",
                        go::json::to_string(&crate::encoding::json::parse(json.as_bytes()).ok()?.value)
                    )
                }
                _ => return None,
            };
            set.children.insert(step, Self::decode_below(child)?);
        }
        Some(set)
    }

    pub fn encode(self) -> Value {
        let dot = (self.member && !self.children.is_empty()).then(|| (".".to_owned(), Value::Object(Map::new())));
        Value::Object(
            dot.into_iter().chain(self.children.into_iter().map(|(step, child)| (step, child.encode()))).collect(),
        )
    }

    pub fn add(&mut self, other: Self) {
        self.member |= other.member;
        if self.children.is_empty() {
            return self.children = other.children;
        }
        for (step, child) in other.children {
            self.children.entry(step).or_default().add(child);
        }
    }

    pub fn subtract(&mut self, other: &Self) {
        self.member &= !other.member;
        self.children.retain(|step, child| {
            other.children.get(step).inspect(|theirs| child.subtract(theirs));
            !child.is_empty()
        });
    }

    pub fn minus(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.subtract(other);
        rest
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let mut both = Self { member: self.member && other.member, children: BTreeMap::new() };
        for (step, child) in &self.children {
            both.attach(
                || step.clone(),
                other.children.get(step).map(|theirs| child.intersection(theirs)).unwrap_or_default(),
            );
        }
        both
    }

    /// Whoever owned a part of a map or list that has since become atomic owns all of it.
    pub(super) fn fold_atomic(&mut self, shape: Shape<'_>) {
        if !self.children.is_empty()
            && (shape.is_atomic_map() || (shape.kind() == "array" && *shape.list_kind() == ListKind::Atomic))
        {
            return *self = Self::leaf();
        }
        for (step, child) in self.children.iter_mut().filter(|(_, child)| !child.children.is_empty()) {
            child.fold_atomic(step.strip_prefix("f:").map_or_else(|| shape.items(), |name| shape.child(name)));
        }
    }

    pub(super) fn drop_field(&mut self, name: &str) {
        self.children.retain(|step, _| step.strip_prefix("f:") != Some(name));
    }

    /// Nobody owns what identifies an object, or what the server sets.
    pub(super) fn drop_identity(&mut self) {
        self.member = false;
        self.drop_field("apiVersion");
        self.drop_field("kind");
        if let Some(metadata) = self.children.get_mut("f:metadata") {
            metadata.member = false;
            for name in [
                "name",
                "namespace",
                "creationTimestamp",
                "selfLink",
                "uid",
                "generation",
                "managedFields",
                "resourceVersion",
            ] {
                metadata.drop_field(name);
            }
            if metadata.is_empty() {
                self.drop_field("metadata");
            }
        }
    }

    /// Whoever owns something inside a field that the schema names counts as owning that field.
    pub(super) fn with_named_parents(&self, shape: Shape<'_>) -> Self {
        let children = self.children.iter().map(|(step, child)| {
            let name = step.strip_prefix("f:");
            let mut child = child.with_named_parents(name.map_or_else(|| shape.items(), |name| shape.child(name)));
            child.member |= name.is_some_and(|name| shape.property(name).is_some());
            (step.clone(), child)
        });
        Self { member: self.member, children: children.collect() }
    }

    /// Each path, as conflicts name it: `.spec.ports[name="http"].port`.
    pub fn paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        self.collect_paths("", &mut paths);
        paths
    }

    pub(super) fn keep_leaves(&mut self) {
        self.member &= self.children.is_empty();
        self.children.values_mut().for_each(Self::keep_leaves);
    }

    fn collect_paths(&self, prefix: &str, paths: &mut Vec<String>) {
        let spelled: Vec<(String, &Self)> =
            self.children.iter().map(|(step, child)| (format!("{prefix}{}", spell(step)), child)).collect();
        paths.extend(spelled.iter().filter(|(_, child)| child.member).map(|(path, _)| path.clone()));
        spelled.iter().for_each(|(path, child)| child.collect_paths(path, paths));
    }
}

pub(super) fn spell(step: &str) -> String {
    let shown = |value: &Value| match value {
        Value::String(text) => go::quote(text),
        _ => value.as_f64().map_or_else(|| value.to_string(), go::number::general),
    };
    match step.split_once(':').unwrap_or_default() {
        ("k", json) => {
            let key: Value = serde_json::from_str(json).unwrap_or_default();
            let pairs: Vec<String> =
                key.entries().iter().map(|(name, value)| format!("{name}={}", shown(value))).collect();
            format!("[{}]", pairs.join(","))
        }
        ("v", json) => format!("[={}]", shown(&serde_json::from_str(json).unwrap_or_default())),
        ("i", index) => format!("[{index}]"),
        (_, name) => format!(".{name}"),
    }
}
