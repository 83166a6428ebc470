//! Calls whose arguments are not values: they name a field, or bind variables.

use super::parser::{Parsed, Parser};
use super::{Access, Expr, Issue, Kind, Macro, MacroKind};

/// The macro of this name and number of arguments, and how many of those are variables.
fn find(name: &str, arguments: usize) -> Option<(MacroKind, usize)> {
    Some(match (name, arguments) {
        ("all", 2 | 3) => (MacroKind::All, arguments - 1),
        ("exists", 2 | 3) => (MacroKind::Exists, arguments - 1),
        ("exists_one", 2 | 3) | ("existsOne", 3) => (MacroKind::ExistsOne, arguments - 1),
        ("map", 2 | 3) | ("filter", 2) => (MacroKind::Map, 1),
        ("transformList", 3 | 4) => (MacroKind::Map, 2),
        ("transformMap", 3 | 4) => (MacroKind::TransformMap, 2),
        ("transformMapEntry", 3 | 4) => (MacroKind::TransformMapEntry, 2),
        ("sortBy", 2) => (MacroKind::SortBy, 1),
        ("optMap", 2) => (MacroKind::OptMap, 1),
        ("optFlatMap", 2) => (MacroKind::OptFlatMap, 1),
        _ => return None,
    })
}

fn variable(expr: Expr) -> Result<String, Issue> {
    match expr.kind {
        Kind::Name(name) if !name.contains('.') => Ok(name),
        _ => Err(Issue::new(expr.at, "argument must be a simple name")),
    }
}

impl Parser<'_> {
    pub(super) fn function(&mut self, at: usize, name: &str, mut arguments: Vec<Expr>) -> Parsed {
        match (name, arguments.len()) {
            ("has", 1) => {
                let argument = arguments.remove(0);
                let invalid = Issue::new(argument.at, "invalid argument to has() macro");
                let Kind::Select(target, mut field) = argument.kind else { return Err(invalid) };
                self.objections.extend((field.access == Access::Optional).then_some(invalid));
                field.access = Access::Presence;
                self.node(at, Kind::Select(target, field))
            }
            ("cel.bind", 3) => self.bind(at, MacroKind::Bind, arguments.remove(1), 1, arguments),
            _ => self.call(at, name, false, arguments),
        }
    }

    pub(super) fn method(&mut self, at: usize, target: Expr, name: &str, mut arguments: Vec<Expr>) -> Parsed {
        if (name, arguments.len()) == ("existsOne", 2) {
            self.objections.push(Issue::new(at, "undeclared reference to 'existsOne' (in container '')"));
            return self.method(at, target, "exists_one", arguments);
        }
        let Some((kind, variables)) = find(name, arguments.len()) else {
            arguments.insert(0, target);
            return self.call(at, name, true, arguments);
        };
        if name == "filter" {
            arguments.push(self.node(at, Kind::Name(arguments[0].dotted_name().unwrap_or_default()))?);
        }
        self.bind(at, kind, target, variables, arguments)
    }

    /// The arguments are `count` variables, perhaps a filter, and the body.
    fn bind(&mut self, at: usize, kind: MacroKind, range: Expr, count: usize, mut arguments: Vec<Expr>) -> Parsed {
        let last_at = arguments[count - 1].at;
        let variables = arguments.drain(..count).map(variable).collect::<Result<Vec<_>, _>>()?;
        if let [first, second] = &variables[..]
            && first == second
        {
            self.objections.push(Issue::new(last_at, format!("duplicate variable name: {first}")));
        }
        let body = arguments.remove(arguments.len() - 1);
        self.node(at, Kind::Macro(Box::new(Macro { kind, range, variables, filter: arguments.pop(), body })))
    }
}
