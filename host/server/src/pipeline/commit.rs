//! The last steps of a write: convert to the stored version, and compare-and-swap.

use std::sync::Arc;

use api::apply::Ownership;
use api::{Json, Result, Status, limits};
use serde_json::Value;
use store::cache::Object;

use crate::catalog::{View, encode_object};
use crate::strategy::Write;

/// The object as it now stands, in the request's version.
pub struct Written {
    pub view: Arc<View>,
    pub created: bool,
}

/// Stores `object` in place of `stored`. None if another write got in first.
/// `was_prepared` says that the object may need defaulting again before it is served.
pub async fn commit(
    write: &Write<'_>,
    mut object: Value,
    stored: Option<&Arc<Object>>,
    was_prepared: bool,
) -> Result<Option<Arc<View>>> {
    let Write { call, target, .. } = write;
    let (served, resource, storage) = (&target.served, &target.served.resource, &call.server.storage);

    if let Some(native) = resource.native {
        native.normalize(&mut object).map_err(Status::internal)?;
    }
    if let Some(old) = write.old {
        forget_new_times(&mut object, old);
    }
    let is_converted = served.api_version() != resource.stored_as;
    let mut object = resource.convert_for(call, object, &resource.stored_as).await?;
    object.set_meta("resourceVersion", Value::Null);
    let bytes = encode_object(&object);
    // A deletion's few bytes must fit, or an object at the limit could never be deleted.
    if bytes.len() > limits::OBJECT_BYTES + if object.is_deleting() { 1024 } else { 0 } {
        return Err(Status::too_large(format!(
            "the object is {} bytes, and the limit for a stored object is {}",
            bytes.len(),
            limits::OBJECT_BYTES
        )));
    }
    let reply = if is_converted && served.strategy().is_costly() && !write.dry_run {
        Box::pin(read_back(write, &object)).await.ok()
    } else {
        None
    };
    // Instances are not held across the wait for the disk, and a second attempt gets fresh ones.
    call.instances.lock().clear();
    let (key, expected) = (target.key(), stored.map_or(0, |stored| stored.revision));
    let store_key = resource.collection.store_key(&key);
    if let Some(stored) = stored.filter(|stored| stored.stored() == bytes)
        && !is_stale(write, &store_key).await?
    {
        return served.view(stored).await.map(Some);
    }
    if write.dry_run {
        object.set_meta("resourceVersion", stored.map(|stored| stored.revision.to_string()));
        let preview = Box::pin(served.bring(&resource.stored_as, vec![object])).await.pop().transpose()?;
        return Ok(preview.as_ref().map(View::of));
    }
    let bytes = bytes::Bytes::from(bytes);
    let put = store::Write { key: store_key, value: Some(bytes.clone()), expected, ttl: resource.habits.ttl };
    let Some(revision) = storage.commit(put).await? else { return Ok(None) };
    if let Some(mut reply) = reply {
        reply.set_meta("resourceVersion", revision.to_string());
        return Ok(Some(View::of(&reply)));
    }
    let written = resource.collection.get(&key).filter(|cached| cached.revision == revision);
    let written = written.unwrap_or_else(|| Arc::new(Object::new(&key, revision, &bytes)));
    if !is_converted && !was_prepared && !served.schema().apply_defaults(&mut object) {
        served.serve_as_stored(&written);
    }
    // The write has happened, so its reply must not invite a retry.
    served
        .view(&written)
        .await
        .map(Some)
        .map_err(|status| Status::internal(format!("the write was stored, but {status}")))
}

/// What a read will make of the stored object. The request's own instance is there already, where a view needs two more.
async fn read_back(write: &Write<'_>, stored: &Value) -> Result<Value> {
    let (served, mut object) = (&write.target.served, stored.clone());
    let stored_in = served.resource.cheapest();
    stored_in.schema().apply_defaults(&mut object);
    stored_in.strategy().default(write.call, &stored_in, &mut object).await?;
    served.resource.convert_for(write.call, object, served.api_version()).await
}

async fn is_stale(write: &Write<'_>, store_key: &str) -> Result<bool> {
    match &write.call.server.storage.encrypted {
        Some(encrypted) => encrypted.is_stale(store_key).await.map_err(crate::storage::to_status),
        None => Ok(false),
    }
}

/// A write that would change only the times in `managedFields` changes nothing.
fn forget_new_times(object: &mut Value, old: &Value) {
    let entries = object.at("metadata").unset("managedFields");
    object.set_meta("managedFields", old.meta("managedFields").clone());
    if object != old || !Ownership::differ_only_in_time(&entries, old.meta("managedFields")) {
        object.set_meta("managedFields", entries);
    }
}
