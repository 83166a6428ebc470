//! Walks an expression's tree, and charges for each step what Kubernetes does.

mod macros;

use std::rc::Rc;

use super::library::price::{LIST_COST, MAP_COST};
use super::library::{Form, Overload};
use super::syntax::{Access, Call, Expr, Field, Item, Kind, Literal};
use super::value::{self, Entries};
use super::{AccessCheck, Budget, Decision, Failure, Outcome, Program, Val, described, fail, no_overload, types};

/// The heights of the trees of variables that use each other, which bounds the stack.
const DEEPEST: usize = 500;

/// The values that expressions are evaluated with.
pub struct Activation<'a> {
    scope: Vec<(&'a str, Val<'a>)>,
    decisions: &'a [(AccessCheck, Decision)],
    composed: Vec<Composed<'a>>,
    /// What their values may take, which outlive the expression that first used them.
    kept_bytes: usize,
    depth: usize,
}

/// One of a policy's `variables`.
struct Composed<'a> {
    name: &'a str,
    program: Result<&'a Program, &'a str>,
    outcome: Option<Outcome<'a>>,
}

impl<'a> Activation<'a> {
    pub fn new(scope: Vec<(&'a str, Val<'a>)>) -> Self {
        Self { scope, decisions: &[], composed: Vec::new(), kept_bytes: 0, depth: 0 }
    }

    /// What the authorizer has answered so far.
    pub fn with_decisions(self, decisions: &'a [(AccessCheck, Decision)]) -> Self {
        Self { decisions, ..self }
    }

