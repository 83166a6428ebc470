//! How a built-in kind is declared, and the strategy that runs its functions.

use std::sync::Arc;

use api::builtin::Type;
use api::definition::{Definition, SelectableField, Subresources, VersionDefinition};
use api::object::split_api_version;
use api::table::Column;
use api::{FieldErrors, Result, Status, Verb};
use async_trait::async_trait;

use serde_json::{Value, json};

use model::{
    Attributes, HookFailure, HookResult, Origin, RequestContext, Resource, Served, Storage, StoreBackend, Strategy,
    StrategyOptions, SubresourceResult,
};

/// A column's name, type and JSONPath. One with no path is computed, and a name that starts with `+` shows only in wide output.
pub type ColumnRow = (&'static str, &'static str, &'static str);
pub const AGE: ColumnRow = ("Age", "age", ".metadata.creationTimestamp");

/// The hooks of a kind that need a service, such as RBAC, or need to wait. The rest are plain functions in [`Kind`].
#[async_trait]
pub trait Handler: Send + Sync {
    /// Refuses a write that its user lacks a further permission for. `errors` are those that validation has found.
    async fn authorize(&self, _write: &Attributes<'_>, _object: &Value, _errors: &FieldErrors) -> Result<()> {
        Ok(())
    }

    async fn validate_delete(&self, _object: &Value) -> Result<()> {
        Ok(())
    }

    fn default_body(&self, _body: &mut Value) {}

    /// Serves the kind's custom subresource.
    fn subresource(&self, _write: &Attributes<'_>, _object: &Value, _body: Value) -> Result<SubresourceResult> {
        Err(Status::no_route())
    }

    /// Answers the create of a [`Kind::review`].
    async fn answer(&self, _write: &Attributes<'_>, _review: Value) -> Result<Value> {
        Err(Status::wrong_method())
    }
}

struct NoHandler;

impl Handler for NoHandler {}

pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    /// Only if it is not the kind in lower case with an `s`.
    pub plural: Option<&'static str>,
    /// Its name in the `.types` files.
    pub type_name: &'static str,
    pub short_names: &'static [&'static str],
    pub categories: &'static [&'static str],
    pub namespaced: bool,
    pub verbs: &'static [Verb],
    /// The `apiVersion` of the kind whose objects it shares.
    pub stored_as: &'static str,
    pub options: StrategyOptions,
    pub subresources: Subresources,
    pub columns: &'static [ColumnRow],
    /// Names and paths.
    pub selectable: &'static [(&'static str, &'static str)],
    pub default: fn(&mut Value),
    pub prepare: fn(&Attributes<'_>, &mut Value),
    pub validate: fn(&Attributes<'_>, &Value, &mut FieldErrors) -> Result<()>,

    pub begin_delete: fn(&mut Value),
    pub has_own_finalizers: fn(&Value) -> bool,
    pub convert: fn(Value, &str) -> Value,
    pub cells: fn(&Value) -> Value,
    pub handler: Arc<dyn Handler>,
}

impl Kind {
    pub fn namespaced(api_version: &'static str, kind: &'static str) -> Self {
        Self {
            api_version,
            kind,
            plural: None,
            type_name: kind,
            short_names: &[],
            categories: &[],
            namespaced: true,
            verbs: Verb::ALL,
            stored_as: api_version,
            options: StrategyOptions::BUILTIN,
            subresources: Subresources::default(),
            columns: &[("Created At", "timestamp", ".metadata.creationTimestamp")],
            selectable: &[],
            default: |_| {},
            prepare: |_, _| {},
            validate: |_, _, _| Ok(()),

            begin_delete: |_| {},
            has_own_finalizers: |_| false,
            convert: |object, _| object,
            cells: |_| Value::Null,
            handler: Arc::new(NoHandler),
        }
    }

    pub fn cluster(api_version: &'static str, kind: &'static str) -> Self {
        Self { namespaced: false, ..Self::namespaced(api_version, kind) }
    }

    /// A kind that is only ever created, and is answered rather than stored.
    pub fn review(api_version: &'static str, kind: &'static str, handler: impl Handler + 'static) -> Self {
        Self { verbs: &[Verb::Create], handler: Arc::new(handler), ..Self::cluster(api_version, kind) }
    }

    pub fn into_resource(self, storage: &Arc<Storage>) -> Result<Resource, String> {
        let (group, version) = split_api_version(self.api_version);
        let builtin_type = Type::named(self.type_name);
        let plural = self.plural.map_or_else(|| format!("{}s", self.kind.to_lowercase()), String::from);
        let names = json!({ "plural": plural, "kind": self.kind, "shortNames": self.short_names, "categories": self.categories });
        let mut definition = Definition::from_spec(
            &json!({ "group": group, "names": names, "scope": if self.namespaced { "Namespaced" } else { "Cluster" } }),
        )?;
        let column = |(name, kind, path): &ColumnRow| Column {
            name: name.trim_start_matches('+').into(),
            kind: (*kind).into(),
            format: if *path == ".metadata.name" { "name" } else { "" }.into(),
            description: name.trim_start_matches('+').into(),
            priority: name.starts_with('+').into(),
            json_path: (*path).into(),
        };
        definition.versions.push(VersionDefinition {
            name: version.into(),
            served: true,
            storage: true,
            schema: api::schema::SchemaSource::of(&builtin_type.schema()),
            subresources: self.subresources.clone(),
            additional_printer_columns: self.columns.iter().map(column).collect(),
            selectable_fields: self
                .selectable
                .iter()
                .map(|(name, path)| SelectableField {
                    name: (*name).into(),
                    json_path: (*path).into(),
                    default: String::new(),
                })
                .collect(),
            ..VersionDefinition::default()
        });
        let backend = StoreBackend::new(storage, split_api_version(self.stored_as).0, &plural);
        let stored_as = self.stored_as;
        let options = self.options;
        let verbs = self.verbs;
        let mut resource = Resource::new(definition, Some(builtin_type), Arc::new(self), backend, Origin::Builtin)?;
        resource.stored_as = stored_as.into();
        resource.options = options;
        resource.verbs = verbs.into();
        Ok(resource)
    }
}

/// Just `/status`.
pub fn with_status() -> Subresources {
    Subresources { status: Some(Value::Null), ..Subresources::default() }
}

#[async_trait]
impl Strategy for Kind {
    async fn default(&self, _: &RequestContext, _: &Served, object: &mut Value) -> HookResult<()> {
        (self.default)(object);
        Ok(())
    }

    async fn prepare(&self, write: &Attributes<'_>, object: &mut Value) -> HookResult<()> {
        (self.prepare)(write, object);
        Ok(())
    }

    async fn validate(&self, write: &Attributes<'_>, object: &Value, errors: &mut FieldErrors) -> HookResult<()> {
        (self.validate)(write, object, errors).map_err(HookFailure::Denied)?;
        self.handler.authorize(write, object, errors).await.map_err(HookFailure::Denied)
    }

    async fn validate_delete(&self, _: &Attributes<'_>, object: &Value) -> HookResult<()> {
        self.handler.validate_delete(object).await.map_err(HookFailure::Denied)
    }

    fn begin_delete(&self, object: &mut Value) {
        (self.begin_delete)(object);
    }

    fn has_own_finalizers(&self, object: &Value) -> bool {
        (self.has_own_finalizers)(object)
    }

    async fn convert(&self, objects: Vec<Value>, api_version: &str) -> Vec<HookResult<Value>> {
        model::set_api_version(
            objects.into_iter().map(|object| (self.convert)(object, api_version)).collect(),
            api_version,
        )
    }

    async fn cells(&self, objects: &[Value]) -> Vec<HookResult<Value>> {
        objects.iter().map(|object| Ok((self.cells)(object))).collect()
    }

    fn default_body(&self, body: &mut Value) {
        self.handler.default_body(body);
    }

    async fn subresource(
        &self,
        write: &Attributes<'_>,
        object: &Value,
        body: Option<&Value>,
    ) -> HookResult<SubresourceResult> {
        let body = body
            .filter(|body| body.is_object())
            .ok_or_else(|| Status::bad_request("the request needs an object as its body"));
        body.and_then(|body| self.handler.subresource(write, object, body.clone())).map_err(HookFailure::Denied)
    }

    async fn answer(&self, write: &Attributes<'_>, review: Value) -> HookResult<Value> {
        let mut answer = self.handler.answer(write, review).await.map_err(HookFailure::Denied)?;
        write.target.served.prune(&mut answer).map_err(HookFailure::Broken)?;
        Ok(answer)
    }
}
