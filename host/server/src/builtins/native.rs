//! How a built-in kind is declared, and the strategy that runs its functions.

use std::sync::Arc;

use api::builtin::Type;
use api::definition::{Definition, SelectableField, Subresources, VersionDefinition};
use api::object::split_api_version;
use api::table::Column;
use api::{FieldErrors, Result, Status};
use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use store::cache::Cache;

use crate::call::Call;
use crate::catalog::{Origin, Resource, Served};
use crate::strategy::{Habits, Outcome, Strategy, Write};

/// A column's name, type and JSONPath. One with no path is computed, and a name that starts with `+` shows only in wide output.
pub type ColumnRow = (&'static str, &'static str, &'static str);
pub const AGE: ColumnRow = ("Age", "age", ".metadata.creationTimestamp");

pub type Answer = for<'a> fn(&'a Write<'a>, Value) -> BoxFuture<'a, Result<Value>>;

pub type Permit = for<'a> fn(&'a Write<'a>, &'a Value) -> BoxFuture<'a, Result<()>>;

pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    /// Its name in the `.types` files.
    pub type_name: &'static str,
    pub short_names: &'static [&'static str],
    pub namespaced: bool,
    pub verbs: &'static [&'static str],
    /// The `apiVersion` of the kind whose objects it shares.
    pub stored_as: &'static str,
    pub habits: Habits,
    pub subresources: Subresources,
    pub columns: &'static [ColumnRow],
    /// Names and paths.
    pub selectable: &'static [(&'static str, &'static str)],
    pub default: fn(&mut Value),
    pub prepare: fn(&Write<'_>, &mut Value),
    pub validate: fn(&Write<'_>, &Value, &mut FieldErrors) -> Result<()>,
    /// Refuses a valid object that its writer lacks some further permission for.
    pub permit: Option<Permit>,
    pub begin_delete: fn(&mut Value),
    pub holds: fn(&Value) -> bool,
    pub convert: fn(Value, &str) -> Value,
    pub cells: fn(&Value) -> Value,
    pub subresource: fn(&Write<'_>, &Value, Value) -> Result<Outcome>,
    pub answer: Option<Answer>,
}

impl Kind {
    pub fn namespaced(api_version: &'static str, kind: &'static str) -> Self {
        Self {
            api_version,
            kind,
            type_name: kind,
            short_names: &[],
            namespaced: true,
            verbs: api::discovery::ALL_VERBS,
            stored_as: api_version,
            habits: Habits::BUILTIN,
            subresources: Subresources::default(),
            columns: &[("Created At", "timestamp", ".metadata.creationTimestamp")],
            selectable: &[],
            default: |_| {},
            prepare: |_, _| {},
            validate: |_, _, _| Ok(()),
            permit: None,
            begin_delete: |_| {},
            holds: |_| false,
            convert: |object, _| object,
            cells: |_| Value::Null,
            subresource: |_, _, _| Err(Status::no_route()),
            answer: None,
        }
    }

    pub fn cluster(api_version: &'static str, kind: &'static str) -> Self {
        Self { namespaced: false, ..Self::namespaced(api_version, kind) }
    }

    /// A kind that is only ever created, and is answered rather than stored.
    pub fn question(api_version: &'static str, kind: &'static str, answer: Answer) -> Self {
        Self { verbs: &["create"], answer: Some(answer), ..Self::cluster(api_version, kind) }
    }

    pub fn into_resource(self, cache: &Cache) -> Result<Resource, String> {
        let ((group, version), native, plural) = (
            split_api_version(self.api_version),
            Type::named(self.type_name),
            format!("{}s", self.kind.to_lowercase()),
        );
        let names = json!({ "plural": plural, "kind": self.kind, "shortNames": self.short_names });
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
            schema: api::definition::SchemaSource { source: native.schema() },
            subresources: self.subresources.clone(),
            additional_printer_columns: self.columns.iter().map(column).collect(),
            selectable_fields: self
                .selectable
                .iter()
                .map(|(name, path)| SelectableField { name: (*name).into(), json_path: (*path).into() })
                .collect(),
            ..VersionDefinition::default()
        });
        let (collection, stored_as, habits, verbs) =
            (cache.resource(split_api_version(self.stored_as).0, &plural), self.stored_as, self.habits, self.verbs);
        let mut resource = Resource::new(definition, Some(native), Arc::new(self), collection, Origin::Builtin)?;
        (resource.stored_as, resource.habits, resource.verbs) = (stored_as.into(), habits, verbs);
        Ok(resource)
    }
}

#[async_trait]
impl Strategy for Kind {
    async fn default(&self, _: &Call, _: &Served, object: &mut Value) -> Result<()> {
        (self.default)(object);
        Ok(())
    }

    async fn prepare(&self, write: &Write<'_>, object: &mut Value) -> Result<bool> {
        (self.prepare)(write, object);
        Ok(false)
    }

    async fn validate(&self, write: &Write<'_>, object: &Value, errors: &mut FieldErrors) -> Result<()> {
        (self.validate)(write, object, errors)?;
        match self.permit.filter(|_| errors.is_empty()) {
            Some(permit) => permit(write, object).await,
            None => Ok(()),
        }
    }

    fn begin_delete(&self, object: &mut Value) {
        (self.begin_delete)(object);
    }

    fn holds(&self, object: &Value) -> bool {
        (self.holds)(object)
    }

    async fn convert(&self, objects: Vec<Value>, api_version: &str) -> Vec<Result<Value>> {
        crate::strategy::relabel(
            objects.into_iter().map(|object| (self.convert)(object, api_version)).collect(),
            api_version,
        )
    }

    async fn cells(&self, objects: &[Value]) -> Vec<Result<Value>> {
        objects.iter().map(|object| Ok((self.cells)(object))).collect()
    }

    async fn subresource(&self, write: &Write<'_>, object: &Value, body: Option<&Value>) -> Result<Outcome> {
        (self.subresource)(
            write,
            object,
            body.filter(|body| body.is_object())
                .cloned()
                .ok_or_else(|| Status::bad_request("the request needs an object as its body"))?,
        )
    }

    async fn answer(&self, write: &Write<'_>, question: Value) -> Result<Value> {
        let mut answer = self.answer.ok_or_else(Status::wrong_method)?(write, question).await?;
        write.target.served.prune(&mut answer).map_err(Status::internal)?;

        Ok(answer)
    }
}

pub fn subresources(status: bool, custom: Option<(&str, &str)>) -> Subresources {
    let custom = custom.map(|(name, verb)| api::definition::CustomSubresource {
        name: name.into(),
        verbs: vec![verb.into()],
        description: String::new(),
    });
    Subresources { status: status.then_some(Value::Null), scale: None, custom: custom.into_iter().collect() }
}
