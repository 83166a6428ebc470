//! JSON Patch (RFC 6902), bounded, and as lenient as Kubernetes is: negative indexes count from the end,
//! `replace` may name a missing key, and a missing value tests equal to null.

use serde_json::Value;

use crate::object::nests_deeper;
use crate::{Json, Result, Status, limits};

/// Refuses what is not a list of operations, or is too long a one.
pub fn check(patch: &Value) -> Result<()> {
    let operations = patch.as_array().filter(|operations| operations.iter().all(Value::is_object));
    let count = operations.ok_or_else(|| Status::bad_request("a JSON Patch must be a list of operations"))?.len();
    if count > limits::JSON_PATCH_OPERATIONS {
        let limit = limits::JSON_PATCH_OPERATIONS;
        return Err(Status::too_large(format!(
            "The allowed maximum operations in a JSON patch is {limit}, got {count}"
        )));
    }
    Ok(())
}

pub fn apply(target: &mut Value, patch: &Value) -> Result<()> {
    let mut copied = 0;
    for (index, operation) in patch.items().iter().enumerate() {
        run(target, operation, &mut copied).map_err(|why| {
            let op = operation["op"].text();
            let path = operation["path"].text();
            Status::new(422, format!("the JSON Patch failed at operation {index} ({op} {path}): {why}"))
        })?;
    }
    Ok(())
}

fn run(target: &mut Value, operation: &Value, copied: &mut usize) -> Result<(), String> {
    let pointer = |key: &str| steps(operation[key].as_str().ok_or_else(|| format!("{key:?} is missing"))?);
    let path = pointer("path")?;
    match operation["op"].text() {
        "add" => insert(target, &path, operation["value"].clone()),
        "remove" => remove(target, &path).map(drop),
        "replace" if !path.is_empty() && parent(target, &path)?.0.is_object() => {
            insert(target, &path, operation["value"].clone())
        }
        "replace" => {
            fits(&path, &operation["value"])?;
            find(target, &path).map(|slot| *slot = operation["value"].clone())
        }
        "move" => {
            let from = pointer("from")?;
            let value = remove(target, &from)?;
            // Going deeper takes a walk of the value, which is charged like a copy.
            if path.len() > from.len() {
                charge(&value, copied)?;
                fits(&path, &value)?;
            }
            place(target, &path, value)
        }
        "copy" => {
            let value = find(target, &pointer("from")?)?;
            charge(value, copied)?;
            let value = value.clone();
            insert(target, &path, value)
        }
        "test" => {
            if !path.is_empty() {
                parent(target, &path)?;
            }
            let found = find(target, &path).map_or(&Value::Null, |found| &*found);
            if *found == operation["value"] { Ok(()) } else { Err("the value is different".into()) }
        }
        other => Err(format!("{other:?} is not an operation")),
    }
}

fn charge(value: &Value, copied: &mut usize) -> Result<(), String> {
    *copied += crate::encoding::json::encode(value).len();
    if *copied > limits::JSON_PATCH_COPY_BYTES {
        return Err(format!("copies exceed the limit of {} bytes", limits::JSON_PATCH_COPY_BYTES));
    }
    Ok(())
}

fn steps(pointer: &str) -> Result<Vec<String>, String> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return Err("a path must start with '/'".into());
    }
    Ok(pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect())
}

/// A position among `length` places.
fn position(step: &str, length: usize) -> Result<usize, String> {
    let index = step.parse::<i64>().ok().map(|index| if index < 0 { index + length as i64 } else { index });
    index
        .and_then(|index| usize::try_from(index).ok())
        .filter(|index| *index < length)
        .ok_or_else(|| format!("there is no index {step}"))
}

fn find<'a>(root: &'a mut Value, path: &[String]) -> Result<&'a mut Value, String> {
    path.iter().try_fold(root, |value, step| match value {
        Value::Array(items) => position(step, items.len()).map(|index| &mut items[index]),
        other => other.get_mut(step).ok_or_else(|| format!("there is no key {step:?}")),
    })
}

fn parent<'a, 'p>(root: &'a mut Value, path: &'p [String]) -> Result<(&'a mut Value, &'p str), String> {
    let (last, above) = path.split_last().ok_or("the path names the whole object")?;
    Ok((find(root, above)?, last))
}

fn fits(path: &[String], value: &Value) -> Result<(), String> {
    if nests_deeper(value, limits::NESTING.saturating_sub(path.len())) {
        return Err(format!("nesting exceeds the limit of {} levels", limits::NESTING));
    }
    Ok(())
}

fn insert(root: &mut Value, path: &[String], value: Value) -> Result<(), String> {
    fits(path, &value)?;
    place(root, path, value)
}

fn place(root: &mut Value, path: &[String], value: Value) -> Result<(), String> {
    match parent(root, path)? {
        (Value::Object(map), key) => drop(map.insert(key.into(), value)),
        (Value::Array(items), "-") => items.push(value),
        (Value::Array(items), step) => items.insert(position(step, items.len() + 1)?, value),
        _ => return Err("the parent is neither an object nor a list".into()),
    }
    Ok(())
}

fn remove(root: &mut Value, path: &[String]) -> Result<Value, String> {
    match parent(root, path)? {
        (Value::Array(items), step) => position(step, items.len()).map(|index| items.remove(index)),
        (other, key) => {
            other.as_object_mut().and_then(|map| map.remove(key)).ok_or_else(|| format!("there is no key {key:?}"))
        }
    }
}
