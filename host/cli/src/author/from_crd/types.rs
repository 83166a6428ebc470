//! Schemas as named types, which versions and kinds share. What a type cannot say is kept beside it, as a merge patch
//! on the schema that an SDK derives.

use std::collections::HashSet;

use api::Json;
use api::definition::{Definition, VersionDefinition};
use api::schema::{EMBEDDED, INT_OR_STRING, PRESERVE_UNKNOWN};
use serde_json::{Value, json};

use super::naming::{Hint, is_taken, pascal_case};

#[derive(PartialEq)]
pub enum Type {
    String,
    Integer,
    Number,
    Boolean,
    Time,
    Quantity,
    IntOrString,
    Any,
    List(Box<Type>),
    Map(Box<Type>),
    /// An index into [`Types::named`].
    Named(usize),
}

impl Type {
    /// What it holds, within any lists and maps.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::List(inner) | Self::Map(inner) => inner.innermost(),
            other => other,
        }
    }
}

#[derive(PartialEq)]
pub struct Field {
    pub name: String,
    pub kind: Type,
    pub is_required: bool,
    pub description: String,
    pub patch: Value,
}

/// A struct, or if it has `choices`, an enum of strings.
#[derive(Default, PartialEq)]
pub struct Shape {
    pub fields: Vec<Field>,
    pub choices: Vec<String>,
    pub description: String,
    pub patch: Value,
}

impl Shape {
    pub fn uses(&self) -> impl Iterator<Item = usize> {
        self.fields
            .iter()
            .filter_map(|field| if let Type::Named(index) = field.kind.innermost() { Some(*index) } else { None })
    }
}

pub struct Named {
    pub name: String,
    pub shape: Shape,
    /// What it would be called if no other had the name.
    wanted: String,
}

/// One version of a kind.
pub struct Root<'a> {
    pub name: String,
    pub shape: Shape,
    pub definition: &'a Definition,
    pub version: &'a VersionDefinition,
}

#[derive(Default)]
pub struct Types<'a> {
    /// Each comes after those that it uses.
    pub named: Vec<Named>,
    /// Each kind's hub comes before its other versions.
    pub roots: Vec<Root<'a>>,
    names: HashSet<String>,
}

impl<'a> Types<'a> {
    pub fn of(definitions: &'a [Definition]) -> Self {
        let mut types = Self::default();
        let versions = definitions.iter().flat_map(|own| own.versions.iter().map(move |version| (own, version)));
        // The kinds choose their names first.
        let named: Vec<_> = versions.map(|(own, version)| (own, version, types.name_root(own, version))).collect();
        for (definition, version, name) in named {
            let shape = types.lower_root(&Hint::of_kind(&definition.names.kind, &version.name), version.schema.parse());
            types.roots.push(Root { name, shape, definition, version });
        }
        types
    }

    /// The versions of each kind.
    pub fn kinds(&self) -> impl Iterator<Item = &[Root<'a>]> {
        self.roots.chunk_by(|one, next| std::ptr::eq(one.definition, next.definition))
    }

    fn name_root(&mut self, definition: &Definition, version: &VersionDefinition) -> String {
        let suffix = if definition.versions.len() > 1 { version.name.as_str() } else { "" };
        let name = pascal_case(&format!("{} {suffix}", definition.names.kind));
        self.claim(vec![name.clone(), name + "Kind"])
    }

    /// The first name that is free, or else the last with a number.
    fn claim(&mut self, choices: Vec<String>) -> String {
        let last = choices.last().cloned().unwrap_or_default();
        let mut all = choices.into_iter().chain((2..).map(|count: u32| format!("{last}{count}")));
        // Types that differ only in case would share a file.
        all.find(|name| !is_taken(name) && self.names.insert(name.to_lowercase())).unwrap_or_default()
    }

    fn lower_root(&mut self, hint: &Hint, mut schema: Value) -> Shape {
        let mut common = json!({});
        for (key, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
            let declared = schema.get_mut("properties").map(|properties| properties.unset(key));
            common.set(key, declared.filter(|declared| *declared != json!({ "type": kind })));
        }
        let mut shape = self.lower_struct(hint, schema);
        shape.patch.set("properties", Some(common).filter(|common| *common != json!({})));
        shape
    }

