//! A type's JSON Schema, in the structural form that Kubernetes wants.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

const COPIED: [&str; 15] = [
    "description",
    "type",
    "format",
    "enum",
    "required",
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
];

/// `#[schemars(extend("x-verbatim" = {…}))]` is a merge patch on the finished schema, for what no type can say.
const VERBATIM: &str = "x-verbatim";

pub fn of<T: JsonSchema>() -> Value {
    without::<T>(&[])
}

/// The host has its own schema for the fields that every object has.
pub fn of_resource<T: JsonSchema>() -> Value {
    without::<T>(&["apiVersion", "kind", "metadata"])
}

fn without<T: JsonSchema>(left_out: &[&str]) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.definitions_path = "/definitions".into();
    });
    let source = settings.into_generator().into_root_schema_for::<T>().to_value();
    let mut schema = derived(&source);
    let mut definitions: Map<_, _> =
        entries(&source["definitions"]).map(|(name, inner)| (name.clone(), structural(inner))).collect();
    if source.to_string().contains(r##""$ref":"#""##) {
        definitions.insert("Root".into(), schema.clone());
    }
    if !definitions.is_empty() {
        schema["definitions"] = definitions.into();
    }
    for &key in left_out {
        schema.get_mut("properties").and_then(Value::as_object_mut).map(|properties| properties.remove(key));
    }
    patch(&mut schema, &source[VERBATIM]);
    schema
}

fn patch(schema: &mut Value, changes: &Value) {
    for (key, change) in entries(changes) {
        match change {
            Value::Null => drop(schema.as_object_mut().map(|schema| schema.remove(key))),
            Value::Object(_) => {
                if !schema[key].is_object() {
                    schema[key] = json!({});
                }
                patch(&mut schema[key], change);
            }
            _ => schema[key] = change.clone(),
        }
    }
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn structural(source: &Value) -> Value {
    let mut schema = derived(source);
    patch(&mut schema, &source[VERBATIM]);
    schema
}

fn derived(source: &Value) -> Value {
    let branches =
        ["anyOf", "oneOf"].iter().flat_map(|key| items(&source[key])).filter(|branch| branch["type"] != "null");
    let mut schema = branches.map(structural).reduce(either).unwrap_or(json!({}));
    // A flattened enum's fields are in the branches, and the struct's own are beside them.
    let flattened = items(&source["allOf"]).map(structural).chain([schema.clone()]).collect::<Vec<_>>();
    for (key, value) in entries(source) {
        if key == "patternProperties" {
            // The keys of a map such as `BTreeMap<u16, T>`.
            schema["additionalProperties"] =
                entries(value).map(|(_, inner)| structural(inner)).next().unwrap_or_default();
        }
        schema[key] = match (key.as_str(), value) {
            ("type", Value::Array(_)) => items(value).find(|kind| *kind != "null").cloned().unwrap_or_default(),
            ("enum", _) => items(value).filter(|choice| !choice.is_null()).cloned().collect(),
            ("properties", _) => {
                Value::Object(entries(value).map(|(name, inner)| (name.clone(), structural(inner))).collect())
            }
            ("items" | "additionalProperties", Value::Object(_) | Value::Bool(true)) => structural(value),
            ("$ref", _) if value == "#" => "#/definitions/Root".into(),
            // `#[serde(default)]` on an empty value only means that the field may be left out.
            ("default", _) if !is_empty(value) => crate::edit::without_nulls(value.clone()),
            _ if COPIED.contains(&key.as_str()) || key == "$ref" || key.starts_with("x-kubernetes-") => value.clone(),
            _ => continue,
        };
    }
    for part in flattened.iter().filter(|part| part["properties"].is_object()) {
        entries(&part["properties"]).for_each(|(name, inner)| schema["properties"][name] = inner.clone());
        let added = items(&part["required"]).filter(|name| !items(&schema["required"]).any(|own| own == *name));
        schema["required"] = items(&schema["required"]).chain(added).cloned().collect();
    }
    if let Some(only) = source.get("const") {
        schema["enum"] = json!([only]);
    }
    // In Wasm, `isize` and `usize` have 32 bits too.
    let bounds =
        [(["int32", "int"], json!(i32::MIN), json!(i32::MAX)), (["uint32", "uint"], json!(0), json!(u32::MAX))];
    if let Some((_, least, most)) =
        bounds.into_iter().find(|(formats, ..)| formats.iter().any(|format| source["format"] == *format))
    {
        schema["minimum"] = source.get("minimum").cloned().unwrap_or(least);
        schema["maximum"] = source.get("maximum").cloned().unwrap_or(most);
    }
    let is_untyped = ["type", "$ref", "x-kubernetes-int-or-string"].iter().all(|key| schema.get(key).is_none());
    if is_untyped || source["additionalProperties"] == true {
        schema.as_object_mut().map(|schema| schema.remove("additionalProperties"));
        schema["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    if schema["type"] == "array" && schema.get("items").is_none() {
        schema["items"] = structural(&Value::Null);
    }
    schema
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().all(is_empty),
        other => [Value::Null, json!(""), json!(0), json!(0.0), json!(false), json!([])].contains(other),
    }
}

/// One schema that takes both of an enum's variants.
fn either(mut left: Value, right: Value) -> Value {
    match (left["type"].as_str(), right["type"].as_str()) {
        (Some("integer"), Some("string")) | (Some("string"), Some("integer")) => {
            json!({ "x-kubernetes-int-or-string": true })
        }
        (Some("object"), Some("object")) => {
            let required: Value = items(&left["required"])
                .filter(|name| items(&right["required"]).any(|other| other == *name))
                .cloned()
                .collect();
            let mut properties = left["properties"].take();
            for (name, theirs) in entries(&right["properties"]) {
                properties[name] =
                    properties.get(name).cloned().map_or(theirs.clone(), |ours| either(ours, theirs.clone()));
            }
            json!({ "type": "object", "properties": properties, "required": required })
        }
        _ if left == right => left,
        (Some(a), Some(b)) if a == b && left["enum"].is_array() && right["enum"].is_array() => {
            json!({ "type": a, "enum": items(&left["enum"]).chain(items(&right["enum"])).collect::<Vec<_>>() })
        }
        (Some(a), Some(b)) if a == b && a != "array" => json!({ "type": a }),
        _ => json!({ "x-kubernetes-preserve-unknown-fields": true }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[derive(serde::Serialize, schemars::JsonSchema)]
    #[serde(tag = "type")]
    enum Source {
        Git { url: String },
        Chart { version: String },
    }

    #[derive(serde::Serialize, schemars::JsonSchema)]
    struct Spec {
        #[serde(flatten)]
        source: Source,
        ports: std::collections::BTreeMap<u16, bool>,
    }

    #[test]
    fn a_flattened_enum_and_a_map_with_numeric_keys_keep_their_fields() {
        let schema = super::of::<Spec>();
        assert!(super::entries(&schema["properties"]).map(|(name, _)| name).eq(["ports", "type", "url", "version"]));
        assert_eq!(schema["required"], json!(["ports", "type"]));
        assert_eq!(schema["properties"]["ports"]["additionalProperties"], json!({"type": "boolean"}));
    }
}
