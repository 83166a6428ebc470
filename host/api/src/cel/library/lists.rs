//! Lists, and lists taken as sets.

use std::cmp::Ordering;

use super::operators::add;
use crate::cel::Val::{self, Bool, Double, Duration, Int, Uint};
use crate::cel::equality::or_if_error;
use crate::cel::{Budget, Failure, Outcome, fail, no_overload};

definitions! { budget;
    "isSorted" "T=ordered: list<T>.() bool" Traverse {
        [list] if list.is_list() => Bool(ordered(list)?.is_sorted_by(|a, b| a.order(b) != Some(Ordering::Greater))),
    }
    "sum" "list<int>.() int" Traverse { [list] if may_hold(list, &Int(0)) => total(list, Int(0))?, }
    "sum" "list<uint>.() uint" Traverse { [list] if may_hold(list, &Uint(0)) => total(list, Uint(0))?, }
    "sum" "list<double>.() double" Traverse { [list] if may_hold(list, &Double(0.0)) => total(list, Double(0.0))?, }
    "sum" "list<duration>.() duration" Traverse { [list] if may_hold(list, &Duration(0)) => total(list, Duration(0))?, }
    "min" "T=ordered: list<T>.() T" Traverse { [list] if list.is_list() => extreme(list, "min", Ordering::Less)?, }
    "max" "T=ordered: list<T>.() T" Traverse { [list] if list.is_list() => extreme(list, "max", Ordering::Greater)?, }
    "indexOf" "list<A>.(A) int" Traverse {
        [list, item] if list.is_list() => find(list.items().enumerate(), item, budget)?,
    }
    "lastIndexOf" "list<A>.(A) int" Traverse {
        [list, item] if list.is_list() => find(list.items().enumerate().rev(), item, budget)?,
    }
    "sets.contains" "(list<A> list<A>) bool" Subset {
        [a, b] if a.is_list() && b.is_list() => Bool(has_all(a, b, budget)?),
    }
    "sets.equivalent" "(list<A> list<A>) bool" SameSet {
        [a, b] if a.is_list() && b.is_list() => Bool(has_all(a, b, budget)? && has_all(b, a, budget)?),
    }
    "sets.intersects" "(list<A> list<A>) bool" Subset {
        [a, b] if a.is_list() && b.is_list() => Bool(has_any(b, a, budget)?),
    }
    "lists.range" "(int) list<int>" Range in Stored {
        [Int(end)] => {
            let count = usize::try_from(*end).unwrap_or(0);
            budget.afford(count as u64).and_then(|()| budget.allocate_values(count))?;
            Val::List((0..*end).map(Int).collect())
        }
    }
    "slice" "list<A>.(int int) list<A>" Slice in Stored {
        [list, Int(from), Int(to)] if list.is_list() => Val::list(slice(list, *from, *to)?, budget)?,
    }
    "reverse" "list<A>.() list<A>" Reverse in Stored {
        [list] if list.is_list() => Val::list(list.items().rev().collect(), budget)?,
    }
    "flatten" "list<list<A>>.() list<A>; list<dyn>.(int) list<dyn>" Flatten in Stored {
        [list] if list.is_list() => flatten(list, 1, budget)?,
        [list, Int(..0)] if list.is_list() => fail("level must be non-negative")?,
        [list, Int(depth)] if list.is_list() => flatten(list, depth.unsigned_abs(), budget)?,
    }
    "distinct" "list<A>.() list<A>" Distinct in Stored { [list] if list.is_list() => distinct(list, budget)?, }
    "sort" "T=ordered: list<T>.() list<T>" Sort in Stored {
        [list] if list.is_list() => sorted(list.items().zip(list.items()).collect(), budget)?,
    }
}

/// The items in the order of their ranks, which must all be of one ordered type.
pub fn sorted<'a>(mut ranked: Vec<(Val<'a>, Val<'a>)>, budget: &mut Budget) -> Outcome<'a> {
    budget.read(ranked.iter().map(|(rank, _)| 256 + 8 * rank.bytes()).sum())?;
    if !ranked.iter().all(|(rank, _)| is_ordered(rank) && rank.type_name() == ranked[0].0.type_name()) {
        return fail("list elements must be comparable, and of the same type");
    }
    let is_nan = |rank: &Val<'_>| rank.order(rank).is_none();
    ranked.sort_by(|(a, _), (b, _)| a.order(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b))));
    Val::list(ranked.into_iter().map(|(_, item)| item).collect(), budget)
}

