//! Turns what JSON Schema spells differently into Kubernetes' keywords, and reports those that Kubernetes lacks.

use serde_json::{Value, json};

use super::check::Findings;
use super::{LIST_TYPE, MAP_TYPE};
use crate::Json;
use crate::builtin::Type;

/// They tell a reader something, and decide nothing.
const REMARKS: [(&str, &str); 3] =
    [("deprecated", "Deprecated."), ("readOnly", "Read-only."), ("writeOnly", "Write-only.")];

/// A plugin's resources take strategic merge patches, which a CRD's do not.
const PATCH_KEYWORDS: [&str; 2] = ["x-kubernetes-patch-strategy", "x-kubernetes-patch-merge-key"];

/// For a plugin's schema. A CRD's has been decoded into Kubernetes' own type, which holds nothing else.
pub fn translate(path: &str, node: &mut Value, findings: &mut Findings) {
    if !node.is_object() {
        return;
    }
    translate_keywords(node);
    let mut own = serde_json::Map::new();
    for (key, inner) in node.entries_mut() {
        match (key.as_str(), inner) {
            ("properties" | "definitions", Value::Object(named)) => {
                named.iter_mut().for_each(|(name, part)| translate(&format!("{path}.{key}[{name}]"), part, findings));
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => {
                for (index, branch) in branches.iter_mut().enumerate() {
                    translate(&format!("{path}.{key}[{index}]"), branch, findings);
                }
            }
            ("items" | "additionalProperties" | "not", part @ Value::Object(_)) => {
                translate(&format!("{path}.{key}"), part, findings)
            }
            (key, _) if PATCH_KEYWORDS.contains(&key) => {}
            (key, value) => drop(own.insert(key.into(), value.clone())),
        }
    }
    match Type::named("JSONSchemaProps").normalize(&mut own.into()) {
        Ok(unknown) => {
            for keyword in unknown {
                findings
                    .mistakes
                    .forbidden(format!("{path}.{keyword}"), "Kubernetes has no such keyword, so it would be ignored");
            }
        }
        Err(problem) => findings.mistakes.forbidden(path, format!("a keyword would be ignored: {problem}")),
    }
}

fn translate_keywords(node: &mut Value) {
    translate_bound(node, "minimum", "exclusiveMinimum", f64::gt);
    translate_bound(node, "maximum", "exclusiveMaximum", f64::lt);
    if let only @ (Value::Bool(_) | Value::Number(_) | Value::String(_) | Value::Array(_) | Value::Object(_)) =
        node.unset("const")
    {
        node.set("enum", json!([only]));
    }
    let examples = node.unset("examples");
    node.set_default("example", examples[0].clone());
    node.unset("$comment");
    for (keyword, remark) in REMARKS {
        if node.unset(keyword).is_true() {
            node.set("description", format!("{remark} {}", node["description"].text()).trim_end());
        }
    }
    translate_unique_items(node);
}

/// JSON Schema has a number for an exclusive bound, where Kubernetes has a flag on the inclusive one.
fn translate_bound(node: &mut Value, inclusive: &str, exclusive: &str, is_tighter: fn(&f64, &f64) -> bool) {
    let Some(limit) = node[exclusive].as_f64() else { return };
    let bound = node.unset(exclusive);
    if !node[inclusive].as_f64().is_some_and(|other| is_tighter(&other, &limit)) {
        node.set(inclusive, bound);
        node.set(exclusive, true);
    }
}

fn translate_unique_items(node: &mut Value) {
    if !node["uniqueItems"].is_true() || node[LIST_TYPE] == "atomic" || !node["items"]["type"].is_string() {
        return;
    }
    node.unset("uniqueItems");
    node.set_default(LIST_TYPE, "set");
    // A set's items are compared whole.
    if node[LIST_TYPE] == "set" && node["items"]["type"] == "object" {
        node.at("items").set_default(MAP_TYPE, "atomic");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(field: Value) -> Result<Value, String> {
        let mut schema = json!({"type": "object", "properties": {"const": field}});
        let mut findings = Findings::forgiving();
        translate("s", &mut schema, &mut findings);
        if findings.mistakes.is_empty() {
            Ok(schema["properties"]["const"].take())
        } else {
            Err(findings.mistakes.to_string())
        }
    }

    #[test]
    fn what_json_schema_spells_differently_is_translated() {
        let text = json!({"type": "string"});
        for (written, meant) in [
            (json!({"exclusiveMinimum": 0}), json!({"minimum": 0, "exclusiveMinimum": true})),
            (json!({"exclusiveMinimum": 0, "minimum": 0}), json!({"minimum": 0, "exclusiveMinimum": true})),
            (json!({"exclusiveMaximum": 9, "maximum": 5}), json!({"maximum": 5})),
            (json!({"const": false}), json!({"enum": [false]})),
            (json!({"deprecated": true, "examples": [1]}), json!({"description": "Deprecated.", "example": 1})),
            (json!({"uniqueItems": true, "items": text}), json!({LIST_TYPE: "set", "items": text})),
            (json!({"default": {"const": 1}}), json!({"default": {"const": 1}})),
        ] {
            assert_eq!(translated(written), Ok(meant));
        }
    }

    #[test]
    fn a_keyword_that_would_be_ignored_is_a_mistake() {
        for (written, named) in [
            (json!({"propertyNames": {}}), "propertyNames"),
            (json!({"items": {"minLenght": 1}}), "minLenght"),
            (json!({"minimum": "5"}), "minimum"),
            (json!({"x-kubernetes-validations": [{"rule": "true", "mesage": "x"}]}), "mesage"),
        ] {
            let complaint = translated(written).unwrap_err();
            assert!(complaint.contains(named), "{complaint}");
        }
    }
}
