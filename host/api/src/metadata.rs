//! Rules for an object's `metadata`.

use serde_json::Value;

use crate::names::{self, Check};
use crate::{FieldErrors, Json};

const ANNOTATION_BYTES: usize = 256 << 10;

/// Stays in a Namespace's `spec.finalizers` until the namespace is empty.
pub const NAMESPACE_FINALIZER: &str = "kubernetes";
/// More warnings than this would not fit in a reply.
const MOST_ADVISED: usize = 32;
pub const ORPHAN_FINALIZER: &str = "orphan";
pub const FOREGROUND_FINALIZER: &str = "foregroundDeletion";

/// What the host sets, and neither a client's update nor a plugin may change.
pub const HOST_OWNED: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"];

pub fn validate(object: &Value, check_name: Check, namespaced: bool, errors: &mut FieldErrors) {
    let metadata = &object["metadata"];
    if object.name().is_empty() {
        errors.required("metadata.name", "name or generateName is required");
    }
    if namespaced {
        errors.check_required("metadata.namespace", object.namespace(), names::dns_label);
    }
    validate_at("metadata", metadata, check_name, errors);
}

/// The rules that also hold for an embedded object, whose name is optional.
pub fn validate_at(path: &str, metadata: &Value, check_name: Check, errors: &mut FieldErrors) {
    if let Some(prefix) = metadata["generateName"].as_str() {
        let completed = prefix.strip_suffix('-').filter(|stem| !stem.is_empty()).map(|stem| format!("{stem}a"));
        for problem in check_name(completed.as_deref().unwrap_or(prefix)) {
            errors.invalid(format_args!("{path}.generateName"), prefix, problem);
        }
    }
    if let Some(name) = metadata["name"].as_str() {
        errors.check(format_args!("{path}.name"), name, check_name);
    }
    validate_labels(format_args!("{path}.labels"), &metadata["labels"], errors);
    validate_annotations(format_args!("{path}.annotations"), &metadata["annotations"], errors);
    validate_owners(path, &metadata["ownerReferences"], errors);
    let finalizers = &metadata["finalizers"];
    for finalizer in finalizers.texts() {
        errors.check(format_args!("{path}.finalizers"), finalizer, names::qualified_name);
    }
    if finalizers.has_text(ORPHAN_FINALIZER) && finalizers.has_text(FOREGROUND_FINALIZER) {
        let detail = "finalizer orphan and foregroundDeletion cannot be both set";
        errors.invalid(format_args!("{path}.finalizers"), finalizers.clone(), detail);
    }
}

pub fn validate_annotations(path: impl std::fmt::Display, annotations: &Value, errors: &mut FieldErrors) {
    for key in annotations.entries().keys() {
        for problem in names::qualified_name(&key.to_lowercase()) {
            errors.invalid(&path, key.as_str(), problem);
        }
    }
    if annotations.entries().iter().map(|(key, value)| key.len() + value.text().len()).sum::<usize>() > ANNOTATION_BYTES
    {
        errors.too_long(path, ANNOTATION_BYTES);
    }
}

pub fn validate_labels(path: impl std::fmt::Display, labels: &Value, errors: &mut FieldErrors) {
    for (key, value) in labels.entries() {
        errors.check(&path, key, names::qualified_name);
        errors.check(&path, value.text(), names::label_value);
    }
}

