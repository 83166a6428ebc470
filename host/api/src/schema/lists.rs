//! In a set or a keyed list, no two items have the same key.

use std::collections::HashMap;

use serde_json::Value;

use super::{ListKind, Shape, Trail};
use crate::{FieldErrors, Json};

pub(super) fn check(object: &Value, shape: Shape<'_>) -> FieldErrors {
    let mut errors = FieldErrors::default();
    super::walk(object, shape, &Trail::Root, &mut |value, shape, trail| {
        if *shape.list_kind() != ListKind::Atomic {
            check_list(value.items(), shape, trail, &mut errors);
        }
    });
    errors
}

fn check_list(items: &[Value], shape: Shape<'_>, trail: &Trail<'_>, errors: &mut FieldErrors) {
    let is_set = *shape.list_kind() == ListKind::Set;
    if let Some(index) = items.iter().position(|item| !is_set && !item.is_object() && !item.is_null()) {
        let detail = "must be an object for an array of list-type map";
        return errors.invalid(Trail::Index(trail, index), items[index].clone(), detail);
    }
    let mut counts: HashMap<Value, usize> = HashMap::new();
    for (index, item) in items.iter().enumerate().filter(|_| items.len() > 1) {
        let key = || {
            if is_set {
                item.clone()
            } else {
                shape.key_fields(item).filter(|_| !item.is_null()).map(|(name, value)| (name, value.clone())).collect()
            }
        };
        if *counts.entry(key()).and_modify(|count| *count += 1).or_insert(1) == 2 {
            errors.duplicate(Trail::Index(trail, index), key());
        }
    }
}
