//! A built-in type as an OpenAPI schema.

use serde_json::{Value, json};

use super::{Field, Kind, SCHEMA, Type};
use crate::Json;

impl Type {
    /// The schema. Types within it are written out in place, except the recursive one, which is in `definitions`.
    pub fn schema(&self) -> Value {
        let mut is_recursive = false;
        let mut schema = self.inline(&mut is_recursive);
        if is_recursive {
            schema.set("definitions", json!({ "JSONSchemaProps": Type::named("JSONSchemaProps").inline(&mut false) }));
        }
        schema
    }

    fn inline(&self, is_recursive: &mut bool) -> Value {
        let mut schema = json!({ "type": "object", "description": self.description });
        // Every resource gets its metadata's schema from the host.
        for field in self.fields.iter().filter(|field| field.name != "metadata") {
            schema.at("properties").set(field.name, field.schema(is_recursive));
        }
        schema.set_list(
            "required",
            self.fields.iter().filter(|field| field.is("required")).map(|field| field.name.into()).collect(),
        );
        schema.set("x-kubernetes-map-type", self.atomic.then_some("atomic"));
        schema
    }
}

impl Field {
    fn schema(&self, is_recursive: &mut bool) -> Value {
        let mut schema = self.kind.schema(is_recursive);
        if !self.description.is_empty() {
            schema.set("description", self.description);
        }
        let key = self.flags.iter().find_map(|flag| flag.strip_prefix("keys="));
        if matches!(self.kind, Kind::List(_)) {
            let unkeyed = if self.is("set") { "set" } else { "atomic" };
            schema.set("x-kubernetes-list-type", key.map_or(unkeyed, |_| "map"));
            schema.set("x-kubernetes-list-map-keys", key.map(|key| json!([key])));
        } else if self.is("atomic") {
            schema.set("x-kubernetes-map-type", "atomic");
        }
        if self.is("merge") {
            schema.set("x-kubernetes-patch-strategy", "merge");
            schema.set("x-kubernetes-patch-merge-key", key);
        }
        schema
    }
}

impl Kind {
    pub(super) fn json_type(&self) -> &'static str {
        match self {
            Self::String | Self::Bytes | Self::Time | Self::MicroTime => "string",
            Self::Int => "integer",
            Self::Double => "number",
            Self::Bool => "boolean",
            Self::List(_) | Self::Strings => "array",
            _ => "object",
        }
    }

    fn schema(&self, is_recursive: &mut bool) -> Value {
        match self {
            Self::Bytes => json!({ "type": "string", "format": "byte" }),
            Self::Time | Self::MicroTime => json!({ "type": "string", "format": "date-time" }),
            Self::Json | Self::SchemaOrBool | Self::SchemaOrList => {
                json!({ "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic" })
            }
            Self::Strings => json!({ "type": "array", "items": { "type": "string" } }),
            Self::List(inner) => json!({ "type": "array", "items": inner.schema(is_recursive) }),
            Self::Map(inner) => json!({ "type": "object", "additionalProperties": inner.schema(is_recursive) }),
            Self::Named(name) if matches!(SCHEMA, Self::Named(recursive) if recursive == *name) => {
                *is_recursive = true;
                json!({ "$ref": format!("#/definitions/{name}") })
            }
            Self::Named(name) => Type::named(name).inline(is_recursive),
            scalar => json!({ "type": scalar.json_type() }),
        }
    }
}
