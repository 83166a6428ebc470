//! Strategic merge patch: a merge patch in which a list with keys, or a set, merges item by item.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use crate::shape::{ListKind, PatchStrategy, Shape};
use crate::{Json, Result, Status};

const DIRECTIVE: &str = "$patch";

pub fn apply(target: &mut Value, patch: &Value, shape: Shape<'_>) -> Result<()> {
    merge_map(target.entries_mut(), patch.entries(), shape).map_err(Status::bad_request)
}

fn merge_map(target: &mut Map<String, Value>, patch: &Map<String, Value>, shape: Shape<'_>) -> Result<(), String> {
    match patch.get(DIRECTIVE).map(Json::text) {
        None => {}
        Some("replace") => target.clear(),
        Some("delete") => {
            target.clear();
            return Ok(());
        }
        Some(other) => return Err(format!("unknown patch type: {other}")),
    }
    if let Some(retained) = patch.get("$retainKeys") {
        let retained: HashSet<&str> = retained.texts().collect();
        target.retain(|key, _| retained.contains(key.as_str()));
    }
    for (key, change) in patch {
        if let Some(list) = key.strip_prefix("$deleteFromPrimitiveList/") {
            let doomed: HashSet<&Value> = change.items().iter().collect();
            if let Some(Value::Array(items)) = target.get_mut(list) {
                items.retain(|item| !doomed.contains(item));
            }
        } else if let Some(list) = key.strip_prefix("$setElementOrder/") {
            if let (Some(Value::Array(items)), false) = (target.get_mut(list), patch.contains_key(list)) {
                merge_list(items, &[], Some(change.items()), shape.child(list))?;
            }
        } else if change.is_null() {
            target.remove(key);
        } else if key != DIRECTIVE && key != "$retainKeys" {
            let order = patch.get(&format!("$setElementOrder/{key}")).map(Json::items);
            merge_value(target.entry(key).or_insert(Value::Null), change, order, shape.child(key))?;
        }
    }
    Ok(())
}

fn merge_value(target: &mut Value, patch: &Value, order: Option<&[Value]>, shape: Shape<'_>) -> Result<(), String> {
    match patch {
        Value::Object(_) if *shape.patch_strategy() == PatchStrategy::Replace => *target = patch.clone(),
        Value::Object(changes) => return merge_map(target.entries_mut(), changes, shape),
        Value::Array(changes) if matches!(shape.patch_strategy(), PatchStrategy::Merge(_)) => {
            let mut items = if let Value::Array(items) = target.take() { items } else { Vec::new() };
            merge_list(&mut items, changes, order, shape)?;
            *target = items.into();
        }
        other => *target = other.clone(),
    }
    Ok(())
}

/// A list's merge key can be fewer fields than apply's keys: a container's ports merge by number alone.
fn item_key(item: &Value, shape: Shape<'_>) -> Option<String> {
    match (shape.patch_strategy(), shape.list_kind()) {
        (PatchStrategy::Merge(Some(key)), _) => item.get(&**key).map(Value::to_string),
        (_, ListKind::Atomic) => Some(item.to_string()),
        _ => shape.item_key(item),
    }
}

fn identity(item: &Value, shape: Shape<'_>) -> Result<String, String> {
    item_key(item, shape).ok_or_else(|| format!("map: {item} does not contain declared merge key"))
}

fn merge_list(
    items: &mut Vec<Value>,
    patch: &[Value],
    order: Option<&[Value]>,
    shape: Shape<'_>,
) -> Result<(), String> {
    let mut changes = Vec::new();
    let mut doomed = HashSet::new();
    for change in patch {
        match change[DIRECTIVE].as_str() {
            None => changes.push(change),
            Some("replace") => items.clear(),
            Some("delete") => drop(doomed.insert(identity(change, shape)?)),
            Some(other) => return Err(format!("unknown patch type: {other}")),
        }
    }
    let mut keyed: Vec<(String, Value)> =
        items.drain(..).map(|item| (item_key(&item, shape).unwrap_or_default(), item)).collect();
    keyed.retain(|(key, _)| !doomed.contains(key));
    let existing = keyed.len();
    let mut positions: HashMap<String, usize> =
        keyed.iter().enumerate().rev().map(|(at, (key, _))| (key.clone(), at)).collect();
    for change in &changes {
        let key = identity(change, shape)?;
        let at = *positions.entry(key.clone()).or_insert_with(|| {
            keyed.push((key, Value::Null));
            keyed.len() - 1
        });
        match (shape.patch_strategy(), shape.list_kind()) {
            (PatchStrategy::Merge(Some(_)), _) | (_, ListKind::Map(_)) => {
                merge_value(&mut keyed[at].1, change, None, shape.items())?
            }
            _ => keyed[at].1 = (*change).clone(),
        }
    }
    let named: Vec<&Value> = order.map_or(changes, |order| order.iter().collect());
    let mut seen = HashSet::new();
    let wanted = named
        .iter()
        .filter_map(|item| positions.get(&item_key(item, shape)?).copied())
        .filter(|at| seen.insert(*at))
        .collect();
    *items = interleave(wanted, keyed.len(), existing).into_iter().map(|at| keyed[at].1.take()).collect();
    Ok(())
}

/// The patch's items go in its order. An item that it does not name stays ahead of the named ones that it preceded.
fn interleave(wanted: Vec<usize>, total: usize, existing: usize) -> Vec<usize> {
    let named: HashSet<usize> = wanted.iter().copied().collect();
    let mut others = (0..total).filter(|at| !named.contains(at)).peekable();
    let mut order = Vec::with_capacity(total);
    for at in wanted {
        while let Some(other) = others.next_if(|other| at < existing && *other < at) {
            order.push(other);
        }
        order.push(at);
    }
    order.extend(others);
    order
}
