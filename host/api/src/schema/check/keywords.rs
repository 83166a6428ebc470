//! Each keyword is one that is supported, and agrees with those beside it.

use serde_json::Value;

use super::rules::{self, Costs};
use super::{Findings, branches, is_set, properties, require_type, resolve, single};
use crate::Json;
use crate::schema::{Dialect, EMBEDDED, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE_UNKNOWN, REF_PREFIX, Shape};
use crate::shape::TYPES;

const UNSUPPORTED: [&str; 4] = ["id", "additionalItems", "patternProperties", "dependencies"];
const PLUGINS_ONLY: [&str; 2] = ["$ref", "definitions"];

fn has(node: &Value, key: &str) -> bool {
    node.get(key).is_some_and(|value| is_set(value) || key == "additionalItems")
}

/// Whether it has only keywords that a structural schema can.
pub fn is_readable(schema: &Value, dialect: Dialect) -> bool {
    let refused = if dialect == Dialect::Crd { &PLUGINS_ONLY[..] } else { &[] };
    !super::any(schema, &mut |node| {
        UNSUPPORTED.iter().chain(refused).chain(&["$schema"]).any(|key| has(node, key))
            || is_set(&node["items"]) && node["items"].is_array()
            || node[PRESERVE_UNKNOWN] == false
    })
}

/// What follows for a schema from those around it.
#[derive(Clone, Default)]
pub struct Surroundings {
    is_root: bool,
    is_branch: bool,
    is_in_metadata: bool,
    /// Why it may have no default, if so.
    without_default: Option<String>,
    /// The outermost list whose items have no counterparts in an old object.
    pub unkeyed_list: Option<String>,
    /// How many values an object can have here. None if the schema does not say.
    pub most_values: Option<u64>,
}

pub struct Checker<'a> {
    pub definitions: &'a Value,
    pub dialect: Dialect,
    /// Whether its structure and defaults have passed.
    pub is_sound: bool,
    pub costs: &'a mut Costs,
    pub findings: &'a mut Findings,
}

