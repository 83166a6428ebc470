//! Finds a value's counterpart in the old object, so that an update is not refused for what it left alone.

use std::collections::HashMap;

use serde_json::Value;

use super::{ListKind, Shape};
use crate::Json;

/// The items of a keyed list, by key. Items of other lists have no counterparts.
pub(super) fn by_key<'a>(list: &'a Value, shape: Shape<'_>) -> HashMap<String, &'a Value> {
    let items = if matches!(shape.list_kind(), ListKind::Map(_)) { list.items() } else { &[] };
    items.iter().filter_map(|item| Some((shape.item_key(item)?, item))).collect()
}

/// Remembers each list that it has been through, so that many errors in one list cost no more than the list.
#[derive(Default)]
pub(super) struct Ratchet<'a> {
    lists: HashMap<*const Value, (bool, HashMap<String, &'a Value>)>,
}

impl<'a> Ratchet<'a> {
    pub fn is_unchanged(&mut self, shape: Shape<'_>, new: &Value, old: &'a Value, steps: &[String]) -> bool {
        let Some((step, rest)) = steps.split_first() else { return new == old };
        let Value::Array(items) = new else {
            return old.get(step).is_some_and(|old| self.is_unchanged(shape.child(step), &new[step], old, rest));
        };
        let (is_same, keyed) = self.lists.entry(new).or_insert_with(|| (new == old, by_key(old, shape)));
        let item = step.parse::<usize>().ok().and_then(|index| items.get(index));
        let pair = item.and_then(|item| Some((item, *keyed.get(&shape.item_key(item)?)?)));
        *is_same || pair.is_some_and(|(new, old)| self.is_unchanged(shape.items(), new, old, rest))
    }
}
