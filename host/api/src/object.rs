//! Objects are JSON trees. These accessors never panic, whatever shape a client sent.

use std::sync::LazyLock;

use serde_json::{Map, Value};

static EMPTY: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);

/// Forgiving reads and writes on a JSON value. A missing or mistyped value reads as empty.
pub trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn entries(&self) -> &Map<String, Value>;
    /// This value as a map, replacing it if it is anything else.
    fn entries_mut(&mut self) -> &mut Map<String, Value>;

    fn is_true(&self) -> bool;

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().map(Json::text)
    }

    fn has_text(&self, wanted: &str) -> bool {
        self.texts().any(|text| text == wanted)
    }

    /// The child at `key`, made null if it is missing.
    fn at(&mut self, key: &str) -> &mut Value {
        self.entries_mut().entry(key).or_insert(Value::Null)
    }

    /// Sets `key`. Null removes it.
    fn set(&mut self, key: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => self.entries_mut().remove(key),
            value => self.entries_mut().insert(key.into(), value),
        };
    }

    /// Sets `key` if it is missing. Use it for an `optional` field, where an empty string is a value.
    fn set_missing(&mut self, key: &str, value: impl Into<Value>) {
        if self.entries().get(key).is_none_or(Value::is_null) {
            self.set(key, value);
        }
    }

    /// Sets `key` if it is missing or an empty string.
    fn set_default(&mut self, key: &str, value: impl Into<Value>) {
        if self.entries().get(key).is_none_or(|old| old.is_null() || old == "") {
            self.set(key, value);
        }
    }

    /// Sets `key` to a list, or removes it if the list is empty.
    fn set_list(&mut self, key: &str, items: Vec<Value>) {
        self.set(key, if items.is_empty() { Value::Null } else { items.into() });
    }

    fn unset(&mut self, key: &str) -> Value;

    /// The items of the list at `key`, to change in place.
    fn items_at(&mut self, key: &str) -> &mut [Value];

    fn meta(&self, key: &str) -> &Value {
        static NULL: Value = Value::Null;
        self.entries().get("metadata").map_or(&NULL, |metadata| &metadata[key])
    }

    fn set_meta(&mut self, key: &str, value: impl Into<Value>) {
        self.at("metadata").set(key, value);
    }

    fn name(&self) -> &str {
        self.meta("name").text()
    }

    fn namespace(&self) -> &str {
        self.meta("namespace").text()
    }

    fn uid(&self) -> &str {
        self.meta("uid").text()
    }

    fn is_deleting(&self) -> bool {
        !self.meta("deletionTimestamp").is_null()
    }
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> &Map<String, Value> {
        self.as_object().unwrap_or_else(|| &EMPTY)
    }

    fn entries_mut(&mut self) -> &mut Map<String, Value> {
        match self {
            Value::Object(map) => map,
            other => {
                *other = Value::Object(Map::new());
                other.entries_mut()
            }
        }
    }

    fn is_true(&self) -> bool {
        self.as_bool().unwrap_or_default()
    }

    fn unset(&mut self, key: &str) -> Value {
        self.as_object_mut().and_then(|map| map.remove(key)).unwrap_or_default()
    }

    fn items_at(&mut self, key: &str) -> &mut [Value] {
        self.get_mut(key).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }
}

/// `group/version`, or just the version in the core group.
pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.into() } else { format!("{group}/{version}") }
}

/// The group and the version of an `apiVersion`.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The value at a path such as `.spec.replicas`.
pub fn lookup<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').filter(|step| !step.is_empty()).fold(object, |value, step| &value[step])
}

/// Sets the value at a path such as `.spec.replicas`, making its parents.
pub fn assign(object: &mut Value, path: &str, value: Value) {
    *path.split('.').filter(|step| !step.is_empty()).fold(object, |parent, step| parent.at(step)) = value;
}

/// A string as it is, null as nothing, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The name of a value's type in a schema.
pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Whether `value` nests more than `levels` deep. It looks no deeper than that.
pub fn nests_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| nests_deeper(item, levels - 1)),
        Value::Object(map) => levels == 0 || map.values().any(|item| nests_deeper(item, levels - 1)),
        _ => false,
    }
}

/// Sets a condition in `status.conditions`, keeping its transition time if its status is the same.
pub fn set_condition(object: &mut Value, kind: &str, holds: bool, reason: &str, message: &str) {
    let status = if holds { "True" } else { "False" };
    let mut conditions = object["status"]["conditions"].items().to_vec();
    let index = conditions.iter().position(|condition| condition["type"] == kind).unwrap_or_else(|| {
        conditions.push(serde_json::json!({ "type": kind }));
        conditions.len() - 1
    });
    let condition = &mut conditions[index];
    if condition["status"] != status {
        condition.set("lastTransitionTime", crate::time::now());
    }
    condition.set("status", status);
    condition.set("reason", reason);
    condition.set("message", message);
    object.at("status").set("conditions", conditions);
}

/// The condition of type `kind`, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object["status"]["conditions"].items().iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// A value, short enough for a message.
pub fn brief(value: &Value) -> String {
    const BYTES: usize = 120;
    match value.to_string() {
        _ if value.is_null() => "nothing".into(),
        text if text.len() > BYTES => format!("{}...", crate::shorten(&text, BYTES)),
        text => text,
    }
}

/// The paths at which two objects differ.
pub fn differences(left: &Value, right: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare("", left, right, &mut |path, _, _| found.push(path.into()));
    found
}

/// Each difference with both its values, such as `spec.ports[0].name from "a" to nothing`.
pub fn changes(before: &Value, after: &Value) -> Vec<String> {
    fn describe(path: &str, before: &Value, after: &Value, found: &mut Vec<String>) {
        compare(path, before, after, &mut |path, before, after| match (before, after) {
            (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
                for (index, (before, after)) in before.iter().zip(after).enumerate() {
                    describe(&format!("{path}[{index}]"), before, after, found);
                }
            }
            _ => found.push(format!("{path} from {} to {}", brief(before), brief(after))),
        });
    }
    let mut found = Vec::new();
    describe("", before, after, &mut found);
    found
}

fn compare(path: &str, left: &Value, right: &Value, report: &mut dyn FnMut(&str, &Value, &Value)) {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if is_map(left) && is_map(right) {
        let keys: std::collections::BTreeSet<&String> = left.entries().keys().chain(right.entries().keys()).collect();
        keys.into_iter().for_each(|key| compare(&crate::field::child(path, key), &left[key], &right[key], report));
    } else if left != right {
        report(path, left, right);
    }
}
