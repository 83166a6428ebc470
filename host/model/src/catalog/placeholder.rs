//! What stands in for a plugin's object in a version that cannot express it, so that one object spoils no list.

use api::{Json, Status};
use serde_json::{Value, json};
use store::cache::Object;

use super::{Origin, Served, View};
use crate::{HookFailure, HookResult};

/// Says why the rest of the object is missing.
const ANNOTATION: &str = "wasm-apiserver.io/unreadable";

impl Served {
    /// The object's metadata alone. None if the fault is not the object's, since it may then pass.
    pub(super) fn placeholder(&self, stored: &Object, failure: &HookFailure) -> Option<Value> {
        if !matches!(self.resource.origin, Origin::Plugin(_)) || self.is_version_of(stored) {
            return None;
        }
        let mut object = stored.parse().ok()?;
        let stored_as = object["apiVersion"].text().to_owned();
        let is_at_fault = match failure {
            HookFailure::Invalid(_) | HookFailure::Unreadable(_) => true,
            HookFailure::Broken(_) => self.resource.is_misfit(&object),
            HookFailure::Denied(_) | HookFailure::Busy(_) => false,
        };
        let mut metadata = object.unset("metadata");
        let why =
            format!("read or change it as {stored_as}, since it has no form in {}: {failure}", self.api_version());
        metadata.at("annotations").set(ANNOTATION, why);
        is_at_fault.then(|| json!({ "apiVersion": self.api_version(), "kind": self.kind(), "metadata": metadata }))
    }

    /// Fails if the view is a placeholder, which a rule would take for an empty object.
    pub fn require_whole(&self, stored: &Object, view: &View) -> api::Result<()> {
        if self.is_version_of(stored) || !String::from_utf8_lossy(&view.0).contains(ANNOTATION) {
            return Ok(());
        }
        Ok(self.refuse_placeholder(stored, &view.parse()?)?)
    }

    /// A write that started from a placeholder would lose the object's fields.
    pub(super) fn refuse_placeholder(&self, stored: &Object, view: &Value) -> HookResult<()> {
        let has_no_body =
            || view.entries().keys().all(|key| ["apiVersion", "kind", "metadata"].contains(&key.as_str()));
        match view.meta("annotations")[ANNOTATION].as_str() {
            Some(why) if has_no_body() && !self.is_version_of(stored) => {
                Err(HookFailure::Unreadable(Status::new(422, format!("{}: {why}", self.subject(stored.name())))))
            }
            _ => Ok(()),
        }
    }

    fn is_version_of(&self, stored: &Object) -> bool {
        stored.json.starts_with(self.json_prefix().as_bytes())
    }
}
