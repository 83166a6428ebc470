use api::options::{FieldValidation, WriteOptions};
use api::{Json, Result, Status, names};
use serde_json::Value;

use super::commit::{Written, commit};
use super::{admit, conform, ownership};
use crate::admission::lifecycle;
use crate::call::{Call, Target};
use crate::catalog::{Origin, View};
use crate::strategy::{CREATE, Write};

/// How many generated names are tried before giving up.
const NAME_ATTEMPTS: usize = 8;

/// Creates an object that has been through [`conform`].
pub async fn create(call: &Call, target: &Target, mut object: Value, options: &WriteOptions) -> Result<Written> {
    ["deletionTimestamp", "deletionGracePeriodSeconds"].iter().for_each(|key| object.set_meta(key, Value::Null));
    ownership::record(target, options, None, &mut object).await;
    if !target.served.resource.is_stored() {
        let write = Write { call, target, operation: CREATE, old: None, dry_run: options.dry_run };
        return Ok(Written { view: View::of(&target.served.strategy().answer(&write, object).await?), created: true });
    }

    let prefix = object.meta("generateName").text().to_owned();
    let attempts = if object.name().is_empty() && !prefix.is_empty() { NAME_ATTEMPTS } else { 1 };
    let mut target = target.clone();
    for attempt in 1..=attempts {
        if attempts > 1 {
            object.set_meta("name", names::generate(&prefix));
        }
        target.name = object.name().into();
        let candidate = if attempt < attempts { object.clone() } else { object.take() };
        if let Some(written) = attempt_create(call, &target, candidate, options.dry_run).await? {
            return Ok(written);
        }
    }
    let mut refusal = target.subject().already_exists();
    if target.stored().is_some_and(|stored| stored.is_deleting) {
        refusal.message.insert_str(0, "object is being deleted: ");
    }
    Err(refusal)
}

/// Creates one of the server's own objects, unless it is there already.
pub async fn ensure(call: &Call, target: &Target, mut object: Value) -> Result<()> {
    if target.stored().is_some() {
        return Ok(());
    }
    object.set_meta("name", target.name.as_str());
    conform(call, target, &mut object, &[], FieldValidation::Strict).await?;
    match create(call, target, object, &super::update::own_options()).await {
        Err(status) if status.code != 409 => Err(status),
        _ => Ok(()),
    }
}

/// Stores an object for a test to start from. It is pruned and defaulted, and nothing judges it.
pub async fn plant(call: &Call, target: &Target, mut object: Value) -> Result<()> {
    if target.name.is_empty() {
        return Err(Status::bad_request("it needs a metadata.name"));
    }
    conform(call, target, &mut object, &[], FieldValidation::Strict).await?;
    let metadata = object.at("metadata");
    metadata.set_default("uid", uuid::Uuid::new_v4().to_string());
    metadata.set_default("creationTimestamp", api::time::seconds(call.time));
    metadata.set_default("generation", target.served.resource.habits.counts_generations.then_some(1));
    let write = Write { call, target, operation: CREATE, old: None, dry_run: false };
    commit(&write, object, target.stored().as_ref(), true).await.map(drop)
}

/// None if the name is taken.
pub(super) async fn attempt_create(
    call: &Call,
    target: &Target,
    mut object: Value,
    dry_run: bool,
) -> Result<Option<Written>> {
    if target.served.resource.origin == (Origin::Crd { is_deleting: true }) {
        return Err(Status {
            message: "create not allowed while custom resource definition is terminating".into(),
            ..target.subject().forbidden("")
        });
    }
    let has_revision = !["", "0"].contains(&object.meta("resourceVersion").text());
    let write = Write { call, target, operation: CREATE, old: None, dry_run };
    let was_prepared = admit(&write, &mut object).await?;
    if has_revision {
        return Err(Status {
            code: 500,
            message: "resourceVersion should not be set on objects to be created".into(),
            ..Status::default()
        });
    }
    if target.stored().is_some() {
        return Ok(None);
    }
    let Some(view) = commit(&write, object, None, was_prepared).await? else { return Ok(None) };
    if !dry_run {
        lifecycle::confirm_create(&write, &view).await?;
    }
    Ok(Some(Written { view, created: true }))
}
