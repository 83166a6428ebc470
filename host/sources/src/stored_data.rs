//! A resource's stored objects, which outlive whatever served them: their record, and whether a newcomer can take
//! them over.

use std::borrow::Cow;
use std::sync::Arc;

use api::object::{changes, differences, split_api_version};
use api::plugin::KeptResource;
use api::{FieldErrors, Json, Operation, Result};
use model::{Attributes, HookFailure, HookResult, Origin, RequestContext, Resource, Served, Storage, Target, batches};
use serde_json::{Value, json};
use store::Revision;
use store::cache::Object;

/// Records are named `plural.group`.
const RECORDS: &str = "resources";
const PLUGIN_OWNER: &str = "plugin/";
/// The check stops after this many problems.
const MAX_PROBLEMS: usize = 20;

/// The version that the resource's objects are written in, if it has any.
pub(crate) fn storage_version(storage: &Storage, resource: &str) -> Option<String> {
    let (plural, group) = api::status::split_qualified(resource);
    storage.record(RECORDS, resource)["storageVersion"]
        .as_str()
        .filter(|_| !storage.cache.resource(group, plural).is_empty())
        .map(String::from)
}

/// Notes who serves a resource, and how it is stored. `is_migrated` says that no object is left in another version.
pub(crate) async fn record(storage: &Storage, resource: &Resource, is_migrated: bool) -> Result<()> {
    let version = split_api_version(&resource.stored_as).1;
    let owner = match &resource.origin {
        Origin::Plugin(name) => plugin_owner(name),
        _ => "crd".into(),
    };
    let edit = |record: &mut Value| {
        let earlier = record["storedVersions"].texts().filter(|earlier| *earlier != version && !is_migrated);
        *record = json!({ "owner": owner, "scope": resource.definition.scope, "storageVersion": version, "storedVersions": earlier.chain([version]).collect::<Vec<_>>() });
    };
    storage.edit_record(RECORDS, &resource.definition.full_name(), edit).await.map(drop)
}

/// As [`record`], for objects that are being copied in for a plugin that is not yet installed.
pub(crate) async fn record_copy(
    storage: &Storage,
    resource: &str,
    plugin: &str,
    scope: &str,
    version: &str,
) -> Result<()> {
    let wanted = json!({ "owner": plugin_owner(plugin), "scope": scope, "storageVersion": version, "storedVersions": [version] });
    storage.edit_record(RECORDS, resource, |record| *record = wanted.clone()).await.map(drop)
}

fn plugin_owner(name: &str) -> String {
    format!("{PLUGIN_OWNER}{name}")
}

/// The resources that have objects, and that plugins were the last to serve.
pub(crate) fn of_plugins(storage: &Storage) -> Vec<KeptResource> {
    let describe = |record: &Arc<Object>| {
        let (plural, group) = api::status::split_qualified(record.name());
        let plugin = record.value()["owner"].text().strip_prefix(PLUGIN_OWNER)?.into();
        let objects = storage.cache.resource(group, plural).snapshot().len();
        (objects > 0).then(|| KeptResource { plugin, resource: record.name().into(), objects })
    };
    storage.records(RECORDS).snapshot().all().filter_map(describe).collect()
}

/// The resources, as `plural.group`, that this plugin was the last to serve.
pub(crate) fn owned_by_plugin(storage: &Storage, name: &str) -> Vec<String> {
    let records = storage.records(RECORDS).snapshot();
    records
        .all()
        .filter(|record| record.value()["owner"] == plugin_owner(name))
        .map(|record| record.name().into())
        .collect()
}

/// Deletes the record of a resource whose objects have all been deleted.
pub(crate) async fn forget(storage: &Storage, resource: &str) -> Result<()> {
    storage.edit_record(RECORDS, resource, |record| *record = Value::Null).await.map(drop)
}

/// What `resource` would break among its stored objects, of those written after the revision `since`.
pub(crate) async fn problems(context: &RequestContext, resource: &Arc<Resource>, since: Revision) -> Vec<String> {
    let snapshot = resource.collection.snapshot();
    let objects = snapshot.all().filter(|object| object.revision > since).cloned();
    // A rule that reads a misfit fails for the sound objects too, and those reports would bury it.
    let (misfits, others): (Vec<_>, Vec<_>) =
        fairness::blocking(|| objects.partition(|object| resource.is_misfit(&object.value())));
    match problems_among(context, resource, &misfits).await {
        found if found.is_empty() => problems_among(context, resource, &others).await,
        found => found,
    }
}

pub(crate) async fn problems_among(
    context: &RequestContext,
    resource: &Arc<Resource>,
    objects: &[Arc<Object>],
) -> Vec<String> {
    let name = resource.definition.full_name();
    let mut found = Vec::new();
    for batch in batches(objects) {
        for served in resource.all_versions() {
            let own: Vec<(Arc<Object>, Value)> = batch
                .iter()
                .map(|object| (object.clone(), object.value()))
                .filter(|(_, value)| value["apiVersion"] == served.api_version())
                .collect();
            if !own.is_empty() {
                found.extend(fairness::off_executor(check_batch(context, &served, own)).await);
            }
        }
        for object in batch.iter().filter(|object| resource.at(object.value()["apiVersion"].text()).is_none()) {
            found.push((
                object.key.clone(),
                format!("it is stored as {}, which would no longer exist", object.value()["apiVersion"]),
            ));
        }
        if found.len() >= MAX_PROBLEMS {
            break;
        }
        tokio::task::yield_now().await;
    }
    let more = (found.len() >= MAX_PROBLEMS).then(|| format!("{name}: the check stopped here, and there may be more"));
    found.into_iter().take(MAX_PROBLEMS).map(|(key, problem)| format!("{name} {key}: {problem}")).chain(more).collect()
}

