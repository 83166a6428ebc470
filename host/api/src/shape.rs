//! The structure that a schema gives to values: their types, fields and list keys. Pruning, merging and CEL all walk it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use serde_json::{Map, Value};

use crate::Json;
use crate::builtin::Type;

pub const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub const MAP_TYPE: &str = "x-kubernetes-map-type";
pub const VALIDATIONS: &str = "x-kubernetes-validations";
pub const REF_PREFIX: &str = "#/definitions/";

/// The shape of a value that no schema describes: maps merge by key, and lists are atomic.
static UNKNOWN: LazyLock<Shapes> = LazyLock::new(|| Shapes::of(&serde_json::json!({ PRESERVE_UNKNOWN: true })));
static METADATA: LazyLock<Shapes> = LazyLock::new(|| Shapes::of(&Type::named("ObjectMeta").schema()));

#[derive(Debug, Clone, Default, PartialEq)]
pub enum ListKind {
    #[default]
    Atomic,
    Set,
    /// Items are told apart by these fields.
    Map(Vec<String>),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Node {
    kind: String,
    format: String,
    pub properties: BTreeMap<String, usize>,
    additional: Option<usize>,
    pub items: Option<usize>,
    pub default: Option<Value>,
    list: ListKind,
    atomic_map: bool,
    merges_in_patches: bool,
    pub nullable: bool,
    preserves_unknown: bool,
    /// The root, or an embedded resource: it has `apiVersion`, `kind` and `metadata`.
    pub is_resource: bool,
    /// Which of the schema's CEL rules apply here.
    pub rules: Range<usize>,
}

/// Every shape of one schema. Nodes refer to each other by index, so it can be recursive. The root is node 0.
#[derive(Debug, Clone)]
pub(crate) struct Shapes {
    nodes: Vec<Node>,
}

impl Shapes {
    fn of(source: &Value) -> Self {
        Self::build(source, &source["definitions"], false).0
    }

    /// Also returns every entry of `x-kubernetes-validations`, in the order that [`Node::rules`] counts them.
    pub fn build<'a>(source: &'a Value, definitions: &'a Value, is_resource: bool) -> (Self, Vec<&'a Value>) {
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
        (Self { nodes: builder.nodes }, builder.rules)
    }

    pub fn has_defaults(&self) -> bool {
        self.nodes.iter().any(|node| node.default.is_some())
    }

    /// For a schema with no patch strategies of its own: a strategic merge patch merges every list that has keys.
    pub fn merge_keyed_lists_in_patches(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.merges_in_patches = node.list != ListKind::Atomic);
    }

    pub fn root(&self) -> Shape<'_> {
        self.shape(0)
    }

    pub fn shape(&self, index: usize) -> Shape<'_> {
        Shape { schema: self, node: &self.nodes[index] }
    }
}

#[derive(Default)]
struct Builder<'a> {
    nodes: Vec<Node>,
    references: Vec<(usize, &'a Value)>,
    rules: Vec<&'a Value>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, source: &'a Value) -> usize {
        let index = self.nodes.len();
        self.nodes.push(Node::default());
        if source["$ref"].is_string() {
            self.references.push((index, source));
        }
        let first_rule = self.rules.len();
        self.rules.extend(source[VALIDATIONS].items());
        let rules = first_rule..self.rules.len();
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
            rules,
        };
        index
    }
}

/// A place in a schema.
#[derive(Debug, Clone, Copy)]
pub struct Shape<'a> {
    pub(crate) schema: &'a Shapes,
    pub(crate) node: &'a Node,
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

    pub(crate) fn key_fields(self, item: &Value) -> Map<String, Value> {
        let ListKind::Map(keys) = &self.node.list else { return Map::new() };
        let value = |key: &String| item.get(key).or(self.items().child(key).node.default.as_ref()).cloned();
        keys.iter().filter_map(|key| Some((key.clone(), value(key)?))).collect()
    }
}
