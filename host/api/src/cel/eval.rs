use std::collections::BTreeMap;
use std::rc::Rc;

use super::parser::Expr;
use super::value::{Text, unescape};
use super::{Budget, Failure, Outcome, Val, fail, library, no_overload};

pub const TYPE_NAMES: [&str; 11] =
    ["bool", "int", "uint", "double", "string", "bytes", "list", "map", "null_type", "optional_type", "type"];

pub struct Evaluator<'a, 'b> {
    pub scope: Vec<(&'a str, Val<'a>)>,
    pub budget: &'b mut Budget,
}

/// An optional's content, or the value itself where it is not marked optional.
fn unwrap_if(optional: bool, value: Val<'_>) -> Result<Option<Val<'_>>, Failure> {
    match (optional, value) {
        (false, value) => Ok(Some(value)),
        (true, Val::Optional(inner)) => Ok(inner.as_deref().cloned()),
        _ => no_overload(),
    }
}

fn field<'a>(target: &Val<'a>, name: &str) -> Result<Option<Val<'a>>, Failure> {
    match target {
        Val::Optional(inner) => inner.as_ref().map_or(Ok(None), |inner| field(inner, name)),
        Val::JsonMap(map, shape) => {
            let name = unescape(name);
            let is_set = |value: &&serde_json::Value| !value.is_null() || shape.property(&name).is_none();
            Ok(map.get(&*name).filter(is_set).map(|value| Val::from_json(value, shape.child(&name))))
        }
        Val::Map(_) => target.get(&Val::string(name)),
        _ => fail(format!("no such key: {name}")),
    }
}

