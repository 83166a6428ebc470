//! A type's JSON Schema, in the structural form that Kubernetes wants.

mod defaults;
mod free_form;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// These have been dealt with by the time that the others are copied. Pruning does the work of the first.
const CONSUMED: [&str; 8] = [
    "unevaluatedProperties",
    "$schema",
    "definitions",
    "const",
    "patternProperties",
    "prefixItems",
    "default",
    VERBATIM,
];
const RULES: &str = "x-kubernetes-validations";
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// `#[schemars(extend("x-verbatim" = {…}))]` is a merge patch on the finished schema, for what no type can say.
const VERBATIM: &str = "x-verbatim";

pub fn of<T: JsonSchema>() -> Value {
    without::<T>(&[])
}

/// The host has its own schema for the fields that every object has.
pub fn of_resource<T: JsonSchema>() -> Value {
    without::<T>(&["apiVersion", "kind", "metadata"])
}

/// Whether the structural schema takes values that the type does not, as for a tuple or an enum with data.
pub fn is_loose<T: JsonSchema>() -> bool {
    fn walk(node: &Value) -> bool {
        let mixed =
            |key| variants(node, key).count() > 1 && variants(node, key).any(|variant| variant["type"] != "string");
        // A quantity, a time or a duration may be out of its type's range.
        let is_parsed = node["x-kubernetes-int-or-string"] == true
            || ["date-time", "duration"].iter().any(|format| node["format"] == *format);
        is_parsed
            || mixed("anyOf")
            || mixed("oneOf")
            || entries(node)
                .any(|(key, inner)| ["prefixItems", "patternProperties"].contains(&key.as_str()) || walk(inner))
            || items(node).any(walk)
    }
    walk(&json_schema::<T>(true))
}

fn json_schema<T: JsonSchema>(is_inlined: bool) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = is_inlined;
        settings.definitions_path = "/definitions".into();
    });
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn without<T: JsonSchema>(left_out: &[&str]) -> Value {
    let mut source = json_schema::<T>(true);
    let named = json_schema::<T>(false);
    free_form::mark(&mut source, &named, &named["definitions"]);
    if source["title"] == *T::schema_name() {
        source.as_object_mut().map(|source| source.remove("title"));
    }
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
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|name| name != key);
        }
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

/// Whether the branches of a combinator are the forms that a type can take. If not, they only narrow its values.
fn has_variants(source: &Value, combinator: &str) -> bool {
    let is_type = |branch: &Value| {
        ["type", "$ref", "anyOf", "oneOf"].iter().any(|key| branch.get(key).is_some()) || *branch == true
    };
    source.get("x-kubernetes-int-or-string").is_none() && items(&source[combinator]).any(is_type)
}

fn variants<'a>(source: &'a Value, combinator: &str) -> impl Iterator<Item = &'a Value> {
    let has_variants = has_variants(source, combinator);
    items(&source[combinator]).filter(move |branch| has_variants && branch["type"] != "null")
}

