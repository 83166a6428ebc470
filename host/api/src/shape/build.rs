//! Reads shapes from an OpenAPI schema.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Constraints, EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, ListKind, MAP_TYPE, Node, PRESERVE_UNKNOWN,
    PatchStrategy, REF_PREFIX, Shapes, TYPES, VALIDATIONS,
};
use crate::Json;

impl Shapes {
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
            if reference[MAP_TYPE].is_string() {
                node.atomic_map = builder.nodes[index].atomic_map;
            }
            if builder.nodes[index].patch_strategy != PatchStrategy::Standard {
                node.patch_strategy = builder.nodes[index].patch_strategy.clone();
            }
            node.rules.append(&mut builder.nodes[index].rules);
            node.has_rules_within |= !node.rules.is_empty();
            builder.nodes[index] = node;
        }
        builder.nodes.shrink_to_fit();
        (Self { nodes: builder.nodes }, builder.rules)
    }
}

fn patch_strategy(source: &Value) -> PatchStrategy {
    let has = |wanted| source["x-kubernetes-patch-strategy"].text().split(',').any(|name| name == wanted);
    match (has("merge"), has("replace")) {
        (true, _) => PatchStrategy::Merge(source["x-kubernetes-patch-merge-key"].as_str().map(Box::from)),
        (_, true) => PatchStrategy::Replace,
        _ => PatchStrategy::Standard,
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
        let first_rule = self.rules.len();
        self.rules.extend(source[VALIDATIONS].items());
        let rules = (first_rule..self.rules.len()).collect();
        let additional = &source["additionalProperties"];
        let mut node = Node {
            kind: TYPES.into_iter().find(|kind| source["type"] == *kind).unwrap_or_default(),
            format: source["format"].text().into(),
            properties: source["properties"]
                .entries()
                .iter()
                .map(|(name, child)| (name.clone(), self.add(child)))
                .collect(),
            additional: (additional.is_object() || additional.is_true()).then(|| self.add(additional)),
            allows_any_key: additional.as_bool(),
            items: source.get("items").map(|child| self.add(child)),
            default: source.get("default").filter(|default| !default.is_null()).cloned(),
            list: match source[LIST_TYPE].text() {
                "set" => ListKind::Set,
                "map" => ListKind::Map(
                    source[LIST_KEYS].texts().collect::<BTreeSet<_>>().into_iter().map(String::from).collect(),
                ),
                _ => ListKind::Atomic,
            },
            atomic_map: source[MAP_TYPE] == "atomic",
            patch_strategy: patch_strategy(source),
            nullable: source["nullable"].is_true() || source.is_boolean(),
            preserves_unknown: source[PRESERVE_UNKNOWN].is_true(),
            is_int_or_string: source[INT_OR_STRING].is_true(),
            is_resource: source[EMBEDDED].is_true(),
            constraints: Constraints::read(source, |branch| self.add(branch)),
            smallest_json: None,
            rules,
            has_rules_within: false,
        };
        node.smallest_json = self.smallest_json(&node);
        let mut parts = node.properties.values().chain(&node.additional).chain(&node.items);
        node.has_rules_within = !node.rules.is_empty() || parts.any(|part| self.nodes[*part].has_rules_within);
        if source["$ref"].is_string() {
            self.references.push((index, source));
            node.smallest_json = Some(1);
            node.has_rules_within = true;
        }
        self.nodes[index] = node;
        index
    }

    fn smallest_json(&self, node: &Node) -> Option<u64> {
        let of = |index: usize| self.nodes[index].smallest_json;
        let example = match (node.kind, &*node.format) {
            _ if node.is_int_or_string => "0",
            ("integer" | "number", _) => "0",
            ("boolean", _) => "true",
            ("string", "duration") => "'0'",
            ("string", "date") => "'2000-01-01'",
            ("string", "date-time") => "'2000-01-01T00:00:00'",
            ("string", _) => "''",
            ("array", _) => of(node.items?).and(Some("[]"))?,
            ("object", _) => match node.additional.filter(|_| node.allows_any_key.is_none()) {
                Some(values) => of(values).and(Some("{}"))?,
                None => return Some(("{}".len() as u64) + self.required_json(node)),
            },
            _ => return None,
        };
        Some(example.len() as u64)
    }

    /// What the fields take that a client must write.
    fn required_json(&self, node: &Node) -> u64 {
        let required: BTreeSet<&String> =
            node.constraints.iter().flat_map(|constraints| &constraints.required).collect();
        let bytes = |name: &String| {
            let field = Some(&self.nodes[*node.properties.get(name)?]).filter(|field| field.default.is_none())?;
            Some((name.len() + "'':,".len()) as u64 + field.smallest_json?)
        };
        required.into_iter().filter_map(bytes).sum()
    }
}
