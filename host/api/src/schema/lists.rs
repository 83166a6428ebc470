//! What JSON Schema cannot say: keys are unique in sets and keyed lists, and embedded resources are well formed.

use std::collections::HashMap;

use serde_json::Value;

use super::{ListKind, Shape, Trail};
use crate::{FieldErrors, Json, metadata, names};

pub(super) fn check(value: &Value, shape: Shape<'_>, trail: &Trail<'_>, errors: &mut FieldErrors) {
    match value {
        Value::Object(map) => {
            if shape.node.is_resource && !matches!(trail, Trail::Root) {
                check_embedded(value, trail, errors);
            }
            for (key, child) in map.iter().filter(|(key, _)| !(shape.node.is_resource && *key == "metadata")) {
                if let Some(declared) = shape.declared(key) {
                    check(child, declared, &trail.enter(shape, key), errors);
                }
            }
        }
        Value::Array(items) => {
            let mut counts: HashMap<String, usize> = HashMap::new();
            for (index, item) in items.iter().enumerate() {
                let trail = Trail::Index(trail, index);
                let count =
                    shape.item_key(item).map(|key| *counts.entry(key).and_modify(|count| *count += 1).or_insert(1));
                if count == Some(2) {
                    errors.duplicate(
                        trail,
                        if *shape.list_kind() == ListKind::Set { item.clone() } else { shape.key_fields(item).into() },
                    );
                }
                check(item, shape.items(), &trail, errors);
            }
        }
        _ => {}
    }
}

fn check_embedded(object: &Value, trail: &Trail<'_>, errors: &mut FieldErrors) {
    for key in ["apiVersion", "kind"] {
        let field = Trail::Field(trail, key);
        match object.get(key) {
            None => errors.required(field, ""),
            Some(value) if value.text().is_empty() => errors.invalid(field, value.clone(), "must not be empty"),
            Some(value) if key == "apiVersion" && value.text().matches('/').count() > 1 => {
                errors.invalid(field, value.clone(), format!("unexpected GroupVersion string: {}", value.text()));
            }
            Some(_) => {}
        }
    }
    metadata::validate_at(&format!("{trail}.metadata"), &object["metadata"], names::path_segment, errors);
}
