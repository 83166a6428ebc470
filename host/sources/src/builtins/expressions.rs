//! Validates the CEL in the objects that configure admission.

use std::collections::HashSet;

use admission::expressions::{Compiler, Purpose};
use api::cel::Strictness;
use api::{FieldErrors, Json, names};
use serde_json::Value;

const MOST_CONDITIONS: usize = 64;

/// The expressions of the object that is being replaced.
#[derive(Default)]
pub struct Accepted<'a>(HashSet<&'a str>);

impl<'a> Accepted<'a> {
    pub fn of(old: Option<&'a Value>) -> Self {
        let mut accepted = Self::default();
        old.into_iter().flat_map(|old| [&old["webhooks"], &old["spec"]]).for_each(|part| accepted.gather(part));
        accepted
    }

    fn gather(&mut self, value: &'a Value) {
        for (key, child) in value.entries() {
            self.0.extend(child.as_str().filter(|_| key.to_lowercase().ends_with("expression")).map(str::trim));
        }
        value.entries().values().chain(value.items()).for_each(|child| self.gather(child));
    }

    pub fn strictness(&self, source: &str) -> Strictness {
        if self.0.contains(source.trim()) { Strictness::Stored } else { Strictness::New }
    }
}

pub fn validate_conditions(
    path: &str,
    conditions: &Value,
    compiler: &Compiler,
    accepted: &Accepted<'_>,
    errors: &mut FieldErrors,
) {
    let conditions = conditions.items();
    if conditions.len() > MOST_CONDITIONS {
        errors.too_many(path, conditions.len(), MOST_CONDITIONS);
    }
    let mut seen = HashSet::new();
    for (index, condition) in conditions.iter().enumerate() {
        let (field, source) = (format!("{path}[{index}].expression"), condition["expression"].text().trim());
        if source.is_empty() {
            errors.required(field, "");
        } else if let Err(problem) = compiler.check(source, Purpose::Condition, accepted.strictness(source)) {
            errors.invalid(field, source, problem);
        }
        let (field, name) = (format!("{path}[{index}].name"), condition["name"].text());
        errors.check_required(&field, name, names::qualified_name);
        if !name.is_empty() && !seen.insert(name) {
            errors.duplicate(field, name);
        }
    }
}
