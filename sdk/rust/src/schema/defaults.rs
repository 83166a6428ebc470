//! Which of serde's defaults become the schema's.

use serde_json::{Value, json};

use super::{entries, items};

/// An empty default that would break its own schema only means that the field may be left out.
pub fn declared(default: &Value, schema: &Value) -> Option<Value> {
    let mut default = crate::edit::without_nulls(default.clone());
    if !is_empty(&default) {
        return Some(default);
    }
    // The optional fields have defaults of their own.
    if let Some(fields) = default.as_object_mut() {
        fields.retain(|name, _| items(&schema["required"]).any(|required| required == name));
    }
    fits(&default, schema).then_some(default)
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().all(is_empty),
        other => [Value::Null, json!(""), json!(0), json!(0.0), json!(false), json!([])].contains(other),
    }
}

/// Whether an empty value is sure to fit. Patterns, formats and rules are not tried.
fn fits(empty: &Value, schema: &Value) -> bool {
    let refuses = |(keyword, bound): (&String, &Value)| {
        let number = bound.as_f64();
        match keyword.as_str() {
            "minimum" | "minLength" | "minItems" | "minProperties" => number > Some(0.0),
            "maximum" => number.is_some_and(|most| most < 0.0),
            "exclusiveMinimum" => {
                number.map_or(*bound == true && schema["minimum"].as_f64() == Some(0.0), |least| least >= 0.0)
            }
            "exclusiveMaximum" => {
                number.map_or(*bound == true && schema["maximum"].as_f64() == Some(0.0), |most| most <= 0.0)
            }
            "pattern" | "format" => empty.is_string(),
            "enum" => !items(bound).any(|choice| choice == empty),
            "required" => items(bound).filter_map(Value::as_str).any(|name| empty.get(name).is_none()),
            "x-kubernetes-validations" | "allOf" | "anyOf" | "oneOf" | "not" | "$ref" => true,
            _ => false,
        }
    };
    !empty.is_null()
        && !entries(schema).any(refuses)
        && entries(empty).all(|(name, inner)| fits(inner, &schema["properties"][name]))
}
