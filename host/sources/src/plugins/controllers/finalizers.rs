//! Takes a controller's finalizer off its objects once the controller has gone, so that none is stuck on it.

use std::sync::Arc;

use api::metadata::set_finalizer;
use api::plugin::{PlacedFinalizer, Plugin};
use api::{Json, Result};
use model::{Catalog, Storage};
use serde_json::Value;
use store::Write;
use store::cache::{Collection, Object};

use super::writer::finalizer_patch;
use crate::plugins::serving::{Account, Hooks};

/// The finalizers that a plugin's controllers place, in each namespace that they reach.
pub fn placed_by(hooks: &Hooks) -> Vec<PlacedFinalizer> {
    let mut placed = Vec::new();
    for controller in &hooks.manifest.controllers {
        let Some(name) = controller.finalizer(&hooks.name) else { continue };
        let (group, resource) = (controller.subject.group.clone(), controller.subject.resource.clone());
        let namespaces = hooks.grants.readable_namespaces(&group, &resource);
        let anywhere = PlacedFinalizer { name, group, resource, namespace: String::new() };
        placed.extend(namespaces.into_iter().map(|namespace| PlacedFinalizer { namespace, ..anywhere.clone() }));
    }
    placed
}

/// A grant that has been taken away does not make it obsolete: its objects wait to be finalized.
pub fn is_obsolete(placed: &PlacedFinalizer, hooks: &Hooks) -> bool {
    !hooks.manifest.controllers.iter().any(|own| {
        own.finalizer(&hooks.name).as_ref() == Some(&placed.name)
            && (&own.subject.group, &own.subject.resource) == (&placed.group, &placed.resource)
    })
}

fn holders(collection: &Collection, placed: &PlacedFinalizer) -> Vec<(Arc<Object>, Value)> {
    let snapshot = collection.snapshot();
    let parsed = snapshot.range(&placed.namespace, "").map(|stored| (stored.clone(), stored.value()));
    fairness::blocking(|| parsed.filter(|(_, object)| object.meta("finalizers").has_text(&placed.name)).collect())
}

pub async fn release(
    storage: &Storage,
    catalog: &Catalog,
    account: &Account,
    plugin: &Plugin,
    placed: &PlacedFinalizer,
) -> Result<()> {
    let PlacedFinalizer { name, group, resource, namespace } = placed;
    storage.barrier().await?;
    while !release_stored(storage, catalog, placed).await? {}
    // For a moment after a plugin has gone, the parent still lists its group.
    if !catalog.is_foreign(group) || plugin.status.resources.iter().any(|own| own.group == *group) {
        return Ok(());
    }
    let Some(served) = account.parent_resources.mirror_in(namespace, group, "", resource).await? else { return Ok(()) };
    for (stored, object) in holders(&served.resource.collection, placed) {
        let path = client::object_path(group, &served.declared().name, stored.namespace(), resource, stored.name());
        match account.send(catalog, group, finalizer_patch(path, object, name, false)).await {
            Err(status) if !status.is_not_found() => return Err(status),
            _ => {}
        }
    }
    Ok(())
}

/// Straight in the store, since the resource may have gone with the plugin, and so that no policy can stand in the
/// way. Returns whether no other write got in first.
async fn release_stored(storage: &Storage, catalog: &Catalog, placed: &PlacedFinalizer) -> Result<bool> {
    let collection = storage.cache.resource(&placed.group, &placed.resource);
    let resource = catalog.resource(&placed.group, &placed.resource);
    let write = |(stored, mut object): (Arc<Object>, Value)| {
        set_finalizer(&mut object, &placed.name, false);
        object.set_meta("resourceVersion", Value::Null);
        let is_held = !object.meta("finalizers").items().is_empty()
            || resource.is_some_and(|resource| resource.strategy.has_own_finalizers(&object));
        let key = collection.store_key(&stored.key);
        if stored.is_deleting && !is_held {
            Write::delete(key, stored.revision)
        } else {
            Write::put(key, api::encoding::json::encode_object(&object), stored.revision)
        }
    };
    storage.commit_all(holders(&collection, placed).into_iter().map(write).collect()).await
}
