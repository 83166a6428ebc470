//! The last steps of a write: convert to the stored version, and compare-and-swap.

use std::sync::Arc;

use api::apply::Ownership;
use api::definition::Hook;
use api::{Json, Result, Status, limits};
use serde_json::Value;
use store::cache::Object;

use model::{Attributes, HookResult, View};

/// The object as it now stands, in the request's version.
pub struct Written {
    pub view: Arc<View>,
    pub created: bool,
}

/// Stores `object` in place of `stored`. None if another write got in first.
pub async fn commit(
    write: &Attributes<'_>,
    mut object: Value,
    stored: Option<&Arc<Object>>,
) -> Result<Option<Arc<View>>> {
    let Attributes { context, target, .. } = write;
    let served = &target.served;
    let resource = &target.served.resource;

    if let Some(builtin_type) = resource.builtin_type {
        builtin_type.normalize(&mut object).map_err(Status::internal)?;
    }
    if let Some(old) = write.old {
        forget_new_times(&mut object, old);
    }
    let is_converted = served.api_version() != resource.stored_as;
    let mut object = resource.convert_in_request(context, object, &resource.stored_as).await?;
    object.set_meta("resourceVersion", Value::Null);
    let bytes = api::encoding::json::encode_object(&object);
    // Marking an object as deleted adds a few bytes, which must fit,
    // or an object at the limit could never be deleted.
    if bytes.len() > limits::OBJECT_BYTES + if object.is_deleting() { 1024 } else { 0 } {
        return Err(Status::too_large(format!(
            "the object is {} bytes, and the limit for a stored object is {}",
            bytes.len(),
            limits::OBJECT_BYTES
        )));
    }
    // A computed resource's hook says what the object has come to.
    let is_kept_as_sent = !write.dry_run && !resource.is_computed();
    // The reply is made now, while the request still holds its plugin instance.
    let reply = if is_converted && served.strategy().has_costly_conversion() && is_kept_as_sent {
        Box::pin(read_back(write, &object)).await.ok()
    } else {
        None
    };
    let is_read_as_stored = !is_converted && is_kept_as_sent && is_fully_defaulted(write, &mut object, &bytes).await;
    // Other requests may need this one's plugin instances while it waits for the disk.
    context.release_held();

    if let Some(stored) = stored.filter(|stored| stored.stored() == bytes)
        && !resource.backend.needs_rewrite(&stored.key).await?
    {
        return Ok(Some(served.view(stored).await?));
    }
    if write.dry_run && !resource.is_computed() {
        object.set_meta("resourceVersion", stored.map(|stored| stored.revision.to_string()));
        let preview =
            Box::pin(served.default_and_convert(&resource.stored_as, vec![object])).await.pop().transpose()?;
        return Ok(preview.as_ref().map(View::of));
    }
    let Some(guards) = write.guards_for_commit().await else { return Ok(None) };
    let bytes = bytes::Bytes::from(bytes);
    let _arrival = is_read_as_stored.then(|| served.expect_as_stored(target.key(), bytes.clone()));
    let Some(written) = resource.backend.put(write, bytes, stored, guards).await? else { return Ok(None) };
    if let Some(mut reply) = reply {
        reply.set_meta("resourceVersion", written.revision.to_string());
        return Ok(Some(View::of(&reply)));
    }
    if is_read_as_stored {
        served.serve_as_stored(&written);
    }
    // The write has happened, so its reply must not invite a retry.
    served
        .view(&written)
        .await
        .map(Some)
        .map_err(|status| Status::internal(format!("the write was stored, but {status}")))
}

/// Whether a read would find nothing to default, so that the stored bytes can be served. The write has changed the
/// object since it was last defaulted, if only by giving it a uid or dropping its status. This may change `object`.
async fn is_fully_defaulted(write: &Attributes<'_>, object: &mut Value, encoded: &[u8]) -> bool {
    let served = &write.target.served;
    if served.resource.is_builtin() || served.schema().apply_defaults(object) {
        return false;
    }
    // What a type's `prepare` gives is in its final form.
    !served.declared().hooks.contains(&Hook::Defaults)
        || served.resource.is_typed()
        || (served.strategy().default(write.context, served, object).await.is_ok()
            && api::encoding::json::encode_object(object) == encoded)
}

/// The stored object as a read in the request's version would give it. This reuses the plugin instance that the
/// request holds. Reading it from the cache would take one new instance to default it, and another to convert it.
async fn read_back(write: &Attributes<'_>, stored: &Value) -> HookResult<Value> {
    let served = &write.target.served;
    let mut object = stored.clone();
    let stored_in = served.resource.storage_version();
    stored_in.schema().apply_defaults(&mut object);
    stored_in.strategy().default(write.context, &stored_in, &mut object).await?;
    served.resource.convert_in_request(write.context, object, served.api_version()).await
}

/// A write that would change only the times in `managedFields` changes nothing.
fn forget_new_times(object: &mut Value, old: &Value) {
    let entries = object.at("metadata").unset("managedFields");
    object.set_meta("managedFields", old.meta("managedFields").clone());
    if object != old || !Ownership::differ_only_in_time(&entries, old.meta("managedFields")) {
        object.set_meta("managedFields", entries);
    }
}
