//! Walks over objects, guided by how their schema says that each map and list merges.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::FieldSet;
use crate::Json;
use crate::object::type_name;
use crate::schema::{ListKind, Shape};

/// How a value is owned: whole, or part by part.
enum Parts<'a> {
    Whole,
    Fields(&'a Map<String, Value>),
    Items(&'a [Value]),
}

fn parts<'a>(value: &'a Value, shape: Shape<'_>) -> Parts<'a> {
    match value {
        Value::Object(map) if !shape.is_atomic_map() => Parts::Fields(map),
        Value::Array(items) if *shape.list_kind() != ListKind::Atomic => Parts::Items(items),
        _ => Parts::Whole,
    }
}

fn field_step(name: &str) -> String {
    ["f:", name].concat()
}

fn keyed<'a>(items: &'a [Value], shape: Shape<'_>) -> impl Iterator<Item = (String, &'a Value)> {
    items.iter().filter_map(move |item| Some((shape.item_key(item)?, item)))
}

/// Refuses a configuration that cannot be merged: an undeclared field, a wrong type, or a missing or repeated key.
pub fn check(value: &Value, shape: Shape<'_>) -> Result<(), String> {
    let wanted = shape.kind();
    let found = type_name(value);
    let is_numeric = |kind| kind == "integer" || kind == "number";
    if !(wanted.is_empty() || value.is_null() || wanted == found || (is_numeric(wanted) && is_numeric(found))) {
        return Err(format!(": expected {wanted}, got {found}"));
    }
    for (name, child) in value.entries() {
        match shape.declared(name) {
            Some(declared) => check(child, declared).map_err(|problem| format!(".{name}{problem}"))?,
            None if shape.is_free_form() => {}
            None => return Err(format!(".{name}: field not declared in schema")),
        }
    }
    let mut seen = HashSet::new();
    for (index, item) in value.items().iter().enumerate() {
        if *shape.list_kind() != ListKind::Atomic {
            let key = shape.item_key(item).ok_or_else(|| {
                format!(": element {index}: associative list with keys has an element that omits all key fields")
            })?;
            if let Some(repeated) = seen.replace(key) {
                return Err(format!(": duplicate entries for key {}", &repeated[2..]));
            }
        }
        check(item, shape.items()).map_err(|problem| format!("[{index}]{problem}"))?;
    }
    Ok(())
}

/// The fields that applying `value` claims.
pub fn fields(value: &Value, shape: Shape<'_>) -> FieldSet {
    let mut set = FieldSet::default();
    match parts(value, shape) {
        Parts::Whole => set.member = true,
        Parts::Fields(map) => {
            for (name, child) in map {
                let mut below = fields(child, shape.child(name));
                below.member |= shape.property(name).is_none() || child.as_object().is_some_and(Map::is_empty);
                set.attach(|| field_step(name), below);
            }
        }
        Parts::Items(items) => {
            for (key, item) in keyed(items, shape) {
                set.attach(|| key, FieldSet { member: true, ..fields(item, shape.items()) });
            }
        }
    }
    set
}

/// `value` and everything in it.
fn everything(value: &Value, shape: Shape<'_>) -> FieldSet {
    let children = match parts(value, shape) {
        Parts::Whole => return FieldSet::leaf(),
        Parts::Fields(map) => {
            map.iter().map(|(name, child)| (field_step(name), everything(child, shape.child(name)))).collect()
        }
        Parts::Items(items) => keyed(items, shape).map(|(key, item)| (key, everything(item, shape.items()))).collect(),
    };
    FieldSet { member: true, children }
}

#[derive(Default)]
pub struct Changes {
    /// Added or modified.
    pub changed: FieldSet,
    pub removed: FieldSet,
}

impl Changes {
    fn record(&mut self, step: impl Fn() -> String, old: Option<&Value>, new: Option<&Value>, shape: Shape<'_>) {
        match (old, new) {
            (Some(old), Some(new)) => {
                let below = compare(old, new, shape);
                self.changed.attach(&step, below.changed);
                self.removed.attach(&step, below.removed);
            }
            (None, Some(new)) => self.changed.attach(step, everything(new, shape)),
            (Some(old), None) => self.removed.attach(step, everything(old, shape)),
            (None, None) => {}
        }
    }
}