/// Checks objects that are all stored in `served`'s version.
async fn check_batch(
    context: &RequestContext,
    served: &Served,
    stored: Vec<(Arc<Object>, Value)>,
) -> Vec<(Arc<str>, String)> {
    let mut found = Vec::new();
    let mut objects = Vec::new();
    let mut sound = Vec::new();
    let defaulted =
        served.default_and_convert(served.api_version(), stored.iter().map(|(_, value)| value.clone()).collect()).await;
    for ((object, mut value), defaulted) in stored.into_iter().zip(defaulted) {
        let lost = lost_fields(context, served, &mut value).await;
        let outcome = match defaulted {
            _ if object.namespace().is_empty() == served.is_namespaced() => {
                Err(format!("its scope would change to {}", served.resource.definition.scope))
            }
            _ if !lost.is_empty() => Err(format!("these fields would vanish: {}", lost.join(", "))),
            Ok(defaulted) => validate(context, served, &object, &defaulted)
                .await
                .map(|()| defaulted)
                .map_err(|failure| failure.to_string()),
            Err(failure) => Err(failure.to_string()),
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

/// The fields that `served` would prune, less those that what is served now would fill in again as they are.
async fn lost_fields(context: &RequestContext, served: &Served, stored: &mut Value) -> Vec<String> {
    let whole = stored.clone();
    let pruned = served.prune(stored).unwrap_or_default();
    let outgoing =
        context.catalog.resource(served.group(), served.plural()).and_then(|own| own.at(served.api_version()));
    let Some(outgoing) = outgoing.filter(|_| !pruned.is_empty()) else { return pruned };
    match &outgoing.default_and_convert(served.api_version(), vec![whole, stored.clone()]).await[..] {
        [Ok(now), Ok(restored)] => differences(now, restored),
        _ => pruned,
    }
}

/// The objects, by index, that do not come back the same from another version, and why.
pub async fn round_trips(served: &Served, objects: &[Value]) -> Vec<(usize, String)> {
    let mut found = Vec::new();
    for other in
        served.resource.all_versions().filter(|other| other.api_version() != served.api_version()).collect::<Vec<_>>()
    {
        let there = served.resource.convert_all(objects.to_vec(), other.api_version()).await;
        let mut back = served
            .default_and_convert(other.api_version(), there.iter().flatten().cloned().collect())
            .await
            .into_iter();
        for (index, (original, there)) in objects.iter().zip(there).enumerate() {
            // A conversion may say in so many words that a version has no form for an object.
            if matches!(there, Err(HookFailure::Invalid(_))) {
                continue;
            }
            let changes = |back: Option<Value>| round_trip_changes(served, original, &back.unwrap_or_default());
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

fn round_trip_changes(served: &Served, original: &Value, back: &Value) -> Vec<String> {
    let omits_zeros = served.declared().omits_zeros;
    let mut original = Cow::Borrowed(original);
    // Go writes a struct that was absent as an empty one, which then gets its defaults.
    if omits_zeros {
        add_empty_objects(original.to_mut(), back);
        served.schema().apply_defaults(original.to_mut());
    }
    changes(&without_empties(&original, omits_zeros), &without_empties(back, omits_zeros))
}

/// Gives `value` an empty object wherever it has nothing and `like` has an object.
fn add_empty_objects(value: &mut Value, like: &Value) {
    match (value, like) {
        (Value::Object(fields), Value::Object(others)) => {
            for (key, other) in others {
                if other.is_object() {
                    fields.entry(key).or_insert_with(|| Value::Object(serde_json::Map::new()));
                }
                fields.get_mut(key).into_iter().for_each(|field| add_empty_objects(field, other));
            }
        }
        (Value::Array(items), Value::Array(others)) => {
            items.iter_mut().zip(others).for_each(|(item, other)| add_empty_objects(item, other));
        }
        _ => {}
    }
}

/// As for Go's clients, a field that is an empty string, list or map is the same as none, and a quantity that was sent
/// as an integer may come back as a string.
fn without_empties(value: &Value, omits_zeros: bool) -> Value {
    let is_empty = |value: &Value| {
        *value == ""
            || (omits_zeros && (*value == false || value.as_f64() == Some(0.0)))
            || value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(serde_json::Map::is_empty)
    };
    match value {
        Value::Object(map) => Value::Object(
            map.iter()
                .map(|(key, inner)| (key.clone(), without_empties(inner, omits_zeros)))
                .filter(|(_, inner)| !is_empty(inner))
                .collect(),
        ),
        Value::Array(items) => items.iter().map(|item| without_empties(item, omits_zeros)).collect(),
        Value::String(text) => {
            text.parse::<i64>().ok().filter(|number| number.to_string() == *text).map_or(value.clone(), Value::from)
        }
        other => other.clone(),
    }
}

/// As an update that changes nothing, but with no allowance for what was already wrong.
pub async fn validate(context: &RequestContext, served: &Served, stored: &Object, object: &Value) -> HookResult<()> {
    let context = context.fork();
    let target = Target::new(served.clone(), stored.namespace(), stored.name());
    let mut errors = FieldErrors::default();
    served.schema().validate(object, None, &mut errors);
    target.validate_rules(&context, object, None, &mut errors).await?;
    errors.0.retain(|error| error.detail != api::schema::RULES_NOT_CHECKED);
    if errors.is_empty() {
        let write = Attributes {
            context: &context,
            target: &target,
            operation: Operation::Update,
            old: Some(object),
            dry_run: true,
            guards: None,
        };
        served.strategy().validate(&write, object, &mut errors).await?;
    }
    if errors.is_empty() { Ok(()) } else { Err(HookFailure::Invalid(api::Status::new(422, errors))) }
}
