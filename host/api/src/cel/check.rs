//! Finds mistakes when a rule is registered: unknown names, undefined fields and clashing types.
//! Where a type is not known it assumes the best, and leaves the rest to evaluation.

use super::eval::TYPE_NAMES;
use super::library;
use super::parser::Expr;
use super::value::unescape;
use crate::shape::Shape;

#[derive(Debug, Clone)]
pub enum Ty<'a> {
    Dyn,
    Bool,
    Int,
    Uint,
    Double,
    String,
    /// An object, map or list that a schema describes.
    Shaped(Shape<'a>),
    Optional(Box<Ty<'a>>),
}

impl<'a> Ty<'a> {
    pub fn of(shape: Shape<'a>) -> Self {
        match (shape.kind(), shape.format()) {
            ("boolean", _) => Self::Bool,
            ("integer", _) => Self::Int,
            ("number", _) => Self::Double,
            ("string", "date" | "date-time" | "duration" | "byte") => Self::Dyn,
            ("string", _) => Self::String,
            ("object" | "array", _) => Self::Shaped(shape),
            _ => Self::Dyn,
        }
    }

    fn name(&self) -> &'a str {
        match self {
            Self::Dyn => "dyn",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String => "string",
            Self::Shaped(shape) => shape.kind(),
            Self::Optional(_) => "optional",
        }
    }

    fn fits(&self, other: &Ty<'_>) -> bool {
        matches!(self, Self::Dyn) || matches!(other, Ty::Dyn) || self.name() == other.name()
    }

    fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Uint | Self::Double)
    }

    /// The types of a list's index and item, or of a map's key and value.
    fn pair(&self) -> [Self; 2] {
        match self {
            Self::Shaped(shape) if shape.kind() == "array" => [Self::Int, Self::of(shape.items())],
            Self::Shaped(shape) => [Self::String, shape.values().map_or(Self::Dyn, Self::of)],
            _ => [Self::Dyn, Self::Dyn],
        }
    }

    fn field(&self, name: &str) -> Result<Self, String> {
        match self {
            Self::Dyn => Ok(Self::Dyn),
            Self::Optional(inner) => Ok(Self::Optional(Box::new(inner.field(name)?))),
            Self::Shaped(shape) if shape.kind() == "object" => {
                shape.declared(&unescape(name)).map(Self::of).ok_or_else(|| format!("undefined field '{name}'"))
            }
            other => Err(format!("type '{}' does not support field selection", other.name())),
        }
    }
}

pub fn check(expr: &Expr, variables: &[(&str, Ty<'_>)], wanted: &Ty<'_>) -> Result<(), String> {
    let found = infer(expr, &mut variables.to_vec())?;
    if found.fits(wanted) { Ok(()) } else { Err(format!("cel expression must evaluate to a {}", wanted.name())) }
}

fn infer<'e, 'a>(expr: &'e Expr, scope: &mut Vec<(&'e str, Ty<'a>)>) -> Result<Ty<'a>, String> {
    Ok(match expr {
        Expr::Bool(_) => Ty::Bool,
        Expr::Int(_) => Ty::Int,
        Expr::Uint(_) => Ty::Uint,
        Expr::Double(_) => Ty::Double,
        Expr::String(_) => Ty::String,
        Expr::Null | Expr::Bytes(_) | Expr::Pattern(_) => Ty::Dyn,
        Expr::Variable(name) => match scope.iter().rfind(|(bound, _)| bound == name) {
            Some((_, known)) => known.clone(),
            None if TYPE_NAMES.contains(&name.as_str()) => Ty::Dyn,
            None => return Err(format!("undeclared reference to '{name}'")),
        },
        Expr::List(items) => items.iter().try_fold(Ty::Dyn, |_, (item, _)| infer(item, scope).map(|_| Ty::Dyn))?,
        Expr::Map(entries) => entries
            .iter()
            .try_fold(Ty::Dyn, |_, (key, value, _)| infer(key, scope).and(infer(value, scope)).map(|_| Ty::Dyn))?,
        Expr::Has(target, name) => infer(target, scope)?.field(name).map(|_| Ty::Bool)?,
        Expr::Select { target, field, optional } => match infer(target, scope)?.field(field)? {
            found if *optional && !matches!(found, Ty::Optional(_)) => Ty::Optional(Box::new(found)),
            found => found,
        },
        Expr::Call(name, arguments) => {
            call(name, &arguments.iter().map(|argument| infer(argument, scope)).collect::<Result<Vec<_>, _>>()?)?
        }
        Expr::Bind { name, variables, arguments } => {
            let range = infer(&arguments[0], scope)?;
            let outer = scope.len();
            let bound = match (range.pair(), variables.len()) {
                _ if name == "cel.bind" => vec![range.clone()],
                (pair, 2) => pair.to_vec(),
                ([key, _], _) if range.name() == "object" => vec![key],
                ([_, item], _) => vec![item],
            };
            scope.extend(variables.iter().map(String::as_str).zip(bound));
            let body = arguments[1..].iter().try_fold(Ty::Dyn, |_, argument| infer(argument, scope))?;
            scope.truncate(outer);
            match name.as_str() {
                "cel.bind" => body,
                "all" | "exists" | "exists_one" | "existsOne" => Ty::Bool,
                "filter" if range.name() == "array" => range,
                _ => Ty::Dyn,
            }
        }
    })
}

fn call<'a>(name: &str, arguments: &[Ty<'a>]) -> Result<Ty<'a>, String> {
    let clash = || {
        let names: Vec<&str> = arguments.iter().map(Ty::name).collect();
        Err(format!("found no matching overload for '{name}' applied to '({})'", names.join(", ")))
    };
    let or_clash = |fits: bool, result: Ty<'a>| if fits { Ok(result) } else { clash() };
    match (name, arguments) {
        ("&&" | "||" | "!", _) => or_clash(arguments.iter().all(|argument| argument.fits(&Ty::Bool)), Ty::Bool),
        ("==" | "!=", [a, b]) => or_clash(a.fits(b), Ty::Bool),
        ("<" | "<=" | ">" | ">=", [a, b]) => or_clash(a.fits(b) || (a.is_number() && b.is_number()), Ty::Bool),
        ("+" | "-" | "*" | "/" | "%", [a, b]) => {
            or_clash(a.fits(b), if a.name() == b.name() && a.name() != "array" { a.clone() } else { Ty::Dyn })
        }
        ("?:", [condition, a, b]) => or_clash(condition.fits(&Ty::Bool) && a.fits(b), Ty::Dyn),
        ("negate", [number]) => Ok(number.clone()),
        ("in", _) => Ok(Ty::Bool),
        ("[]", [target, _]) => Ok(target.pair()[1].clone()),
        ("value", [Ty::Optional(inner)]) => Ok((**inner).clone()),
        ("[?]" | "or" | "orValue", _) => Ok(Ty::Dyn),
        _ => library::result_type(name).ok_or_else(|| format!("undeclared reference to '{name}'")),
    }
}
