//! Gives each node a type, and finds the overloads that each call may mean.

use std::sync::Arc;

use super::Typed;
use super::inference::{Inference, MOST_PARTS, more_general};
use crate::cel::library::Overload;
use crate::cel::syntax::{Access, Call, Expr, Field, Issue, Item, Kind, Literal, Macro, MacroKind, Tree};
use crate::cel::{Declarations, Strictness, Type, types};

pub fn infer<'a>(tree: &Tree, declarations: &Declarations<'a>) -> Result<Typed<'a>, Vec<Issue>> {
    let mut checker = Checker {
        strictness: declarations.strictness,
        scope: declarations.variables.clone(),
        inference: Inference::default(),
        typed: Typed { types: vec![Type::Dyn; tree.size], overloads: vec![Vec::new(); tree.size] },
        issues: Vec::new(),
    };
    checker.inference.are_objects_alike = declarations.strictness == Strictness::Lenient;
    checker.visit(&tree.root);
    let Checker { inference, mut typed, issues, .. } = checker;
    typed.types.iter_mut().for_each(|found| *found = inference.settle(found));
    if inference.has_overflowed.get() {
        return Err(vec![Issue::new(0, format!("a type exceeds the limit of {MOST_PARTS} parts"))]);
    }
    if issues.is_empty() { Ok(typed) } else { Err(issues) }
}

struct Checker<'e, 'a> {
    strictness: Strictness,
    scope: Vec<(&'e str, Type<'a>)>,
    inference: Inference<'a>,
    typed: Typed<'a>,
    issues: Vec<Issue>,
}

pub fn mismatch(at: usize, expected: &Type<'_>, found: &Type<'_>) -> Issue {
    Issue::new(at, format!("expected type '{expected}' but found '{found}'"))
}