fn validate_owners(path: &str, owners: &Value, errors: &mut FieldErrors) {
    let mut controller = None;
    for owner in owners.items() {
        let api_version = owner["apiVersion"].text();
        let version = crate::object::split_api_version(api_version).1;
        if version.is_empty() || version.contains('/') {
            errors.invalid(format_args!("{path}.ownerReferences.apiVersion"), api_version, "version must not be empty");
        }
        for key in ["kind", "name", "uid"].into_iter().filter(|key| owner[key].text().is_empty()) {
            errors.invalid(format_args!("{path}.ownerReferences.{key}"), "", "must not be empty");
        }
        if api_version == "v1" && owner["kind"] == "Event" {
            let detail = "/v1, Kind=Event is disallowed from being an owner";
            errors.invalid(format_args!("{path}.ownerReferences"), owner.clone(), detail);
        }
        if owner["controller"].is_true() {
            let this = format!("{}/{}", owner["kind"].text(), owner["name"].text());
            match &controller {
                None => controller = Some(this),
                Some(first) => errors.invalid(
                    format_args!("{path}.ownerReferences"),
                    owners.clone(),
                    format!("Only one reference can have Controller set to true. Found \"true\" in references for {first} and {this}"),
                ),
            }
        }
    }
}

pub fn validate_update(object: &Value, old: &Value, errors: &mut FieldErrors) {
    if old.is_deleting() {
        let known: std::collections::HashSet<&str> = old.meta("finalizers").texts().collect();
        let added: Vec<String> = object
            .meta("finalizers")
            .texts()
            .filter(|name| !known.contains(name))
            .map(|name| format!("{name:?}"))
            .collect();
        if !added.is_empty() {
            let detail = "no new finalizers can be added if the object is being deleted, found new finalizers";
            errors.forbidden("metadata.finalizers", format!("{detail} []string{{{}}}", added.join(", ")));
        }
    }
    for key in ["name", "namespace", "uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        errors.immutable(format_args!("metadata.{key}"), object.meta(key), old.meta(key));
    }
}

/// Drops repeated owner references, and returns their uids.
pub fn dedupe_owners(object: &mut Value) -> Vec<String> {
    let owners = object.meta("ownerReferences").items();
    if owners.len() < 2 {
        return Vec::new();
    }
    let mut seen = std::collections::HashSet::new();
    let (kept, repeats): (Vec<Value>, Vec<Value>) =
        owners.iter().cloned().partition(|owner| seen.insert(owner.to_string()));
    object.set_meta("ownerReferences", kept);
    repeats.iter().map(|owner| owner["uid"].text().to_owned()).collect()
}

/// Adds or removes one finalizer.
pub fn set_finalizer(object: &mut Value, name: &str, present: bool) {
    if object.meta("finalizers").has_text(name) != present {
        let others = object.meta("finalizers").items().iter().filter(|other| *other != name).cloned();
        let finalizers = others.chain(present.then(|| name.into())).collect();
        object.at("metadata").set_list("finalizers", finalizers);
    }
}

/// Refuses a changed object that is no longer the same object, or in which the host's metadata has been touched.
pub fn keep_identity(before: &Value, after: &mut Value) -> Result<(), String> {
    if let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| after[key] != before[key]) {
        return Err(format!("it may not change {key}"));
    }
    for key in ["name", "namespace"].into_iter().chain(HOST_OWNED) {
        match after.meta(key) {
            Value::Null if !key.starts_with("name") => after.set_meta(key, before.meta(key).clone()),
            value if value != before.meta(key) => return Err(format!("it may not change metadata.{key}")),
            _ => {}
        }
    }
    after.set_meta("managedFields", before.meta("managedFields").clone());
    Ok(())
}

/// Advice on the finalizers that a write adds.
pub fn finalizer_warnings<'a>(object: &'a Value, old: Option<&'a Value>) -> impl Iterator<Item = String> + 'a {
    let is_new = move |name: &&str| old.is_none_or(|old| !old.meta("finalizers").has_text(name));
    let is_bare = |name: &&str| {
        !name.contains('/') && ![NAMESPACE_FINALIZER, ORPHAN_FINALIZER, FOREGROUND_FINALIZER].contains(name)
    };
    object.meta("finalizers").texts().filter(is_bare).take(MOST_ADVISED).filter(is_new).map(|name| {
        let path = if name.contains('.') { " including a path (/)" } else { "" };
        format!("metadata.finalizers: {name:?}: prefer a domain-qualified finalizer name{path} to avoid accidental conflicts with other finalizer writers")
    })
}
