//! What is done about one object. Each write is fenced on the object, and on the owners that it rests on.

use std::sync::Arc;

use api::metadata::{FOREGROUND_FINALIZER, ORPHAN_FINALIZER, set_finalizer};
use api::options::{DeleteOptions, Propagation};
use api::{Json, Result, Status};
use model::{Catalog, Fence, Fences, RequestContext, Target, fenced};
use parking_lot::Mutex;
use pipeline::Pipeline;
use serde_json::Value;
use store::cache::{Cache, object_key};

use super::graph::{Graph, Item, owners};
use crate::queue::{Requeue, WorkQueue};

/// etcd takes 128 comparisons in a transaction.
const FENCED_OWNERS: usize = 100;

pub struct Collector {
    pub pipeline: Arc<Pipeline>,
    pub cache: Arc<Cache>,
    pub graph: Mutex<Graph>,
    pub queue: Arc<WorkQueue<Item>>,
}

/// Why an object cannot be dealt with yet.
enum Obstacle {
    /// It, an owner or a dependent is of a resource that is not served.
    NotServed,
    Failed(Status),
}

impl From<Status> for Obstacle {
    fn from(status: Status) -> Self {
        Self::Failed(status)
    }
}

/// An item as it is now.
struct Found {
    target: Target,
    /// Its lineage only.
    object: Value,
    fence: Arc<Fence>,
}

enum Owner {
    Present,
    /// Being deleted in the foreground, and so waiting for its dependents.
    Waiting(Arc<Fence>),
    Gone(Arc<Fence>),
    Unknown,
}

fn waits_for_dependents(object: &Value) -> bool {
    object.is_deleting() && object.meta("finalizers").has_text(FOREGROUND_FINALIZER)
}

/// None if its type is not served.
fn find_owner(catalog: &Catalog, reference: &Value, namespace: &str) -> Option<Owner> {
    let group = api::object::split_api_version(reference["apiVersion"].text()).0;
    let resource = catalog
        .in_group(group)
        .find(|resource| reference["kind"] == *resource.definition.names.kind && resource.is_stored())?;
    // A cluster-scoped object cannot say which namespace its owner is in.
    if resource.definition.is_namespaced() && namespace.is_empty() {
        return Some(Owner::Unknown);
    }
    let key = object_key(if resource.definition.is_namespaced() { namespace } else { "" }, reference["name"].text());
    let stored = resource.collection.get(&key);
    let fence = || Fence::new(&resource.collection, &key, stored.as_ref().map_or(0, |stored| stored.revision));
    Some(match stored.as_ref().map(|owner| owner.lineage()) {
        Some(None) => Owner::Unknown,
        Some(Some(owner)) if owner.uid() == reference["uid"] && waits_for_dependents(&owner) => Owner::Waiting(fence()),
        Some(Some(owner)) if owner.uid() == reference["uid"] => Owner::Present,
        _ => Owner::Gone(fence()),
    })
}

impl Collector {
    pub async fn reconcile(self: Arc<Self>, item: Item) -> Result<Requeue> {
        let context =
            RequestContext::controller(self.pipeline.catalog(), "generic-garbage-collector", api::Verb::Delete);
        let outcome = async {
            let Some(found) = self.find(&context, &item)? else { return Ok(()) };
            if found.object.is_deleting() {
                fenced(found.fence.clone(), self.finish_deletion(&context, &found)).await
            } else {
                fenced(found.fence.clone(), self.check_owners(&context, &found)).await
            }
        };
        match outcome.await {
            Ok(()) => Ok(Requeue::never()),
            Err(Obstacle::NotServed) => {
                Ok(Requeue::when(self.pipeline.catalogs().clone().change_after(context.catalog)))
            }
            Err(Obstacle::Failed(status)) => Err(status),
        }
    }

    fn find(&self, context: &RequestContext, item: &Item) -> Result<Option<Found>, Obstacle> {
        let collection = self.cache.collection(&item.collection);
        let Some(stored) = collection.get(&item.key) else { return Ok(None) };
        let resource = context.catalog.owner_of(&item.collection).ok_or(Obstacle::NotServed)?;
        let target = Target::new(resource.storage_version(), stored.namespace(), stored.name());
        Ok(Some(Found { target, object: stored.lineage().unwrap_or_default(), fence: Fence::on(&collection, &stored) }))
    }

    fn unserved_owner(&self, reference: &Value) -> Owner {
        let Some(Item { collection, key }) = self.graph.lock().departed(reference["uid"].text()) else {
            return Owner::Unknown;
        };
        let collection = self.cache.collection(&collection);
        Owner::Gone(Fence::new(&collection, &key, collection.get(&key).map_or(0, |successor| successor.revision)))
    }