pub fn compare(old: &Value, new: &Value, shape: Shape<'_>) -> Changes {
    let mut changes = Changes::default();
    // A null stands for an empty map or list.
    let kinds =
        (parts(if old.is_null() { new } else { old }, shape), parts(if new.is_null() { old } else { new }, shape));
    match kinds {
        (Parts::Fields(_), Parts::Fields(_)) => {
            let added = new.entries().keys().filter(|name| old.get(name).is_none());
            for name in old.entries().keys().chain(added) {
                changes.record(|| field_step(name), old.get(name), new.get(name), shape.child(name));
            }
        }
        (Parts::Items(_), Parts::Items(_)) => {
            let mut before: HashMap<String, &Value> = keyed(old.items(), shape).collect();
            for (key, item) in keyed(new.items(), shape) {
                changes.record(|| key.clone(), before.remove(&key), Some(item), shape.items());
            }
            for (key, item) in before {
                changes.record(|| key.clone(), Some(item), None, shape.items());
            }
        }
        _ if old == new => {}
        _ => {
            changes = Changes {
                changed: everything(new, shape),
                removed: FieldSet { member: false, ..everything(old, shape) },
            }
        }
    }
    changes
}

pub fn merge(live: &mut Value, config: &Value, shape: Shape<'_>) {
    match (parts(config, shape), &mut *live) {
        (Parts::Fields(changes), Value::Object(_)) => {
            changes.iter().for_each(|(name, change)| merge(live.at(name), change, shape.child(name)));
        }
        (Parts::Items(changes), Value::Array(items)) => *items = merge_items(std::mem::take(items), changes, shape),
        (Parts::Whole, kept) if config.is_null() && !matches!(parts(kept, shape), Parts::Whole | Parts::Items([])) => {}
        _ => *live = config.clone(),
    }
}

/// The applied items come in the applied order. Other items keep their places among them.
fn merge_items(live: Vec<Value>, config: &[Value], shape: Shape<'_>) -> Vec<Value> {
    let applied: HashMap<String, usize> =
        keyed(config, shape).enumerate().map(|(index, (key, _))| (key, index)).collect();
    let mut merged = vec![Value::Null; config.len()];
    let mut places = Vec::new();
    for item in live {
        match shape.item_key(&item).and_then(|key| applied.get(&key)) {
            Some(index) => {
                merged[*index] = item;
                places.push(Ok(*index));
            }
            None => places.push(Err(item)),
        }
    }
    let mut shared =
        (0..config.len()).filter(|index| !merged[*index].is_null()).collect::<Vec<_>>().into_iter().peekable();
    merged.iter_mut().zip(config).for_each(|(item, change)| merge(item, change, shape.items()));
    let mut pending = merged.into_iter().enumerate().peekable();
    let mut result = Vec::new();
    for place in places {
        match place {
            Err(item) => result.push(item),
            Ok(index) if shared.next_if_eq(&index).is_some() => {
                result.extend(std::iter::from_fn(|| pending.next_if(|(at, _)| *at <= index)).map(|(_, item)| item));
            }
            Ok(_) => {}
        }
    }
    result.extend(pending.map(|(_, item)| item));
    result
}

/// Removes the paths in `doomed`, and any map or list that this leaves empty.
pub fn remove(value: &mut Value, doomed: &FieldSet, shape: Shape<'_>) {
    let survives = |child: &mut Value, doomed: Option<&FieldSet>, shape| {
        doomed.is_none_or(|doomed| {
            let size = |value: &Value| value.items().len() + value.entries().len();
            let before = size(child);
            remove(child, doomed, shape);
            !doomed.member && (before == 0 || size(child) > 0)
        })
    };
    match value {
        Value::Object(map) if !shape.is_atomic_map() => {
            map.retain(|name, child| survives(child, doomed.children.get(&field_step(name)), shape.child(name)));
        }
        Value::Array(items) => items.retain_mut(|item| {
            let doomed = shape.item_key(item).and_then(|key| doomed.children.get(&key));
            survives(item, doomed, shape.items())
        }),
        _ => {}
    }
}
