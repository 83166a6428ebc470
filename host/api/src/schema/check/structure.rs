//! A structural schema gives the type of every value, and its branches only test values.

use serde_json::{Value, json};

use super::{Findings, branches, is_set, properties, require_type, single};
use crate::schema::{EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE_UNKNOWN, VALIDATIONS};
use crate::{Json, pattern};

/// `schema` is the root, or one of a plugin's definitions.
pub fn check(path: &str, schema: &Value, is_root: bool, findings: &mut Findings) {
    let mut checker = Checker { findings };
    if is_root {
        checker.root(path, schema);
    } else if schema["$ref"].is_string() {
        checker.findings.errors.forbidden(format!("{path}.$ref"), "a definition may not be only a reference");
    }
    checker.node(path, schema, if is_root { ROOT } else { FIELD });
}

// Where a schema lies, in the words of an error.
const ROOT: &str = "at the root";
const FIELD: &str = "for specified object fields";
const ITEM: &str = "for specified array items";

struct Checker<'f> {
    findings: &'f mut Findings,
}

impl Checker<'_> {
    fn root(&mut self, path: &str, schema: &Value) {
        let errors = &mut self.findings.errors;
        if schema.get("additionalProperties").is_some() {
            errors.forbidden(format!("{path}.additionalProperties"), "must not be used at the root");
        }
        if !["", "object"].contains(&schema["type"].text()) {
            errors.invalid(format!("{path}.type"), schema["type"].clone(), "must be object at the root");
        }
        let metadata = &schema["properties"]["metadata"];
        let is_ignored = |key: &str| ["type", "properties", "default", "example", "externalDocs"].contains(&key);
        if metadata
            .entries()
            .iter()
            .any(|(key, value)| !is_ignored(key) && (is_set(value) || key == "additionalProperties"))
            || metadata["properties"].entries().keys().any(|key| key != "name" && key != "generateName")
        {
            let detail =
                "must not specify anything other than name and generateName, but metadata is implicitly specified";
            errors.forbidden(format!("{path}.properties[metadata]"), detail);
        }
        for (branch_path, branch) in branches(path, schema) {
            self.completeness(&branch_path, branch, path, schema);
        }
    }

    /// What a branch at the root tests must be declared outside it too.
    fn completeness(&mut self, path: &str, branch: &Value, outer_path: &str, outer: &Value) {
        if outer.is_null() {
            return self.findings.objections.required(outer_path, format!("because it is defined in {path}"));
        }
        for (path, inner) in branches(path, branch) {
            self.completeness(&path, inner, outer_path, outer);
        }
        if let Some((path, items)) = single(path, branch, "items") {
            self.completeness(&path, items, &format!("{outer_path}.items"), &outer["items"]);
        }
        for (name, (path, inner)) in properties(path, branch) {
            self.completeness(&path, inner, &format!("{outer_path}.properties[{name}]"), &outer["properties"][name]);
        }
    }

    fn node(&mut self, path: &str, node: &Value, place: &str) {
        if node["$ref"].is_string() {
            return;
        }
        self.kind(path, node, place);
        if place == ROOT || node[EMBEDDED].is_true() {
            for (key, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
                if let Some(own) = node["properties"].get(key).filter(|own| own["type"] != wanted) {
                    let field = format!("{path}.properties[{key}].type");
                    self.findings.objections.invalid(field, own["type"].text(), format!("must be {wanted}"));
                }
            }
        }
        let fields = properties(path, node).map(|(_, child)| child).chain(single(path, node, "additionalProperties"));
        fields.for_each(|(path, child)| self.node(&path, child, FIELD));
        single(path, node, "items").into_iter().for_each(|(path, child)| self.node(&path, child, ITEM));
        self.values(path, node, node[INT_OR_STRING].is_true());
    }

    fn kind(&mut self, path: &str, node: &Value, place: &str) {
        let Findings { errors, objections, .. } = &mut *self.findings;
        let (kind, field) = (node["type"].text(), format!("{path}.type"));
        if node[EMBEDDED].is_true() {
            require_type(&field, kind, "object", &format!("{EMBEDDED} is true"), errors);
            if node["properties"].entries().is_empty() && !node[PRESERVE_UNKNOWN].is_true() {
                let detail = format!("must not be empty if {EMBEDDED} is true without {PRESERVE_UNKNOWN}");
                objections.required(format!("{path}.properties"), detail);
            }
            if node.get("additionalProperties").is_some() {
                objections.forbidden(
                    format!("{path}.additionalProperties"),
                    format!("must not be used if {EMBEDDED} is set"),
                );
            }
        } else if kind.is_empty() && !node[INT_OR_STRING].is_true() && !node[PRESERVE_UNKNOWN].is_true() {
            errors.required(&field, format!("must not be empty {place}"));
        }
        if kind == "array" && node.get("items").is_none() {
            errors.required(format!("{path}.items"), "must be specified");
        }
        for key in
            [PRESERVE_UNKNOWN, EMBEDDED].into_iter().filter(|key| node[key].is_true() && node[INT_OR_STRING].is_true())
        {
            objections.invalid(format!("{path}.{key}"), true, format!("must be false if {INT_OR_STRING} is true"));
        }
    }

    /// The tests that a schema makes of values. Beside an int-or-string, what is wrong in a branch does no harm.
    fn values(&mut self, path: &str, node: &Value, is_harmless: bool) {
        if let Some(source) = node["pattern"].as_str() {
            let (found, problem) = match self.findings.patterns.compile(source) {
                Ok(_) => (&mut self.findings.objections, pattern::objection(source)),
                Err(problem) => (&mut self.findings.errors, Some(problem)),
            };
            if let Some(problem) = problem {
                found.invalid(
                    format!("{path}.pattern"),
                    source,
                    format!("must be a valid regular expression, but isn't: {problem}"),
                );
            }
        }
        // The one way in which a branch may give a type.
        let int_or_string = json!([{ "type": "integer" }, { "type": "string" }]);
        let mut rest =
            json!({ "allOf": node["allOf"], "anyOf": node["anyOf"], "oneOf": node["oneOf"], "not": node["not"] });
        for holder in ["", "/allOf/0"] {
            rest.pointer_mut(holder)
                .filter(|holder| holder["anyOf"] == int_or_string)
                .map(|holder| holder.unset("anyOf"));
        }
        for (path, branch) in branches(path, &rest) {
            self.branch(&path, branch, is_harmless);
        }
    }

    fn branch(&mut self, path: &str, node: &Value, is_harmless: bool) {
        let Findings { errors, objections, .. } = &mut *self.findings;
        if node["properties"].get("metadata").is_some() {
            objections.forbidden(format!("{path}.properties[metadata]"), "must not be specified in a nested context");
        }
        let forbidden = [
            ("empty", &["type", "title", "description", LIST_KEYS, VALIDATIONS][..]),
            ("undefined", &["additionalProperties", "default", LIST_TYPE, MAP_TYPE]),
            ("false", &["nullable", PRESERVE_UNKNOWN, EMBEDDED, INT_OR_STRING]),
        ];
        for (state, keys) in forbidden {
            for key in keys.iter().filter(|key| is_set(&node[**key]) || (**key == "default" && !node[**key].is_null()))
            {
                let found = if is_harmless { &mut *objections } else { &mut *errors };
                found.forbidden(format!("{path}.{key}"), format!("must be {state} to be structural"));
            }
        }
        if node["$ref"].is_string() {
            errors.forbidden(format!("{path}.$ref"), "must be undefined to be structural");
        }
        self.values(path, &json!({ "pattern": node["pattern"] }), is_harmless);
        let parts = properties(path, node).map(|(_, child)| child).chain(single(path, node, "items"));
        for (path, part) in parts.chain(branches(path, node)) {
            self.branch(&path, part, is_harmless);
        }
    }
}