    async fn disown(&self, context: &RequestContext, target: &Target, uids: &[&str]) -> Result<()> {
        let edit = |object: &mut Value| {
            let kept = owners(object).iter().filter(|owner| !uids.contains(&owner["uid"].text())).cloned().collect();
            object.at("metadata").set_list("ownerReferences", kept);
        };
        self.pipeline.edit(context, target, edit).await
    }

    async fn check_owners(&self, context: &RequestContext, found: &Found) -> Result<(), Obstacle> {
        let references = owners(&found.object);
        let states: Vec<Owner> = references
            .iter()
            .map(|owner| {
                find_owner(&context.catalog, owner, &found.target.namespace)
                    .unwrap_or_else(|| self.unserved_owner(owner))
            })
            .collect();
        let (lost, fences): (Vec<&str>, Vec<Arc<Fence>>) = std::iter::zip(references, &states)
            .filter_map(|(reference, state)| match state {
                Owner::Gone(fence) | Owner::Waiting(fence) => Some((reference["uid"].text(), fence.clone())),
                Owner::Present | Owner::Unknown => None,
            })
            .unzip();
        let fences = Fences::current().and(fences.into_iter().take(FENCED_OWNERS));
        if !lost.is_empty() && lost.len() == states.len() {
            let is_awaited = states.iter().any(|state| matches!(state, Owner::Waiting(_)));
            return Ok(fences.around(self.delete(context, found, is_awaited)).await?);
        }
        if !lost.is_empty() && states.iter().any(|state| matches!(state, Owner::Present)) {
            fences.around(self.disown(context, &found.target, &lost)).await?;
        }
        if states.iter().any(|state| matches!(state, Owner::Unknown)) { Err(Obstacle::NotServed) } else { Ok(()) }
    }

    /// Deletes an object that has lost every owner. `is_awaited` says that one of them waits for it.
    async fn delete(&self, context: &RequestContext, found: &Found, is_awaited: bool) -> Result<()> {
        let dependents = self.graph.lock().dependents(found.object.uid());
        let propagation = (is_awaited && !dependents.is_empty()).then_some(Propagation::Foreground);
        // A dependent that is already waiting may be waiting for this object, through a cycle of owners.
        let is_waiting =
            |item| matches!(self.find(context, item), Ok(Some(dependent)) if waits_for_dependents(&dependent.object));
        let is_blocking = owners(&found.object).iter().any(|owner| owner["blockOwnerDeletion"].is_true());
        if propagation.is_some() && is_blocking && dependents.iter().any(is_waiting) {
            let unblock = |latest: &mut Value| {
                for owner in latest.at("metadata").items_at("ownerReferences") {
                    owner.set("blockOwnerDeletion", false);
                }
            };
            return self.pipeline.edit(context, &found.target, unblock).await;
        }
        // A kind may orphan its dependents by default, as a Job does. Only a finalizer can ask the collector for that.
        let is_chosen =
            [ORPHAN_FINALIZER, FOREGROUND_FINALIZER].iter().any(|name| found.object.meta("finalizers").has_text(name));
        let propagation = propagation.or((!is_chosen).then_some(Propagation::Background));
        let options = DeleteOptions { propagation, ..DeleteOptions::default() };
        self.pipeline.delete(context, &found.target, &options).await.map(drop)
    }

    async fn finish_deletion(&self, context: &RequestContext, found: &Found) -> Result<(), Obstacle> {
        let Found { target, object, .. } = found;
        let uid = object.uid();
        let finalizer =
            [ORPHAN_FINALIZER, FOREGROUND_FINALIZER].into_iter().find(|name| object.meta("finalizers").has_text(name));
        let Some(finalizer) = finalizer.filter(|_| self.graph.lock().is_deleting(uid)) else { return Ok(()) };
        let dependents = self.graph.lock().dependents(uid);
        for item in dependents {
            let Some(dependent) = self.find(context, &item)? else { continue };
            let is_deleting = dependent.object.is_deleting();
            // Two objects that wait for each other would wait for ever.
            let is_mutual = is_deleting && owners(object).iter().any(|owner| owner["uid"] == dependent.object.uid());
            let blocks = owners(&dependent.object)
                .iter()
                .any(|owner| owner["uid"] == uid && owner["blockOwnerDeletion"].is_true());
            if finalizer == ORPHAN_FINALIZER {
                fenced(dependent.fence, self.disown(context, &dependent.target, &[uid])).await?;
            } else if blocks && !is_mutual {
                return Ok(());
            } else if !is_deleting && self.queue.is_pending(&item) {
                return Err(Status::try_later("a dependent has yet to be deleted").into());
            }
        }
        Ok(self.pipeline.edit(context, target, |latest| set_finalizer(latest, finalizer, false)).await?)
    }
}
