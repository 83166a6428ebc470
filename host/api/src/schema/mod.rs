//! Structural schemas: compiled once, then used to prune, default, validate and merge.

pub mod check;
mod coerce;
mod embedded;
pub mod field_path;
pub mod generate;
mod lists;
mod ratchet;
mod rules;
mod source;
mod translate;
mod validate;

use std::sync::OnceLock;

use serde_json::Value;

pub use self::coerce::Nulls;
use self::ratchet::Old;
use self::rules::{Checker, Counterpart, Rule, RuleSource, Subject};
pub use self::rules::{Verdict, is_usable_message};
pub use self::source::{SchemaSource, SharedDefinitions};
pub use self::translate::translate;
use crate::builtin::Type;
use crate::cel::Budget;
use crate::field::Reason;
use crate::shape::Shapes;
pub use crate::shape::{
    EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, ListKind, MAP_TYPE, PRESERVE_UNKNOWN, REF_PREFIX, Shape, VALIDATIONS,
};
use crate::{FieldErrors, Json};

/// Kubernetes adds this to the errors of an object that is too malformed for its CEL rules. It blames no field.
pub const RULES_NOT_CHECKED: &str = "some validation rules were not checked because the object was invalid; correct the existing errors to complete validation";

/// A CRD behaves as on kube-apiserver, accidents and all. A plugin may do more: it can have recursive schemas, and
/// computed columns and fields, and its constraints mean just what they say.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Crd,
    Plugin,
}

#[derive(Debug)]
pub struct Schema {
    shapes: Shapes,
    /// None for a built-in or a typed kind. That is checked as it is decoded, so its schema serves only for merging.
    dialect: Option<Dialect>,
    rule_sources: Vec<RuleSource>,
    /// A cluster writes to few of its resources, so rules and patterns are compiled when they are first needed.
    rules: OnceLock<Vec<Option<Rule>>>,
    has_defaults: bool,
}

impl Schema {
    /// Compiles a resource's schema, which must have passed [`check::check`].
    pub fn compile(source: &Value, dialect: Dialect) -> Self {
        let mut schema = Self::build(source, &source["definitions"], true, Some(dialect));
        schema.shapes.merge_keyed_lists_in_patches();
        schema
    }

    /// As [`Self::compile`], with the schema's own patch strategies.
    pub fn compile_with_patch_strategies(source: &Value) -> Self {
        Self::build(source, &source["definitions"], true, Some(Dialect::Plugin))
    }

    /// The schema of a type that defaults and validates itself.
    pub fn compile_typed(source: &SchemaSource) -> Self {
        let own = source.parse_own();
        Self { has_defaults: false, ..Self::build(&own, source.shared().unwrap_or(&own["definitions"]), true, None) }
    }

    pub fn compile_builtin(described: &Type) -> Self {
        let source = described.schema();
        Self::build(&source, &source["definitions"], true, None)
    }

    fn build(source: &Value, definitions: &Value, is_resource: bool, dialect: Option<Dialect>) -> Self {
        let (shapes, rules) = Shapes::build(source, definitions, is_resource);
        let rule_sources = rules.into_iter().map(RuleSource::read).collect();
        Self { has_defaults: shapes.has_defaults(), shapes, dialect, rule_sources, rules: OnceLock::new() }
    }

    pub fn root(&self) -> Shape<'_> {
        self.shapes.root()
    }

    /// Whether the next validation has to compile the rules and patterns first.
    pub fn is_cold(&self) -> bool {
        self.dialect.is_some() && self.rules.get().is_none()
    }

    fn rules(&self) -> &[Option<Rule>] {
        self.rules.get_or_init(|| {
            let mut rules: Vec<Option<Rule>> = self.rule_sources.iter().map(|_| None).collect();
            for shape in self.shapes.all() {
                shape.constraints().pattern.iter().for_each(|pattern| _ = pattern.compiled());
                for index in shape.node.rules.iter().filter(|index| !self.rule_sources[**index].rule.trim().is_empty())
                {
                    rules[*index].get_or_insert_with(|| Rule::compile(&self.rule_sources[*index], shape));
                }
            }
            rules
        })
    }

    /// Checks types and values. A value that has not changed since `old` passes even if it breaks the schema.
    pub fn validate(&self, object: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
        let Some(dialect) = self.dialect else { return };
        let shape = self.root();
        self.rules();
        errors.extend(validate::check(object, shape, old.map(|value| Old { value, shape }), dialect));
        embedded::check(object, shape, &Trail::Root, errors);
        self.validate_lists(object, old, errors);
    }

    /// As [`Self::validate`], for a write to `/status`, which cannot mend the rest of the object.
    pub fn validate_status(&self, object: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
        let Some(dialect) = self.dialect else { return };
        self.rules();
        if let Some((status, shape)) = object.get("status").zip(self.root().own_property("status")) {
            let old = old.and_then(|old| old.get("status")).map(|value| Old { value, shape });
            errors.extend(validate::check(status, shape, old, dialect).within("status"));
        }
        self.validate_lists(object, old, errors);
    }

    /// An object that already has a repeated key may have more.
    fn validate_lists(&self, object: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
        let found = lists::check(object, self.root());
        if !found.is_empty() && old.is_none_or(|old| lists::check(old, self.root()).is_empty()) {
            errors.extend(found);
        }
    }

    /// Runs the CEL rules, unless `earlier` shows that the object is not in the shape that they assume.
    pub fn validate_rules(
        &self,
        object: &Value,
        old: Option<&Value>,
        earlier: &FieldErrors,
        budget: &mut Budget,
    ) -> Verdict {
        let Some(dialect) = self.dialect.filter(|_| !self.rule_sources.is_empty()) else { return Verdict::default() };
        let mut checker = Checker { rules: self.rules(), dialect, budget, verdict: Verdict::default() };
        let blocking = [Reason::NotSupported, Reason::Required, Reason::TooLong, Reason::TooMany, Reason::TypeInvalid];
        if earlier.0.iter().any(|error| blocking.contains(&error.reason)) {
            checker.verdict.errors.invalid("", Value::Null, RULES_NOT_CHECKED);
        } else {
            let shape = self.root();
            let root =
                Subject { value: object, shape, old: old.map(|value| Old { value, shape }), trail: &Trail::Root };
            let _ = checker.visit(root, Counterpart::of(root).as_ref());
        }
        checker.verdict
    }
}

/// Visits each list and map that the schema describes.
fn walk(value: &Value, shape: Shape<'_>, trail: &Trail<'_>, visit: &mut impl FnMut(&Value, Shape<'_>, &Trail<'_>)) {
    let has_parts = |value: &Value| value.is_object() || value.is_array();
    visit(value, shape, trail);
    for (key, child) in value.entries().iter().filter(|(_, child)| has_parts(child)) {
        if let Some(declared) = shape.own_child(key) {
            walk(child, declared, &trail.enter(shape, key), visit);
        }
    }
    for (index, item) in
        value.items().iter().enumerate().filter(|(_, item)| has_parts(item) && shape.node.items.is_some())
    {
        walk(item, shape.items(), &Trail::Index(trail, index), visit);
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
        if shape.values().is_some() && shape.node.properties.is_empty() {
            Self::Key(self, key)
        } else {
            Self::Field(self, key)
        }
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
