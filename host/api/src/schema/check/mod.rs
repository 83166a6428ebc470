//! Whether a schema is one that we can serve, and one that kube-apiserver would.

mod defaults;
mod keywords;
mod rules;
mod structure;

use std::collections::HashSet;

use serde_json::Value;

use super::{Dialect, REF_PREFIX, Schema};
use crate::pattern::Allowance;
use crate::{FieldError, FieldErrors, Json};

/// What is wrong with a definition, by what follows from it.
#[derive(Debug, Default)]
pub struct Findings {
    /// It cannot be served.
    pub errors: FieldErrors,
    /// It can be served, but will refuse objects that its author means it to take.
    pub mistakes: FieldErrors,
    /// It works, but kube-apiserver would refuse it.
    pub objections: FieldErrors,
    /// Whether only `errors` keep the later checks from running. kube-apiserver stops at any finding.
    pub is_forgiving: bool,
    patterns: Allowance,
}

impl Findings {
    pub fn forgiving() -> Self {
        Self { is_forgiving: true, ..Self::default() }
    }

    /// How many findings there are that keep later checks from running.
    pub(crate) fn blocking(&self) -> usize {
        self.errors.0.len() + if self.is_forgiving { 0 } else { self.mistakes.0.len() + self.objections.0.len() }
    }

    /// All the findings, if a definition that is being replaced had each of them too. Otherwise those that are new.
    pub fn inherited_from(mut self, earlier: Self) -> Result<FieldErrors, FieldErrors> {
        // Adding a version moves the others, and may stop them from sharing one schema.
        let identity = |found: &FieldError| {
            let (_, within) =
                found.field.split_once("openAPIV3Schema").or(found.field.rsplit_once('.')).unwrap_or_default();
            (within.to_owned(), found.value.as_ref().map(Value::to_string), found.detail.clone())
        };
        let known: HashSet<_> = earlier.all().0.iter().map(identity).collect();
        let mut added = std::mem::take(&mut self.errors);
        let (inherited, others) = self.all().0.into_iter().partition(|found| known.contains(&identity(found)));
        added.extend(FieldErrors(others));
        if added.is_empty() { Ok(FieldErrors(inherited)) } else { Err(added) }
    }

    pub fn all(mut self) -> FieldErrors {
        self.errors.extend(self.mistakes);
        self.errors.extend(self.objections);
        self.errors
    }
}

/// A schema within another, and its path.
type Child<'a> = (String, &'a Value);

/// Only a plugin may have `definitions` at the root, and `$ref`s to them.
pub fn check(path: &str, schema: &Value, dialect: Dialect, findings: &mut Findings) {
    let definitions = if dialect == Dialect::Plugin { &schema["definitions"] } else { &Value::Null };
    let named =
        definitions.entries().iter().map(|(name, definition)| (format!("{path}.definitions[{name}]"), definition));
    let parts: Vec<(Child<'_>, bool)> =
        [((path.into(), schema), true)].into_iter().chain(named.map(|part| (part, false))).collect();
    let before = findings.blocking();
    let is_readable = parts.iter().all(|((_, part), _)| keywords::is_readable(part, dialect));
    for ((path, part), is_root) in parts.iter().filter(|_| is_readable) {
        structure::check(path, part, *is_root, findings);
    }
    // Defaults can only be tried against a schema that is otherwise sound, and so can rules.
    let is_structural = is_readable && findings.blocking() == before;
    let compile = |part, is_root| Schema::build(part, definitions, is_root, Some(dialect));
    // Trying a default compiles every rule, so their patterns must be known to fit first.
    let fits = |part| rules::patterns_fit(part, findings.patterns);
    let can_be_tried = is_structural && parts.iter().all(|((_, part), _)| fits(part));
    for ((path, part), is_root) in parts.iter().filter(|_| can_be_tried) {
        defaults::check(path, part, &compile(part, *is_root), findings);
    }
    let is_sound = is_readable && findings.blocking() == before;
    let mut costs = rules::Costs::default();
    for ((path, part), is_root) in &parts {
        let compiled = compile(part, *is_root);
        let mut checker = keywords::Checker { definitions, dialect, is_sound, costs: &mut costs, findings };
        checker.check(path, part, compiled.root(), *is_root);
    }
    costs.check_total(path, findings);
    if !is_readable && findings.blocking() == before {
        findings.errors.invalid(path, "", "OpenAPIV3Schema 'schema' is not supported");
    }
}

/// Go's types do not tell an empty or false keyword from an absent one.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

fn resolve<'a>(node: &'a Value, definitions: &'a Value) -> &'a Value {
    node["$ref"].as_str().map_or(node, |reference| &definitions[reference.trim_start_matches(REF_PREFIX)])
}

fn properties<'a>(path: &str, node: &'a Value) -> impl Iterator<Item = (&'a str, Child<'a>)> {
    node["properties"]
        .entries()
        .iter()
        .map(move |(name, child)| (name.as_str(), (format!("{path}.properties[{name}]"), child)))
}

/// `items`, `additionalProperties` or `not`, if it is a schema.
fn single<'a>(path: &str, node: &'a Value, key: &str) -> Option<Child<'a>> {
    node[key].is_object().then(|| (format!("{path}.{key}"), &node[key]))
}

fn branches<'a>(path: &str, node: &'a Value) -> Vec<Child<'a>> {
    let listed = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| {
        node[key].items().iter().enumerate().map(move |(index, branch)| (format!("{path}.{key}[{index}]"), branch))
    });
    listed.chain(single(path, node, "not")).collect()
}

/// Whether the schema, or any within it, passes `test`.
pub fn any<'a>(node: &'a Value, test: &mut impl FnMut(&'a Value) -> bool) -> bool {
    let singles =
        ["items", "additionalProperties", "not"].map(|key| &node[key]).into_iter().filter(|part| part.is_object());
    let listed = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| node[key].items());
    test(node) || singles.chain(listed).chain(node["properties"].entries().values()).any(|part| any(part, test))
}

/// The formats of strings that are not checked.
pub fn unknown_formats(schema: &Value) -> Vec<&str> {
    let mut unknown = Vec::new();
    any(schema, &mut |node| {
        let format = node["format"].as_str().filter(|format| node["type"] == "string" && !format.is_empty());
        unknown.extend(format.filter(|format| crate::formats::find(format).is_none()));
        false
    });
    unknown
}

fn require_type(field: &str, kind: &str, wanted: &str, because: &str, errors: &mut FieldErrors) {
    match kind {
        "" => errors.required(field, format!("must be {wanted} if {because}")),
        _ if kind != wanted => errors.invalid(field, kind, format!("must be {wanted} if {because}")),
        _ => {}
    }
}
