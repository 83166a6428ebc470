//! Brings an object into its schema's shape: pruning and defaulting.

use serde_json::{Value, json};

use super::{Schema, Shape, Trail};
use crate::builtin::Type;
use crate::{FieldErrors, Json, limits};

/// What becomes of a null that the schema neither allows nor has a default for.
#[derive(Clone, Copy, PartialEq)]
pub enum Nulls {
    Drop,
    /// For validation to refuse, as it is after a server-side apply.
    Keep,
}

impl Schema {
    /// Drops the fields that the schema lacks. Returns the dropped fields' paths.
    /// It fails on metadata of a wrong type.
    pub fn prune(&self, object: &mut Value, nulls: Nulls) -> Result<Vec<String>, String> {
        prune_value(object, self.root(), nulls)
    }

    /// Drops the fields of metadata that have a wrong type, as one that was stored before it was embedded may.
    pub fn drop_malformed_metadata(&self, object: &mut Value) {
        drop_malformed(object, self.root());
    }

    /// Fills in the schema's defaults, and says whether there were any to fill.
    pub fn apply_defaults(&self, object: &mut Value) -> bool {
        self.has_defaults && fill_defaults(object, self.root())
    }
}

pub(super) fn prune_value(value: &mut Value, shape: Shape<'_>, nulls: Nulls) -> Result<Vec<String>, String> {
    let mut unknown = Vec::new();
    prune(value, shape, false, nulls, &Trail::Root, &mut unknown).map(|()| unknown)
}

pub(super) fn fill_defaults(value: &mut Value, shape: Shape<'_>) -> bool {
    let mut room = limits::BODY_BYTES;
    fill(value, shape, true, limits::NESTING + 1, &mut room);
    room != limits::BODY_BYTES
}

fn prune(
    value: &mut Value,
    shape: Shape<'_>,
    inherited: bool,
    nulls: Nulls,
    trail: &Trail<'_>,
    unknown: &mut Vec<String>,
) -> Result<(), String> {
    let preserves = inherited || shape.preserves_unknown();
    let mut outcome = Ok(());
    match value {
        Value::Array(items) if shape.node.items.is_some() || !preserves => {
            let each = if shape.node.items.is_some() { shape.items() } else { Shape::fieldless() };
            for (index, item) in items.iter_mut().enumerate() {
                prune(item, each, preserves, nulls, &Trail::Index(trail, index), unknown)?;
            }
        }
        Value::Object(map) => map.retain(|key, child| {
            let field = Trail::Field(trail, key);
            // A key that the schema forbids is left for validation to refuse.
            let forbidden = (shape.node.allows_any_key == Some(false)).then(Shape::fieldless);
            let Some(declared) = shape.declared(key).or(forbidden) else {
                if !preserves && unknown.len() < limits::FIELD_ERRORS {
                    unknown.push(field.to_string());
                }
                return preserves;
            };
            let is_embedded = shape.node.is_resource && !matches!(trail, Trail::Root);
            let own = if is_embedded { shape.own_property(key) } else { Some(declared) };
            if child.is_null() && own.is_some() {
                return nulls == Nulls::Keep || own.is_some_and(|own| own.node.nullable || own.node.default.is_some());
            }
            if outcome.is_ok() {
                outcome = match key.as_str() {
                    "metadata" if shape.node.is_resource => prune_metadata(child, &field, unknown).map_err(|problem| {
                        if is_embedded { invalid(&field, child, &problem) } else { format!("{field}: {problem}") }
                    }),
                    "apiVersion" | "kind" if is_embedded && !child.is_string() => {
                        Err(invalid(&field, child, "must be a string"))
                    }
                    _ => prune(child, declared, false, nulls, &field, unknown),
                };
            }
            true
        }),
        _ => {}
    }
    outcome
}

fn invalid(trail: &Trail<'_>, value: &Value, problem: &str) -> String {
    let mut errors = FieldErrors::default();
    errors.invalid(trail, value.clone(), problem);
    errors.to_string()
}

fn drop_malformed(value: &mut Value, shape: Shape<'_>) {
    if let Some(metadata) = value.get_mut("metadata").filter(|_| shape.node.is_resource) {
        let is_sound =
            |key: &str, field: &Value| Type::named("ObjectMeta").normalize(&mut json!({ key: field })).is_ok();
        metadata.entries_mut().retain(|key, field| is_sound(key, field));
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_malformed(item, shape.items())),
        Value::Object(map) => map.iter_mut().for_each(|(key, child)| drop_malformed(child, shape.child(key))),
        _ => {}
    }
}

fn prune_metadata(metadata: &mut Value, trail: &Trail<'_>, unknown: &mut Vec<String>) -> Result<(), String> {
    if metadata.is_null() {
        metadata.entries_mut();
    }
    let dropped = Type::named("ObjectMeta").normalize(metadata)?;
    unknown.extend(dropped.iter().map(|path| format!("{trail}.{path}")));
    Ok(())
}

/// `levels` and `room` stop defaults that beget defaults. An object that uses either up is too large to store.
fn fill(value: &mut Value, shape: Shape<'_>, prunes: bool, levels: usize, room: &mut usize) {
    if levels == 0 || *room == 0 {
        return;
    }
    if value.is_null() && !shape.node.nullable {
        *value = take_default(shape, prunes, room).unwrap_or_default();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| fill(item, shape.items(), prunes, levels - 1, room)),
        Value::Object(map) => {
            let before = *room;
            // The host sets the outer resource's type and metadata.
            let is_host_owned =
                |key: &str| shape.is_outer_resource() && ["apiVersion", "kind", "metadata"].contains(&key);
            // A schema describes only a part of metadata, so what it lacks there is not unknown.
            let prunes_in = |key: &str| prunes && !(shape.node.is_resource && key == "metadata");
            for (name, index) in &shape.node.properties {
                let field = shape.schema.shape(*index);
                if field.node.default.is_some() && !map.contains_key(name) && !is_host_owned(name) {
                    map.extend(take_default(field, prunes_in(name), room).map(|default| (name.clone(), default)));
                }
            }
            for (key, child) in map.iter_mut().filter(|(key, _)| !is_host_owned(key)) {
                if let Some(declared) = shape.own_child(key) {
                    fill(child, declared, prunes_in(key), levels - 1, room);
                }
            }
            let is_embedded = shape.node.is_resource && !shape.is_outer_resource();
            if let Some(metadata) = map.get_mut("metadata").filter(|_| is_embedded && *room != before) {
                let _ = Type::named("ObjectMeta").normalize(metadata);
            }
        }
        _ => {}
    }
}

fn take_default(shape: Shape<'_>, prunes: bool, room: &mut usize) -> Option<Value> {
    let mut default = shape.node.default.clone()?;
    *room = room.saturating_sub(default.to_string().len() + 4);
    if prunes {
        let _ = prune_value(&mut default, shape, Nulls::Keep);
    }
    Some(default)
}
