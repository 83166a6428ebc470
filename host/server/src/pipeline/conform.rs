//! Brings what a client or a plugin sent into its resource's shape.

use api::object::nests_deeper;
use api::options::FieldValidation;
use api::{FieldErrors, Json, Result, Status, limits, metadata};
use serde_json::Value;

use crate::call::{Call, Target};
use crate::catalog::Served;

/// Checks the object's type and namespace, prunes it, and defaults it. `duplicates` are the keys that its text repeated.
pub async fn conform(
    call: &Call,
    target: &Target,
    object: &mut Value,
    duplicates: &[String],
    validation: FieldValidation,
) -> Result<()> {
    let served = &target.served;
    check_type(served, object)?;
    let undecodable = |problem| {
        let (kind, version) = (served.kind(), &served.declared().name);
        Status::bad_request(format!("{kind} in version {version:?} cannot be handled as a {kind}: {problem}"))
    };
    let unknown = served.prune(object).map_err(undecodable)?;
    let mut complaints: Vec<String> = duplicates.iter().map(|path| format!("duplicate field {path:?}")).collect();
    complaints.extend(unknown.iter().map(|path| format!("unknown field {path:?}")));
    match validation {
        FieldValidation::Strict if !complaints.is_empty() => {
            return Err(undecodable(format!("strict decoding error: {}", complaints.join(", "))));
        }
        FieldValidation::Warn => complaints.iter().for_each(|complaint| call.warn(complaint)),
        _ => {}
    }
    if served.is_namespaced() && !object.namespace().is_empty() && object.namespace() != target.namespace {
        return Err(Status::bad_request(
            "the namespace of the provided object does not match the namespace sent on the request",
        ));
    }
    object.set_meta("namespace", served.is_namespaced().then_some(target.namespace.as_str()));
    object.set_meta("selfLink", Value::Null);
    let repeated = metadata::dedupe_owners(object);
    if !repeated.is_empty() {
        call.warn(&format!(
            ".metadata.ownerReferences contains duplicate entries, which were dropped; duplicate UID(s) observed: {}",
            repeated.join(", ")
        ));
    }
    default(call, served, object).await
}

fn check_type(served: &Served, object: &mut Value) -> Result<()> {
    if !object.is_object() {
        return Err(Status::bad_request(format!("the body must be an object, not {}", api::object::type_name(object))));
    }
    if served.resource.native.is_some() {
        object.set_default("apiVersion", served.api_version());
        object.set_default("kind", served.kind());
    }
    let (api_version, kind) = (object["apiVersion"].text(), object["kind"].text());
    if kind.is_empty() {
        return Err(Status::bad_request("Object 'Kind' is missing in the request's body"));
    }
    if api_version != served.api_version() {
        let expected = served.api_version();
        return Err(Status::bad_request(format!(
            "the API version in the data ({api_version}) does not match the expected API version ({expected})"
        )));
    }
    let mut errors = FieldErrors::default();
    match served.resource.native {
        _ if kind == served.kind() => {}
        Some(_) => {
            return Err(Status::bad_request(format!(
                "{kind} in version {api_version:?} cannot be handled as a {}",
                served.kind()
            )));
        }
        None => errors.invalid("kind", kind, format!("must be {}", served.kind())),
    }
    errors.finish(api::status::Subject { kind, ..served.invalid_subject(object.name()) })
}

/// The schema's defaults, then the strategy's.
pub async fn default(call: &Call, served: &Served, object: &mut Value) -> Result<()> {
    if served.schema().apply_defaults(object) && nests_deeper(object, limits::NESTING) {
        return Err(Status::bad_request(format!(
            "with its defaults, the object's nesting exceeds the limit of {} levels",
            limits::NESTING
        )));
    }
    let outcome = served.strategy().default(call, served, object).await;
    // If the object breaks its schema, validation says so, or admission mends it and it is defaulted again.
    outcome.or_else(|failure| {
        let mut errors = FieldErrors::default();
        served.schema().validate(object, None, &mut errors);
        if failure.code == 500 && !errors.is_empty() { Ok(()) } else { Err(failure) }
    })
}

/// Refuses a changed object that is no longer the same object, or in which the host's metadata has been touched.
pub fn keep_identity(before: &Value, after: &mut Value) -> Result<(), String> {
    if let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| after[key] != before[key]) {
        return Err(format!("it may not change {key}"));
    }
    for key in ["name", "namespace"].into_iter().chain(metadata::HOST_OWNED) {
        match after.meta(key) {
            Value::Null if !key.starts_with("name") => after.set_meta(key, before.meta(key).clone()),
            value if value != before.meta(key) => return Err(format!("it may not change metadata.{key}")),
            _ => {}
        }
    }
    after.set_meta("managedFields", before.meta("managedFields").clone());
    Ok(())
}
