//! OpenAPI documents. Version 3 is built for one group version; version 2 is derived from those.

mod paths;
mod protobuf;
pub mod v2;

use serde_json::{Map, Value, json};

use crate::Json;
use crate::builtin::Type;
use crate::definition::is_reserved_group;
use crate::discovery::{Listing, kind_json};
use crate::schema::{EMBEDDED, INT_OR_STRING, REF_PREFIX};

const COMPONENTS: &str = "#/components/schemas/";
const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";
const SCALE: &str = "io.k8s.api.autoscaling.v1.Scale";
const GVK: &str = "x-kubernetes-group-version-kind";

/// The Kubernetes release whose behaviour we follow.
pub const KUBERNETES_VERSION: &str = "v1.34.3";

pub fn v3(listings: &[Listing<'_>]) -> Value {
    let mut schemas = Map::from_iter([(OBJECT_META.to_owned(), Type::named("ObjectMeta").schema())]);
    let mut all_paths = Map::new();
    for listing in listings {
        add_schemas(listing, &mut schemas);
        paths::add(listing, &mut all_paths);
    }
    json!({ "openapi": "3.0.0", "info": info(), "paths": all_paths, "components": { "schemas": schemas } })
}

fn info() -> Value {
    json!({ "title": "Kubernetes", "version": KUBERNETES_VERSION })
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("{COMPONENTS}{name}") })
}

/// A schema's name: the group's labels reversed, as in `io.k8s.wardle.v1.Kind`.
fn schema_name(listing: &Listing<'_>, kind: &str) -> String {
    let group = listing.definition.group.as_str();
    let prefix = match group.split('.').next().unwrap_or_default() {
        "" => "io.k8s.api.core".into(),
        first if listing.is_standard() && is_reserved_group(group) => format!("io.k8s.api.{first}"),
        _ => group.rsplit('.').collect::<Vec<_>>().join("."),
    };
    format!("{prefix}.{}.{kind}", listing.version.name)
}

fn add_schemas(listing: &Listing<'_>, schemas: &mut Map<String, Value>) {
    let [group, version, kind] = listing.own_kind();
    let name = schema_name(listing, kind);
    let mut schema = listing.version.schema.parse();
    // Kubernetes' own types keep their names, by which its kinds share them.
    let prefix = if listing.is_standard() && !listing.is_builtin { String::new() } else { format!("{name}.") };
    for (inner, mut definition) in std::mem::take(schema.unset("definitions").entries_mut()) {
        publish(&mut definition, &prefix);
        schemas.entry(format!("{prefix}{inner}")).or_insert(definition);
    }
    publish(&mut schema, &prefix);
    add_type_meta(&mut schema);
    schema.set(GVK, json!([kind_json([group, version, kind])]));
    let selectable = listing.version.selectable_fields.iter().map(|field| json!({ "fieldPath": field.label() }));
    schema.set_list("x-kubernetes-selectable-fields", selectable.collect());
    let list_kind = &listing.definition.names.list_kind;
    let text = json!({ "type": "string" });
    let count = json!({ "type": "integer" });
    let list_meta = json!({ "type": "object", "properties": { "resourceVersion": text, "continue": text, "remainingItemCount": count } });
    let list = json!({
        "type": "object", "description": format!("A list of {kind} objects."), "required": ["items"],
        "properties": { "apiVersion": text, "kind": text, "metadata": list_meta, "items": { "type": "array", "items": reference(&name) } },
        GVK: [kind_json([group, version, list_kind])],
    });
    schemas.extend([(name, schema), (schema_name(listing, list_kind), list)]);
    if listing.version.subresources.scale.is_some() {
        let mut scale = Type::named("Scale").schema();
        add_type_meta(&mut scale);
        scale.set(GVK, json!([kind_json(["autoscaling", "v1", "Scale"])]));
        schemas.insert(SCALE.into(), scale);
    }
}

fn add_type_meta(schema: &mut Value) {
    let properties = schema.at("properties");
    properties.set(
        "apiVersion",
        json!({ "type": "string", "description": "The group and version that this object is written in." }),
    );
    properties.set("kind", json!({ "type": "string", "description": "The type of this object." }));
    properties.set("metadata", json!({ "description": "The standard metadata.", "allOf": [reference(OBJECT_META)] }));
}

fn for_each_child(schema: &mut Value, mut visit: impl FnMut(&mut Value)) {
    for (key, child) in schema.as_object_mut().into_iter().flatten() {
        match key.as_str() {
            "properties" => child.entries_mut().values_mut().for_each(&mut visit),
            "items" | "additionalProperties" if child.is_object() => visit(child),
            _ => {}
        }
    }
}

/// Drops the keywords that a CRD cannot have. A parent cluster merges our document into its own, and one keyword that
/// its decoder does not know fails the whole.
fn keep_publishable(schema: &mut Value) {
    const KEYWORDS: &str = "$ref additionalProperties allOf anyOf default description enum example exclusiveMaximum \
        exclusiveMinimum externalDocs format items maxItems maxLength maxProperties maximum minItems minLength \
        minProperties minimum multipleOf not nullable oneOf pattern properties required title type uniqueItems";
    let Some(entries) = schema.as_object_mut() else { return };
    entries.retain(|key, value| match key.as_str() {
        "exclusiveMaximum" | "exclusiveMinimum" | "nullable" | "uniqueItems" => value.is_boolean(),
        "maxItems" | "maxLength" | "maxProperties" | "minItems" | "minLength" | "minProperties" => value.is_i64(),
        "maximum" | "minimum" | "multipleOf" => value.is_number(),
        "description" | "format" | "pattern" | "title" | "type" => value.is_string(),
        "enum" => value.is_array(),
        "required" => value.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
        "externalDocs" => {
            value["url"].is_string()
                && value
                    .entries()
                    .iter()
                    .all(|(key, text)| ["url", "description"].contains(&key.as_str()) && text.is_string())
        }
        key => key.starts_with("x-kubernetes-") || KEYWORDS.split(' ').any(|keyword| keyword == key),
    });
    for (key, branches) in entries {
        match (key.as_str(), branches) {
            ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => branches.iter_mut().for_each(keep_all_publishable),
            ("not", branch) => keep_all_publishable(branch),
            _ => {}
        }
    }
}

fn keep_all_publishable(schema: &mut Value) {
    keep_publishable(schema);
    for_each_child(schema, keep_all_publishable);
}

/// Spells out what Kubernetes' extensions imply, and points references at the document's components.
fn publish(schema: &mut Value, prefix: &str) {
    keep_publishable(schema);
    for_each_child(schema, |child| publish(child, prefix));
    if let Value::String(target) = schema.unset("$ref") {
        schema.set("allOf", json!([reference(&format!("{prefix}{}", target.trim_start_matches(REF_PREFIX)))]));
    }
    if schema[EMBEDDED].is_true() {
        add_type_meta(schema);
    }
    if schema[INT_OR_STRING].is_true() {
        schema.set_default("anyOf", json!([{ "type": "integer" }, { "type": "string" }]));
    }
}