/// Every keyword that is not translated here is passed on, for the host to translate or to refuse.
fn derived(source: &Value) -> Value {
    let branches = variants(source, "anyOf").chain(variants(source, "oneOf"));
    let mut schema = branches.map(structural).reduce(either).unwrap_or(json!({}));
    // A flattened enum's fields are in the branches, and the struct's own are beside them.
    let flattened = variants(source, "allOf").map(structural).chain([schema.clone()]).collect::<Vec<_>>();
    // The keys of a map such as `BTreeMap<u16, T>`.
    if let Some((_, values)) = entries(&source["patternProperties"]).next() {
        schema["additionalProperties"] = structural(values);
    }
    if let Some(any_of_tuple) = items(&source["prefixItems"]).map(structural).reduce(either) {
        schema["items"] = any_of_tuple;
    }
    for (key, value) in entries(source).filter(|(key, _)| !CONSUMED.contains(&key.as_str())) {
        schema[key] = match (key.as_str(), value) {
            ("type", Value::Array(_)) => items(value).find(|kind| *kind != "null").cloned().unwrap_or_default(),
            ("enum", _) => items(value).filter(|choice| !choice.is_null()).cloned().collect(),
            ("properties", _) => {
                Value::Object(entries(value).map(|(name, inner)| (name.clone(), structural(inner))).collect())
            }
            ("items" | "additionalProperties", Value::Bool(false)) => continue,
            ("items" | "additionalProperties", _) => structural(value),
            ("$ref", _) if value == "#" => "#/definitions/Root".into(),
            // Kubernetes has no sets of values with no type, and Rust's drop their duplicates by themselves.
            ("uniqueItems", _) if structural(&source["items"]).get("type").is_none() => continue,
            (key, _) if COMBINATORS.contains(&key) && has_variants(source, key) => continue,
            _ => value.clone(),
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
    let mut finished = schema.clone();
    patch(&mut finished, &source[VERBATIM]);
    if let Some(default) = defaults::declared(&source["default"], &finished) {
        schema["default"] = default;
    }
    schema
}

/// One schema that takes both of an enum's variants.
fn either(left: Value, right: Value) -> Value {
    if left == right {
        return left;
    }
    let count = |schema: &Value| schema.to_string().matches(RULES).count();
    let most = count(&left).max(count(&right));
    let mut both = merged(left, right);
    if count(&both) < most {
        // The host refuses this, as it does any keyword that would be ignored.
        both[format!("{RULES} in a variant of an enum")] = true.into();
    }
    both
}

fn merged(mut left: Value, right: Value) -> Value {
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
            let is_shared = |name: &str| properties.get(name).is_some() && right["properties"].get(name).is_some();
            let names = entries(&properties).chain(entries(&right["properties"])).map(|(name, _)| name.clone());
            let one_sided: Vec<String> = names.filter(|name| !is_shared(name)).collect();
            for (name, theirs) in entries(&right["properties"]) {
                properties[name] =
                    properties.get(name).cloned().map_or(theirs.clone(), |ours| either(ours, theirs.clone()));
            }
            // One variant's default would be filled into the other.
            for name in one_sided {
                properties[&name].as_object_mut().map(|field| field.remove("default"));
            }
            json!({ "type": "object", "properties": properties, "required": required })
        }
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
        Git {
            url: String,
        },
        Chart {
            #[serde(default)]
            version: String,
        },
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
        assert_eq!(schema["properties"]["version"], json!({"type": "string"}));
        assert!(super::is_loose::<crate::k8s::Quantity>());
        assert!(super::is_loose::<Spec>() && !super::is_loose::<Limits>());
    }

    #[derive(Default, serde::Serialize, schemars::JsonSchema)]
    #[serde(default)]
    #[schemars(extend("oneOf" = [{"required": ["flag"]}, {"required": ["name"]}]))]
    struct Limits {
        flag: bool,
        #[schemars(extend("exclusiveMaximum" = 5, "contains" = {}))]
        count: i64,
        tags: std::collections::BTreeSet<String>,
        #[schemars(length(min = 1))]
        name: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        unwritten: Vec<bool>,
        optional: Option<bool>,
        #[schemars(extend("x-verbatim" = {"pattern": "^a+$"}))]
        patched: String,
    }

    #[test]
    fn empty_defaults_survive_unless_they_break_the_schema_or_are_never_written() {
        let schema = super::of::<Limits>();
        let defaults = ["flag", "count", "tags", "name", "unwritten", "optional", "patched"]
            .map(|name| &schema["properties"][name]["default"]);
        assert_eq!(json!(defaults), json!([false, 0, [], null, null, null, null]));
    }

    #[test]
    fn no_keyword_is_dropped() {
        let schema = super::of::<Limits>();
        assert_eq!(schema["oneOf"], json!([{"required": ["flag"]}, {"required": ["name"]}]));
        for (field, keyword) in [("count", "exclusiveMaximum"), ("count", "contains"), ("tags", "uniqueItems")] {
            assert!(schema["properties"][field].get(keyword).is_some(), "{keyword}");
        }
    }
}
