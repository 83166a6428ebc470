//! Mistakes in literals, which need not wait until the expression runs.

use super::Typed;
use super::check::mismatch;
use crate::cel::library::format;
use crate::cel::syntax::{Call, Expr, Issue, Item, Kind};
use crate::cel::{Activation, Failure, Strictness, Type};
use crate::pattern;

pub fn check(root: &Expr, typed: &Typed<'_>) -> Vec<Issue> {
    let mut checker = Checker { typed, issues: Vec::new() };
    checker.visit(root, false);
    checker.issues
}

/// Every conversion of a constant must work, and every literal pattern must compile.
pub fn check_constants(expr: &Expr, strictness: Strictness) -> Result<(), String> {
    if expr.is_constant {
        return constant_error(expr).map_or(Ok(()), Err);
    }
    expr.kind.children().into_iter().try_for_each(|child| check_constants(child, strictness))?;
    let Kind::Call(call) = &expr.kind else { return Ok(()) };
    if let [_, key] = &call.arguments[..]
        && call.is_index()
        && key.is_constant
        && let Ok(Err(failure)) = Activation::constant(key).map(|key| key.check_index())
    {
        return Err(failure.to_string());
    }
    match (&call.pattern, call.arguments.get(1).and_then(Expr::literal_text)) {
        (Some(Err(problem)), _) => Err(problem.clone()),
        (Some(_), Some(source)) if strictness < Strictness::Lenient => pattern::objection(source).map_or(Ok(()), Err),
        _ => Ok(()),
    }
}

fn constant_error(expr: &Expr) -> Option<String> {
    if let Err(Failure::Error(problem)) = Activation::constant(expr) { Some(problem) } else { None }
}

struct Checker<'t, 'a> {
    typed: &'t Typed<'a>,
    issues: Vec<Issue>,
}

impl<'t, 'a> Checker<'t, 'a> {
    /// Within a call of `format`, a list may mix types.
    fn visit(&mut self, expr: &Expr, may_mix: bool) {
        match &expr.kind {
            Kind::List(items) if !may_mix => self.require_same(items.iter().map(|item| self.content(item)).collect()),
            Kind::Map(entries) if !may_mix => {
                self.require_same(entries.iter().map(|(key, _)| (key.at, self.typed.of(key))).collect());
                self.require_same(entries.iter().map(|(_, item)| self.content(item)).collect());
            }
            Kind::Call(call) => self.issues.extend(self.call(expr, call)),
            Kind::Name(name) if !expr.is_constant && self.typed.of(expr).name() == "type" => {
                self.issues.push(Issue::new(expr.at, format!("reference to undefined type: {name}")));
            }
            _ => {}
        }
        let may_mix = may_mix || matches!(&expr.kind, Kind::Call(call) if call.name == "format");
        expr.kind.children().into_iter().for_each(|child| self.visit(child, may_mix));
    }

    fn content(&self, item: &Item) -> (usize, &'t Type<'a>) {
        let found = self.typed.of(&item.value);
        (item.value.at, found.optional_content().filter(|_| item.is_optional).unwrap_or(found))
    }

    fn require_same(&mut self, all: Vec<(usize, &Type<'a>)>) {
        let other = all.iter().find(|(_, found)| *found != all[0].1);
        self.issues.extend(other.map(|(at, found)| mismatch(*at, all[0].1, found)));
    }

    fn call(&self, expr: &Expr, call: &Call) -> Option<Issue> {
        let first = call.arguments.get(usize::from(call.is_method))?;
        let is_invalid = match (call.name.as_str(), &first.kind) {
            ("duration" | "timestamp", Kind::Literal(_)) => constant_error(expr).is_some(),
            ("matches", Kind::Literal(_)) if call.is_method => {
                matches!(call.pattern, Some(Err(_))) || pattern::objection(first.literal_text()?).is_some()
            }
            ("format", Kind::List(values)) => {
                return self.format(expr.at, call.arguments[0].literal_text()?, values).err();
            }
            _ => false,
        };
        is_invalid.then(|| Issue::new(first.at, format!("invalid {} argument", call.name)))
    }

    fn format(&self, at: usize, template: &str, values: &[Item]) -> Result<(), Issue> {
        let mut used = 0;
        for part in format::parts(template) {
            let format::Part::Clause(clause) = part else { continue };
            let value = values.get(used).ok_or_else(|| Issue::new(at, format::missing_value(used)))?;
            self.clause(clause.map_err(|problem| Issue::new(at, problem))?.verb, &value.value)?;
            used += 1;
        }
        if used < values.len() {
            let counts = format!("(expected {used}, got {})", values.len());
            return Err(Issue::new(at, format!("too many arguments supplied to string.format {counts}")));
        }
        Ok(())
    }

    fn clause(&self, verb: char, value: &Expr) -> Result<(), Issue> {
        let found = self.typed.of(value);
        if *found != Type::Dyn && !format::takes(verb, found.name()) {
            return Err(Issue::new(value.at, format::wrong_type(verb, found.name())));
        }
        let parts = if matches!(value.kind, Kind::List(_) | Kind::Map(_)) { value.kind.children() } else { Vec::new() };
        parts.into_iter().try_for_each(|part| self.clause(verb, part))
    }
}