fn is_ordered(value: &Val<'_>) -> bool {
    matches!(value, Double(_)) || value.order(value).is_some()
}

fn ordered<'a>(list: &Val<'a>) -> Result<impl Iterator<Item = Val<'a>>, Failure> {
    if list.items().all(|item| is_ordered(&item)) { Ok(list.items()) } else { no_overload() }
}

/// An empty list may hold anything.
fn may_hold(list: &Val<'_>, example: &Val<'_>) -> bool {
    list.is_list() && list.item(0).is_none_or(|first| first.type_name() == example.type_name())
}

fn total<'a>(list: &Val<'a>, zero: Val<'a>) -> Outcome<'a> {
    list.items().try_fold(zero, |sum, item| add(&sum, &item))
}

fn extreme<'a>(list: &Val<'a>, name: &str, wins: Ordering) -> Outcome<'a> {
    let best = ordered(list)?.reduce(|best, item| if item.order(&best) == Some(wins) { item } else { best });
    best.map_or_else(|| fail(format!("{name} called on empty list")), Ok)
}

fn find<'a>(items: impl Iterator<Item = (usize, Val<'a>)>, wanted: &Val<'a>, budget: &mut Budget) -> Outcome<'a> {
    for (index, item) in items {
        if or_if_error(item.equals(wanted, budget), false)? {
            return Ok(Val::count(index));
        }
    }
    Ok(Int(-1))
}

fn has_all<'a>(list: &Val<'a>, wanted: &Val<'a>, budget: &mut Budget) -> Result<bool, Failure> {
    budget.afford((list.items().len() * wanted.items().len()) as u64)?;
    wanted.items().map(|item| list.contains(&item, budget)).find(|found| *found != Ok(true)).unwrap_or(Ok(true))
}

fn has_any<'a>(list: &Val<'a>, wanted: &Val<'a>, budget: &mut Budget) -> Result<bool, Failure> {
    budget.afford((list.items().len() * wanted.items().len()) as u64)?;
    budget.work(wanted.items().len())?;
    let mut looks = wanted.items().map(|item| or_if_error(list.contains(&item, budget), false));
    looks.find(|found| *found != Ok(false)).unwrap_or(Ok(false))
}

fn slice<'a>(list: &Val<'a>, from: i64, to: i64) -> Result<Vec<Val<'a>>, Failure> {
    let length = list.items().len();
    let why = match (usize::try_from(from), usize::try_from(to)) {
        (Ok(from), Ok(to)) if from > to => "start index must be less than or equal to end index".into(),
        (Ok(_), Ok(to)) if to > length => format!("list is length {length}"),
        (Ok(from), Ok(to)) => return Ok((from..to).filter_map(|index| list.item(index)).collect()),
        _ => "negative indexes not supported".into(),
    };
    fail(format!("cannot slice({from}, {to}), {why}"))
}

fn flatten<'a>(list: &Val<'a>, depth: u64, budget: &mut Budget) -> Outcome<'a> {
    fn gather<'a>(list: &Val<'a>, depth: u64, flat: &mut Vec<Val<'a>>, budget: &mut Budget) -> Result<(), Failure> {
        budget.allocate_values(list.items().len())?;
        for item in list.items() {
            if depth > 0 && item.is_list() { gather(&item, depth - 1, flat, budget)? } else { flat.push(item) }
        }
        Ok(())
    }
    let mut flat = Vec::new();
    gather(list, depth, &mut flat, budget).and_then(|()| Val::list(flat, budget))
}

fn distinct<'a>(list: &Val<'a>, budget: &mut Budget) -> Outcome<'a> {
    let mut kept: Vec<Val<'a>> = Vec::new();
    for item in list.items() {
        if let Int(-1) = find(kept.iter().cloned().enumerate(), &item, budget)? {
            kept.push(item);
        }
    }
    Val::list(kept, budget)
}
