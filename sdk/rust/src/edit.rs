//! Lets a hook change an object through a struct that may know only some of its fields.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;

pub fn optional<T: DeserializeOwned>(text: Option<&str>) -> Result<Option<T>> {
    Ok(text.map(serde_json::from_str).transpose()?)
}

/// Runs `hook` on the typed object. Returns its result, and the whole object if the hook changed it.
pub fn change<T: Serialize + DeserializeOwned, R>(
    text: &str,
    hook: impl FnOnce(&mut T) -> Result<R>,
) -> Result<(R, Option<String>)> {
    let mut typed: T = serde_json::from_str(text)?;
    let before = serde_json::to_value(&typed)?;
    let result = hook(&mut typed)?;
    let after = serde_json::to_value(&typed)?;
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

/// An item that is unchanged keeps its unknown fields wherever it has moved to. A changed one is paired with the
/// item that had its `name`, or, where items have no names, with the next that is not otherwise accounted for.
fn carry_items(whole: &mut Vec<Value>, before: &[Value], after: Vec<Value>) {
    let mut free: Vec<usize> = (0..before.len()).collect();
    let mut claim =
        |is_it: &dyn Fn(&Value) -> bool| free.iter().position(|index| is_it(&before[*index])).map(|at| free.remove(at));
    let unchanged: Vec<Option<usize>> = after.iter().map(|item| claim(&|old| old == item)).collect();
    let mut originals = std::mem::take(whole);
    for (item, origin) in after.into_iter().zip(unchanged) {
        let origin = origin.or_else(|| claim(&|old| old["name"] == item["name"]));
        let mut merged = origin.map_or(Value::Null, |index| originals[index].take());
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
