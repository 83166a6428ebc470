use std::sync::Arc;

use api::definition::VersionDefinition;
use api::schema::{Nulls, Schema};
use api::status::Subject;
use api::table::Columns;
use serde_json::Value;

use super::resource::Version;
use super::{Resource, Strategy};
use crate::HookFailure;

/// A resource in one version.
#[derive(Clone)]
pub struct Served {
    pub resource: Arc<Resource>,
    pub(super) index: usize,
}

impl Served {
    pub(super) fn version(&self) -> &Version {
        &self.resource.versions[self.index]
    }

    /// Differs from that of every other version of every other resource, past or present.
    pub fn id(&self) -> (usize, u32) {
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

    /// How an encoded object of this version starts: `{"apiVersion":…,"kind":…,`
    pub fn json_prefix(&self) -> &str {
        &self.version().json_prefix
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

    /// The fields in which an object breaks the schema, as a stored one may after a forced upgrade.
    pub fn misfits(&self, object: &Value) -> Vec<String> {
        let mut errors = api::FieldErrors::default();
        self.schema().validate(object, None, &mut errors);
        errors.0.into_iter().map(|error| error.field).collect()
    }

    /// Whether a hook failed because it could not be expected to read this object.
    pub fn blames_object(&self, failure: &HookFailure, object: &Value) -> bool {
        matches!(failure, HookFailure::Unreadable(_)) || (failure.is_broken() && !self.misfits(object).is_empty())
    }

    /// Drops unknown fields, and returns their paths. It fails on what cannot be decoded at all.
    pub fn prune(&self, object: &mut Value) -> Result<Vec<String>, String> {
        self.prune_with(object, Nulls::Drop)
    }

    pub fn prune_with(&self, object: &mut Value, nulls: Nulls) -> Result<Vec<String>, String> {
        match self.resource.builtin_type {
            Some(builtin_type) => builtin_type.normalize(object),
            None => self.schema().prune(object, nulls),
        }
    }
}