impl Checker<'_> {
    pub fn check(&mut self, path: &str, schema: &Value, shape: Shape<'_>, is_root: bool) {
        if is_root && schema["nullable"].is_true() {
            self.findings.errors.forbidden(format!("{path}.nullable"), "nullable cannot be true at the root");
        }
        self.node(
            path,
            schema,
            shape,
            &Surroundings { is_root, most_values: is_root.then_some(1), ..Surroundings::default() },
        );
    }

    /// Returns whether the keywords of this schema and those in it have passed.
    fn node(&mut self, path: &str, node: &Value, shape: Shape<'_>, around: &Surroundings) -> bool {
        let before = self.findings.blocking();
        self.supported(path, node, around);
        self.merging(path, node);
        rules::check_fields(path, node, shape, self.findings);
        let has_passed = (self.findings.blocking() == before) & self.parts(path, node, shape, around);
        if has_passed && self.is_sound && !around.is_branch {
            rules::check_expressions(path, node, shape, around, self.costs, self.findings);
        }
        has_passed
    }

    fn parts(&mut self, path: &str, node: &Value, shape: Shape<'_>, around: &Surroundings) -> bool {
        let most = |key: &str| node[key].as_i64().map(|most| most.max(0).cast_unsigned());
        let each = match shape.kind() {
            "array" => most("maxItems"),
            "object" if node.get("additionalProperties").is_some() => most("maxProperties"),
            _ => Some(1),
        };
        let most_values = around.most_values.zip(each).map(|(outer, each)| outer.saturating_mul(each));
        let inside = Surroundings { is_root: false, most_values, ..around.clone() };
        let mut has_passed = true;
        for (name, (path, child)) in properties(path, node) {
            let mut inside = inside.clone();
            if (around.is_root || node[EMBEDDED].is_true()) && ["apiVersion", "kind", "metadata"].contains(&name) {
                inside.is_in_metadata = true;
                inside.without_default =
                    around.is_root.then(|| format!("in top-level {name}")).or(inside.without_default);
            }
            has_passed &= self.node(&path, child, shape.own_property(name).unwrap_or_else(Shape::unknown), &inside);
        }
        if let Some((path, values)) = single(path, node, "additionalProperties") {
            let why = around.is_in_metadata.then(|| "inside additionalProperties applying to object metadata".into());
            let inside = Surroundings { without_default: why.or(inside.without_default.clone()), ..inside.clone() };
            has_passed &= self.node(&path, values, shape.values().unwrap_or_else(Shape::unknown), &inside);
        }
        if let Some((items_path, items)) = single(path, node, "items") {
            let unkeyed_list = inside.unkeyed_list.clone().or_else(|| (node[LIST_TYPE] != "map").then(|| path.into()));
            has_passed &=
                self.node(&items_path, items, shape.items(), &Surroundings { unkeyed_list, ..inside.clone() });
        }
        for (path, branch) in branches(path, node) {
            has_passed &=
                self.node(&path, branch, Shape::unknown(), &Surroundings { is_branch: true, ..inside.clone() });
        }
        has_passed
    }

    fn supported(&mut self, path: &str, node: &Value, around: &Surroundings) {
        let Findings { errors, objections, .. } = &mut *self.findings;
        let is_plugin = self.dialect == Dialect::Plugin;
        let misplaced = PLUGINS_ONLY.into_iter().filter(|key| !is_plugin || around.is_root == (*key == "$ref"));
        for key in UNSUPPORTED.into_iter().chain(misplaced).filter(|key| has(node, key)) {
            errors.forbidden(format!("{path}.{key}"), format!("{key} is not supported"));
        }
        if let Some(reference) = node["$ref"].as_str().filter(|_| is_plugin)
            && !(reference.starts_with(REF_PREFIX) && resolve(node, self.definitions).is_object())
        {
            errors.invalid(
                format!("{path}.$ref"),
                reference,
                format!("must be {REF_PREFIX}NAME, of a definition at the root"),
            );
        }
        if let Some(kind) = node["type"].as_str().filter(|kind| !kind.is_empty()) {
            errors.one_of(format!("{path}.type"), kind, &TYPES);
        }
        if node["type"] == "null" {
            errors.forbidden(format!("{path}.type"), "type cannot be set to null, use nullable as an alternative");
        }
        if node["uniqueItems"].is_true() {
            let detail = "uniqueItems cannot be set to true since the runtime complexity becomes quadratic";
            errors.forbidden(format!("{path}.uniqueItems"), detail);
        }
        if !node["items"].items().is_empty() {
            errors.forbidden(format!("{path}.items"), "items must be a schema object and not an array");
        }
        if !node["properties"].entries().is_empty()
            && node.get("additionalProperties").is_some_and(|more| !more.is_true())
        {
            errors.forbidden(
                format!("{path}.additionalProperties"),
                "additionalProperties and properties are mutual exclusive",
            );
        }
        if node[PRESERVE_UNKNOWN] == false {
            errors.invalid(format!("{path}.{PRESERVE_UNKNOWN}"), false, "must be true or undefined");
        }
        if let Some(why) = around.without_default.as_ref().filter(|_| !node["default"].is_null()) {
            objections.forbidden(format!("{path}.default"), format!("must not be set {why}"));
        }
        if around.is_in_metadata && node[EMBEDDED].is_true() {
            objections.forbidden(format!("{path}.{EMBEDDED}"), "must not be used inside of resource meta");
        }
    }

    /// The keywords that say how lists and maps are merged.
    fn merging(&mut self, path: &str, node: &Value) {
        let Findings { errors, objections, .. } = &mut *self.findings;
        if node["$ref"].is_string() && self.dialect == Dialect::Plugin {
            return;
        }
        for (key, wanted, choices) in
            [(MAP_TYPE, "object", &["atomic", "granular"][..]), (LIST_TYPE, "array", &["atomic", "set", "map"])]
        {
            if let Some(chosen) = node[key].as_str() {
                require_type(
                    &format!("{path}.type"),
                    node["type"].text(),
                    wanted,
                    &format!("{key} is specified"),
                    errors,
                );
                errors.one_of(format!("{path}.{key}"), chosen, choices);
            }
        }
        let (list_type, items) = (node[LIST_TYPE].text(), resolve(&node["items"], self.definitions));
        if is_set(&node[LIST_KEYS]) {
            require_type(
                &format!("{path}.{LIST_TYPE}"),
                list_type,
                "map",
                &format!("{LIST_KEYS} is non-empty"),
                errors,
            );
        }
        if ["set", "map"].contains(&list_type) && items["nullable"].is_true() {
            errors.forbidden(
                format!("{path}.items.nullable"),
                format!("cannot be nullable when {LIST_TYPE} is {list_type}"),
            );
        }
        let not_atomic = format!("must be atomic as item of a list with {LIST_TYPE}=set");
        match (list_type, items["type"].text()) {
            ("map", _) => self.keys(path, node, items),
            _ if node["type"] != "array" => {}
            ("set", "object") if items[MAP_TYPE] != "atomic" => {
                errors.invalid(format!("{path}.items.{MAP_TYPE}"), items[MAP_TYPE].clone(), not_atomic);
            }
            ("set", "array") if items[LIST_TYPE].as_str().is_some_and(|inner| inner != "atomic") => {
                objections.invalid(format!("{path}.items.{LIST_TYPE}"), items[LIST_TYPE].clone(), not_atomic);
            }
            _ => {}
        }
    }

    fn keys(&mut self, path: &str, node: &Value, items: &Value) {
        let Findings { errors, objections, .. } = &mut *self.findings;
        let (keys, keys_path) = (node[LIST_KEYS].items(), format!("{path}.{LIST_KEYS}"));
        if keys.is_empty() {
            errors.required(&keys_path, format!("must not be empty if {LIST_TYPE} is map"));
        }
        if items.is_null() {
            errors.required(format!("{path}.items"), format!("must have a schema if {LIST_TYPE} is map"));
        } else if items.is_array() {
            errors.invalid(
                format!("{path}.items"),
                items.clone(),
                format!("must only have a single schema if {LIST_TYPE} is map"),
            );
        } else if items["type"] != "object" {
            errors.invalid(
                format!("{path}.items.type"),
                items["type"].text(),
                format!("must be object if parent array's {LIST_TYPE} is map"),
            );
        }
        let mut seen = std::collections::HashSet::new();
        for key in keys.iter().map(Json::text) {
            let (property, field) = (&items["properties"][key], format!("{path}.items.properties[{key}]"));
            if items["type"] == "object" {
                if property.is_null() {
                    errors.invalid(&keys_path, keys, "entries must all be names of item properties");
                } else if ["array", "object"].contains(&property["type"].text()) {
                    errors.invalid(
                        format!("{field}.type"),
                        "object",
                        format!("must be a scalar type if parent array's {LIST_TYPE} is map"),
                    );
                }
                if !seen.insert(key) {
                    objections.invalid(&keys_path, keys, "must not contain duplicate entries");
                }
            }
            if !property.is_null() && !items["required"].has_text(key) && property["default"].is_null() {
                let detail =
                    format!("this property is in {LIST_KEYS}, so it must have a default or be a required property");
                errors.required(format!("{field}.default"), detail);
            }
            if property["nullable"].is_true() {
                objections.forbidden(
                    format!("{field}.nullable"),
                    format!("this property is in {LIST_KEYS}, so it cannot be nullable"),
                );
            }
        }
    }
}
