//! The hooks that make one resource differ from another. Built-in kinds, CRDs and plugins each implement them.

use std::time::Duration;

use api::definition::StrategyDefinition;
use api::options::DeleteOptions;
use api::plugin::follow_up::{DeletionTerms, FollowUp};
use api::{FieldErrors, Json, Status, names};
use async_trait::async_trait;
use serde_json::Value;

use super::{Attributes, RequestContext, Served};
use crate::{HookFailure, HookResult};

/// Where Kubernetes' own kinds depart from how a custom resource behaves.
#[derive(Clone, Copy)]
pub struct StrategyOptions {
    pub validate_name: names::Check,
    pub tracks_generation: bool,
    pub allow_create_on_update: bool,
    /// An update needs no `resourceVersion`.
    pub allow_unconditional_update: bool,
    /// A delete answers with the object, not with a `Status`.
    pub return_deleted_object: bool,
    pub ttl: Option<Duration>,
}

impl StrategyOptions {
    pub const CUSTOM: Self = Self {
        validate_name: names::dns_subdomain,
        tracks_generation: true,
        allow_create_on_update: false,
        allow_unconditional_update: false,
        return_deleted_object: false,
        ttl: None,
    };
    pub const BUILTIN: Self = Self { tracks_generation: false, allow_unconditional_update: true, ..Self::CUSTOM };

    pub fn of(declared: StrategyDefinition) -> Self {
        Self {
            validate_name: if declared.own_names { names::path_segment } else { Self::CUSTOM.validate_name },
            tracks_generation: !declared.own_generation,
            allow_create_on_update: declared.allow_create_on_update,
            allow_unconditional_update: declared.allow_unconditional_update,
            return_deleted_object: declared.return_deleted_object,
            ttl: None,
        }
    }
}

/// What a custom subresource did.
#[derive(Default)]
pub struct SubresourceResult {
    pub reply: Option<Value>,
    pub object: Option<Value>,
    pub follow_ups: Vec<FollowUp>,
}

/// Selectable fields' names and values.
pub type Fields = Vec<(String, String)>;

/// Every hook behaves as for a CRD with no webhook, unless it is overridden.
/// The hooks that take several objects give one result for each.
#[async_trait]
pub trait Strategy: Send + Sync {
    /// Whether defaulting or converting a stored object calls a plugin or a webhook, so that it is worth doing only once.
    fn has_costly_conversion(&self) -> bool {
        false
    }

    /// Which requests must wait, while its objects are handed back to a CRD.
    fn hold(&self) -> Option<api::plugin::Hold> {
        None
    }

    /// Whether its hooks may name guards, so that a create must be ready to start again.
    fn may_guard(&self) -> bool {
        false
    }

    /// Reads a protobuf body, for a resource that says that it takes one.
    async fn decode(&self, _context: &RequestContext, _body: &[u8]) -> HookResult<Result<Value, String>> {
        Ok(Err("this resource has no protobuf form".into()))
    }

    async fn default(&self, _context: &RequestContext, _served: &Served, _object: &mut Value) -> HookResult<()> {
        Ok(())
    }

    /// Defaults stored objects, all of which are in `served`'s version.
    async fn default_stored(&self, _served: &Served, objects: Vec<Value>) -> Vec<HookResult<Value>> {
        objects.into_iter().map(Ok).collect()
    }

    /// Sets the fields that the client does not own, after admission and before validation.
    async fn prepare(&self, _write: &Attributes<'_>, _object: &mut Value) -> HookResult<()> {
        Ok(())
    }

    async fn validate(&self, _write: &Attributes<'_>, _object: &Value, _errors: &mut FieldErrors) -> HookResult<()> {
        Ok(())
    }

    async fn validate_delete(&self, _write: &Attributes<'_>, _object: &Value) -> HookResult<()> {
        Ok(())
    }

    async fn deletion_terms(&self, _write: &Attributes<'_>, _options: &DeleteOptions) -> HookResult<DeletionTerms> {
        Ok(DeletionTerms::default())
    }

    /// Marks an object whose deletion has just been asked for.
    fn begin_delete(&self, _object: &mut Value) {}

    /// Whether something other than `metadata.finalizers` keeps the object.
    fn has_own_finalizers(&self, _object: &Value) -> bool {
        false
    }

    async fn convert(&self, objects: Vec<Value>, api_version: &str) -> Vec<HookResult<Value>> {
        set_api_version(objects, api_version)
    }

    /// As [`Self::convert`], for a strategy that can spare the parsing of metadata. A result with no metadata keeps that
    /// of its object.
    async fn convert_encoded(
        &self,
        _namespace: &str,
        _objects: &[api::encoding::Outline<'_>],
        [_api_version, _kind]: [&str; 2],
    ) -> Option<Vec<HookResult<Value>>> {
        None
    }

    /// Converts an object for one request alone, so a plugin may use that request's instance.
    async fn convert_in_request(
        &self,
        _context: &RequestContext,
        object: Value,
        api_version: &str,
    ) -> HookResult<Value> {
        self.convert(vec![object], api_version)
            .await
            .pop()
            .unwrap_or_else(|| Err(HookFailure::Broken("conversion gave no object".into())))
    }

    /// Computed cells, by column name.
    async fn cells(&self, objects: &[Value]) -> Vec<HookResult<Value>> {
        vec![Ok(Value::Null); objects.len()]
    }

    async fn fields(&self, objects: &[Value]) -> Vec<HookResult<Fields>> {
        vec![Ok(Vec::new()); objects.len()]
    }

    /// Fills in the body of a request to a custom subresource, before admission sees it.
    fn default_body(&self, _body: &mut Value) {}

    async fn subresource(
        &self,
        _write: &Attributes<'_>,
        _object: &Value,
        _body: Option<&Value>,
    ) -> HookResult<SubresourceResult> {
        Err(HookFailure::Denied(Status::no_route()))
    }

    /// Answers a create on a resource that is never stored as an object, such as a review.
    async fn answer(&self, _write: &Attributes<'_>, _review: Value) -> HookResult<Value> {
        Err(HookFailure::Denied(Status::wrong_method()))
    }
}

/// The conversion between versions that have the same fields.
pub fn set_api_version(mut objects: Vec<Value>, api_version: &str) -> Vec<HookResult<Value>> {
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
        let (before, after) = (original.meta(key), converted.meta(key));
        return Err(format!("must have the same {}: {before} != {after}", key.replace("uid", "UID")));
    }
    let mut metadata = original.unset("metadata");
    let mut theirs = converted.unset("metadata");
    let mut errors = api::FieldErrors::default();
    let checks = [api::metadata::validate_labels, api::metadata::validate_annotations];
    for ((key, path), check) in
        [("labels", "metadata.labels"), ("annotations", "metadata.annotations")].into_iter().zip(checks)
    {
        if theirs[key] != metadata[key] {
            check(path, &theirs[key], &mut errors);
            metadata.set(key, theirs.unset(key));
        }
    }
    if !errors.is_empty() {
        return Err(errors.to_string());
    }
    converted.set("metadata", metadata);
    Ok(converted)
}
