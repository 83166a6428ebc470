//! `k8s-openapi` describes its types for any JSON as objects with no fields, which would be pruned to nothing.

use serde_json::{Value, json};

use super::items;

const FREE_FORM: [&str; 3] = [
    "io.k8s.apimachinery.pkg.runtime.RawExtension",
    "io.k8s.apimachinery.pkg.apis.meta.v1.FieldsV1",
    "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSON",
];

/// `named` is the same schema as `inlined`, but with references, which tell what each part's type is.
pub fn mark(inlined: &mut Value, named: &Value, definitions: &Value) {
    let is_optional = items(&named["anyOf"]).any(|branch| branch["type"] == "null");
    let named = if is_optional && inlined.get("anyOf").is_none() { &named["anyOf"][0] } else { named };
    let name = named["$ref"].as_str().and_then(|reference| reference.strip_prefix("#/definitions/"));
    if name.is_some_and(|name| FREE_FORM.contains(&name)) && inlined.is_object() {
        inlined["x-kubernetes-preserve-unknown-fields"] = json!(true);
        return;
    }
    let named = name.map_or(named, |name| &definitions[name]);
    match inlined {
        Value::Object(parts) => parts.iter_mut().for_each(|(key, part)| mark(part, &named[key], definitions)),
        Value::Array(parts) => parts.iter_mut().enumerate().for_each(|(at, part)| mark(part, &named[at], definitions)),
        _ => {}
    }
}
