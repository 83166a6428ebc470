//! A schema as named types. What a type cannot say is kept beside it, as a merge patch on the schema that an SDK derives.

use api::Json;
use api::schema::PRESERVE_UNKNOWN;
use serde_json::{Value, json};

pub enum Type {
    /// A schema's `string`, `integer`, `number` or `boolean`.
    Scalar(String),
    Any,
    List(Box<Type>),
    Map(Box<Type>),
    Named(String),
}

pub struct Field {
    pub name: String,
    pub kind: Type,
    pub is_required: bool,
    pub description: String,
    pub patch: Value,
}

pub struct Struct {
    pub name: String,
    pub fields: Vec<Field>,
}

/// One version's types.
pub struct Types {
    /// Each comes after those that it uses.
    pub inner: Vec<Struct>,
    pub root: Struct,
    pub description: String,
    pub patch: Value,
}

pub fn pascal_case(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

impl Types {
    pub fn of(name: &str, schema: &Value) -> Self {
        let mut schema = schema.clone();
        let mut inner = Vec::new();
        let [metadata, ..] = ["metadata", "apiVersion", "kind"].map(|key| schema.at("properties").unset(key));
        let description = schema.unset("description").text().into();
        let (root, mut patch) = lower_struct(name.into(), schema, &mut inner);
        if metadata["properties"].is_object() {
            patch.at("properties").set("metadata", metadata);
        }
        Self { inner, root, description, patch }
    }
}

fn lower_struct(name: String, mut schema: Value, structs: &mut Vec<Struct>) -> (Struct, Value) {
    let properties = schema.unset("properties");
    let required = schema.unset("required");
    schema.unset("type");
    let mut fields = Vec::new();
    for (key, property) in properties.entries() {
        let mut property = property.clone();
        let is_required =
            required.has_text(key) && !property["nullable"].is_true() && property.get("default").is_none();
        let description = property.unset("description").text().into();
        let (kind, patch) = lower(&format!("{name}{}", pascal_case(key)), property, structs);
        fields.push(Field { name: key.clone(), kind, is_required, description, patch });
    }
    if fields.iter().filter(|field| field.is_required).count() != required.items().len() {
        schema.set("required", required);
    }
    (Struct { name, fields }, schema)
}

fn lower(name: &str, mut schema: Value, structs: &mut Vec<Struct>) -> (Type, Value) {
    let [has_items, has_values] =
        ["items", "additionalProperties"].map(|key| schema[key].is_object() && !schema[key]["nullable"].is_true());
    let kind = schema["type"].text().to_owned();
    let is_closed = !schema[PRESERVE_UNKNOWN].is_true() && !schema[api::schema::EMBEDDED].is_true();
    let (key, wrap): (&str, fn(Box<Type>) -> Type) = match kind.as_str() {
        "string" | "integer" | "number" | "boolean" => {
            return (Type::Scalar(schema.unset("type").text().into()), schema);
        }
        "array" if has_items => ("items", Type::List),
        "object" if is_closed && has_values => ("additionalProperties", Type::Map),
        "object" if is_closed && !schema["properties"].entries().is_empty() => {
            let (mut lowered, patch) = lower_struct(name.into(), schema, structs);
            while structs.iter().any(|other| other.name == lowered.name) {
                lowered.name.push('2');
            }
            let kind = Type::Named(lowered.name.clone());
            structs.push(lowered);
            return (kind, patch);
        }
        _ if schema.unset(PRESERVE_UNKNOWN).is_true() => return (Type::Any, schema),
        _ => {
            *schema.at(PRESERVE_UNKNOWN) = Value::Null;
            return (Type::Any, schema);
        }
    };
    schema.unset("type");
    let (inner, mut patch) = lower(name, schema.unset(key), structs);
    if kind == "object" && matches!(inner, Type::Any) {
        // From a map of anything, an SDK may derive an open object, with no schema for its values.
        *schema.at(PRESERVE_UNKNOWN) = Value::Null;
        if patch.get(PRESERVE_UNKNOWN).is_none() {
            patch.set(PRESERVE_UNKNOWN, true);
        }
    }
    schema.set(key, Some(patch).filter(|patch| *patch != json!({})));
    (wrap(Box::new(inner)), schema)
}
