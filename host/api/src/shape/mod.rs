//! The structure that a schema gives to values: their types, fields and list keys. Pruning, merging and CEL all walk it.

mod build;
mod choices;
mod constraints;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

pub(crate) use self::choices::Choices;
pub(crate) use self::constraints::{Bound, Constraints, Counts};
use crate::builtin::Type;
use crate::go;

pub const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub const MAP_TYPE: &str = "x-kubernetes-map-type";
pub const VALIDATIONS: &str = "x-kubernetes-validations";
pub const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
pub const REF_PREFIX: &str = "#/definitions/";

/// The shape of a value that no schema describes: maps merge by key, and lists are atomic.
static UNKNOWN: LazyLock<Shapes> = LazyLock::new(|| Shapes::of(&serde_json::json!({ PRESERVE_UNKNOWN: true })));
static FIELDLESS: LazyLock<Shapes> = LazyLock::new(|| Shapes::of(&Value::Bool(true)));
static METADATA: LazyLock<Shapes> = LazyLock::new(|| Shapes::of(&Type::named("ObjectMeta").schema()));

#[derive(Debug, Clone, Default, PartialEq)]
pub enum ListKind {
    #[default]
    Atomic,
    Set,
    /// Items are told apart by these fields, in the order of their names.
    Map(Vec<String>),
}

/// What a strategic merge patch does with a value.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum PatchStrategy {
    /// A map merges by key, and a list is replaced.
    #[default]
    Standard,
    Replace,
    /// A list merges item by item. They are told apart by this field, or with none, as apply does it.
    Merge(Option<Box<str>>),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Node {
    kind: &'static str,
    format: Box<str>,
    pub properties: BTreeMap<String, usize>,
    additional: Option<usize>,
    /// `additionalProperties`, if that is a boolean.
    pub allows_any_key: Option<bool>,
    pub items: Option<usize>,
    pub default: Option<Value>,
    list: ListKind,
    atomic_map: bool,
    patch_strategy: PatchStrategy,
    pub nullable: bool,
    preserves_unknown: bool,
    pub is_int_or_string: bool,
    constraints: Option<Box<Constraints>>,
    /// The fewest bytes that a value takes as JSON. None if the schema does not give the type of all of it.
    pub smallest_json: Option<u64>,
    /// The root, or an embedded resource: it has `apiVersion`, `kind` and `metadata`.
    pub is_resource: bool,
    /// Which of the schema's CEL rules apply here.
    pub rules: Vec<usize>,
    /// Whether any do here, or in a part of the value.
    pub has_rules_within: bool,
}

/// Every shape of one schema. Nodes refer to each other by index, so it can be recursive. The root is node 0.
#[derive(Debug, Clone)]
pub(crate) struct Shapes {
    nodes: Vec<Node>,
}

impl Shapes {
    pub fn of(source: &Value) -> Self {
        Self::build(source, &source["definitions"], false).0
    }

    pub fn all(&self) -> impl Iterator<Item = Shape<'_>> {
        self.nodes.iter().map(|node| Shape { schema: self, node })
    }

    pub fn has_defaults(&self) -> bool {
        self.nodes.iter().any(|node| node.default.is_some())
    }

    /// For a schema with no patch strategies of its own: a strategic merge patch merges every list that has keys.
    pub fn merge_keyed_lists_in_patches(&mut self) {
        for node in &mut self.nodes {
            let is_keyed = node.list != ListKind::Atomic;
            node.patch_strategy = if is_keyed { PatchStrategy::Merge(None) } else { PatchStrategy::Standard };
        }
    }

    pub fn root(&self) -> Shape<'_> {
        self.shape(0)
    }

    pub fn shape(&self, index: usize) -> Shape<'_> {
        Shape { schema: self, node: &self.nodes[index] }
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

    /// Of any value but one with fields.
    pub(crate) fn fieldless() -> Self {
        FIELDLESS.root()
    }

    pub(crate) fn is_outer_resource(self) -> bool {
        self.node.is_resource && std::ptr::eq(self.node, self.schema.root().node)
    }

    /// `object`, `string` and so on. Empty where any type will do.
    pub fn kind(self) -> &'static str {
        self.node.kind
    }

    pub fn format(self) -> &'a str {
        &self.node.format
    }

    /// A field that the schema names.
    pub fn property(self, name: &str) -> Option<Self> {
        match name {
            "metadata" if self.node.is_resource => Some(METADATA.root()),
            "apiVersion" | "kind" if self.node.is_resource => METADATA.root().property("name"),
            _ => self.own_property(name),
        }
    }

    /// As the schema itself describes it, even for a resource's `metadata`.
    pub(crate) fn own_property(self, name: &str) -> Option<Self> {
        self.node.properties.get(name).map(|index| self.schema.shape(*index))
    }

    pub(crate) fn own_child(self, name: &str) -> Option<Self> {
        self.own_property(name).or_else(|| self.values())
    }

    pub(crate) fn constraints(self) -> &'a Constraints {
        static NONE: LazyLock<Constraints> = LazyLock::new(Constraints::default);
        self.node.constraints.as_deref().unwrap_or_else(|| &NONE)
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

    pub fn patch_strategy(self) -> &'a PatchStrategy {
        &self.node.patch_strategy
    }

    /// What tells an item of this list from the others, as `managedFields` spells it.
    pub fn item_key(self, item: &Value) -> Option<String> {
        let mut key = String::new();
        match &self.node.list {
            ListKind::Atomic => return None,
            ListKind::Set => {
                key += "v:";
                go::json::write(&mut key, item);
            }
            ListKind::Map(_) => {
                key += "k:";
                go::json::write_object(&mut key, self.key_fields(item));
            }
        }
        (key != "k:{}").then_some(key)
    }

    /// In the order of their names. One that the item lacks has its default.
    pub(crate) fn key_fields<'v>(self, item: &'v Value) -> impl Iterator<Item = (&'v str, &'v Value)>
    where
        'a: 'v,
    {
        let names = if let ListKind::Map(names) = &self.node.list { &names[..] } else { &[] };
        let value = move |name: &str| item.get(name).or_else(|| self.items().child(name).node.default.as_ref());
        names.iter().filter_map(move |name| Some((name.as_str(), value(name)?)))
    }
}
