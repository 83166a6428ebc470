//! The built-in types, described once. The description drives decoding (JSON and protobuf) and OpenAPI.
//!
//! In a `.types` file, a line at the margin opens a type: `NAME [atomic] | description`. An indented line is a field:
//! `NAME PROTOBUF-NUMBER TYPE [FLAG...] [| description]`. A type is a scalar, a type's name, `[LIST]` or `{MAP}`.
//! The number `2.1` is field 1 of a message in field 2 that JSON writes inline, and `0` is not in protobuf.
//!
//! | Flag | Meaning |
//! |---|---|
//! | `always` | Written even when empty. |
//! | `optional` | An empty value differs from none. |
//! | `required` | `always`, and required in OpenAPI. |
//! | `set`, `keys=NAME`, `atomic` | How server-side apply merges it. |
//! | `merge` | Strategic merge patch merges the list too. |

mod normalize;
mod protobuf;
mod schema;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use protobuf::Envelope;

const FILES: [&str; 8] = [
    include_str!("types/meta.types"),
    include_str!("types/core.types"),
    include_str!("types/rbac.types"),
    include_str!("types/reviews.types"),
    include_str!("types/webhooks.types"),
    include_str!("types/policies.types"),
    include_str!("types/apiextensions.types"),
    include_str!("types/plugins.types"),
];

static TYPES: LazyLock<HashMap<&'static str, Type>> = LazyLock::new(|| {
    let mut types: Vec<Type> = Vec::new();
    for line in FILES.iter().flat_map(|file| file.lines()).filter(|line| !line.is_empty()) {
        let (words, description) = line.split_once(" | ").unwrap_or((line, ""));
        match (words.split_whitespace().collect::<Vec<_>>().as_slice(), types.last_mut()) {
            ([name, number, kind, flags @ ..], Some(owner)) if line.starts_with(' ') => {
                let number = number.split('.').map(|part| part.parse().expect("a field's number")).collect();
                owner.fields.push(Field { name, number, kind: Kind::parse(kind), flags: flags.to_vec(), description });
            }
            ([name, flags @ ..], _) => {
                types.push(Type { name, atomic: flags == ["atomic"], description, fields: Vec::new() })
            }
            _ => {}
        }
    }
    types.into_iter().map(|described| (described.name, described)).collect()
});

#[derive(Debug)]
pub struct Type {
    name: &'static str,
    atomic: bool,
    description: &'static str,
    fields: Vec<Field>,
}

impl Type {
    /// # Panics
    /// If no `.types` file has `name`. Names come from this project's code, never from a request.
    pub fn named(name: &str) -> &'static Self {
        &TYPES[name]
    }

    fn is_resource(&self) -> bool {
        self.fields.first().is_some_and(|field| field.name == "metadata")
    }
}

#[derive(Debug)]
struct Field {
    name: &'static str,
    number: Vec<u32>,
    kind: Kind,
    flags: Vec<&'static str>,
    description: &'static str,
}

impl Field {
    fn is(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }
}

#[derive(Debug)]
enum Kind {
    String,
    Int,
    Double,
    Bool,
    Bytes,
    Time,
    MicroTime,
    /// Any JSON. In protobuf, a message that holds its text.
    Json,
    /// A list of strings that protobuf wraps in a message.
    Strings,
    /// A JSON schema, or a list of them.
    SchemaOrList,
    /// A JSON schema, or a boolean.
    SchemaOrBool,
    List(Box<Kind>),
    Map(Box<Kind>),
    Named(&'static str),
}

const SCHEMA: Kind = Kind::Named("JSONSchemaProps");

impl Kind {
    fn parse(text: &'static str) -> Self {
        let inner = || Box::new(Self::parse(&text[1..text.len() - 1]));
        match text {
            "string" => Self::String,
            "int" => Self::Int,
            "double" => Self::Double,
            "bool" => Self::Bool,
            "bytes" => Self::Bytes,
            "time" => Self::Time,
            "microtime" => Self::MicroTime,
            "json" => Self::Json,
            "strings" => Self::Strings,
            "schema-or-list" => Self::SchemaOrList,
            "schema-or-bool" => Self::SchemaOrBool,
            _ if text.starts_with('[') => Self::List(inner()),
            _ if text.starts_with('{') => Self::Map(inner()),
            name => Self::Named(name),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_type_resolves() {
        for described in super::TYPES.values() {
            assert_eq!(described.schema()["type"], "object", "{}", described.name);
        }
    }
}
