//! Lets a hook change an object through a struct that may know only some of its fields.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;

/// Runs `hook` on the typed object. Returns its result, and the whole object if the hook changed it.
pub fn change<T: Serialize + DeserializeOwned, R>(
    text: &str,
    hook: impl FnOnce(&mut T) -> Result<R>,
) -> Result<(R, Option<String>)> {
    let mut typed: T = crate::read::object(text)?;
    // Most calls change nothing, and text is much quicker to make than a tree.
    let before = serde_json::to_string(&typed)?;
    let result = hook(&mut typed)?;
    let after = serde_json::to_string(&typed)?;
    if before == after {
        return Ok((result, None));
    }
    let (before, after): (Value, Value) = (serde_json::from_str(&before)?, serde_json::from_str(&after)?);
    if before == after {
        return Ok((result, None));
    }
    let mut whole: Value = serde_json::from_str(text)?;
    carry(&mut whole, &before, after);
    Ok((result, Some(serde_json::to_string(&whole)?)))
}

/// Makes in `whole` the change from `before` to `after`, and no other.
fn carry(whole: &mut Value, before: &Value, after: Value) {
    match (whole, before, after) {
        (_, before, after) if *before == after => {}
        (Value::Object(whole), Value::Object(before), Value::Object(after)) => {
            whole.retain(|key, _| {
                before.get(key).is_none_or(Value::is_null) || after.get(key).is_some_and(|value| !value.is_null())
            });
            for (key, value) in
                after.into_iter().filter(|(key, value)| !value.is_null() && before.get(key) != Some(value))
            {
                let before = before.get(&key).unwrap_or(&Value::Null);
                carry(whole.entry(key).or_insert(Value::Null), before, value);
            }
        }
        (Value::Array(whole), Value::Array(before), Value::Array(after)) if whole.len() == before.len() => {
            carry_items(whole, before, after)
        }
        (whole, _, after) => *whole = without_nulls(after),
    }
}

/// Whether `typed` can be what a struct made of `original`. The struct may have added defaults.
fn agrees(original: &Value, typed: &Value) -> bool {
    match (original, typed) {
        (Value::Object(original), Value::Object(typed)) => {
            typed.iter().all(|(key, inner)| original.get(key).is_none_or(|own| agrees(own, inner)))
        }
        (Value::Array(_), Value::Array(_)) | (Value::Null, _) => true,
        _ => original == typed,
    }
}

/// Takes from `free` the first index that `is_it` accepts.
fn claim(free: &mut Vec<usize>, is_it: impl Fn(usize) -> bool) -> Option<usize> {
    free.iter().position(|index| is_it(*index)).map(|at| free.remove(at))
}

/// An item that is unchanged keeps its unknown fields wherever it has moved to. A changed one is paired with the
/// item that had its `name`, or, if the list is as long as it was, with the one that was in its place.
fn carry_items(whole: &mut Vec<Value>, before: &[Value], after: Vec<Value>) {
    // A set is in another order than the list that it was read from.
    let mut free = (0..before.len()).collect();
    let mut originals = std::mem::take(whole);
    let sources: Vec<Option<usize>> =
        before.iter().map(|item| claim(&mut free, |index| agrees(&originals[index], item))).collect();
    let sources: Vec<Option<usize>> =
        sources.into_iter().map(|source| source.or_else(|| claim(&mut free, |_| true))).collect();

    let mut free = (0..before.len()).collect();
    let mut origins: Vec<Option<usize>> = vec![None; after.len()];
    let tests: [&dyn Fn(usize, usize) -> bool; 3] =
        [&|old, new| before[old] == after[new], &|old, new| before[old]["name"] == after[new]["name"], &|old, new| {
            old == new && before.len() == after.len()
        }];
    for test in tests {
        for (new, origin) in origins.iter_mut().enumerate().filter(|(_, origin)| origin.is_none()) {
            *origin = claim(&mut free, |old| test(old, new));
        }
    }
    for (item, origin) in after.into_iter().zip(origins) {
        let mut merged = origin.and_then(|index| sources[index]).map_or(Value::Null, |index| originals[index].take());
        carry(&mut merged, origin.map_or(&Value::Null, |index| &before[index]), item);
        whole.push(merged);
    }
}

/// A `None` field is an absent one.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => Value::Object(
            map.into_iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(key, value)| (key, without_nulls(value)))
                .collect(),
        ),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[derive(serde::Serialize, serde::Deserialize)]
    struct Item {
        name: String,
        size: Option<u32>,
        #[serde(default)]
        items: Vec<Item>,
    }

    #[test]
    fn a_set_loses_the_right_item_and_a_renamed_item_keeps_its_fields() {
        let remove = |set: &mut std::collections::BTreeSet<String>| Ok(set.remove("b"));
        assert_eq!(super::change(r#"["b","a"]"#, remove).unwrap().1.unwrap(), r#"["a"]"#);
        let rename = |items: &mut Vec<Item>| Ok(std::mem::replace(&mut items[0].name, "z".into()));
        assert_eq!(
            super::change(r#"[{"name":"a","other":1}]"#, rename).unwrap().1.unwrap(),
            r#"[{"name":"z","other":1}]"#
        );
    }

    #[test]
    fn a_change_keeps_the_fields_that_the_struct_lacks() {
        let object = json!({"name": "x", "size": 1, "other": 1, "items": [{"name": "a", "other": 2}, {"name": "b", "other": 3}, {"name": "c"}]});
        let (_, changed) = super::change(&object.to_string(), |item: &mut Item| {
            item.size = None;
            item.items.pop();
            item.items.reverse();
            item.items[0].size = Some(9);
            Ok(())
        })
        .unwrap();
        let expected = json!({"name": "x", "other": 1, "items": [{"name": "b", "other": 3, "size": 9}, {"name": "a", "other": 2}]});
        assert_eq!(serde_json::from_str::<Value>(&changed.unwrap()).unwrap(), expected);
    }
}
