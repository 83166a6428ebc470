//! A default must be a value that its schema takes.

use serde_json::{Value, json};

use super::{Findings, properties, single};
use crate::cel::Budget;
use crate::object::nests_deeper;
use crate::schema::ratchet::Old;
use crate::schema::rules::{Checker as RuleChecker, Subject};
use crate::schema::{Dialect, Nulls, Schema, Shape, Trail, Verdict, coerce, embedded, validate};
use crate::{FieldErrors, Json, limits};

pub fn check(path: &str, source: &Value, schema: &Schema, findings: &mut Findings) {
    if let Some(dialect) = schema.dialect.filter(|_| schema.has_defaults) {
        Checker { schema, dialect, budget: Budget::default(), findings }.node(path, source, schema.root(), None);
    }
}

struct Checker<'a> {
    schema: &'a Schema,
    dialect: Dialect,
    budget: Budget,
    findings: &'a mut Findings,
}

/// The resource whose type or metadata a schema describes a part of, and the way there. None stands for a list's item.
type InMetadata<'a> = (Shape<'a>, Vec<Option<&'a str>>);

impl<'a> Checker<'a> {
    fn node(&mut self, path: &str, node: &'a Value, shape: Shape<'a>, within: Option<InMetadata<'a>>) {
        let within = within.filter(|_| !shape.node.is_resource);
        if !node["default"].is_null() {
            self.default(&format!("{path}.default"), &node["default"], shape, within.as_ref());
        }
        let further = |step| within.clone().map(|(resource, steps)| (resource, [steps, vec![step]].concat()));
        for (name, (path, child)) in properties(path, node) {
            let is_meta = shape.node.is_resource && ["apiVersion", "kind", "metadata"].contains(&name);
            let within = if is_meta { Some((shape, vec![Some(name)])) } else { further(Some(name)) };
            self.node(&path, child, shape.own_property(name).unwrap_or_else(Shape::unknown), within);
        }
        if let Some((path, items)) = single(path, node, "items") {
            self.node(&path, items, shape.items(), further(None));
        }
        // kube-apiserver does not look at the defaults in a map's values.
        if let Some(((path, source), values)) = single(path, node, "additionalProperties").zip(shape.values())
            && self.dialect == Dialect::Plugin
        {
            self.node(&path, source, values, None);
        }
    }

    fn default(&mut self, field: &str, default: &Value, shape: Shape<'_>, within: Option<&InMetadata<'_>>) {
        let mut filled = default.clone();
        coerce::fill_defaults(&mut filled, shape);
        if nests_deeper(&filled, limits::NESTING / 2) {
            return self.findings.errors.invalid(field, default.clone(), "must not beget further defaults without end");
        }
        let mut found = match within {
            Some(within) => as_metadata(field, default, within),
            None => self.as_field(field, default, shape),
        };
        if found.is_empty() {
            found = validate::check_default(default, shape, self.dialect).within(field);
        }
        // It must pass both as it is first written, and as it stays.
        for old in [Some(Old { value: default, shape }), None].into_iter().filter(|_| shape.node.has_rules_within) {
            if found.is_empty() {
                let (rules, budget) = (self.schema.rules(), &mut self.budget);
                let mut checker = RuleChecker { rules, dialect: self.dialect, budget, verdict: Verdict::default() };
                let _ = checker
                    .visit(Subject { value: default, shape, old, trail: &Trail::Field(&Trail::Root, field) }, None);
                found = checker.verdict.errors;
            }
        }
        self.findings.mistakes.extend(found);
    }

    fn as_field(&mut self, field: &str, default: &Value, shape: Shape<'_>) -> FieldErrors {
        let mut found = FieldErrors::default();
        let mut pruned = default.clone();
        match coerce::prune_value(&mut pruned, shape, Nulls::Keep) {
            Ok(unknown) if unknown.iter().any(|path| !format!(".{path}").contains(".metadata.")) => {
                self.findings.mistakes.invalid(field, default.clone(), "must not have unknown fields");
            }
            Ok(_) => {}
            Err(problem) => found.invalid(field, default.clone(), problem),
        }
        if found.is_empty() {
            embedded::check(&pruned, shape, &Trail::Field(&Trail::Root, field), &mut found);
        }
        found
    }
}

/// Puts the default in its place in a resource, and checks that.
fn as_metadata(field: &str, default: &Value, (resource, steps): &InMetadata<'_>) -> FieldErrors {
    let wrap = |inner, step: &Option<&str>| match step {
        Some(name) => json!({ *name: inner }),
        None => json!([inner]),
    };
    let mut object = steps.iter().rev().fold(default.clone(), wrap);
    for (key, example) in [("apiVersion", "validation/v1"), ("kind", "Validation")] {
        object.entries_mut().entry(key).or_insert(example.into());
    }
    let mut problems = FieldErrors::default();
    match coerce::prune_value(&mut object, *resource, Nulls::Keep) {
        Ok(_) => embedded::check_resource(&object, &Trail::Root, &mut problems),
        Err(problem) => problems.invalid("metadata", default.clone(), problem),
    }
    let mut found = FieldErrors::default();
    if !problems.is_empty() {
        found.invalid(field, default.clone(), format!("must result in valid metadata: {problems}"));
    }
    found
}
