//! Structural schemas: compiled once, then used to prune, default, validate and merge.

mod coerce;
mod formats;
pub mod generate;
mod lists;
pub mod pattern;
mod ratchet;
mod rules;
pub mod structural;
mod validate;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Map, Value};

use crate::Json;
use crate::builtin::Type;

pub use formats::matches_format;

pub const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub const MAP_TYPE: &str = "x-kubernetes-map-type";
pub const VALIDATIONS: &str = "x-kubernetes-validations";
pub const REF_PREFIX: &str = "#/definitions/";

/// The shape of a value that no schema describes: maps merge by key, and lists are atomic.
static UNKNOWN: LazyLock<Schema> =
    LazyLock::new(|| Schema::shapes(&serde_json::json!({ PRESERVE_UNKNOWN: true }), false));
static METADATA: LazyLock<Schema> = LazyLock::new(|| Schema::shapes(&Type::named("ObjectMeta").schema(), false));

#[derive(Debug, Clone, Default, PartialEq)]
pub enum ListKind {
    #[default]
    Atomic,
    Set,
    /// Items are told apart by these fields.
    Map(Vec<String>),
}

#[derive(Debug, Clone, Default)]
struct Node {
    kind: String,
    format: String,
    properties: BTreeMap<String, usize>,
    additional: Option<usize>,
    items: Option<usize>,
    default: Option<Value>,
    list: ListKind,
    atomic_map: bool,
    merges_in_patches: bool,
    nullable: bool,
    preserves_unknown: bool,
    /// The root, or an embedded resource: it has `apiVersion`, `kind` and `metadata`.
    is_resource: bool,
    rules: Vec<rules::Rule>,
}

/// A compiled schema. Nodes refer to each other by index, so it can be recursive. The root is node 0.
#[derive(Debug)]
pub struct Schema {
    nodes: Vec<Node>,
    validator: Option<jsonschema::Validator>,
    has_defaults: bool,
    has_rules: bool,
}

impl Schema {
    /// Compiles a resource's schema, which must have passed [`structural::check`].
    pub fn compile(source: &Value) -> Result<Self, String> {
        let mut schema = Self::shapes(source, true);
        schema.validator = Some(validate::build(source)?);
        // With no patch strategies of their own, these schemas merge wherever they have list keys.
        schema.nodes.iter_mut().for_each(|node| node.merges_in_patches = node.list != ListKind::Atomic);
        Ok(schema)
    }

    /// A built-in type is checked as it is decoded, so its schema serves only for merging.
    pub fn compile_builtin(described: &Type) -> Self {
        Self::shapes(&described.schema(), true)
    }

    fn shapes(source: &Value, is_resource: bool) -> Self {
        Self::shapes_within(source, &source["definitions"], is_resource)
    }

    fn shapes_within(source: &Value, definitions: &Value, is_resource: bool) -> Self {
        let mut builder = Builder::default();
        builder.add(source);
        builder.nodes[0].is_resource |= is_resource;
        let mut named: BTreeMap<&str, usize> = BTreeMap::new();
        while let Some((index, reference)) = builder.references.pop() {
            let name = reference["$ref"].text().trim_start_matches(REF_PREFIX);
            let target = *named.entry(name).or_insert_with(|| builder.add(&definitions[name]));
            let mut node = builder.nodes[target].clone();
            node.default = builder.nodes[index].default.take().or(node.default);
            node.nullable |= builder.nodes[index].nullable;
            builder.nodes[index] = node;
        }
        let nodes = builder.nodes;
        let has_defaults = nodes.iter().any(|node| node.default.is_some());
        Self { has_defaults, has_rules: nodes.iter().any(|node| !node.rules.is_empty()), nodes, validator: None }
    }

    pub fn root(&self) -> Shape<'_> {
        self.shape(0)
    }

    fn shape(&self, index: usize) -> Shape<'_> {
        Shape { schema: self, node: &self.nodes[index] }
    }
}

