//! The columns that `kubectl get` prints.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::jsonpath::JsonPath;
use crate::{Json, time};

/// A printer column. One with no `json_path` is computed by its resource's strategy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub format: String,
    pub description: String,
    pub priority: i64,
    pub json_path: String,
}

/// A version's columns, ready to fill.
#[derive(Debug)]
pub struct Columns {
    columns: Vec<(Column, Option<JsonPath>)>,
    keeps_computed_types: bool,
}

impl Columns {
    /// Name comes first unless a column has the format `name`. With no columns at all, Age follows it.
    pub fn new(declared: &[Column]) -> Self {
        let standard = |name: &str, kind: &str, format: &str, key: &str, description: &str| Column {
            name: name.into(),
            kind: kind.into(),
            format: format.into(),
            description: description.into(),
            priority: 0,
            json_path: format!(".metadata.{key}"),
        };
        let has_name = declared.iter().any(|column| column.format == "name");
        let name = (!has_name).then(|| standard("Name", "string", "name", "name", "The object's name."));
        let age = declared
            .is_empty()
            .then(|| standard("Age", "date", "", "creationTimestamp", "The time since it was created."));
        let columns = name.into_iter().chain(declared.iter().cloned()).chain(age).map(|column| {
            let path =
                Some(&column.json_path).filter(|path| !path.is_empty()).and_then(|path| JsonPath::parse(path).ok());
            (column, path)
        });
        Self { columns: columns.collect(), keeps_computed_types: false }
    }

    /// Kubernetes' own printers give cells of other types than their columns declare.
    pub fn keeping_computed_types(self, keeps_computed_types: bool) -> Self {
        Self { keeps_computed_types, ..self }
    }

    pub fn any_computed(&self) -> bool {
        self.columns.iter().any(|(column, _)| column.json_path.is_empty())
    }

    pub fn definitions(&self) -> Value {
        let define = |(column, _): &(Column, _)| {
            let description = match (column.description.as_str(), column.json_path.as_str()) {
                ("", path) if !path.is_empty() => {
                    format!("Custom resource definition column (in JSONPath format): {path}")
                }
                (description, _) => description.into(),
            };
            // Kubernetes declares some of its built-in kinds' columns with another type than their cells have.
            let kind = match column.kind.as_str() {
                "age" | "count" => "string",
                "timestamp" => "date",
                kind => kind,
            };
            json!({
                "name": column.name, "type": kind, "format": column.format,
                "description": description, "priority": column.priority,
            })
        };
        self.columns.iter().map(define).collect()
    }

    /// One row. `computed` holds the strategy's cells, by column name.
    pub fn cells(&self, object: &Value, computed: &Value) -> Vec<Value> {
        let fill = |(column, path): &(Column, Option<JsonPath>)| {
            let found = path.as_ref().map_or(computed.get(&column.name), |path| path.first(object));
            match (column.kind.as_str(), found.unwrap_or(&Value::Null)) {
                (_, Value::Null) => Value::Null,
                (_, value) if self.keeps_computed_types && path.is_none() => value.clone(),
                ("string" | "timestamp", value) => crate::object::plain(value).into(),
                ("integer" | "count", Value::Number(number)) => {
                    number.as_i64().or(number.as_f64().map(|float| float as i64)).into()
                }
                ("number", value @ Value::Number(_)) | ("boolean", value @ Value::Bool(_)) => value.clone(),
                ("date", value @ Value::String(_)) if time::parse(value.text()).is_none() => "<invalid>".into(),
                ("date" | "age", Value::String(timestamp)) => time::age(timestamp).into(),
                _ => Value::Null,
            }
        };
        self.columns.iter().map(fill).collect()
    }
}
