use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use api::builtin::Type;
use api::definition::{ComputedDefinition, Definition, VersionDefinition, version_order};
use api::discovery::Listing;
use api::object::{api_version, split_api_version};
use api::schema::{Dialect, Nulls, Schema, Shape};

use api::table::Columns;
use api::{Json, Result, Status, Verb};
use serde_json::Value;
use store::cache::Collection;

use super::cells::RecentCells;
use super::select::Index;
use super::{Backend, RequestContext, Served, Strategy, StrategyOptions};
use crate::{HookFailure, HookResult};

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

/// A definition, a strategy, and the backend that holds the objects.
pub struct Resource {
    pub definition: Definition,
    pub strategy: Arc<dyn Strategy>,
    pub backend: Arc<dyn Backend>,
    /// The objects that are stored.
    pub collection: Arc<Collection>,
    pub origin: Origin,
    /// The `apiVersion` that objects are written in.
    pub stored_as: String,
    pub options: StrategyOptions,
    pub verbs: Vec<Verb>,
    /// The type that bodies are decoded as, in place of pruning and schema validation.
    pub builtin_type: Option<&'static Type>,
    /// Marks what is cached on objects for this resource, so that after an upgrade none of it is reused.
    pub(super) stamp: u32,
    pub(super) versions: Vec<Version>,
    fingerprint: OnceLock<String>,
}

pub(super) struct Version {
    pub api_version: String,
    pub schema: Schema,
    pub columns: Columns,
    pub warning: Option<String>,
    /// Where this version's view is cached on an object.
    pub slot: u32,
    /// Held while objects are converted into this version, so that many readers do the work once.
    /// A batch is known by its first object's key and its length.
    pub converting: fairness::KeyedLock<(Arc<str>, usize)>,
    pub index: parking_lot::Mutex<Index>,
    /// By key, what is on its way to the store and will be served just as it is stored.
    pub arriving: parking_lot::Mutex<std::collections::HashMap<String, bytes::Bytes>>,
    pub recent_cells: RecentCells,
    /// How an encoded object of this version starts.
    pub json_prefix: String,
}