impl<'a> Evaluator<'a, '_> {
    pub fn eval(&mut self, expr: &'a Expr) -> Outcome<'a> {
        Ok(match expr {
            Expr::Null => Val::Null,
            Expr::Bool(value) => Val::Bool(*value),
            Expr::Int(value) => Val::Int(*value),
            Expr::Uint(value) => Val::Uint(*value),
            Expr::Double(value) => Val::Double(*value),
            Expr::String(text) => Val::String(Text::Borrowed(text)),
            Expr::Bytes(bytes) => self.budget.charge_text(bytes.len()).map(|()| Val::Bytes(bytes.as_slice().into()))?,
            Expr::Pattern(regex) => Val::Pattern(regex),
            Expr::Variable(name) => match self.scope.iter().rfind(|(bound, _)| bound == name) {
                Some((_, value)) => value.clone(),
                None if TYPE_NAMES.contains(&name.as_str()) => Val::Type(name),
                None => return fail(format!("undeclared reference to '{name}'")),
            },
            Expr::List(items) => self.list(items)?,
            Expr::Map(entries) => self.map(entries)?,
            Expr::Has(target, name) => Val::Bool(field(&self.eval(target)?, name)?.is_some()),
            Expr::Select { target, field: name, optional } => {
                self.budget.charge(1)?;
                let target = self.eval(target)?;
                match field(&target, name)? {
                    found if *optional || matches!(target, Val::Optional(_)) => Val::optional(found),
                    Some(found) => found,
                    None => return fail(format!("no such key: {name}")),
                }
            }
            Expr::Call(name, arguments) => self.call(name, arguments)?,
            Expr::Bind { name, variables, arguments } => self.bind(name, variables, arguments)?,
        })
    }

    fn list(&mut self, items: &'a [(Expr, bool)]) -> Outcome<'a> {
        self.budget.charge(items.len())?;
        let mut list = Vec::new();
        for (item, optional) in items {
            list.extend(unwrap_if(*optional, self.eval(item)?)?);
        }
        Ok(Val::List(list.into()))
    }

    fn map(&mut self, entries: &'a [(Expr, Expr, bool)]) -> Outcome<'a> {
        self.budget.charge(entries.len())?;
        let mut map = BTreeMap::new();
        for (key, value, optional) in entries {
            if let Some(value) = unwrap_if(*optional, self.eval(value)?)? {
                map.insert(self.key(key)?, value);
            }
        }
        Ok(Val::Map(Rc::new(map)))
    }

    fn key(&mut self, expr: &'a Expr) -> Result<super::value::Key, Failure> {
        let key = self.eval(expr)?;
        if let Val::String(text) = &key {
            self.budget.charge_text(text.len())?;
        }
        key.key()
    }

    fn truth(&mut self, expr: &'a Expr) -> Result<bool, Failure> {
        if let Val::Bool(value) = self.eval(expr)? { Ok(value) } else { no_overload() }
    }

    fn call(&mut self, name: &str, arguments: &'a [Expr]) -> Outcome<'a> {
        self.budget.charge(1)?;
        match (name, arguments) {
            ("&&" | "||", _) => decide(name == "||", arguments.iter().map(|argument| self.truth(argument))),
            ("?:", [condition, then, otherwise]) => {
                let chosen = if self.truth(condition)? { then } else { otherwise };
                self.eval(chosen)
            }
            ("or" | "orValue", [optional, fallback]) => match self.eval(optional)? {
                Val::Optional(None) => self.eval(fallback),
                Val::Optional(Some(value)) if name == "orValue" => Ok((*value).clone()),
                present @ Val::Optional(_) => Ok(present),
                _ => no_overload(),
            },
            _ => {
                let values = arguments.iter().map(|argument| self.eval(argument)).collect::<Result<Vec<_>, _>>()?;
                library::call(name, &values, self.budget)
            }
        }
    }

    /// Runs `body` with `variables` bound to the last of `values`.
    fn with<T>(
        &mut self,
        variables: &'a [String],
        values: &[Val<'a>],
        body: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.budget.charge(1)?;
        let outer = self.scope.len();
        self.scope
            .extend(variables.iter().map(String::as_str).zip(values[values.len() - variables.len()..].iter().cloned()));
        let result = body(self);
        self.scope.truncate(outer);
        result
    }

    fn bind(&mut self, name: &str, variables: &'a [String], arguments: &'a [Expr]) -> Outcome<'a> {
        let [range, filter @ .., body] = arguments else { return no_overload() };
        let range = self.eval(range)?;
        match (name, &range) {
            ("cel.bind", _) => return self.with(variables, &[range], |this| this.eval(body)),
            ("optMap" | "optFlatMap", Val::Optional(None)) => return Ok(range),
            ("optMap" | "optFlatMap", Val::Optional(Some(inner))) => {
                let mapped = self.with(variables, &[(**inner).clone()], |this| this.eval(body))?;
                return Ok(if name == "optMap" { Val::optional(Some(mapped)) } else { mapped });
            }
            _ => {}
        }
        // One variable takes a map's keys or a list's items. Two take the key or index, and the value.
        let keys_only = variables.len() == 1 && range.map_len().is_some();
        let steps = range.pairs()?.map(|(key, value)| if keys_only { [key.clone(), key] } else { [key, value] });
        if name == "all" || name == "exists" {
            return decide(name == "exists", steps.map(|step| self.with(variables, &step, |this| this.truth(body))));
        }
        let mut rows = Vec::new();
        for step in steps {
            let is_kept = |this: &mut Self| filter.first().map_or(Ok(true), |filter| this.truth(filter));
            let result = self.with(variables, &step, |this| is_kept(this)?.then(|| this.eval(body)).transpose())?;
            rows.extend(result.map(|result| (step, result)));
        }
        collect(name, rows, self.budget)
    }
}

/// `decisive` wins over any error. Otherwise the first error does.
fn decide<'a>(decisive: bool, truths: impl Iterator<Item = Result<bool, Failure>>) -> Outcome<'a> {
    let mut outcome = Ok(Val::Bool(!decisive));
    for truth in truths {
        match truth {
            Ok(truth) if truth == decisive => return Ok(Val::Bool(decisive)),
            Err(spent @ Failure::OverBudget(_)) => return Err(spent),
            Err(error) if outcome.is_ok() => outcome = Err(error),
            _ => {}
        }
    }
    outcome
}

/// A macro's value, from each step's key and item and what its body gave.
fn collect<'a>(name: &str, rows: Vec<([Val<'a>; 2], Val<'a>)>, budget: &mut Budget) -> Outcome<'a> {
    let rows = rows.into_iter();
    let is_true = |(_, result): &(_, Val<'_>)| matches!(result, Val::Bool(true));
    Ok(match name {
        "exists_one" | "existsOne" => Val::Bool(rows.filter(is_true).count() == 1),
        "filter" => Val::List(rows.filter(is_true).map(|([_, item], _)| item).collect()),
        "map" | "transformList" => Val::List(rows.map(|(_, result)| result).collect()),
        "transformMap" => {
            Val::Map(Rc::new(rows.map(|([key, _], result)| Ok((key.key()?, result))).collect::<Result<_, _>>()?))
        }
        "sortBy" => library::sorted(rows.map(|([_, item], rank)| (rank, item)).collect(), budget)?,
        _ => return no_overload(),
    })
}
