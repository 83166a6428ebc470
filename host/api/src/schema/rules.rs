//! `x-kubernetes-validations`: CEL rules on the values of an object.

use std::sync::Arc;

use serde_json::Value;

use super::{Shape, Trail, ratchet};
use crate::cel::{Budget, Failure, Program, Val};
use crate::field::Reason;
use crate::{FieldErrors, Json};

#[derive(Debug, Clone)]
pub(super) struct Rule {
    program: Arc<Program>,
    message_program: Option<Arc<Program>>,
    source: String,
    message: String,
    reason: Reason,
    field_path: String,
    is_transition: bool,
    optional_old: bool,
}

impl Rule {
    pub fn compile(source: &Value) -> Option<Self> {
        let program = Program::parse(source["rule"].text()).ok()?;
        Some(Self {
            is_transition: program.mentions("oldSelf"),
            program: Arc::new(program),
            message_program: source["messageExpression"]
                .as_str()
                .and_then(|text| Program::parse(text).ok())
                .map(Arc::new),
            source: source["rule"].text().trim().into(),
            message: source["message"].text().trim().into(),
            reason: Reason::from_name(source["reason"].text()),
            field_path: source["fieldPath"].text().into(),
            optional_old: source["optionalOldSelf"].is_true(),
        })
    }

    fn name(&self) -> &str {
        if self.message.is_empty() { &self.source } else { &self.message }
    }
}

/// The steps of a `fieldPath` such as `.a['b.c']`.
pub(super) fn field_path_steps(mut path: &str) -> Option<Vec<&str>> {
    let mut steps = Vec::new();
    while !path.is_empty() {
        let step;
        (step, path) = match path.strip_prefix("['") {
            Some(rest) => rest.split_once("']")?,
            None => path.strip_prefix('.').map(|rest| rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())))?,
        };
        steps.push(step);
    }
    Some(steps)
}

/// Returns whether the budget was enough.
pub(super) fn check(
    rules: &[Option<Rule>],
    object: &Value,
    old: Option<&Value>,
    shape: Shape<'_>,
    budget: Budget,
    errors: &mut FieldErrors,
) -> bool {
    let mut checker = Checker { rules, budget, errors, is_spent: false };
    checker.visit(object, old, false, shape, &Trail::Root);
    !checker.is_spent && !checker.budget.is_overdrawn()
}

struct Checker<'e> {
    rules: &'e [Option<Rule>],
    budget: Budget,
    errors: &'e mut FieldErrors,
    is_spent: bool,
}

impl Checker<'_> {
    /// `settled` says that the value lies in a list that has not changed.
    fn visit(&mut self, value: &Value, old: Option<&Value>, settled: bool, shape: Shape<'_>, trail: &Trail<'_>) {
        if value.is_null() || self.is_spent {
            return;
        }
        let old = old.filter(|old| !old.is_null());
        for rule in self.rules[shape.node.rules.clone()].iter().flatten() {
            self.run(rule, (value, old), settled, shape, trail);
        }
        for (key, child) in value.entries() {
            // The schema's own node, even for `metadata`, since that is where its rules are.
            let own = shape.node.properties.get(key).map(|index| shape.schema.shape(*index));
            if let Some(declared) = own.or_else(|| shape.values()) {
                self.visit(child, old.and_then(|old| old.get(key)), settled, declared, &trail.enter(shape, key));
            }
        }
        if value.is_array() {
            let keyed = ratchet::by_key(old.unwrap_or(&Value::Null), shape);
            let settled = settled || old == Some(value);
            for (index, item) in value.items().iter().enumerate() {
                let old = (!keyed.is_empty()).then(|| keyed.get(&shape.item_key(item)?).copied()).flatten();
                self.visit(item, old, settled, shape.items(), &Trail::Index(trail, index));
            }
        }
    }

    fn run(
        &mut self,
        rule: &Rule,
        (value, old): (&Value, Option<&Value>),
        settled: bool,
        shape: Shape<'_>,
        trail: &Trail<'_>,
    ) {
        let old_self = match old.map(|old| Val::from_json(old, shape)) {
            _ if self.is_spent => return,
            old if rule.optional_old => Val::optional(old),
            None if rule.is_transition => return,
            old => old.unwrap_or(Val::Null),
        };
        let variables = [("self", Val::from_json(value, shape)), ("oldSelf", old_self)];
        let detail = match rule.program.evaluate(&variables, &mut self.budget) {
            Ok(Val::Bool(true)) => return,
            Ok(_) if !rule.is_transition && (settled || old == Some(value)) => return,
            Ok(_) => return self.report(rule, &variables, value, shape, trail),
            Err(Failure::Error(error)) => format!("{error} evaluating rule: {}", rule.name()),
            Err(Failure::OverBudget(limit)) => {
                self.is_spent = true;
                format!("no further validation rules will be run: {limit} for rule: {}", rule.name())
            }
        };
        self.errors.invalid(trail, shape.kind(), detail);
    }

    fn report<'a>(
        &mut self,
        rule: &'a Rule,
        variables: &[(&'a str, Val<'a>)],
        value: &Value,
        shape: Shape<'_>,
        trail: &Trail<'_>,
    ) {
        let computed =
            rule.message_program.as_ref().and_then(|program| match program.evaluate(variables, &mut self.budget) {
                Ok(Val::String(text)) if !text.trim().is_empty() && !text.contains('\n') && text.len() <= 5 << 10 => {
                    Some(text.trim().to_owned())
                }
                _ => None,
            });
        let message = computed.unwrap_or_else(|| {
            if rule.message.is_empty() { format!("failed rule: {}", rule.source) } else { rule.message.clone() }
        });
        let mut field = trail.to_string();
        let mut target = shape;
        for step in field_path_steps(&rule.field_path).unwrap_or_default() {
            field =
                if target.values().is_some() { format!("{field}[{step}]") } else { crate::field::child(&field, step) };
            target = target.child(step);
        }
        let shown = if value.is_object() || value.is_array() { shape.kind().into() } else { value.clone() };
        match rule.reason {
            Reason::Required | Reason::Forbidden => self.errors.add(rule.reason, field, None, message),
            Reason::Duplicate => self.errors.duplicate(field, shown),
            _ => self.errors.invalid(field, shown, message),
        }
    }
}
