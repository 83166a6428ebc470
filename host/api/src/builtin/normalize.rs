//! What a round trip through Kubernetes' Go types does to an object.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Field, Kind, SCHEMA, Type};
use crate::field::child;
use crate::{Json, time};

/// A value that does not fit its field. The path is built as the error travels up.
struct Mismatch {
    path: String,
    problem: String,
}

fn join(step: &str, below: &str) -> String {
    if below.is_empty() || below.starts_with('[') { format!("{step}{below}") } else { child(step, below) }
}

/// Runs `visit` on a child, and puts `step` in front of every path that it reports.
fn descend(
    step: impl Fn() -> String,
    unknown: &mut Vec<String>,
    visit: impl FnOnce(&mut Vec<String>) -> Result<(), Mismatch>,
) -> Result<(), Mismatch> {
    let before = unknown.len();
    visit(unknown).map_err(|error| Mismatch { path: join(&step(), &error.path), ..error })?;
    unknown[before..].iter_mut().for_each(|path| *path = join(&step(), path));
    Ok(())
}

impl Type {
    /// Drops empty and unknown fields, fills those that are always written, and makes times canonical.
    /// Returns the unknown fields' paths, or the first value of a wrong type.
    pub fn normalize(&self, value: &mut Value) -> Result<Vec<String>, String> {
        let mut unknown = Vec::new();
        match Kind::Named(self.name).normalize(value, &mut unknown) {
            Ok(()) => Ok(unknown),
            Err(error) if error.path.is_empty() => Err(error.problem),
            Err(error) => Err(format!("{}: {}", error.path, error.problem)),
        }
    }

    fn normalize_fields(&self, value: &mut Value, unknown: &mut Vec<String>) -> Result<(), Mismatch> {
        let mut failure = Ok(());
        let map = value.entries_mut();
        map.retain(|key, value| {
            let Some(field) = self.fields.iter().find(|field| field.name == key) else {
                let is_type_meta = self.is_resource() && (key == "apiVersion" || key == "kind");
                if !is_type_meta && unknown.len() < crate::limits::FIELD_ERRORS {
                    unknown.push(key.clone());
                }
                return is_type_meta;
            };
            if failure.is_ok() && !value.is_null() {
                failure = descend(|| key.clone(), unknown, |unknown| field.kind.normalize(value, unknown));
            }
            field.keeps(value)
        });
        for field in self.fields.iter().filter(|field| field.is_always_written()) {
            if !map.contains_key(field.name) {
                map.insert(field.name.into(), field.kind.zero());
            }
        }
        failure
    }
}

impl Field {
    fn is_always_written(&self) -> bool {
        self.is("always") || self.is("required") || self.name == "metadata"
    }

    fn keeps(&self, value: &Value) -> bool {
        let is_empty = match value {
            Value::Null => return false,
            _ if matches!(self.kind, Kind::Named(_) | Kind::Json | Kind::SchemaOrBool | Kind::SchemaOrList) => false,
            Value::Bool(flag) => !flag,
            Value::Number(_) => value == 0,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(map) => map.is_empty(),
        };
        !is_empty || self.is("optional")
    }
}

impl Kind {
    fn zero(&self) -> Value {
        match self {
            Self::String | Self::Bytes => "".into(),
            Self::Int | Self::Double => 0.into(),
            Self::Bool => false.into(),
            Self::Named(name) => {
                let mut value = Value::Null;
                Type::named(name).normalize_fields(&mut value, &mut Vec::new()).map_or(Value::Null, |()| value)
            }
            _ => Value::Null,
        }
    }

    fn normalize(&self, value: &mut Value, unknown: &mut Vec<String>) -> Result<(), Mismatch> {
        let refuse = |problem: String| Mismatch { path: String::new(), problem };
        match (self, &mut *value) {
            (_, Value::Null) => *value = self.zero(),
            (Self::Named(name), Value::Object(_)) => Type::named(name).normalize_fields(value, unknown)?,
            // kube-apiserver decodes these leniently, and public CRDs rely on it.
            (Self::SchemaOrList | Self::SchemaOrBool, Value::Object(_)) => SCHEMA.normalize(value, &mut Vec::new())?,
            (Self::Strings, _) => Self::List(Box::new(Self::String)).normalize(value, unknown)?,
            (Self::List(inner), Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    descend(|| format!("[{index}]"), unknown, |unknown| inner.normalize(item, unknown))?;
                }
            }
            (Self::Map(inner), Value::Object(map)) => {
                for (key, item) in map {
                    descend(|| key.clone(), unknown, |unknown| inner.normalize(item, unknown))?;
                }
            }
            (Self::Time | Self::MicroTime, Value::String(text)) => {
                let parsed = time::parse(text).ok_or_else(|| refuse(format!("{text:?} is not an RFC 3339 time")))?;
                *text = if matches!(self, Self::Time) { time::seconds(parsed) } else { time::micros(parsed) };
            }
            (Self::Bytes, Value::String(text)) => {
                text.retain(|c| c != '\n' && c != '\r');
                BASE64_STANDARD.decode(&text).map_err(|_| refuse("illegal base64 data".into()))?;
            }
            (Self::Int, Value::Number(number)) if number.is_i64() => {}
            (Self::Json, _)
            | (Self::String, Value::String(_))
            | (Self::Double, Value::Number(_))
            | (Self::SchemaOrList, Value::Array(_))
            | (Self::Bool | Self::SchemaOrBool, Value::Bool(_)) => {}
            _ => {
                return Err(refuse(format!(
                    "expected {}, found {}",
                    self.json_type(),
                    crate::object::type_name(value)
                )));
            }
        }
        Ok(())
    }
}
