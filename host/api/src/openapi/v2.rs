//! OpenAPI version 2, which older clients and the aggregator read.

use serde_json::{Map, Value, json};

use super::{COMPONENTS, GVK, SCALE, for_each_child, info};
use crate::Json;
use crate::schema::{PRESERVE_UNKNOWN, REF_PREFIX};

pub use super::protobuf::encode as to_protobuf;

/// Merges version 3 documents into one of version 2.
pub fn from_v3(documents: impl Iterator<Item = Value>) -> Value {
    let mut paths = Map::new();
    let mut definitions = Map::new();
    for mut document in documents {
        paths.append(document.at("paths").entries_mut());
        for (name, schema) in std::mem::take(document.at("components").at("schemas").entries_mut()) {
            // One group's kind may be a mere part of another group's.
            if schema[GVK].is_array() || !definitions.contains_key(&name) {
                definitions.insert(name, schema);
            }
        }
    }
    definitions.values_mut().for_each(lower_schema);
    for item in paths.values_mut() {
        lower_parameters(item);
        item.entries_mut().values_mut().filter(|operation| operation.is_object()).for_each(lower_operation);
    }
    json!({ "swagger": "2.0", "info": info(), "paths": paths, "definitions": definitions })
}

/// For a document that a parent cluster merges into its own, which defines `Scale` too. Clients such as Argo CD fail
/// on a kind that is defined twice, so this spells ours out, with no kind, wherever it is used.
pub fn inline_scale(document: &mut Value) {
    fn replace(value: &mut Value, reference: &str, schema: &Value) {
        match value {
            _ if value["$ref"] == reference => *value = schema.clone(),
            Value::Object(entries) => entries.values_mut().for_each(|inner| replace(inner, reference, schema)),
            Value::Array(items) => items.iter_mut().for_each(|inner| replace(inner, reference, schema)),
            _ => {}
        }
    }
    let mut scale = document.at("definitions").unset(SCALE);
    scale.unset(GVK);
    replace(document.at("paths"), &format!("{REF_PREFIX}{SCALE}"), &scale);
}

/// Version 2 cannot say "or null", "any of" or "and other fields". What it cannot say is left open.
fn lower_schema(schema: &mut Value) {
    let target = schema["$ref"]
        .as_str()
        .or(schema["allOf"][0]["$ref"].as_str())
        .map(|target| target.replace(COMPONENTS, REF_PREFIX));
    schema.set("$ref", target);
    let required =
        schema["required"].items().iter().filter(|name| !schema["properties"][name.text()]["nullable"].is_true());
    schema.set_list("required", required.cloned().collect());
    let is_nullable = schema.unset("nullable").is_true();
    if is_nullable || schema[PRESERVE_UNKNOWN].is_true() {
        schema.unset("items");
        schema.unset("properties");
        if is_nullable || schema["type"] == "array" {
            schema.unset("type");
        }
    }
    for key in ["allOf", "anyOf", "oneOf", "not"] {
        schema.unset(key);
    }
    for_each_child(schema, lower_schema);
}

fn lower_parameters(holder: &mut Value) {
    for parameter in holder.items_at("parameters") {
        let kind = parameter.unset("schema").unset("type");
        parameter.set("type", kind);
    }
}

/// The media types of a body or a reply, and its schema.
fn take_content(holder: &mut Value) -> (Vec<Value>, Value) {
    let content = holder.unset("content");
    let mut schema = content.entries().values().next().map_or(Value::Null, |first| first["schema"].clone());
    lower_schema(&mut schema);
    (content.entries().keys().map(|name| name.as_str().into()).collect(), schema)
}

fn lower_operation(operation: &mut Value) {
    lower_parameters(operation);
    let reply = operation.at("responses").at("200");
    let (produces, schema) = take_content(reply);
    reply.set("schema", schema);
    operation.set("produces", produces);
    if let mut body @ Value::Object(_) = operation.unset("requestBody") {
        let (consumes, schema) = take_content(&mut body);
        operation.set("consumes", consumes);
        let mut parameters = operation["parameters"].items().to_vec();
        parameters.push(json!({ "name": "body", "in": "body", "required": true, "schema": schema }));
        operation.set("parameters", parameters);
    }
}
