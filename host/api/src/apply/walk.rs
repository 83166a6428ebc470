//! Walks over objects, guided by how their schema says that each map and list merges.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::FieldSet;
use crate::Json;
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

/// Each key's items. A stored list may repeat a key, and such items are then owned as one.
fn grouped<'a>(items: &'a [Value], shape: Shape<'_>) -> HashMap<String, Vec<&'a Value>> {
    let mut groups: HashMap<String, Vec<&Value>> = HashMap::new();
    keyed(items, shape).for_each(|(key, item)| groups.entry(key).or_default().push(item));
    groups
}

fn keyed<'a>(items: &'a [Value], shape: Shape<'_>) -> impl Iterator<Item = (String, &'a Value)> {
    items.iter().filter_map(move |item| Some((shape.item_key(item)?, item)))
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
            for (key, group) in grouped(items, shape) {
                let within = if let [only] = group[..] { fields(only, shape.items()) } else { FieldSet::default() };
                set.attach(|| key, FieldSet { member: true, ..within });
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
        Parts::Items(items) => {
            grouped(items, shape).into_iter().map(|(key, group)| (key, everything_in(&group, shape.items()))).collect()
        }
    };
    FieldSet { member: true, children }
}

fn everything_in(group: &[&Value], shape: Shape<'_>) -> FieldSet {
    match group {
        [] => FieldSet::default(),
        [only] => everything(only, shape),
        _ => FieldSet::leaf(),
    }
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

    fn record_items(&mut self, key: &str, old: &[&Value], new: &[&Value], shape: Shape<'_>) {
        match (old, new) {
            ([old], [new]) => self.record(|| key.into(), Some(old), Some(new), shape),
            _ if old == new => {}
            ([_, _, ..], [_, _, ..]) => self.changed.attach(|| key.into(), FieldSet::leaf()),
            _ => {
                self.removed.attach(|| key.into(), everything_in(old, shape));
                self.changed.attach(|| key.into(), everything_in(new, shape));
            }
        }
    }
}

fn has_parts(value: &Value) -> bool {
    !value.items().is_empty() || !value.entries().is_empty()
}

pub fn compare(old: &Value, new: &Value, shape: Shape<'_>) -> Changes {
    let mut changes = Changes::default();
    // A null stands for an empty map or list.
    let kinds =
        (parts(if old.is_null() { new } else { old }, shape), parts(if new.is_null() { old } else { new }, shape));
    match kinds {
        _ if !has_parts(old) && !has_parts(new) => changes.changed.member = old != new,
        (Parts::Fields(_), Parts::Fields(_)) => {
            let added = new.entries().keys().filter(|name| old.get(name).is_none());
            for name in old.entries().keys().chain(added) {
                changes.record(|| field_step(name), old.get(name), new.get(name), shape.child(name));
            }
        }
        (Parts::Items(_), Parts::Items(_)) => {
            let mut before = grouped(old.items(), shape);
            for (key, group) in grouped(new.items(), shape) {
                changes.record_items(&key, &before.remove(&key).unwrap_or_default(), &group, shape.items());
            }
            before.into_iter().for_each(|(key, group)| changes.record_items(&key, &group, &[], shape.items()));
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
        (Parts::Whole, kept) if config.is_null() && has_parts(kept) && !matches!(parts(kept, shape), Parts::Whole) => {}
        _ => *live = config.clone(),
    }
}

/// The applied items come in the applied order. Other items keep their places among them.
fn merge_items(live: Vec<Value>, config: &[Value], shape: Shape<'_>) -> Vec<Value> {
    let applied: HashMap<String, usize> =
        keyed(config, shape).enumerate().map(|(index, (key, _))| (key, index)).collect();
    let mut merged = vec![Value::Null; config.len()];
    let mut is_live = vec![false; config.len()];
    let mut places = Vec::new();
    for item in live {
        match shape.item_key(&item).and_then(|key| applied.get(&key)) {
            Some(index) => {
                // Items that share a key are replaced, not merged.
                merged[*index] = if std::mem::replace(&mut is_live[*index], true) { Value::Null } else { item };
                places.push(Ok(*index));
            }
            None => places.push(Err(item)),
        }
    }
    let mut shared = (0..config.len()).filter(|index| is_live[*index]).peekable();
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

/// What is left of a map or list whose last part is removed.
#[derive(Clone, Copy, PartialEq)]
pub enum Emptied {
    Null,
    /// kube-apiserver leaves a null even where its own validation then refuses it. There, we leave it empty.
    NullIfAllowed,
}

/// Removes the paths in `doomed`.
pub fn remove(value: &mut Value, doomed: &FieldSet, shape: Shape<'_>, emptied: Emptied) {
    let survives = |child: &mut Value, doomed: Option<&FieldSet>, shape: Shape<'_>| {
        let Some(doomed) = doomed.filter(|doomed| !doomed.member) else { return doomed.is_none() };
        remove(child, doomed, shape, emptied);
        let allows_null = shape.node.nullable || shape.node.default.is_some() || shape.kind().is_empty();
        if (child.is_object() || child.is_array()) && !has_parts(child) && (emptied == Emptied::Null || allows_null) {
            *child = Value::Null;
        }
        true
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
