//! Brings an object into its schema's shape: pruning and defaulting.

use serde_json::Value;

use super::{Schema, Shape, Trail};
use crate::builtin::Type;
use crate::limits;

impl Schema {
    /// Drops the fields that the schema lacks and the nulls that it does not allow. Returns the dropped fields' paths.
    /// It fails on metadata of a wrong type.
    pub fn prune(&self, object: &mut Value) -> Result<Vec<String>, String> {
        let mut unknown = Vec::new();
        prune(object, self.root(), false, &Trail::Root, &mut unknown).map(|()| unknown)
    }

    /// Fills in the schema's defaults, and says whether there were any to fill.
    pub fn apply_defaults(&self, object: &mut Value) -> bool {
        let mut room = limits::BODY_BYTES;
        if self.has_defaults {
            fill(object, self.root(), limits::NESTING + 1, &mut room);
        }
        room != limits::BODY_BYTES
    }
}

fn prune(
    value: &mut Value,
    shape: Shape<'_>,
    inherited: bool,
    trail: &Trail<'_>,
    unknown: &mut Vec<String>,
) -> Result<(), String> {
    let preserves = inherited || shape.preserves_unknown();
    let mut outcome = Ok(());
    match value {
        Value::Array(items) if shape.node.items.is_some() => {
            for (index, item) in items.iter_mut().enumerate() {
                prune(item, shape.items(), preserves, &Trail::Index(trail, index), unknown)?;
            }
        }
        Value::Object(map) => map.retain(|key, child| {
            let trail = Trail::Field(trail, key);
            let Some(declared) = shape.declared(key) else {
                if !preserves && unknown.len() < limits::FIELD_ERRORS {
                    unknown.push(trail.to_string());
                }
                return preserves;
            };
            if child.is_null() {
                return declared.node.nullable || declared.node.default.is_some();
            }
            if outcome.is_ok() {
                outcome = match key.as_str() {
                    "metadata" if shape.node.is_resource => prune_metadata(child, &trail, unknown),
                    _ => prune(child, declared, false, &trail, unknown),
                };
            }
            true
        }),
        _ => {}
    }
    outcome
}

fn prune_metadata(metadata: &mut Value, trail: &Trail<'_>, unknown: &mut Vec<String>) -> Result<(), String> {
    let dropped = Type::named("ObjectMeta").normalize(metadata).map_err(|problem| format!("{trail}: {problem}"))?;
    unknown.extend(dropped.iter().map(|path| format!("{trail}.{path}")));
    Ok(())
}

/// `levels` and `room` stop defaults that beget defaults. An object that uses either up is too large to store.
fn fill(value: &mut Value, shape: Shape<'_>, levels: usize, room: &mut usize) {
    if levels == 0 || *room == 0 {
        return;
    }
    if value.is_null() && !shape.node.nullable {
        *value = take_default(shape, room).unwrap_or_default();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| fill(item, shape.items(), levels - 1, room)),
        Value::Object(map) => {
            for (name, index) in &shape.node.properties {
                if !map.contains_key(name)
                    && let Some(default) = take_default(shape.schema.shape(*index), room)
                {
                    map.insert(name.clone(), default);
                }
            }
            for (key, child) in map {
                if let Some(declared) = shape.declared(key) {
                    fill(child, declared, levels - 1, room);
                }
            }
        }
        _ => {}
    }
}

fn take_default(shape: Shape<'_>, room: &mut usize) -> Option<Value> {
    let default = shape.node.default.as_ref()?;
    *room = room.saturating_sub(default.to_string().len() + 4);
    Some(default.clone())
}
