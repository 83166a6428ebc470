//! Finds a value's counterpart in the old object, so that an update is not refused for what it left alone.

use std::collections::HashMap;

use serde_json::Value;

use super::{Dialect, ListKind, Shape, Trail};
use crate::Json;

/// A part of the old object.
#[derive(Clone, Copy)]
pub(super) struct Old<'a> {
    pub value: &'a Value,
    pub shape: Shape<'a>,
}

/// The items of an old list. Only those of a keyed list have counterparts.
pub(super) struct OldItems<'a> {
    shape: Shape<'a>,
    by_key: HashMap<String, &'a Value>,
}

impl<'a> Old<'a> {
    /// The counterpart of a field of the value at `parent`. An object's own type is never excused.
    pub fn field(self, key: &str, parent: &Trail<'_>) -> Option<Self> {
        let is_type =
            matches!(parent, Trail::Root) && self.shape.node.is_resource && ["apiVersion", "kind"].contains(&key);
        self.child(key).filter(|_| !is_type)
    }

    pub fn child(self, key: &str) -> Option<Self> {
        Some(Self { value: self.value.get(key)?, shape: self.shape.own_child(key)? })
    }

    pub fn items(self) -> OldItems<'a> {
        let by_key =
            self.value.items().iter().rev().filter_map(|item| Some((whole_key(self.shape, item)?, item))).collect();
        OldItems { shape: self.shape, by_key }
    }

    /// The order of a keyed list does not count. To kube-apiserver, a field that the schema lacks is always a change.
    pub fn is_same_as(self, new: &Value, dialect: Dialect) -> bool {
        match (self.value, new) {
            (old, new) if dialect == Dialect::Plugin && old == new => true,
            (Value::Object(old), Value::Object(new)) => {
                let is_same = |(key, value): (&String, &Value)| match self.child(key) {
                    Some(old) if self.shape.node.allows_any_key.is_none() || self.shape.own_property(key).is_some() => {
                        old.is_same_as(value, dialect)
                    }
                    _ => dialect == Dialect::Plugin && old.get(key) == Some(value),
                };
                old.len() == new.len() && new.iter().all(is_same)
            }
            (Value::Array(old), Value::Array(new)) if matches!(self.shape.list_kind(), ListKind::Map(_)) => {
                let items = self.items();
                old.len() == new.len()
                    && new.iter().all(|item| items.find(item).is_some_and(|old| old.is_same_as(item, dialect)))
            }
            (old, new) => old == new,
        }
    }
}

/// None for an item whose key has a part that is missing, or is not a scalar.
fn whole_key(list: Shape<'_>, item: &Value) -> Option<String> {
    let ListKind::Map(names) = list.list_kind() else { return None };
    let is_scalar = |name: &String| matches!(item[name], Value::Bool(_) | Value::Number(_) | Value::String(_));
    list.item_key(item).filter(|_| names.iter().all(is_scalar))
}

impl<'a> OldItems<'a> {
    pub fn find(&self, item: &Value) -> Option<Old<'a>> {
        let key = (!self.by_key.is_empty()).then(|| whole_key(self.shape, item))??;
        self.by_key.get(&key).map(|value| Old { value, shape: self.shape.items() })
    }
}
