use chrono::TimeDelta;

use super::Answer;
use crate::cel::{Budget, Failure, Outcome, Val, fail, no_overload};
use crate::shape::ListKind;

pub fn call<'a>(name: &str, arguments: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    Ok(Some(match (name, arguments) {
        ("==", [a, b]) => Val::Bool(a.equals(b, budget)?),
        ("!=", [a, b]) => Val::Bool(!a.equals(b, budget)?),
        ("<" | "<=" | ">" | ">=", [a, b]) => {
            let Some(order) = a.order(b) else { return no_overload() };
            Val::Bool(if order.is_eq() { name.ends_with('=') } else { order.is_lt() == name.starts_with('<') })
        }
        ("!", [Val::Bool(value)]) => Val::Bool(!value),
        ("negate", [Val::Double(value)]) => Val::Double(-value),
        ("negate", [value @ Val::Int(_)]) => arithmetic("-", &Val::Int(0), value, budget)?,
        ("+" | "-" | "*" | "/" | "%", [a, b]) => arithmetic(name, a, b, budget)?,
        ("in", [item, list]) if list.list_len().is_some() => Val::Bool(list.position(item, budget)?.is_some()),
        ("in", [key, map]) => Val::Bool(map.get(key)?.is_some()),
        ("[]" | "[?]", [Val::Optional(None), _]) => Val::Optional(None),
        ("[]" | "[?]", [Val::Optional(Some(target)), key]) => Val::optional(index(target, key)?),
        ("[?]", [target, key]) => Val::optional(index(target, key)?),
        ("[]", [target, key]) => match (index(target, key)?, key) {
            (Some(found), _) => found,
            (None, Val::String(key)) => return fail(format!("no such key: {}", crate::shorten(key, 256))),
            (None, _) => return fail(format!("index out of bounds: {}", super::convert::text(key)?)),
        },
        _ => return Ok(None),
    }))
}

fn index<'a>(target: &Val<'a>, key: &Val<'a>) -> Result<Option<Val<'a>>, Failure> {
    match (target.list_len(), key) {
        (Some(_), Val::Int(index)) => Ok(usize::try_from(*index).ok().and_then(|index| target.item(index))),
        _ => target.get(key),
    }
}

fn whole(operator: &str, a: i128, b: i128) -> Result<i128, Failure> {
    match operator {
        "/" if b == 0 => fail("division by zero"),
        "%" if b == 0 => fail("modulus by zero"),
        "+" => Ok(a + b),
        "-" => Ok(a - b),
        "*" => Ok(a.saturating_mul(b)),
        "/" => Ok(a / b),
        _ => Ok(a % b),
    }
}

pub fn fitted<T: TryFrom<i128>>(value: i128) -> Result<T, Failure> {
    T::try_from(value).or_else(|_| fail("integer overflow"))
}

pub fn arithmetic<'a>(operator: &str, a: &Val<'a>, b: &Val<'a>, budget: &mut Budget) -> Outcome<'a> {
    let in_range = |time: Option<_>| time.map_or_else(|| fail("timestamp overflow"), |time| Ok(Val::Timestamp(time)));
    Ok(match (operator, a, b) {
        (_, Val::Int(a), Val::Int(b)) => Val::Int(fitted(whole(operator, (*a).into(), (*b).into())?)?),
        (_, Val::Uint(a), Val::Uint(b)) => Val::Uint(fitted(whole(operator, (*a).into(), (*b).into())?)?),
        ("+", Val::Double(a), Val::Double(b)) => Val::Double(a + b),
        ("-", Val::Double(a), Val::Double(b)) => Val::Double(a - b),
        ("*", Val::Double(a), Val::Double(b)) => Val::Double(a * b),
        ("/", Val::Double(a), Val::Double(b)) => Val::Double(a / b),
        ("+" | "-", Val::Duration(a), Val::Duration(b)) => {
            Val::Duration(fitted(whole(operator, (*a).into(), (*b).into())?)?)
        }
        ("+", Val::Timestamp(time), Val::Duration(nanos)) | ("+", Val::Duration(nanos), Val::Timestamp(time)) => {
            in_range(time.checked_add_signed(TimeDelta::nanoseconds(*nanos)))?
        }
        ("-", Val::Timestamp(time), Val::Duration(nanos)) => {
            in_range(time.checked_sub_signed(TimeDelta::nanoseconds(*nanos)))?
        }
        ("-", Val::Timestamp(a), Val::Timestamp(b)) => {
            Val::Duration(fitted((*a - *b).num_nanoseconds().map_or(i128::MAX, i128::from))?)
        }
        ("+", Val::String(a), Val::String(b)) => {
            budget.charge_text(a.len() + b.len()).map(|()| Val::string([&**a, &**b].concat()))?
        }
        ("+", Val::Bytes(a), Val::Bytes(b)) => {
            budget.charge_text(a.len() + b.len()).map(|()| Val::Bytes([&**a, &**b].concat().into()))?
        }
        ("+", _, _) => {
            let is_set = matches!(a, Val::JsonList(_, shape) if *shape.list_kind() == ListKind::Set);
            let mut items = a.items(budget)?;
            for item in b.items(budget)? {
                if !is_set || a.position(&item, budget)?.is_none() {
                    items.push(item);
                }
            }
            Val::List(items.into())
        }
        _ => return no_overload(),
    })
}
