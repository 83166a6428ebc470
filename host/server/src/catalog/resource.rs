use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use api::builtin::Type;
use api::definition::{Definition, VersionDefinition, version_order};
use api::discovery::{ALL_VERBS, Listing};
use api::object::{api_version, split_api_version};
use api::schema::{Schema, Shape};
use api::status::Subject;
use api::table::Columns;
use api::{Json, Result, Status};
use serde_json::Value;
use store::cache::Collection;

use super::select::Index;
use crate::call::Call;
use crate::strategy::{Habits, Strategy};

#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    Builtin,
    Crd {
        is_deleting: bool,
    },
    Plugin(String),
    /// Another server's resource, of which we know only the names.
    Foreign,
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Builtin => f.write_str("the server itself"),
            Self::Crd { .. } => f.write_str("a CustomResourceDefinition"),
            Self::Foreign => f.write_str("the cluster"),
            Self::Plugin(name) => write!(f, "plugin {name:?}"),
        }
    }
}

/// A definition, a strategy, and the collection that holds the objects.
pub struct Resource {
    pub definition: Definition,
    pub strategy: Arc<dyn Strategy>,
    pub collection: Arc<Collection>,
    pub origin: Origin,
    /// The `apiVersion` that objects are written in.
    pub stored_as: String,
    pub habits: Habits,
    pub verbs: &'static [&'static str],
    /// A built-in kind's type, which takes the place of pruning and schema validation.
    pub native: Option<&'static Type>,
    /// Tells what this resource has worked out about an object from what an earlier incarnation did.
    pub(super) stamp: u32,
    versions: Vec<Version>,
    fingerprint: OnceLock<String>,
}

pub(super) struct Version {
    pub api_version: String,
    pub schema: Schema,
    pub columns: Columns,
    pub warning: Option<String>,
    pub slot: u32,
    /// Held while objects are converted into this version, so that many readers do the work once.
    pub converting: tokio::sync::Mutex<()>,
    pub index: tokio::sync::Mutex<Index>,
    /// How an encoded object of this version starts.
    pub opening: String,
}

impl Resource {
    pub fn new(
        definition: Definition,
        native: Option<&'static Type>,
        strategy: Arc<dyn Strategy>,
        collection: Arc<Collection>,
        origin: Origin,
    ) -> Result<Self, String> {
        static STAMPS: AtomicU32 = AtomicU32::new(1);
        let compile = |declared: &VersionDefinition| {
            let api_version = api_version(&definition.group, &declared.name);
            let mut hasher = DefaultHasher::new();
            api_version.hash(&mut hasher);
            Ok(Version {
                schema: native.map_or_else(
                    || Schema::compile(&declared.schema.source),
                    |native| Ok(Schema::compile_builtin(native)),
                )?,
                columns: Columns::new(&declared.additional_printer_columns),
                warning: definition.deprecation_warning(declared),
                slot: hasher.finish() as u32,
                converting: tokio::sync::Mutex::default(),
                index: tokio::sync::Mutex::default(),
                opening: format!(r#"{{"apiVersion":"{api_version}","kind":"{}","#, definition.names.kind),
                api_version,
            })
        };
        let versions = definition.versions.iter().map(compile).collect::<Result<Vec<_>, String>>()?;
        if versions.is_empty() {
            return Err("it has no versions".into());
        }
        // Built-in kinds never change, and two of them share their objects.
        let stamp = if native.is_some() { 0 } else { STAMPS.fetch_add(1, Ordering::Relaxed) };
        let (stored_as, fingerprint) = (api_version(&definition.group, definition.storage_version()), OnceLock::new());
        Ok(Self {
            definition,
            strategy,
            collection,
            origin,
            stored_as,
            habits: Habits::CUSTOM,
            verbs: ALL_VERBS,
            native,
            stamp,
            versions,
            fingerprint,
        })
    }

    /// A resource with one version, no schema and no hooks.
    pub fn foreign(
        [api_version, plural, kind]: [&str; 3],
        namespaced: bool,
        collection: Arc<Collection>,
    ) -> Result<Arc<Self>> {
        struct Plain;
        impl Strategy for Plain {}
        let (group, version) = split_api_version(api_version);
        let schema =
            serde_json::json!({ "openAPIV3Schema": { "type": "object", api::schema::PRESERVE_UNKNOWN: true } });
        let spec = serde_json::json!({
            "group": group,
            "names": { "plural": plural, "kind": kind },
            "scope": if namespaced { "Namespaced" } else { "Cluster" },
            "versions": [{ "name": version, "served": true, "storage": true, "schema": schema }],
        });
        let resource = Definition::from_spec(&spec)
            .and_then(|definition| Self::new(definition, None, Arc::new(Plain), collection, Origin::Foreign));
        resource.map(Arc::new).map_err(Status::internal)
    }

    pub fn all_versions(self: &Arc<Self>) -> impl Iterator<Item = Served> {
        (0..self.versions.len()).map(|index| Served { resource: self.clone(), index })
    }

    pub fn version(self: &Arc<Self>, name: &str) -> Option<Served> {
        self.definition
            .versions
            .iter()
            .position(|version| version.name == name)
            .map(|index| Served { resource: self.clone(), index })
    }

    pub fn at(self: &Arc<Self>, api_version: &str) -> Option<Served> {
        self.versions
            .iter()
            .position(|version| version.api_version == api_version)
            .map(|index| Served { resource: self.clone(), index })
    }

    pub fn preferred(self: &Arc<Self>) -> Served {
        let best = self
            .definition
            .versions
            .iter()
            .enumerate()
            .min_by_key(|(_, version)| (!version.served, version_order(&version.name)));
        Served { resource: self.clone(), index: best.map_or(0, |(index, _)| index) }
    }

    /// The version that costs no conversion to read.
    pub fn cheapest(self: &Arc<Self>) -> Served {
        self.at(&self.stored_as).unwrap_or_else(|| self.preferred())
    }

    /// The same on every replica, and different for every definition.
    pub fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| api::sha256(format!("{:?}", self.definition).as_bytes()))
    }

    /// Whether objects are kept. A review is only answered.
    pub fn is_stored(&self) -> bool {
        self.verbs.contains(&"list")
    }

    /// Whether this is only another name for a resource of another group.
    pub fn is_alias(&self) -> bool {
        split_api_version(&self.stored_as).0 != self.definition.group
    }

    pub(super) fn listings(&self) -> impl Iterator<Item = Listing<'_>> {
        self.definition.versions.iter().filter(|version| version.served).map(|version| Listing {
            definition: &self.definition,
            version,
            verbs: self.verbs,
            stored_as: &self.stored_as,
            is_builtin: self.native.is_some(),
        })
    }

    fn schema(&self, api_version: &str) -> Option<&Schema> {
        self.versions.iter().find(|version| version.api_version == api_version).map(|version| &version.schema)
    }

    /// Converts objects that are in other versions, and drops what the new version's schema does not have.
    pub async fn convert_all(&self, objects: Vec<Value>, api_version: &str) -> Vec<Result<Value>> {
        let converted = self.strategy.convert(objects, api_version).await;
        converted.into_iter().map(|result| self.pruned(result?, api_version)).collect()
    }

    /// As [`Self::convert_all`], for one request alone, which may lend the plugin instance that it has.
    pub async fn convert_for(&self, call: &Call, object: Value, api_version: &str) -> Result<Value> {
        if object["apiVersion"].text() == api_version {
            return Ok(object);
        }
        self.pruned(self.strategy.convert_for(call, object, api_version).await?, api_version)
    }

    fn pruned(&self, mut converted: Value, api_version: &str) -> Result<Value> {
        let outcome = self
            .schema(api_version)
            .filter(|_| self.native.is_none())
            .map(|schema| schema.prune(&mut converted))
            .transpose();
        outcome
            .map(|_| converted)
            .map_err(|problem| Status::internal(format!("conversion gave a malformed object: {problem}")))
    }
}

