//! A schema's keywords as doc comments and schemars' attributes.

use api::Json;
use serde_json::{Value, json};

use crate::author::from_crd::types::Type;
use crate::author::from_crd::{enclosed, literal};

/// The SDK passes these on as they are.
const PLAIN: [&str; 9] = [
    "x-kubernetes-validations",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-map-type",
    "minProperties",
    "maxProperties",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "nullable",
];

pub fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text:?}"),
        Value::Number(number) if number.as_i64().is_some_and(|whole| i32::try_from(whole).is_err()) => {
            format!("{number}_i64")
        }
        other => other.to_string(),
    }
}

/// Kubernetes takes any integer for the format `int32`, so an `i32` will do only between bounds.
pub fn is_i32(patch: &Value) -> bool {
    let fits = |key: &str| patch[key].as_i64().is_some_and(|bound| i32::try_from(bound).is_ok());
    patch["format"] == "int32" && fits("minimum") && fits("maximum")
}

/// For a field of this `kind`, or with none, for a struct.
pub fn attributes(description: &str, kind: Option<&Type>, mut patch: Value) -> String {
    let mut code = documentation(description);
    if let Some(kind) = kind {
        correct_formats(kind, &mut patch);
        let bounds = bounds(kind, &mut patch);
        code.extend((!bounds.is_empty()).then(|| enclosed(["#[schemars(", ")]\n"], bounds)));
    }
    // A field's `x-verbatim` would replace that of its struct, so only a root may have one.
    let is_plain = |key: &str, value: &Value| match key {
        _ if kind.is_none() => key != "properties" && !(key == "required" && value.texts().any(is_common_field)),
        "default" => {
            value.is_string() && *value != "" || value.as_f64().is_some_and(|number| number != 0.0) || *value == true
        }
        "format" => kind == Some(&Type::String),
        _ => PLAIN.contains(&key),
    };
    let (plain, verbatim) =
        std::mem::take(patch.entries_mut()).into_iter().partition(|(key, value)| is_plain(key, value));
    let mut extended: serde_json::Map<String, Value> = plain;
    extended.extend((!serde_json::Map::is_empty(&verbatim)).then(|| ("x-verbatim".into(), verbatim.into())));
    let extended: Vec<String> =
        extended.iter().map(|(key, value)| format!("{key:?} = {}", literal(value, scalar))).collect();
    code.extend((!extended.is_empty()).then(|| enclosed(["#[schemars(extend(", "))]\n"], extended)));
    code
}

fn is_common_field(name: &str) -> bool {
    ["apiVersion", "kind", "metadata"].contains(&name)
}

fn documentation(description: &str) -> String {
    // schemars trims a comment, and takes a heading for a title.
    let survives = description.trim() == description
        && !description.starts_with('#')
        && description
            .split('\n')
            .all(|line| line.trim_end() == line && !line.contains(|c: char| c.is_control() && c != '\t'));
    if !survives {
        return format!("#[schemars(description = {description:?})]\n");
    }
    description.lines().map(|line| format!("/// {line}").trim_end().to_owned() + "\n").collect()
}

/// A number's type gives it a format, which the schema may have too, or lack.
fn correct_formats(kind: &Type, patch: &mut Value) {
    let derived = match kind {
        Type::Integer if is_i32(patch) => "int32",
        Type::Integer => "int64",
        Type::Number => "double",
        Type::List(inner) | Type::Map(inner) => {
            let key = if matches!(kind, Type::List(_)) { "items" } else { "additionalProperties" };
            return within(patch, key, |patch| correct_formats(inner, patch));
        }
        _ => return,
    };
    if *patch.at("format") == derived {
        patch.unset("format");
    }
}

fn within<T>(patch: &mut Value, key: &str, edit: impl FnOnce(&mut Value) -> T) -> T {
    let mut inner = patch.unset(key);
    let result = edit(&mut inner);
    patch.set(key, Some(inner).filter(|inner| *inner != json!({})));
    result
}

/// Takes out the keywords that schemars has attributes for.
fn bounds(kind: &Type, patch: &mut Value) -> Vec<String> {
    let (name, keys) = match kind {
        Type::String => ("length", ["minLength", "maxLength"]),
        Type::List(_) => ("length", ["minItems", "maxItems"]),
        Type::Integer | Type::Number => ("range", ["minimum", "maximum"]),
        _ => return Vec::new(),
    };
    let given = ["min", "max"].into_iter().zip(keys.map(|key| patch.unset(key))).filter(|(_, bound)| !bound.is_null());
    let limits: Vec<String> = given.map(|(end, bound)| format!("{end} = {}", scalar(&bound))).collect();
    let mut found: Vec<String> =
        (!limits.is_empty()).then(|| format!("{name}({})", limits.join(", "))).into_iter().collect();
    match kind {
        Type::String => {
            found.extend(patch.unset("pattern").as_str().map(|pattern| format!("regex(pattern = {})", raw(pattern))))
        }
        Type::List(inner) if **inner == Type::String => {
            let inner = within(patch, "items", |patch| bounds(inner, patch));
            found.extend((!inner.is_empty()).then(|| format!("inner({})", inner.join(", "))));
        }
        _ => {}
    }
    found
}

fn raw(text: &str) -> String {
    if text.contains('\\') && !text.contains(|c: char| c == '"' || c.is_control()) {
        format!("r\"{text}\"")
    } else {
        format!("{text:?}")
    }
}
