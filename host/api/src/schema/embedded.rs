//! A resource within another has a type and well-formed metadata.

use serde_json::Value;

use super::{Shape, Trail};
use crate::{FieldErrors, Json, metadata, names};

/// `trail` leads to `value`. At the root, that is the outer resource, which is checked elsewhere.
pub(super) fn check(value: &Value, shape: Shape<'_>, trail: &Trail<'_>, errors: &mut FieldErrors) {
    super::walk(value, shape, trail, &mut |value, shape, trail| {
        if shape.node.is_resource && value.is_object() && !matches!(trail, Trail::Root) {
            check_resource(value, trail, errors);
        }
    });
}

pub(super) fn check_resource(object: &Value, trail: &Trail<'_>, errors: &mut FieldErrors) {
    for key in ["apiVersion", "kind"] {
        let field = Trail::Field(trail, key);
        match object.get(key).map(|value| (value, value.text())) {
            None => errors.required(field, ""),
            Some((value, _)) if !value.is_string() => errors.invalid(field, value.clone(), "must be a string"),
            Some((_, "")) => errors.invalid(field, "", "must not be empty"),
            Some((_, kind)) if key == "kind" => errors.check(field, kind, names::kind),
            Some((_, version)) if version.matches('/').count() > 1 => {
                errors.invalid(field, version, format!("unexpected GroupVersion string: {version}"));
            }
            Some(_) => {}
        }
    }
    let path = Trail::Field(trail, "metadata").to_string();
    if !object.namespace().is_empty() {
        errors.check(format_args!("{path}.namespace"), object.namespace(), names::dns_label);
    }
    metadata::validate_at(&path, &object["metadata"], names::path_segment, errors);
}
