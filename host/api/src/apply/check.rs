//! Refuses a configuration that cannot be merged: an undeclared field, a wrong type, or a missing or repeated key.

use std::collections::HashSet;

use serde_json::Value;

use super::fieldset::spell;
use crate::object::type_name;
use crate::schema::{ListKind, Shape};
use crate::{Json, limits};

pub fn check(config: &Value, shape: Shape<'_>) -> Result<(), String> {
    let mut problems = Problems::default();
    problems.visit(config, shape, false);
    match &problems.0[..] {
        [] => Ok(()),
        [only] => Err(only.clone()),
        all => Err(format!("errors:\n  {}", all.join("\n  "))),
    }
}

/// Each gains its path as the walk returns.
#[derive(Default)]
struct Problems(Vec<String>);

impl Problems {
    fn add(&mut self, problem: impl FnOnce() -> String) {
        if self.0.len() < limits::FIELD_ERRORS {
            self.0.push(problem());
        }
    }

    fn descend(&mut self, value: &Value, shape: Shape<'_>, takes_unknown: bool, step: impl Fn() -> String) {
        let before = self.0.len();
        self.visit(value, shape, takes_unknown);
        if self.0.len() > before {
            let step = step();
            self.0[before..].iter_mut().for_each(|problem| problem.insert_str(0, crate::shorten(&step, 256)));
        }
    }

    /// Anywhere but in metadata, a schema that preserves unknown fields takes them, to be pruned later.
    fn visit(&mut self, value: &Value, shape: Shape<'_>, takes_unknown: bool) {
        let takes_unknown = takes_unknown || shape.preserves_unknown();
        if let Some(wanted) = other_type_wanted(value, shape) {
            return self.add(|| format!(": expected {wanted}, got {}", type_name(value)));
        }
        for (name, child) in value.entries() {
            match shape.declared(name) {
                Some(declared) => {
                    let is_metadata = shape.node.is_resource && name == "metadata";
                    self.descend(child, declared, takes_unknown && !is_metadata, || format!(".{name}"));
                }
                None if (takes_unknown || shape.is_free_form()) && shape.node.allows_any_key.is_none() => {}
                None => return self.add(|| format!(".{name}: field not declared in schema")),
            }
        }
        let mut seen = HashSet::new();
        for (index, item) in value.items().iter().enumerate() {
            if *shape.list_kind() == ListKind::Atomic {
                self.descend(item, shape.items(), takes_unknown, || format!("[{index}]"));
                continue;
            }
            let Some(key) = shape.item_key(item).filter(|_| !item.is_null()) else {
                return self.add(|| format!(": element {index}: {}", lack_of_key(shape)));
            };
            if seen.contains(&key) {
                self.add(|| format!(": duplicate entries for key {}", spell(&key)));
            }
            self.descend(item, shape.items(), takes_unknown, || spell(&key));
            seen.insert(key);
        }
    }
}

fn other_type_wanted(value: &Value, shape: Shape<'_>) -> Option<&'static str> {
    let is_any_scalar = shape.kind() == "string" && !["", "byte"].contains(&shape.format());
    match (shape.kind(), type_name(value)) {
        ("", _) | (_, "null") | ("integer" | "number", "integer" | "number") => None,
        (wanted, found) if wanted == found || (is_any_scalar && !["object", "array"].contains(&found)) => None,
        ("integer" | "number", _) => Some("numeric (int or float)"),
        ("array", _) => Some("list"),
        ("object", _) => Some("map"),
        (wanted, _) => Some(wanted),
    }
}

fn lack_of_key(list: Shape<'_>) -> String {
    match list.list_kind() {
        ListKind::Map(names) => format!(
            "associative list with keys has an element that omits all key fields [{}] (and doesn't have default values for any key fields)",
            names.iter().map(|name| crate::go::quote(name)).collect::<Vec<_>>().join(" ")
        ),
        _ => "associative list without keys has an element that's an explicit null".into(),
    }
}
