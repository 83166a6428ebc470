use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::{REF_PREFIX, check};
use crate::Json;

/// A version's schema. It is kept as JSON text, which takes a tenth of the memory that a `Value` does.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(from = "DeclaredSchema")]
pub struct SchemaSource {
    text: Arc<str>,
    shared: Option<Arc<SharedDefinitions>>,
}

#[derive(Deserialize)]
struct DeclaredSchema {
    #[serde(default, rename = "openAPIV3Schema")]
    source: Value,
}

impl From<DeclaredSchema> for SchemaSource {
    fn from(declared: DeclaredSchema) -> Self {
        Self::of(&declared.source)
    }
}

/// A manifest's `definitions`, which all its typed resources refer to. They are large, so their digest stands for them.
pub struct SharedDefinitions {
    by_name: Value,
    digest: String,
}

impl SharedDefinitions {
    pub fn new(by_name: Value) -> Arc<Self> {
        Arc::new(Self { digest: crate::sha256(&crate::encoding::json::encode(&by_name)), by_name })
    }
}

impl PartialEq for SharedDefinitions {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl std::fmt::Debug for SharedDefinitions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.digest)
    }
}

impl SchemaSource {
    pub fn of(source: &Value) -> Self {
        Self { text: source.to_string().into(), shared: None }
    }

    /// Makes these its definitions, in place of any of its own.
    pub fn share(&mut self, definitions: Arc<SharedDefinitions>) {
        self.shared = Some(definitions);
    }

    pub(super) fn shared(&self) -> Option<&Value> {
        self.shared.as_ref().map(|shared| &shared.by_name)
    }

    /// Without the shared definitions. Null if the version has no schema.
    pub fn parse_own(&self) -> Value {
        crate::encoding::json::parse_stored(self.text.as_bytes()).unwrap_or_default()
    }

    /// With the shared definitions that it uses.
    pub fn parse(&self) -> Value {
        let mut schema = self.parse_own();
        if let Some(shared) = self.shared() {
            let used = references(&schema, shared).into_iter().map(|name| (name, shared[name].clone()));
            schema.set("definitions", used.collect::<Value>());
        }
        schema
    }

    pub fn undefined_references(&self) -> Vec<String> {
        let schema = self.parse_own();
        let definitions = self.shared().unwrap_or(&schema["definitions"]);
        let names = references(&schema, definitions).into_iter();
        names.filter(|name| !definitions[name].is_object()).map(String::from).collect()
    }
}

/// The names that a schema refers to, directly or through others.
fn references<'a>(schema: &'a Value, definitions: &'a Value) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    let mut waiting = vec![schema];
    while let Some(next) = waiting.pop() {
        check::any(next, &mut |node| {
            let name = node["$ref"].as_str().map(|reference| reference.trim_start_matches(REF_PREFIX));
            waiting.extend(name.filter(|name| names.insert(*name)).map(|name| &definitions[name]));
            false
        });
    }
    names
}
