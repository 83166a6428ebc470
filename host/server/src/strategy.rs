//! The hooks that make one resource differ from another. Built-in kinds, CRDs and plugins each implement them.

use std::time::Duration;

use api::{FieldErrors, Json, Result, Status, names};
use async_trait::async_trait;
use serde_json::Value;

use crate::call::{Call, Target};
use crate::catalog::Served;

pub const CREATE: &str = "CREATE";
pub const UPDATE: &str = "UPDATE";
pub const DELETE: &str = "DELETE";
pub const CONNECT: &str = "CONNECT";

/// One attempt at a write, as hooks and admission see it.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub call: &'a Call,
    pub target: &'a Target,
    pub operation: &'static str,
    pub old: Option<&'a Value>,
    pub dry_run: bool,
}

/// Where Kubernetes' own kinds depart from how a custom resource behaves.
#[derive(Clone, Copy)]
pub struct Habits {
    pub name: names::Check,
    pub counts_generations: bool,
    pub creates_on_update: bool,
    /// An update needs no `resourceVersion`.
    pub updates_blindly: bool,
    /// A delete answers with the object, not with a `Status`.
    pub returns_deleted: bool,
    pub ttl: Option<Duration>,
}

impl Habits {
    pub const CUSTOM: Self = Self {
        name: names::dns_subdomain,
        counts_generations: true,
        creates_on_update: false,
        updates_blindly: false,
        returns_deleted: false,
        ttl: None,
    };
    pub const BUILTIN: Self = Self { counts_generations: false, updates_blindly: true, ..Self::CUSTOM };
}

/// What a custom subresource did.
#[derive(Default)]
pub struct Outcome {
    pub reply: Option<Value>,
    pub object: Option<Value>,
}

/// Selectable fields' names and values.
pub type Fields = Vec<(String, String)>;

/// Every hook behaves as for a CRD with no webhook, unless it is overridden.
/// The hooks that take several objects give one result for each.
#[async_trait]
pub trait Strategy: Send + Sync {
    /// Whether turning a stored object into a served one may leave the host, and so is worth doing only once.
    fn is_costly(&self) -> bool {
        false
    }

    async fn default(&self, _call: &Call, _served: &Served, _object: &mut Value) -> Result<()> {
        Ok(())
    }

    /// Defaults stored objects, all of which are in `served`'s version.
    async fn default_stored(&self, _served: &Served, objects: Vec<Value>) -> Vec<Result<Value>> {
        objects.into_iter().map(Ok).collect()
    }

    /// Returns whether it changed the object.
    async fn prepare(&self, _write: &Write<'_>, _object: &mut Value) -> Result<bool> {
        Ok(false)
    }

    async fn validate(&self, _write: &Write<'_>, _object: &Value, _errors: &mut FieldErrors) -> Result<()> {
        Ok(())
    }

    async fn validate_delete(&self, _write: &Write<'_>, _object: &Value) -> Result<()> {
        Ok(())
    }

    /// Marks an object whose deletion has just been asked for.
    fn begin_delete(&self, _object: &mut Value) {}

    /// Whether something other than `metadata.finalizers` keeps the object.
    fn holds(&self, _object: &Value) -> bool {
        false
    }

    async fn convert(&self, objects: Vec<Value>, api_version: &str) -> Vec<Result<Value>> {
        relabel(objects, api_version)
    }

    /// A conversion whose result no other request will be given.
    async fn convert_for(&self, _call: &Call, object: Value, api_version: &str) -> Result<Value> {
        self.convert(vec![object], api_version)
            .await
            .pop()
            .unwrap_or_else(|| Err(Status::internal("conversion gave no object")))
    }

    /// Computed cells, by column name.
    async fn cells(&self, objects: &[Value]) -> Vec<Result<Value>> {
        vec![Ok(Value::Null); objects.len()]
    }

    async fn fields(&self, objects: &[Value]) -> Vec<Result<Fields>> {
        vec![Ok(Vec::new()); objects.len()]
    }

    async fn subresource(&self, _write: &Write<'_>, _object: &Value, _body: Option<&Value>) -> Result<Outcome> {
        Err(Status::no_route())
    }

    /// Answers a create on a resource that is never stored as an object, such as a review.
    async fn answer(&self, _write: &Write<'_>, _question: Value) -> Result<Value> {
        Err(Status::wrong_method())
    }
}

/// The conversion between versions that have the same fields.
pub fn relabel(mut objects: Vec<Value>, api_version: &str) -> Vec<Result<Value>> {
    objects.iter_mut().for_each(|object| object.set("apiVersion", api_version));
    objects.into_iter().map(Ok).collect()
}

/// Checks what a converter gave back. Of the metadata, it may change only labels and annotations.
pub fn accept_conversion(mut original: Value, mut converted: Value, api_version: &str) -> Result<Value, String> {
    if converted["apiVersion"] != api_version || converted["kind"] != original["kind"] {
        return Err(format!(
            "expected {api_version} {}, got {} {}",
            original["kind"].text(),
            converted["apiVersion"],
            converted["kind"]
        ));
    }
    if let Some(key) = ["name", "namespace", "uid"].into_iter().find(|key| converted.meta(key) != original.meta(key)) {
        return Err(format!("it changed metadata.{key}"));
    }
    let (mut metadata, mut theirs) = (original.unset("metadata"), converted.unset("metadata"));
    for key in ["labels", "annotations"] {
        metadata.set(key, theirs.unset(key));
    }
    converted.set("metadata", metadata);
    Ok(converted)
}