impl Resource {
    pub fn new(
        definition: Definition,
        builtin_type: Option<&'static Type>,
        strategy: Arc<dyn Strategy>,
        backend: Arc<dyn Backend>,
        origin: Origin,
    ) -> Result<Self, String> {
        static STAMPS: AtomicU32 = AtomicU32::new(1);
        let dialect = if matches!(origin, Origin::Crd { .. }) { Dialect::Crd } else { Dialect::Plugin };
        let compile = |declared: &VersionDefinition| {
            let api_version = api_version(&definition.group, &declared.name);
            let mut hasher = DefaultHasher::new();
            api_version.hash(&mut hasher);
            Version {
                schema: match builtin_type {
                    Some(described) => Schema::compile_builtin(described),
                    None if definition.strategy.typed => Schema::compile_typed(&declared.schema),
                    None if definition.strategy.patch_strategies => {
                        Schema::compile_with_patch_strategies(&declared.schema.parse())
                    }
                    None => Schema::compile(&declared.schema.parse(), dialect),
                },
                columns: Columns::new(&declared.additional_printer_columns)
                    .keeping_computed_types(definition.strategy.typed),
                warning: definition.deprecation_warning(declared),
                slot: hasher.finish() as u32,
                converting: fairness::KeyedLock::default(),
                index: parking_lot::Mutex::default(),
                arriving: parking_lot::Mutex::default(),
                recent_cells: RecentCells::default(),
                json_prefix: format!(r#"{{"apiVersion":"{api_version}","kind":"{}","#, definition.names.kind),
                api_version,
            }
        };
        let versions = definition.versions.iter().map(compile).collect::<Vec<_>>();
        if versions.is_empty() {
            return Err("it has no versions".into());
        }
        // Built-in kinds never change, and the two groups of Events share their objects.
        let stamp = if origin == Origin::Builtin { 0 } else { STAMPS.fetch_add(1, Ordering::Relaxed) };
        let stored_as = api_version(&definition.group, definition.storage_version());
        let fingerprint = OnceLock::new();
        Ok(Self {
            options: StrategyOptions::of(definition.strategy),
            verbs: definition.computed.as_ref().map_or(Verb::ALL.into(), ComputedDefinition::offered_verbs),
            definition,
            strategy,
            collection: backend.collection().clone(),
            backend,
            origin,
            stored_as,
            builtin_type,
            stamp,
            versions,
            fingerprint,
        })
    }

    /// A resource with one version, no schema and no hooks.
    pub fn foreign(
        [api_version, plural, kind]: [&str; 3],
        namespaced: bool,
        has_status: bool,
        backend: Arc<dyn Backend>,
    ) -> Result<Arc<Self>> {
        struct Plain;
        impl Strategy for Plain {}
        let (group, version) = split_api_version(api_version);
        let schema =
            serde_json::json!({ "openAPIV3Schema": { "type": "object", api::schema::PRESERVE_UNKNOWN: true } });
        let subresources = serde_json::json!({ "status": has_status.then(serde_json::Map::new) });
        let spec = serde_json::json!({
            "group": group,
            "names": { "plural": plural, "kind": kind },
            "scope": if namespaced { "Namespaced" } else { "Cluster" },
            "versions": [{ "name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources }],
        });
        let resource = Definition::from_spec(&spec)
            .and_then(|definition| Self::new(definition, None, Arc::new(Plain), backend, Origin::Foreign));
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

    /// The version that objects are stored in, which costs no conversion to read.
    pub fn storage_version(self: &Arc<Self>) -> Served {
        self.at(&self.stored_as).unwrap_or_else(|| self.preferred())
    }

    /// Whether a stored object breaks the schema of its own version, or that version has gone.
    pub fn is_misfit(self: &Arc<Self>, stored: &Value) -> bool {
        let Some(own) = stored["apiVersion"].as_str().and_then(|api_version| self.at(api_version)) else { return true };
        let mut object = stored.clone();
        own.schema().apply_defaults(&mut object);
        !own.misfits(&object).is_empty()
    }

    /// The same on every replica, and different for every definition.
    pub fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| api::sha256(format!("{:?}", self.definition).as_bytes()))
    }

    /// Whether its objects are Namespaces.
    pub fn is_namespaces(&self) -> bool {
        self.definition.group.is_empty() && self.definition.names.plural == "namespaces"
    }

    pub fn is_builtin(&self) -> bool {
        self.origin == Origin::Builtin
    }

    /// Whether a type decodes its objects, as with Kubernetes' own kinds, whose manners on the wire it then has.
    pub fn is_typed(&self) -> bool {
        self.is_builtin() || self.definition.strategy.typed
    }

    /// Whether objects are kept. A review is only answered.
    pub fn is_stored(&self) -> bool {
        self.verbs.contains(&Verb::List) && !self.is_computed()
    }

    /// Whether its objects come from a plugin's hooks.
    pub fn is_computed(&self) -> bool {
        self.definition.computed.is_some()
    }

    /// Whether this is only another name for a resource of another group.
    pub fn is_alias(&self) -> bool {
        split_api_version(&self.stored_as).0 != self.definition.group
    }

    pub(super) fn listings(&self) -> impl Iterator<Item = Listing<'_>> {
        self.definition.versions.iter().filter(|version| version.served).map(|version| Listing {
            definition: &self.definition,
            version,
            verbs: &self.verbs,
            stored_as: &self.stored_as,
            is_builtin: self.is_builtin(),
        })
    }

    fn schema(&self, api_version: &str) -> Option<&Schema> {
        self.versions.iter().find(|version| version.api_version == api_version).map(|version| &version.schema)
    }

    /// Converts objects that are in other versions, and drops what the new version's schema does not have.
    pub async fn convert_all(&self, objects: Vec<Value>, api_version: &str) -> Vec<HookResult<Value>> {
        let converted = self.strategy.convert(objects, api_version).await;
        converted.into_iter().map(|result| self.pruned(result?, api_version)).collect()
    }

    /// As [`Self::convert_all`], for an object that may be in that version already.
    pub async fn convert_one(&self, object: Value, api_version: &str) -> HookResult<Value> {
        if object["apiVersion"].text() == api_version {
            return Ok(object);
        }
        let converted = self.convert_all(vec![object], api_version).await.pop();
        converted.unwrap_or_else(|| Err(HookFailure::Broken("conversion gave no object".into())))
    }

    /// As [`Self::convert_one`], using the plugin instance that the request holds.
    pub async fn convert_in_request(
        &self,
        context: &RequestContext,
        object: Value,
        api_version: &str,
    ) -> HookResult<Value> {
        if object["apiVersion"].text() == api_version {
            return Ok(object);
        }
        if matches!(self.origin, Origin::Crd { .. }) && self.strategy.has_costly_conversion() {
            // It is about to wait for a webhook.
            context.release_held();
        }
        self.pruned(self.strategy.convert_in_request(context, object, api_version).await?, api_version)
    }

    pub(super) fn pruned(&self, mut converted: Value, api_version: &str) -> HookResult<Value> {
        let outcome = self
            .schema(api_version)
            .filter(|_| !self.is_typed())
            .map(|schema| schema.prune(&mut converted, Nulls::Drop))
            .transpose();
        outcome
            .map(|_| converted)
            .map_err(|problem| HookFailure::Broken(format!("conversion gave a malformed object: {problem}")))
    }
}

impl api::apply::Versions for Resource {
    fn shape(&self, api_version: &str) -> Option<Shape<'_>> {
        // An Event may have been written through the other group. Its field managers are kept, under this shape.
        self.schema(api_version).or(self.is_builtin().then(|| &self.versions[0].schema)).map(Schema::root)
    }

    async fn convert(&self, object: Value, api_version: &str) -> Result<Value> {
        Ok(self.convert_one(object, api_version).await?)
    }
}
