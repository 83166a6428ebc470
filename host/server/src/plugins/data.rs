//! A resource's stored objects, which outlive whatever served them: their record, and whether a newcomer can take
//! them over.

use std::sync::Arc;

use api::object::split_api_version;
use api::{FieldErrors, Json, Result};
use serde_json::{Value, json};
use store::cache::Object;

use crate::call::{Call, Target};
use crate::catalog::{Resource, Served, batches};
use crate::storage::Storage;
use crate::strategy::{UPDATE, Write};

/// Records are named `plural.group`.
pub const RECORDS: &str = "resources";
/// The check stops after this many problems.
const MOST_PROBLEMS: usize = 20;

/// The version that the resource's objects are written in, if it has any.
pub fn storage_version(storage: &Storage, resource: &str) -> Option<String> {
    let (plural, group) = resource.split_once('.')?;
    storage.record(RECORDS, resource)["storageVersion"]
        .as_str()
        .filter(|_| !storage.cache.resource(group, plural).is_empty())
        .map(String::from)
}

/// Notes who serves a resource, and how it is stored. `is_migrated` says that no object is left in another version.
pub async fn record(storage: &Storage, resource: &Resource, owner: &str, is_migrated: bool) -> Result<()> {
    let version = split_api_version(&resource.stored_as).1;
    let edit = |record: &mut Value| {
        let earlier = record["storedVersions"].texts().filter(|earlier| *earlier != version && !is_migrated);
        *record = json!({ "owner": owner, "scope": resource.definition.scope, "storageVersion": version, "storedVersions": earlier.chain([version]).collect::<Vec<_>>() });
    };
    storage.edit_record(RECORDS, &resource.definition.full_name(), edit).await.map(drop)
}

/// The paths at which two objects differ.
pub fn differences(left: &Value, right: &Value) -> Vec<String> {
    fn walk(path: &str, left: &Value, right: &Value, found: &mut Vec<String>) {
        let is_map = |value: &Value| value.is_object() || value.is_null();
        if is_map(left) && is_map(right) {
            let keys: std::collections::BTreeSet<&String> =
                left.entries().keys().chain(right.entries().keys()).collect();
            keys.into_iter().for_each(|key| walk(&api::field::child(path, key), &left[key], &right[key], found));
        } else if left != right {
            found.push(path.into());
        }
    }
    let mut found = Vec::new();
    walk("", left, right, &mut found);
    found
}

/// What `resource` would break among the objects that are stored for it.
pub async fn problems(call: &Call, resource: &Arc<Resource>) -> Vec<String> {
    let (name, objects) =
        (resource.definition.full_name(), resource.collection.snapshot().all().cloned().collect::<Vec<_>>());
    let mut found = Vec::new();
    for batch in batches(&objects) {
        for served in resource.all_versions() {
            let own: Vec<(Arc<Object>, Value)> = batch
                .iter()
                .map(|object| (object.clone(), object.value()))
                .filter(|(_, value)| value["apiVersion"] == served.api_version())
                .collect();
            found.extend(check_batch(call, &served, own).await);
        }
        for object in batch.iter().filter(|object| resource.at(object.value()["apiVersion"].text()).is_none()) {
            found.push((
                object.key.clone(),
                format!("it is stored as {}, which would no longer exist", object.value()["apiVersion"]),
            ));
        }
        if found.len() >= MOST_PROBLEMS {
            break;
        }
        tokio::task::yield_now().await;
    }
    found.into_iter().take(MOST_PROBLEMS).map(|(key, problem)| format!("{name} {key}: {problem}")).collect()
}

/// Checks objects that are all stored in `served`'s version.
async fn check_batch(call: &Call, served: &Served, stored: Vec<(Arc<Object>, Value)>) -> Vec<(Arc<str>, String)> {
    let (mut found, mut objects, mut sound) = (Vec::new(), Vec::new(), Vec::new());
    let defaulted = served.bring(served.api_version(), stored.iter().map(|(_, value)| value.clone()).collect()).await;
    for ((object, mut value), defaulted) in stored.into_iter().zip(defaulted) {
        let lost = served.prune(&mut value).unwrap_or_default();
        let outcome = match defaulted {
            _ if object.namespace().is_empty() == served.is_namespaced() => {
                Err(format!("its scope would change to {}", served.resource.definition.scope))
            }
            _ if !lost.is_empty() => Err(format!("these fields would vanish: {}", lost.join(", "))),
            Ok(defaulted) => {
                validate(call, served, &object, &defaulted).await.map(|()| defaulted).map_err(|status| status.message)
            }
            Err(status) => Err(status.message),
        };
        match outcome {
            Ok(defaulted) => {
                objects.push(object);
                sound.push(defaulted);
            }
            Err(problem) => found.push((object.key.clone(), problem)),
        }
    }
    let problems = round_trips(served, &sound).await.into_iter();
    found.extend(problems.map(|(index, problem)| (objects[index].key.clone(), problem)));
    found
}

/// The objects, by index, that do not come back the same from another version, and why.
pub async fn round_trips(served: &Served, objects: &[Value]) -> Vec<(usize, String)> {
    let mut found = Vec::new();
    for other in
        served.resource.all_versions().filter(|other| other.api_version() != served.api_version()).collect::<Vec<_>>()
    {
        let there = served.resource.convert_all(objects.to_vec(), other.api_version()).await;
        let mut back = served.bring(other.api_version(), there.iter().flatten().cloned().collect()).await.into_iter();
        for (index, (original, there)) in objects.iter().zip(there).enumerate() {
            let changes = |back: Option<Value>| {
                differences(&without_empties(original), &without_empties(&back.unwrap_or_default()))
            };
            let problem = match there.and_then(|_| back.next().transpose()).map(changes) {
                Ok(changed) if changed.is_empty() => continue,
                Ok(changed) => format!("a round trip through {} changes {}", other.api_version(), changed.join(", ")),
                Err(status) => format!("it does not convert to {} and back: {status}", other.api_version()),
            };
            found.push((index, problem));
        }
    }
    found
}

/// As for Go's clients, a field that is an empty string, list or map is the same as none.
fn without_empties(value: &Value) -> Value {
    let is_empty = |value: &Value| {
        *value == ""
            || value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(serde_json::Map::is_empty)
    };
    match value {
        Value::Object(map) => Value::Object(
            map.iter()
                .map(|(key, inner)| (key.clone(), without_empties(inner)))
                .filter(|(_, inner)| !is_empty(inner))
                .collect(),
        ),
        Value::Array(items) => items.iter().map(without_empties).collect(),
        other => other.clone(),
    }
}

/// As an update that changes nothing, but with no allowance for what was already wrong.
pub async fn validate(call: &Call, served: &Served, stored: &Object, object: &Value) -> Result<()> {
    let (call, target, mut errors) =
        (call.fork(), Target::new(served.clone(), stored.namespace(), stored.name()), FieldErrors::default());
    served.schema().validate(object, None, &mut errors);
    served.schema().validate_rules(object, None, &mut errors);
    if errors.is_empty() {
        let write = Write { call: &call, target: &target, operation: UPDATE, old: Some(object), dry_run: true };
        served.strategy().validate(&write, object, &mut errors).await?;
    }
    if errors.is_empty() { Ok(()) } else { Err(api::Status::new(422, errors)) }
}