impl api::apply::Versions for Resource {
    fn shape(&self, api_version: &str) -> Option<Shape<'_>> {
        // An alias's managers are kept, although only its metadata has the same shape.
        self.schema(api_version).or(self.native.map(|_| &self.versions[0].schema)).map(Schema::root)
    }

    async fn convert(&self, object: Value, api_version: &str) -> Result<Value> {
        if object["apiVersion"].text() == api_version {
            return Ok(object);
        }
        self.convert_all(vec![object], api_version)
            .await
            .pop()
            .unwrap_or_else(|| Err(Status::internal("conversion gave no object")))
    }
}

/// A resource in one version.
#[derive(Clone)]
pub struct Served {
    pub resource: Arc<Resource>,
    index: usize,
}

impl Served {
    pub(super) fn version(&self) -> &Version {
        &self.resource.versions[self.index]
    }

    /// Tells this from every other version of every other resource, past or present. Built-in ones never move.
    pub fn incarnation(&self) -> (usize, u32) {
        (std::ptr::from_ref(self.version()).addr(), self.resource.stamp)
    }

    pub fn declared(&self) -> &VersionDefinition {
        &self.resource.definition.versions[self.index]
    }

    pub fn api_version(&self) -> &str {
        &self.version().api_version
    }

    pub fn group(&self) -> &str {
        &self.resource.definition.group
    }

    pub fn plural(&self) -> &str {
        &self.resource.definition.names.plural
    }

    pub fn kind(&self) -> &str {
        &self.resource.definition.names.kind
    }

    pub fn is_namespaced(&self) -> bool {
        self.resource.definition.is_namespaced()
    }

    pub fn has_status(&self) -> bool {
        self.declared().subresources.status.is_some()
    }

    pub fn schema(&self) -> &Schema {
        &self.version().schema
    }

    pub fn columns(&self) -> &Columns {
        &self.version().columns
    }

    /// `{"apiVersion":…,"kind":…,`
    pub fn opening(&self) -> &str {
        &self.version().opening
    }

    pub fn deprecation_warning(&self) -> Option<&str> {
        self.version().warning.as_deref()
    }

    pub fn strategy(&self) -> &dyn Strategy {
        &*self.resource.strategy
    }

    pub fn subject<'a>(&'a self, name: &'a str) -> Subject<'a> {
        Subject { group: self.group(), kind: self.plural(), name }
    }

    /// The subject of a 422, which names the kind, not the resource.
    pub fn invalid_subject<'a>(&'a self, name: &'a str) -> Subject<'a> {
        Subject { group: self.group(), kind: self.kind(), name }
    }

    /// Drops unknown fields, and returns their paths. It fails on what cannot be decoded at all.
    pub fn prune(&self, object: &mut Value) -> Result<Vec<String>, String> {
        match self.resource.native {
            Some(native) => native.normalize(object),
            None => self.schema().prune(object),
        }
    }
}