    fn lower_struct(&mut self, hint: &Hint, mut schema: Value) -> Shape {
        let properties = schema.unset("properties");
        let required = schema.unset("required");
        let description = schema.unset("description").text().into();
        schema.unset("type");
        let mut fields = Vec::new();
        for (key, property) in properties.entries() {
            let mut property = property.clone();
            let is_required =
                required.has_text(key) && !property["nullable"].is_true() && property.get("default").is_none();
            let description = property.unset("description").text().into();
            let (kind, patch) = self.lower(&hint.field(key), property);
            fields.push(Field { name: key.clone(), kind, is_required, description, patch });
        }
        if !fields.iter().filter(|field| field.is_required).map(|field| field.name.as_str()).eq(required.texts()) {
            schema.set("required", required);
        }
        Shape { fields, description, patch: schema, ..Shape::default() }
    }

    fn share(&mut self, hint: &Hint, shape: Shape) -> Type {
        let known = self.named.iter().position(|named| named.wanted == hint.wanted() && named.shape == shape);
        Type::Named(known.unwrap_or_else(|| {
            let name = self.claim(hint.choices());
            self.named.push(Named { name, shape, wanted: hint.wanted() });
            self.named.len() - 1
        }))
    }

    fn lower(&mut self, hint: &Hint, mut schema: Value) -> (Type, Value) {
        let has = |key: &str| schema[key].is_object() && !schema[key]["nullable"].is_true();
        let is_closed = !schema[PRESERVE_UNKNOWN].is_true() && !schema[EMBEDDED].is_true();
        let is_struct = !schema["properties"].entries().is_empty() && schema.get("additionalProperties").is_none();
        let kind = match schema["type"].text() {
            "string" if is_enum(&schema["enum"]) => {
                let choices = schema.unset("enum").texts().map(String::from).collect();
                self.share(hint, Shape { choices, patch: json!({}), ..Shape::default() })
            }
            "string" if schema["format"] == "date-time" => {
                schema.unset("format");
                Type::Time
            }
            "string" => Type::String,
            "integer" => Type::Integer,
            "number" => Type::Number,
            "boolean" => Type::Boolean,
            "" if schema[INT_OR_STRING].is_true() => return lower_int_or_string(schema),
            "array" if has("items") => return self.lower_within(&hint.item(), schema, "items"),
            "object" if is_closed && has("additionalProperties") => {
                return self.lower_within(&hint.item(), schema, "additionalProperties");
            }
            "object" if is_closed && is_struct => {
                // These belong to one use of the type.
                let mut patch = json!({});
                ["default", "nullable"].into_iter().for_each(|key| patch.set(key, schema.unset(key)));
                let shape = self.lower_struct(hint, schema);
                return (self.share(hint, shape), patch);
            }
            _ => {
                if !schema.unset(PRESERVE_UNKNOWN).is_true() {
                    *schema.at(PRESERVE_UNKNOWN) = Value::Null;
                }
                return (Type::Any, schema);
            }
        };
        schema.unset("type");
        (kind, schema)
    }

    /// A list or a map, whose values' schema is at `key`.
    fn lower_within(&mut self, hint: &Hint, mut schema: Value, key: &str) -> (Type, Value) {
        schema.unset("type");
        let (inner, mut patch) = self.lower(hint, schema.unset(key));
        if key != "items" && inner == Type::Any {
            // From a map of anything, an SDK may derive an open object, with no schema for its values.
            *schema.at(PRESERVE_UNKNOWN) = Value::Null;
            if patch.get(PRESERVE_UNKNOWN).is_none() {
                patch.set(PRESERVE_UNKNOWN, true);
            }
        }
        schema.set(key, Some(patch).filter(|patch| *patch != json!({})));
        (if key == "items" { Type::List(inner.into()) } else { Type::Map(inner.into()) }, schema)
    }
}

fn is_enum(choices: &Value) -> bool {
    !choices.items().is_empty() && choices.texts().collect::<HashSet<_>>().len() == choices.items().len()
}

fn lower_int_or_string(mut schema: Value) -> (Type, Value) {
    schema.unset(INT_OR_STRING);
    if schema["anyOf"] == json!([{ "type": "integer" }, { "type": "string" }]) {
        schema.unset("anyOf");
    } else {
        // Null, if it has none.
        schema.at("anyOf");
    }
    (if schema["pattern"].text().contains("[KMGTPE]i") { Type::Quantity } else { Type::IntOrString }, schema)
}