    /// Declares `variables.NAME` for each program, or for the reason why there is none.
    pub fn with_variables(mut self, all: impl Iterator<Item = (&'a str, Result<&'a Program, &'a str>)>) -> Self {
        self.composed = all.map(|(name, program)| Composed { name, program, outcome: None }).collect();
        self.scope.push(("variables", Val::Variables));
        self
    }

    pub fn evaluate(&mut self, program: &'a Program, budget: &mut Budget) -> Outcome<'a> {
        budget.bytes = self.kept_bytes;
        self.run(program, budget)
    }

    fn run(&mut self, program: &'a Program, budget: &mut Budget) -> Outcome<'a> {
        let root = &program.tree.root;
        if self.depth + root.height > DEEPEST {
            return fail(format!("variables that use each other exceed the limit of {DEEPEST} levels"));
        }
        let outer_cost = std::mem::take(&mut budget.expression_cost);
        self.depth += root.height;
        let (overloads, is_lenient) = (&program.overloads, program.is_lenient);
        let outcome = Evaluator { globals: self, locals: Vec::new(), overloads, is_lenient, budget }.eval(root);
        self.depth -= root.height;
        budget.expression_cost = outer_cost;
        outcome
    }

    pub(super) fn constant(expr: &'a Expr) -> Outcome<'a> {
        let (globals, budget) = (&mut Self::new(Vec::new()), &mut Budget::default());
        Evaluator { globals, locals: Vec::new(), overloads: &[], is_lenient: false, budget }.eval(expr)
    }

    fn keep(&mut self, program: &'a Program, budget: &mut Budget) -> Outcome<'a> {
        let value = self.run(program, budget)?;
        self.kept_bytes = budget.bytes;
        value.check_nesting(crate::limits::CEL_VALUE_NESTING, budget).map(|()| value)
    }

    fn variable(&mut self, name: &str, budget: &mut Budget) -> Result<Option<Val<'a>>, Failure> {
        let Some(at) = self.composed.iter().rposition(|variable| variable.name == name) else { return Ok(None) };
        let outcome = match (&self.composed[at].outcome, self.composed[at].program) {
            (Some(known), _) => known.clone(),
            (None, Err(problem)) => fail(format!("composited variable {name:?} fails to compile: {problem}")),
            (None, Ok(program)) => self.keep(program, budget).map_err(|failure| match failure {
                Failure::Error(why) => Failure::Error(format!("composited variable {name:?} fails to evaluate: {why}")),
                other => other,
            }),
        };
        self.composed[at].outcome.insert(outcome).clone().map(Some)
    }
}

struct Evaluator<'a, 'b> {
    globals: &'b mut Activation<'a>,
    /// The variables of the macros that are running.
    locals: Vec<(&'a str, Val<'a>)>,
    overloads: &'a [Option<&'static Overload>],
    is_lenient: bool,
    budget: &'b mut Budget,
}

impl<'a> Evaluator<'a, '_> {
    fn eval(&mut self, expr: &'a Expr) -> Outcome<'a> {
        self.budget.charge(expr.is_path.into())?;
        self.resolve(expr)
    }

    /// As [`Self::eval`], for a part of a path.
    fn resolve(&mut self, expr: &'a Expr) -> Outcome<'a> {
        match &expr.kind {
            Kind::Literal(literal) => self.literal(literal),
            Kind::Name(name) => self.name(name),
            Kind::List(items) => self.list(expr, items),
            Kind::Map(entries) => self.map(expr, entries),
            Kind::Select(target, field) => self.select(target, field),
            Kind::Call(call) => self.call(expr, call),
            Kind::Logic { is_or, terms } => decide(*is_or, terms.iter().map(|term| self.truth(term))),
            Kind::Conditional(parts) => {
                let chosen = &parts[if self.truth(&parts[0])? { 1 } else { 2 }];
                self.resolve(chosen)
            }
            Kind::Macro(inner) => self.expand(inner),
        }
    }

    fn literal(&mut self, literal: &'a Literal) -> Outcome<'a> {
        Ok(match literal {
            Literal::Null => Val::Null,
            Literal::Bool(value) => Val::Bool(*value),
            Literal::Int(value) => Val::Int(*value),
            Literal::Uint(value) => Val::Uint(*value),
            Literal::Double(value) => Val::Double(*value),
            Literal::String(text) => Val::text(text),
            Literal::Bytes(bytes) => self.budget.allocate(bytes.len()).map(|()| Val::Bytes(bytes.as_slice().into()))?,
        })
    }

    fn name(&self, name: &'a str) -> Outcome<'a> {
        match self.globals.scope.iter().chain(&self.locals).rfind(|(bound, _)| *bound == name) {
            Some((_, value)) => value.clone().valid(),
            None if types::named(name).is_some() => Ok(Val::Type(name)),
            None => fail(format!("no such attribute(s): {name}")),
        }
    }

    fn truth(&mut self, expr: &'a Expr) -> Result<bool, Failure> {
        if let Val::Bool(value) = self.eval(expr)? { Ok(value) } else { no_overload() }
    }

    /// None for an optional item that is empty.
    fn item(&mut self, item: &'a Item) -> Result<Option<Val<'a>>, Failure> {
        match self.eval(&item.value)? {
            value if !item.is_optional => Ok(Some(value)),
            Val::Optional(inner) => Ok(inner.as_deref().cloned()),
            _ => fail("cannot initialize optional entry from non-optional value"),
        }
    }

    fn list(&mut self, expr: &Expr, items: &'a [Item]) -> Outcome<'a> {
        self.budget.charge(if expr.is_constant { 0 } else { LIST_COST })?;
        let items = items.iter().filter_map(|item| self.item(item).transpose()).collect::<Result<_, _>>()?;
        Val::list(items, self.budget)
    }

    fn map(&mut self, expr: &Expr, entries: &'a [(Expr, Item)]) -> Outcome<'a> {
        self.budget.charge(if expr.is_constant { 0 } else { MAP_COST })?;
        let mut map = Entries::new();
        for (key, item) in entries {
            let key = self.eval(key)?;
            match self.item(item)? {
                Some(value) => drop(value::insert(&mut map, key, value, self.budget)?),
                None => drop(key.key().map(|key| map.remove(&key))),
            }
        }
        Ok(Val::Map(Rc::new(map)))
    }

    fn select(&mut self, target: &'a Expr, field: &'a Field) -> Outcome<'a> {
        let target = self.resolve(target)?;
        let (holder, is_optional) = match &target {
            Val::Optional(inner) => (inner.as_deref(), true),
            plain => (Some(plain), field.access == Access::Optional),
        };
        let found = match holder {
            None => None,
            Some(Val::JsonMap(map, shape)) => {
                let key = if self.is_lenient || described::is_object(*shape) { &field.property } else { &field.name };
                Val::member(map, *shape, key, self.is_lenient)?
            }
            Some(Val::Variables) => self.globals.variable(&field.property, self.budget)?,
            Some(Val::Authorizer(..)) => {
                self.name("authorizer.requestResource").ok().filter(|_| field.name == "requestResource")
            }
            Some(other) => self.look_up(other, &Val::text(&field.name))?,
        };
        self.budget.charge((found.is_some() || (holder.is_some() && !is_optional)).into())?;
        match found {
            _ if field.access == Access::Presence => Ok(Val::Bool(found.is_some())),
            _ if is_optional => Ok(Val::optional(found)),
            Some(found) => Ok(found),
            None => fail(format!("no such key: {}", field.name)),
        }
    }

    fn look_up(&mut self, holder: &Val<'a>, key: &Val<'a>) -> Result<Option<Val<'a>>, Failure> {
        self.budget.read(key.bytes())?;
        match (holder, key, key.key()) {
            (Val::Variables, Val::String(name), _) => self.globals.variable(name, self.budget),
            (_, _, Some(value::Key::Whole(index))) if holder.is_list() => {
                usize::try_from(index).ok().and_then(|index| holder.item(index)).map(Val::valid).transpose()
            }
            _ if holder.is_list() => fail(format!("unsupported index type '{}' in list", key.type_name())),
            _ if holder.map_len().is_some() => holder.get(key, self.is_lenient),
            _ => Ok(None),
        }
    }

    fn index(&mut self, target: &'a Expr, key: &'a Expr, is_optional: bool) -> Outcome<'a> {
        let target = self.resolve(target)?;
        let (holder, is_optional) = match &target {
            Val::Optional(None) => return Ok(target),
            Val::Optional(Some(inner)) => (&**inner, true),
            plain => (plain, is_optional),
        };
        let key = self.resolve(key)?;
        key.check_index()?;
        let found = self.look_up(holder, &key)?;
        self.budget.charge((found.is_some() || !is_optional).into())?;
        match found {
            _ if is_optional => Ok(Val::optional(found)),
            Some(found) => Ok(found),
            None if holder.is_list() => fail(format!("index out of bounds: {}", key.to_text()?)),
            None => fail(format!("no such key: {}", crate::shorten(&key.to_text()?, 256))),
        }
    }

    fn call(&mut self, expr: &Expr, call: &'a Call) -> Outcome<'a> {
        let Some(function) = call.function else { return no_overload() };
        let overload = self.overloads.get(expr.id).copied().flatten();
        match (function.form, call.arguments.as_slice()) {
            (Form::Index { is_optional }, [target, key]) => self.index(target, key, is_optional),
            (Form::Or { unwraps }, [optional, fallback]) => match self.eval(optional)? {
                Val::Optional(None) => self.eval(fallback),
                Val::Optional(Some(value)) if unwraps => Ok((*value).clone()),
                other => Ok(other),
            },
            (Form::In, [wanted, Expr { kind: Kind::List(items), is_constant: true, .. }])
                if items.iter().all(is_primitive) =>
            {
                self.is_among(wanted, items)
            }
            (_, arguments) => {
                let outcome = match arguments {
                    [only] => {
                        self.eval(only).and_then(|only| function.call(overload, &[only], expr.is_constant, self.budget))
                    }
                    [first, second] if call.pattern.is_none() => {
                        let values = [self.eval(first)?, self.eval(second)?];
                        function.call(overload, &values, false, self.budget)
                    }
                    _ => self.arguments(call).and_then(|values| function.call(overload, &values, false, self.budget)),
                };
                self.decided(outcome)
            }
        }
    }

    fn arguments(&mut self, call: &'a Call) -> Result<Vec<Val<'a>>, Failure> {
        let mut values = call.arguments.iter().map(|argument| self.eval(argument)).collect::<Result<Vec<_>, _>>()?;
        if let Some(pattern) = &call.pattern {
            let pattern = pattern.as_ref().map_err(|problem| Failure::Error(problem.clone()))?;
            values[1] = Val::Pattern(pattern, call.arguments[1].literal_text().unwrap_or_default());
        }
        Ok(values)
    }

    /// Answers `check()` from the decisions that are known.
    fn decided(&self, outcome: Outcome<'a>) -> Outcome<'a> {
        let Err(Failure::Undecided(check)) = &outcome else { return outcome };
        let known = self.globals.decisions.iter().find(|(asked, _)| asked == &**check);
        known.map_or(outcome, |(_, decision)| Ok(Val::Decision(decision)))
    }

    /// Looking in a constant list is free.
    fn is_among(&mut self, wanted: &'a Expr, items: &'a [Item]) -> Outcome<'a> {
        if items.is_empty() {
            return Ok(Val::Bool(false));
        }
        let wanted = self.eval(wanted)?;
        for item in items {
            if self.resolve(&item.value)?.equals(&wanted, self.budget)? {
                return Ok(Val::Bool(true));
            }
        }
        Ok(Val::Bool(false))
    }
}

fn is_primitive(item: &Item) -> bool {
    matches!(&item.value.kind, Kind::Literal(literal) if !matches!(literal, Literal::Null | Literal::Bytes(_)))
}

/// `decisive` wins over any error. Otherwise the first error does.
fn decide<'a>(decisive: bool, truths: impl Iterator<Item = Result<bool, Failure>>) -> Outcome<'a> {
    let mut outcome = Ok(Val::Bool(!decisive));
    for truth in truths {
        match truth {
            Ok(truth) if truth == decisive => return Ok(Val::Bool(decisive)),
            Ok(_) => {}
            Err(error @ Failure::Error(_)) => outcome = outcome.and(Err(error)),
            Err(stopped) => return Err(stopped),
        }
    }
    outcome
}
