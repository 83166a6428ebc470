//! Lists and sets.

use std::cmp::Ordering;

use super::{Answer, convert, operators};
use crate::cel::{Budget, Failure, Outcome, Val, fail, no_overload};

/// The items in the order of their ranks, which must all be of one ordered type.
pub fn sorted<'a>(mut ranked: Vec<(Val<'a>, Val<'a>)>, budget: &mut Budget) -> Outcome<'a> {
    budget.charge(ranked.len() * 4)?;
    if ranked.iter().any(|(rank, _)| rank.type_name() != ranked[0].0.type_name() || rank.order(&ranked[0].0).is_none())
    {
        return no_overload();
    }
    ranked.sort_by(|(a, _), (b, _)| a.order(b).unwrap_or(Ordering::Equal));
    Ok(Val::List(ranked.into_iter().map(|(_, item)| item).collect()))
}

fn count_shared<'a>(list: &Val<'a>, wanted: &Val<'a>, budget: &mut Budget) -> Result<(usize, usize), Failure> {
    let wanted = wanted.items(budget)?;
    let found =
        wanted.iter().try_fold(0, |found, item| Ok(found + usize::from(list.position(item, budget)?.is_some())))?;
    Ok((found, wanted.len()))
}

fn contains_all<'a>(list: &Val<'a>, wanted: &Val<'a>, budget: &mut Budget) -> Result<bool, Failure> {
    count_shared(list, wanted, budget).map(|(found, all)| found == all)
}

fn flatten<'a>(list: &Val<'a>, depth: i64, out: &mut Vec<Val<'a>>, budget: &mut Budget) -> Result<(), Failure> {
    for item in list.items(budget)? {
        if depth > 0 && item.list_len().is_some() { flatten(&item, depth - 1, out, budget)? } else { out.push(item) }
    }
    Ok(())
}

pub fn call<'a>(name: &str, arguments: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    let (list, length, rest) = match (name, arguments) {
        ("size", [Val::Bytes(bytes)]) => return Ok(Some(Val::count(bytes.len()))),
        ("size", [sized]) => return Ok(sized.list_len().or(sized.map_len()).map(Val::count)),
        ("lists.range", [Val::Int(end)]) => {
            budget.charge(usize::try_from(*end).unwrap_or_default())?;
            return Ok(Some(Val::List((0..*end).map(Val::Int).collect())));
        }
        (_, [list @ (Val::List(_) | Val::JsonList(..)), rest @ ..]) => {
            (list, list.list_len().unwrap_or_default(), rest)
        }
        _ => return Ok(None),
    };
    Ok(Some(match (name, rest) {
        ("first", []) => Val::optional(list.item(0)),
        ("last", []) => Val::optional(list.item(length.saturating_sub(1))),
        ("sets.contains", [other]) => Val::Bool(contains_all(list, other, budget)?),
        ("sets.equivalent", [other]) => {
            Val::Bool(contains_all(list, other, budget)? && contains_all(other, list, budget)?)
        }
        ("sets.intersects", [other]) => Val::Bool(count_shared(list, other, budget)?.0 > 0),
        ("indexOf", [item]) => list.position(item, budget)?.map_or(Val::Int(-1), Val::count),
        ("flatten", [] | [Val::Int(_)]) => {
            let mut flat = Vec::new();
            flatten(list, if let [Val::Int(depth)] = rest { *depth } else { 1 }, &mut flat, budget)?;
            Val::List(flat.into())
        }
        _ => return over_items(name, list.items(budget)?, rest, budget),
    }))
}

fn over_items<'a>(name: &str, items: Vec<Val<'a>>, rest: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    let reversed = |items: Vec<Val<'a>>| Val::List(items.into_iter().rev().collect());
    Ok(Some(match (name, rest) {
        ("isSorted", []) => Val::Bool(items.is_sorted_by(|a, b| a.order(b).is_some_and(Ordering::is_le))),
        ("sum", []) => match items.split_first() {
            Some((first, others)) => {
                others.iter().try_fold(first.clone(), |sum, item| operators::arithmetic("+", &sum, item, budget))?
            }
            None => Val::Int(0),
        },
        ("min" | "max", []) => {
            let wins = if name == "min" { Ordering::Less } else { Ordering::Greater };
            let best = items.into_iter().reduce(|best, item| if item.order(&best) == Some(wins) { item } else { best });
            best.map_or_else(|| fail(format!("{name} called on empty list")), Ok)?
        }
        ("lastIndexOf", [item]) => {
            let length = items.len();
            reversed(items).position(item, budget)?.map_or(Val::Int(-1), |at| Val::count(length - 1 - at))
        }
        ("reverse", []) => reversed(items),
        ("sort", []) => sorted(items.into_iter().map(|item| (item.clone(), item)).collect(), budget)?,
        ("slice", [Val::Int(from), Val::Int(to)]) => {
            let range =
                usize::try_from(*from).ok().zip(usize::try_from(*to).ok()).and_then(|(from, to)| items.get(from..to));
            Val::List(range.map_or_else(|| fail(format!("cannot slice({from}, {to})")), Ok)?.into())
        }
        ("distinct", []) => {
            let all = Val::List(items.as_slice().into());
            let mut kept = Vec::new();
            for (index, item) in items.into_iter().enumerate() {
                kept.extend((all.position(&item, budget)? == Some(index)).then_some(item));
            }
            Val::List(kept.into())
        }
        ("join", [] | [Val::String(_)]) => {
            let separator = rest.first().map_or(Ok(String::new()), convert::text)?;
            let charged = |item| {
                convert::text(item).and_then(|part| budget.charge_text(part.len() + separator.len()).map(|()| part))
            };
            Val::string(items.iter().map(charged).collect::<Result<Vec<_>, _>>()?.join(&separator))
        }
        _ => return Ok(None),
    }))
}