#[derive(Default)]
struct Builder<'a> {
    nodes: Vec<Node>,
    references: Vec<(usize, &'a Value)>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, source: &'a Value) -> usize {
        let index = self.nodes.len();
        self.nodes.push(Node::default());
        if source["$ref"].is_string() {
            self.references.push((index, source));
        }
        let is_open = source["additionalProperties"].is_true();
        self.nodes[index] = Node {
            kind: source["type"].text().into(),
            format: source["format"].text().into(),
            properties: source["properties"]
                .entries()
                .iter()
                .map(|(name, child)| (name.clone(), self.add(child)))
                .collect(),
            additional: source
                .get("additionalProperties")
                .filter(|child| child.is_object() || is_open)
                .map(|child| self.add(child)),
            items: source.get("items").map(|child| self.add(child)),
            default: source.get("default").filter(|default| !default.is_null()).cloned(),
            list: match source[LIST_TYPE].text() {
                "set" => ListKind::Set,
                "map" => ListKind::Map(source[LIST_KEYS].texts().map(String::from).collect()),
                _ => ListKind::Atomic,
            },
            atomic_map: source[MAP_TYPE] == "atomic",
            merges_in_patches: source["x-kubernetes-patch-strategy"] == "merge",
            nullable: source["nullable"].is_true() || source.is_boolean(),
            preserves_unknown: source[PRESERVE_UNKNOWN].is_true(),
            is_resource: source[EMBEDDED].is_true(),
            rules: source[VALIDATIONS].items().iter().filter_map(rules::Rule::compile).collect(),
        };
        index
    }
}

/// A place in a schema.
#[derive(Debug, Clone, Copy)]
pub struct Shape<'a> {
    schema: &'a Schema,
    node: &'a Node,
}

impl<'a> Shape<'a> {
    pub fn unknown() -> Self {
        UNKNOWN.root()
    }

    /// `object`, `string` and so on. Empty where any type will do.
    pub fn kind(self) -> &'a str {
        &self.node.kind
    }

    pub fn format(self) -> &'a str {
        &self.node.format
    }

    /// A field that the schema names.
    pub fn property(self, name: &str) -> Option<Self> {
        match name {
            "metadata" if self.node.is_resource => Some(METADATA.root()),
            "apiVersion" | "kind" if self.node.is_resource => METADATA.root().property("name"),
            _ => self.node.properties.get(name).map(|index| self.schema.shape(*index)),
        }
    }

    /// The shape of a map's values, if this is a map.
    pub fn values(self) -> Option<Self> {
        self.node.additional.map(|index| self.schema.shape(index))
    }

    /// A named field or a map's value.
    pub fn declared(self, name: &str) -> Option<Self> {
        self.property(name).or_else(|| self.values())
    }

    pub fn child(self, name: &str) -> Self {
        self.declared(name).unwrap_or_else(Self::unknown)
    }

    pub fn items(self) -> Self {
        self.node.items.map_or_else(Self::unknown, |index| self.schema.shape(index))
    }

    pub fn preserves_unknown(self) -> bool {
        self.node.preserves_unknown
    }

    /// An object with no properties of its own, of which apply takes any key.
    pub fn is_free_form(self) -> bool {
        self.node.preserves_unknown || (self.node.properties.is_empty() && !self.node.is_resource)
    }

    pub fn is_atomic_map(self) -> bool {
        self.node.atomic_map
    }

    pub fn list_kind(self) -> &'a ListKind {
        &self.node.list
    }

    pub fn merges_in_patches(self) -> bool {
        self.node.merges_in_patches
    }

    /// What tells an item of this list from the others, as `managedFields` spells it.
    pub fn item_key(self, item: &Value) -> Option<String> {
        match &self.node.list {
            ListKind::Atomic => None,
            ListKind::Set => Some(format!("v:{item}")),
            ListKind::Map(_) => {
                Some(self.key_fields(item)).filter(|key| !key.is_empty()).map(|key| format!("k:{}", Value::Object(key)))
            }
        }
    }

    fn key_fields(self, item: &Value) -> Map<String, Value> {
        let ListKind::Map(keys) = &self.node.list else { return Map::new() };
        let value = |key: &String| item.get(key).or(self.items().child(key).node.default.as_ref()).cloned();
        keys.iter().filter_map(|key| Some((key.clone(), value(key)?))).collect()
    }
}

/// The way from an object's root to a value, kept on the stack and written out only for an error.
#[derive(Clone, Copy)]
pub(crate) enum Trail<'a> {
    Root,
    Field(&'a Trail<'a>, &'a str),
    Key(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

impl<'a> Trail<'a> {
    fn enter(&'a self, shape: Shape<'_>, key: &'a str) -> Self {
        if shape.values().is_some() { Self::Key(self, key) } else { Self::Field(self, key) }
    }
}

impl std::fmt::Display for Trail<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, name) => f.write_str(name),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Key(parent, key) => write!(f, "{parent}[{key}]"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}
