//! Whether a schema is one that we can serve: structural, as Kubernetes defines it, with sound defaults and rules.

use serde_json::Value;

use super::{
    EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE_UNKNOWN, REF_PREFIX, Schema, VALIDATIONS,
};
use super::{rules, validate};
use crate::cel::{Program, Ty};
use crate::object::nests_deeper;
use crate::{FieldErrors, Json, limits, pattern};

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const UNSUPPORTED: [&str; 5] = ["id", "additionalItems", "patternProperties", "dependencies", "$schema"];

/// `recursive` allows `definitions` at the root and `$ref`s to them, which only plugins may use.
pub fn check(path: &str, schema: &Value, recursive: bool, errors: &mut FieldErrors) {
    let before = errors.0.len();
    let definitions = if recursive { &schema["definitions"] } else { &Value::Null };
    let mut checker = Checker { definitions, recursive, errors, later: Vec::new() };
    checker.root(path, schema);
    for (name, definition) in definitions.entries() {
        let path = format!("{path}.definitions[{name}]");
        if definition["$ref"].is_string() {
            checker.errors.forbidden(format!("{path}.$ref"), "a definition may not be only a reference");
        }
        checker.node(&path, definition, Place::Field, true);
    }
    // Defaults and rules can only be tried against a schema that is otherwise sound.
    if checker.errors.0.len() == before {
        for (path, node, place, correlatable) in std::mem::take(&mut checker.later) {
            let compiled = Schema::without_validator(node, definitions, place == Place::Root);
            checker.default(&path, node, &compiled);
            checker.rules(&path, node, &compiled, correlatable);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    Field,
    Item,
}

struct Checker<'a, 'e> {
    definitions: &'a Value,
    recursive: bool,
    errors: &'e mut FieldErrors,
    later: Vec<(String, &'a Value, Place, bool)>,
}

impl<'a> Checker<'a, '_> {
    fn root(&mut self, path: &str, schema: &'a Value) {
        if schema["nullable"].is_true() {
            self.errors.forbidden(format!("{path}.nullable"), "nullable cannot be true at the root");
        }
        if schema.get("additionalProperties").is_some() {
            self.errors.forbidden(format!("{path}.additionalProperties"), "must not be used at the root");
        }
        if !["", "object"].contains(&schema["type"].text()) {
            self.errors.invalid(format!("{path}.type"), schema["type"].clone(), "must be object at the root");
        }
        let metadata = &schema["properties"]["metadata"];
        if metadata.entries().keys().any(|key| !["type", "properties", "default"].contains(&key.as_str()))
            || metadata["properties"].entries().keys().any(|key| key != "name" && key != "generateName")
        {
            let detail =
                "must not specify anything other than name and generateName, but metadata is implicitly specified";
            self.errors.forbidden(format!("{path}.properties[metadata]"), detail);
        }
        self.node(path, schema, Place::Root, true);
    }

    fn resolve(&self, node: &'a Value) -> &'a Value {
        node["$ref"].as_str().map_or(node, |reference| &self.definitions[reference.trim_start_matches(REF_PREFIX)])
    }

    fn node(&mut self, path: &str, node: &'a Value, place: Place, correlatable: bool) {
        self.keywords(path, node, place == Place::Root);
        if node.get("default").is_some() || node.get(VALIDATIONS).is_some() {
            self.later.push((path.into(), node, place, correlatable));
        }
        if let Some(reference) = node["$ref"].as_str().filter(|_| self.recursive) {
            if !reference.starts_with(REF_PREFIX) || !self.resolve(node).is_object() {
                self.errors.invalid(
                    format!("{path}.$ref"),
                    reference,
                    format!("must be {REF_PREFIX}NAME, of a definition at the root"),
                );
            }
            return;
        }
        self.kind(path, node, place);
        self.list(path, node);
        for (name, child) in node["properties"].entries() {
            self.node(&format!("{path}.properties[{name}]"), child, Place::Field, correlatable);
        }
        if node["additionalProperties"].is_object() {
            self.node(
                &format!("{path}.additionalProperties"),
                &node["additionalProperties"],
                Place::Field,
                correlatable,
            );
        }
        if node["items"].is_object() {
            self.node(&format!("{path}.items"), &node["items"], Place::Item, correlatable && node[LIST_TYPE] == "map");
        }
        if !node[INT_OR_STRING].is_true() {
            self.branches(path, node);
        }
    }

    fn keywords(&mut self, path: &str, node: &Value, is_root: bool) {
        let references = [("$ref", self.recursive && !is_root), ("definitions", self.recursive && is_root)];
        let refused = references.into_iter().filter(|(_, allowed)| !allowed).map(|(key, _)| key);
        for key in UNSUPPORTED.into_iter().chain(refused).filter(|key| node.get(key).is_some()) {
            self.errors.forbidden(format!("{path}.{key}"), format!("{key} is not supported"));
        }
        if node["uniqueItems"].is_true() {
            let detail = "uniqueItems cannot be set to true since the runtime complexity becomes quadratic";
            self.errors.forbidden(format!("{path}.uniqueItems"), detail);
        }
        if node["items"].is_array() {
            self.errors.forbidden(format!("{path}.items"), "items must be a schema object and not an array");
        }
        if node.get("properties").is_some() && node.get("additionalProperties").is_some_and(|more| !more.is_true()) {
            self.errors.forbidden(
                format!("{path}.additionalProperties"),
                "additionalProperties and properties are mutual exclusive",
            );
        }
        if let Some(Err(problem)) = node["pattern"].as_str().map(pattern::compile) {
            let detail = format!("must be a valid regular expression, but isn't: {problem}");
            self.errors.invalid(format!("{path}.pattern"), node["pattern"].clone(), detail);
        }
        if node[PRESERVE_UNKNOWN] == false {
            self.errors.invalid(format!("{path}.{PRESERVE_UNKNOWN}"), false, "must be true or undefined");
        }
    }

    fn kind(&mut self, path: &str, node: &Value, place: Place) {
        let kind = node["type"].text();
        let field = format!("{path}.type");
        if node[EMBEDDED].is_true() {
            self.expect_type(&field, kind, "object", &format!("{EMBEDDED} is true"));
            if node.get("properties").is_none() && !node[PRESERVE_UNKNOWN].is_true() {
                let detail = format!("must not be empty if {EMBEDDED} is true without {PRESERVE_UNKNOWN}");
                self.errors.required(format!("{path}.properties"), detail);
            }
        } else if kind.is_empty() && !node[INT_OR_STRING].is_true() && !node[PRESERVE_UNKNOWN].is_true() {
            let detail = match place {
                Place::Root => "must not be empty at the root",
                Place::Field => "must not be empty for specified object fields",
                Place::Item => "must not be empty for specified array items",
            };
            self.errors.required(&field, detail);
        }
        if !kind.is_empty() {
            self.errors.one_of(&field, kind, &TYPES);
        }
        if kind == "array" && node.get("items").is_none() {
            self.errors.required(format!("{path}.items"), "must be specified");
        }
        if let Some(map_type) = node[MAP_TYPE].as_str() {
            self.expect_type(&field, kind, "object", &format!("{MAP_TYPE} is specified"));
            self.errors.one_of(format!("{path}.{MAP_TYPE}"), map_type, &["atomic", "granular"]);
        }
    }

    fn expect_type(&mut self, field: &str, kind: &str, wanted: &str, because: &str) {
        match kind {
            "" => self.errors.required(field, format!("must be {wanted} if {because}")),
            _ if kind != wanted => self.errors.invalid(field, kind, format!("must be {wanted} if {because}")),
            _ => {}
        }
    }

    fn list(&mut self, path: &str, node: &'a Value) {
        let list_type = node[LIST_TYPE].text();
        let keys = node[LIST_KEYS].items();
        let items = self.resolve(&node["items"]);
        if !keys.is_empty() {
            self.expect_type(&format!("{path}.{LIST_TYPE}"), list_type, "map", &format!("{LIST_KEYS} is non-empty"));
        }
        if node.get(LIST_TYPE).is_none() {
            return;
        }
        self.expect_type(&format!("{path}.type"), node["type"].text(), "array", &format!("{LIST_TYPE} is specified"));
        self.errors.one_of(format!("{path}.{LIST_TYPE}"), list_type, &["atomic", "set", "map"]);
        if list_type != "atomic" && items["nullable"].is_true() {
            self.errors.forbidden(
                format!("{path}.items.nullable"),
                format!("cannot be nullable when {LIST_TYPE} is {list_type}"),
            );
        }
        if list_type == "set" && items["type"] == "object" && items[MAP_TYPE] != "atomic" {
            let detail = format!("must be atomic as item of a list with {LIST_TYPE}=set");
            self.errors.invalid(format!("{path}.items.{MAP_TYPE}"), items[MAP_TYPE].clone(), detail);
        }
        if list_type != "map" {
            return;
        }
        if keys.is_empty() {
            self.errors.required(format!("{path}.{LIST_KEYS}"), format!("must not be empty if {LIST_TYPE} is map"));
        }
        if items["type"] != "object" {
            let detail = format!("must be object if parent array's {LIST_TYPE} is map");
            return self.errors.invalid(format!("{path}.items.type"), items["type"].clone(), detail);
        }
        for key in keys.iter().map(Json::text) {
            let property = &items["properties"][key];
            let field = format!("{path}.items.properties[{key}]");
            if property.is_null() {
                self.errors.invalid(
                    format!("{path}.{LIST_KEYS}"),
                    keys,
                    "entries must all be names of item properties",
                );
            } else if ["array", "object"].contains(&property["type"].text()) {
                let detail = format!("must be a scalar type if parent array's {LIST_TYPE} is map");
                self.errors.invalid(format!("{field}.type"), items["type"].clone(), detail);
            } else if !items["required"].has_text(key) && property.get("default").is_none() {
                let detail =
                    format!("this property is in {LIST_KEYS}, so it must have a default or be a required property");
                self.errors.required(format!("{field}.default"), detail);
            }
        }
    }

    /// Inside `allOf`, `anyOf`, `oneOf` and `not`, a schema may only test values.
    fn branches(&mut self, path: &str, node: &Value) {
        for key in ["allOf", "anyOf", "oneOf"] {
            for (index, branch) in node[key].items().iter().enumerate() {
                self.branch(&format!("{path}.{key}[{index}]"), branch);
            }
        }
        if let Some(branch) = node.get("not") {
            self.branch(&format!("{path}.not"), branch);
        }
    }

    fn branch(&mut self, path: &str, node: &Value) {
        self.keywords(path, node, false);
        let forbidden = [
            ("empty", &["type", "title", "description", LIST_KEYS, VALIDATIONS][..]),
            ("undefined", &["additionalProperties", "default", "$ref", LIST_TYPE, MAP_TYPE]),
            ("false", &["nullable", PRESERVE_UNKNOWN, EMBEDDED, INT_OR_STRING]),
        ];
        for (state, keys) in forbidden {
            for key in keys.iter().filter(|key| node.get(**key).is_some()) {
                self.errors.forbidden(format!("{path}.{key}"), format!("must be {state} to be structural"));
            }
        }
        for (name, child) in node["properties"].entries() {
            self.branch(&format!("{path}.properties[{name}]"), child);
        }
        if node["items"].is_object() {
            self.branch(&format!("{path}.items"), &node["items"]);
        }
        self.branches(path, node);
    }

    fn default(&mut self, path: &str, node: &Value, compiled: &Schema) {
        let Some(default) = node.get("default") else { return };
        let field = format!("{path}.default");
        let mut value = default.clone();
        if compiled.prune(&mut value).is_ok_and(|unknown| !unknown.is_empty()) {
            self.errors.invalid(&field, default.clone(), "must not have unknown fields");
        }
        compiled.apply_defaults(&mut value);
        if nests_deeper(&value, limits::NESTING / 2) {
            return self.errors.invalid(&field, default.clone(), "must not beget further defaults without end");
        }
        let mut source = node.clone();
        source.set("definitions", self.definitions.clone());
        let mut found = FieldErrors::default();
        match validate::build(&source) {
            Ok(validator) => {
                let checked = Schema {
                    source: None,
                    validator: Ok(validator).into(),
                    shapes: compiled.shapes.clone(),
                    rules: Vec::new(),
                    ..*compiled
                };
                checked.validate(default, None, &mut found);
            }
            Err(problem) => self.errors.invalid(path, "", problem),
        }
        for mut error in found.0 {
            error.field = if error.field.is_empty() { field.clone() } else { format!("{field}.{}", error.field) };
            self.errors.0.push(error);
        }
    }

    fn rules(&mut self, path: &str, node: &Value, compiled: &Schema, correlatable: bool) {
        for (index, rule) in node[VALIDATIONS].items().iter().enumerate() {
            let field = |key: &str| format!("{path}.{VALIDATIONS}[{index}].{key}");
            let this = Ty::of(compiled.root());
            let old =
                if rule["optionalOldSelf"].is_true() { Ty::Optional(Box::new(this.clone())) } else { this.clone() };
            let variables = [("self", this), ("oldSelf", old)];
            let compile = |key: &str, wanted| Program::compile(rule[key].text(), &variables, &wanted);
            match compile("rule", Ty::Bool).map(|program| program.mentions("oldSelf")) {
                _ if rule["rule"].text().trim().is_empty() => {
                    self.errors.required(field("rule"), "rule is not specified")
                }
                Err(problem) => {
                    self.errors.invalid(field("rule"), rule["rule"].clone(), format!("compilation failed: {problem}"))
                }
                Ok(true) if !correlatable => {
                    let detail = "oldSelf cannot be used on the uncorrelatable portion of the schema";
                    self.errors.invalid(field("rule"), rule["rule"].clone(), detail);
                }
                Ok(false) if rule.get("optionalOldSelf").is_some() => {
                    let detail = "may not be set if oldSelf is not used in rule";
                    self.errors.invalid(field("optionalOldSelf"), rule["optionalOldSelf"].clone(), detail);
                }
                Ok(_) => {}
            }
            if let Some(Err(problem)) = rule.get("messageExpression").map(|_| compile("messageExpression", Ty::String))
            {
                let detail = format!("messageExpression compilation failed: {problem}");
                self.errors.invalid(field("messageExpression"), rule["messageExpression"].clone(), detail);
            }
            if rule["message"].text().trim().contains('\n') {
                self.errors.invalid(field("message"), rule["message"].clone(), "must not contain line breaks");
            }
            if let Some(reason) = rule["reason"].as_str() {
                let reasons = ["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"];
                self.errors.one_of(field("reason"), reason, &reasons);
            }
            let steps = rules::field_path_steps(rule["fieldPath"].text());
            if steps
                .and_then(|steps| steps.iter().try_fold(compiled.root(), |shape, step| shape.declared(step)))
                .is_none()
            {
                self.errors.invalid(field("fieldPath"), rule["fieldPath"].clone(), "must be a valid path");
            }
        }
    }
}