impl<'e, 'a> Checker<'e, 'a> {
    fn report(&mut self, at: usize, message: String) -> Type<'a> {
        self.issues.push(Issue::new(at, message));
        Type::Error
    }

    fn undeclared(&mut self, at: usize, name: &str) -> Type<'a> {
        self.report(at, format!("undeclared reference to '{name}' (in container '')"))
    }

    fn no_overload(&mut self, at: usize, name: &str, is_method: bool, arguments: &[Type<'a>]) -> Type<'a> {
        const MOST_SHOWN: usize = 16;
        let mut names: Vec<String> =
            arguments.iter().take(MOST_SHOWN).map(|given| self.inference.settle(given).to_string()).collect();
        let receiver = if is_method { names.remove(0) + "." } else { String::new() };
        self.report(
            at,
            format!("found no matching overload for '{name}' applied to '{receiver}({})'", names.join(", ")),
        )
    }

    fn visit(&mut self, expr: &'e Expr) -> Type<'a> {
        let found = match &expr.kind {
            Kind::Literal(literal) => Type::Plain(match literal {
                Literal::Null if self.strictness == Strictness::Lenient => return Type::Dyn,
                Literal::Null => "null",
                Literal::Bool(_) => "bool",
                Literal::Int(_) => "int",
                Literal::Uint(_) => "uint",
                Literal::Double(_) => "double",
                Literal::String(_) => "string",
                Literal::Bytes(_) => "bytes",
            }),
            Kind::Name(name) => self.name(expr.at, name),
            Kind::List(items) => self.list(items),
            Kind::Map(entries) => self.map(entries),
            Kind::Select(target, field) => self.select(expr.at, target, field),
            Kind::Call(call) => self.call(expr, call),
            Kind::Logic { terms, .. } => self.logic(terms),
            Kind::Conditional(parts) => {
                let parts = parts.each_ref().map(|part| self.visit(part));
                self.choose(expr.at, parts)
            }
            Kind::Macro(inner) => self.bind(expr.at, inner),
        };
        // Resolving it finds out whether it has grown too large.
        self.typed.types[expr.id] = if self.inference.resolve(&found) == Type::Error { Type::Error } else { found };
        self.typed.of(expr).clone()
    }

    fn name(&mut self, at: usize, name: &str) -> Type<'a> {
        match (self.scope.iter().rfind(|(bound, _)| *bound == name), types::named(name)) {
            (Some((_, found)), _) => found.clone(),
            (_, Some(named)) => Type::Generic("type", Arc::new([named])),
            _ => self.undeclared(at, name),
        }
    }

    fn item(&mut self, item: &'e Item) -> Type<'a> {
        let found = self.visit(&item.value);
        match found.optional_content() {
            Some(content) if item.is_optional => return content.clone(),
            None if item.is_optional && found != Type::Dyn => {
                self.issues.push(mismatch(item.value.at, &Type::optional(found.clone()), &found));
            }
            _ => {}
        }
        found
    }

    /// Items that do not agree are reported later, and only where that matters.
    fn join(&mut self, so_far: Option<Type<'a>>, next: Type<'a>) -> Option<Type<'a>> {
        Some(match so_far {
            Some(so_far) if self.inference.unify_one(&so_far, &next) => more_general(&so_far, &next).clone(),
            Some(_) => Type::Dyn,
            None => next,
        })
    }

    fn list(&mut self, items: &'e [Item]) -> Type<'a> {
        let mut common = None;
        for item in items {
            let next = self.item(item);
            common = self.join(common, next);
        }
        Type::list(common.unwrap_or_else(|| self.inference.fresh()))
    }

    fn map(&mut self, entries: &'e [(Expr, Item)]) -> Type<'a> {
        let (mut keys, mut values) = (None, None);
        for (key, item) in entries {
            let key = self.visit(key);
            keys = self.join(keys, key);
            let value = self.item(item);
            values = self.join(values, value);
        }
        let [key, value] = [keys, values].map(|common| common.unwrap_or_else(|| self.inference.fresh()));
        Type::map(key, value)
    }

    fn select(&mut self, at: usize, target: &'e Expr, field: &Field) -> Type<'a> {
        let target = self.visit(target);
        let target = self.inference.resolve(&target);
        let found = match target.optional_content().unwrap_or(&target) {
            Type::Generic("map", parameters) => parameters[1].clone(),
            Type::Object(object) => object
                .field(&field.name, self.strictness == Strictness::Lenient)
                .unwrap_or_else(|| self.report(at, format!("undefined field '{}'", field.name))),
            authorizer if *authorizer == Type::AUTHORIZER && field.name == "requestResource" => Type::RESOURCE_CHECK,
            open @ (Type::Dyn | Type::Error | Type::Variable(_)) => {
                self.inference.unify_one(&Type::Dyn, open);
                Type::Dyn
            }
            other => {
                self.report(at, format!("type '{other}' does not support field selection"));
                Type::Dyn
            }
        };
        match field.access {
            Access::Presence => Type::BOOL,
            Access::Plain if target.optional_content().is_none() => found,
            _ => Type::optional(found),
        }
    }

    fn call(&mut self, expr: &Expr, call: &'e Call) -> Type<'a> {
        // A receiver is checked last, which decides what an empty list before it is taken for.
        let (receiver, rest) = call.arguments.split_at(call.is_method.into());
        let mut arguments: Vec<Type<'a>> = rest.iter().chain(receiver).map(|argument| self.visit(argument)).collect();
        arguments.rotate_right(receiver.len());
        let all = call.function.map_or(&[][..], |function| &function.overloads);
        let offered: Vec<&'static Overload> = all.iter().filter(|overload| overload.needs <= self.strictness).collect();
        if offered.is_empty() {
            return self.undeclared(expr.at, &call.name);
        }
        let mut result: Option<Type<'a>> = None;
        for overload in offered {
            if (overload.is_method == call.is_method || self.strictness == Strictness::Lenient)
                && let Some(found) = self.apply(overload, &arguments)
            {
                self.typed.overloads[expr.id].push(overload);
                result = Some(if result.is_none_or(|earlier| earlier == found) { found } else { Type::Dyn });
            }
        }
        result.unwrap_or_else(|| self.no_overload(expr.at, &call.name, call.is_method, &arguments))
    }

    /// The overload's result, if it takes these arguments.
    fn apply(&mut self, overload: &Overload, arguments: &[Type<'a>]) -> Option<Type<'a>> {
        let first = self.inference.reserve(Overload::VARIABLES);
        let parameters: Vec<Type<'a>> =
            overload.parameters.iter().map(|parameter| renumber(parameter, first)).collect();
        self.inference.unify(arguments, &parameters).then(|| self.inference.resolve(&renumber(&overload.result, first)))
    }

    fn logic(&mut self, terms: &'e [Expr]) -> Type<'a> {
        let wrong = terms.iter().filter(|term| !self.is_condition(term)).count();
        if wrong == 0 { Type::BOOL } else { Type::Error }
    }

    fn is_condition(&mut self, expr: &'e Expr) -> bool {
        let found = self.visit(expr);
        let is_bool = self.inference.unify_one(&found, &Type::BOOL);
        self.issues.extend((!is_bool).then(|| mismatch(expr.at, &Type::BOOL, &found)));
        is_bool
    }

    /// The type of a conditional.
    fn choose(&mut self, at: usize, parts: [Type<'a>; 3]) -> Type<'a> {
        let common = self.inference.fresh();
        if self.inference.unify(&parts, &[Type::BOOL, common.clone(), common.clone()]) {
            self.inference.resolve(&common)
        } else {
            self.no_overload(at, "_?_:_", false, &parts)
        }
    }

    /// The types of a macro's variables.
    fn variables(&mut self, at: usize, inner: &Macro, range: &Type<'a>) -> Vec<Type<'a>> {
        match (inner.kind, self.inference.resolve(range)) {
            (MacroKind::Bind, value) => vec![value],
            (MacroKind::OptMap | MacroKind::OptFlatMap, range) => {
                let content = self.inference.fresh();
                if !self.inference.unify_one(&range, &Type::optional(content.clone())) {
                    return vec![self.no_overload(at, "hasValue", true, &[range])];
                }
                vec![self.inference.resolve(&content)]
            }
            (_, Type::Generic("list", item)) if inner.variables.len() == 1 => item.to_vec(),
            (_, Type::Generic("list", item)) => vec![Type::INT, item[0].clone()],
            (_, Type::Generic("map", entry)) => entry.to_vec(),
            (_, open @ (Type::Dyn | Type::Error | Type::Variable(_))) => {
                self.inference.unify_one(&Type::Dyn, &open);
                vec![Type::Dyn; 2]
            }
            (_, other) => {
                let rule = "cannot be range of a comprehension (must be list, map, or dynamic)";
                vec![self.report(inner.range.at, format!("expression of type '{other}' {rule}")); 2]
            }
        }
    }

    fn bind(&mut self, at: usize, inner: &'e Macro) -> Type<'a> {
        match inner.kind {
            MacroKind::Bind if self.strictness < Strictness::Lenient => return self.undeclared(at, "bind"),
            MacroKind::SortBy if self.strictness < Strictness::Stored => return self.undeclared(at, "sortBy"),
            _ => {}
        }
        let range = self.visit(&inner.range);
        let variables = self.variables(at, inner, &range);
        let outer = self.scope.len();
        self.scope.extend(inner.variables.iter().map(String::as_str).zip(variables.iter().cloned()));
        let filter = inner.filter.as_ref().map(|filter| self.visit(filter));
        let result = if matches!(inner.kind, MacroKind::All | MacroKind::Exists) {
            self.is_condition(&inner.body);
            Type::BOOL
        } else {
            let body = self.visit(&inner.body);
            self.gather(at, inner.kind, range, variables[0].clone(), body)
        };
        self.scope.truncate(outer);
        if let Some(filter) = filter {
            self.choose(at, [filter, result.clone(), result.clone()]);
        }
        self.inference.resolve(&result)
    }

    /// The type of what a macro makes of its body's values.
    fn gather(&mut self, at: usize, kind: MacroKind, range: Type<'a>, key: Type<'a>, body: Type<'a>) -> Type<'a> {
        match kind {
            MacroKind::All | MacroKind::Exists | MacroKind::ExistsOne => {
                self.choose(at, [body, Type::INT, Type::INT]);
                Type::BOOL
            }
            MacroKind::Map => Type::list(body),
            MacroKind::TransformMap => Type::map(key, body),
            MacroKind::TransformMapEntry => {
                let made = Type::map(self.inference.fresh(), self.inference.fresh());
                if self.inference.unify_one(&body, &made) {
                    made
                } else {
                    self.no_overload(at, "cel.@mapInsert", false, &[made, body])
                }
            }
            MacroKind::SortBy => {
                let list = Type::list(self.inference.fresh());
                let rank = self.inference.settle(&body);
                let is_ordered =
                    rank.parameters().is_empty() && (rank.is_scalar() || rank.is_text() || rank == Type::Dyn);
                if is_ordered && self.inference.unify_one(&range, &list) {
                    list
                } else {
                    self.no_overload(at, "@sortByAssociatedKeys", true, &[range, Type::list(body)])
                }
            }
            MacroKind::OptMap | MacroKind::OptFlatMap => {
                let some = if kind == MacroKind::OptMap { Type::optional(body) } else { body };
                let none = Type::optional(self.inference.fresh());
                self.choose(at, [Type::BOOL, some, none])
            }
            MacroKind::Bind => body,
        }
    }
}

/// A signature's type, with variables of its own for one call.
fn renumber<'a>(general: &Type<'static>, first: usize) -> Type<'a> {
    match general {
        Type::Variable(number) => Type::Variable(first + number),
        Type::Generic(name, parts) => Type::Generic(name, parts.iter().map(|part| renumber(part, first)).collect()),
        other => other.clone(),
    }
}
