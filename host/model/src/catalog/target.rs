//! What a request is about, and one attempt to write it.

use std::sync::Arc;

use api::cel::Budget;
use api::{FieldErrors, Json, Operation, Subresource};
use serde_json::Value;

use super::{Origin, RequestContext, Served};
use crate::{Guards, HookFailure, HookResult};

/// An object, one of its subresources, or with no name, a collection.
#[derive(Clone)]
pub struct Target {
    pub served: Served,
    pub namespace: String,
    pub name: String,
    /// The server has made the name from `generateName`.
    pub is_name_generated: bool,
    pub subresource: Subresource,
}

impl Target {
    /// Fails while the resource's objects are being handed back to a CRD.
    pub fn require_not_held(&self) -> api::Result<()> {
        match self.served.strategy().hold() {
            None => Ok(()),
            Some(_) => Err(api::plugin::adoption::held(format_args!(
                "{} is being handed back to a CRD",
                self.served.resource.definition.full_name()
            ))),
        }
    }

    pub fn new(served: Served, namespace: &str, name: &str) -> Self {
        Self {
            served,
            namespace: namespace.into(),
            name: name.into(),
            is_name_generated: false,
            subresource: Subresource::None,
        }
    }

    pub fn with_subresource(self, subresource: Subresource) -> Self {
        Self { subresource, ..self }
    }

    /// The group, version and kind of the request's body, where that is not the resource's own.
    pub fn body_kind(&self) -> Option<[&str; 3]> {
        self.served.declared().subresources.body_kind(&self.subresource)
    }

    /// Whether it is a custom subresource whose own hook answers.
    pub fn has_handler(&self) -> bool {
        self.served.declared().subresources.has_handler(&self.subresource)
    }

    pub fn key(&self) -> String {
        store::cache::object_key(&self.namespace, &self.name)
    }

    pub fn subject(&self) -> api::status::Subject<'_> {
        self.served.subject(&self.name)
    }

    /// Runs the schema's CEL rules. If they turn out to be costly, they start again off the executor.
    pub async fn validate_rules(
        &self,
        context: &RequestContext,
        object: &Value,
        old: Option<&Value>,
        errors: &mut FieldErrors,
    ) -> HookResult<()> {
        let schema = self.served.schema();
        let mut brief = Budget::brief();
        let mut verdict = schema.validate_rules(object, old, errors, &mut brief);
        if brief.was_too_brief() {
            context.release_held();
            let whole = || schema.validate_rules(object, old, errors, &mut Budget::default());
            let offloaded = Box::pin(fairness::offload(context.tenant, whole)).await;
            verdict = offloaded.map_err(|error| {
                HookFailure::Busy(format!("no thread is free to run the validation rules: {error}"))
            })?;
        }
        errors.extend(verdict.errors);
        verdict.warnings.0.iter().for_each(|warning| context.warn(&warning.to_string()));
        Ok(())
    }

    /// The object, from the store or from the hook that computes it.
    pub async fn current(&self, context: &RequestContext) -> api::Result<Option<Arc<store::cache::Object>>> {
        self.served.resource.backend.get(context, self).await
    }

    pub fn stored(&self) -> Option<Arc<store::cache::Object>> {
        self.served.resource.collection.get(&self.key())
    }
}

/// One attempt at a write, as hooks and admission see it. Kubernetes calls this the admission attributes.
#[derive(Clone, Copy)]
pub struct Attributes<'a> {
    pub context: &'a RequestContext,
    pub target: &'a Target,
    pub operation: Operation,
    pub old: Option<&'a Value>,
    pub dry_run: bool,
    /// None where no write follows, or another server makes it.
    pub guards: Option<&'a Guards<'a>>,
}

impl<'a> Attributes<'a> {
    pub fn new(context: &'a RequestContext, target: &'a Target, operation: Operation) -> Self {
        Self { context, target, operation, old: None, dry_run: false, guards: None }
    }

    /// Admission sees a write to `/scale` twice: as a Scale, and then as the object that results. This is the second.
    pub fn is_scaled_object(&self) -> bool {
        let served = &self.target.served;
        self.target.subresource == Subresource::Scale
            && served.resource.origin != Origin::Foreign
            && self.old.is_some_and(|old| old["apiVersion"] == served.api_version())
    }

    /// Whether admission is judging a custom subresource's body, which has a kind of its own.
    pub fn is_subresource_body(&self) -> bool {
        self.old.is_none() && self.target.subresource.is_custom() && self.target.body_kind().is_some()
    }

    /// What the store is to check. None if the write must be tried again. It may wait for other writes.
    pub async fn guards_for_commit(&self) -> Option<store::Guards> {
        match self.guards {
            Some(guards) => guards.for_commit().await,
            None => Some(store::Guards::default()),
        }
    }

    /// A typed hook cannot read an object that breaks its schema. The client then gets the schema's errors, which say
    /// what to mend, in place of the hook's crash.
    pub fn prefer_schema_errors(&self, object: &Value, failure: HookFailure) -> HookFailure {
        let served = &self.target.served;
        let mut errors = FieldErrors::default();
        if failure.is_broken() && object["kind"] == served.kind() {
            served.schema().validate(object, None, &mut errors);
        }
        errors.finish(served.invalid_subject(object.name())).err().map_or(failure, HookFailure::Invalid)
    }
}
