//! Deletes objects whose owners have gone, and carries out foreground and orphan deletion.
//! An owner whose type is not served is unknown, never gone.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use api::metadata::{FOREGROUND_FINALIZER, ORPHAN_FINALIZER, set_finalizer};
use api::options::{DeleteOptions, Propagation};
use api::{Json, Result, Status};
use async_trait::async_trait;
use model::{Catalog, Controller, RequestContext, Target};
use parking_lot::Mutex;
use pipeline::Pipeline;
use serde_json::Value;
use store::cache::{Cache, Object, object_key};
use tokio::sync::mpsc;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 32;

/// A collection's name, and a key in it.
type Item = (Box<str>, Arc<str>);
/// An item, and its object before and after.
type Notice = (Item, Option<Arc<Object>>, Option<Arc<Object>>);

pub struct GarbageCollector {
    pipeline: Arc<Pipeline>,
    cache: Arc<Cache>,
    /// Where the changes that can matter are sent, once the collector is running.
    feed: Arc<Mutex<Option<mpsc::UnboundedSender<Notice>>>>,
}

#[derive(Default)]
struct Graph {
    /// By owner's uid.
    dependents: HashMap<String, BTreeSet<Item>>,
    /// Objects that are being deleted, by uid. One is only here once all its earlier dependents are known.
    deleting: HashMap<String, Item>,
    due: BTreeSet<Item>,
}

fn owners(object: &Value) -> &[Value] {
    object.meta("ownerReferences").items()
}

impl Graph {
    fn note(&mut self, (item, old, new): Notice) {
        let old = old.map(|old| old.value()).unwrap_or_default();
        let new = new.map(|new| new.value()).unwrap_or_default();
        for uid in owners(&old).iter().map(|owner| owner["uid"].text()) {
            if self.dependents.get_mut(uid).is_some_and(|dependents| dependents.remove(&item) && dependents.is_empty())
            {
                self.dependents.remove(uid);
            }
            self.due.extend(self.deleting.get(uid).cloned());
        }
        for owner in owners(&new) {
            self.dependents.entry(owner["uid"].text().into()).or_default().insert(item.clone());
        }
        self.deleting.remove(old.uid());
        if new.is_deleting() {
            self.deleting.insert(new.uid().into(), item.clone());
        }
        if new.is_null() || new.is_deleting() {
            self.due.extend(
                self.dependents.get(if new.is_null() { old.uid() } else { new.uid() }).into_iter().flatten().cloned(),
            );
        }
        self.due.extend((!new.is_null()).then_some(item));
    }
}

#[derive(PartialEq)]
enum Owner {
    Present,
    /// Being deleted in the foreground, and so waiting for its dependents.
    Waiting,
    Gone,
    Unknown,
}

fn find_owner(catalog: &Catalog, reference: &Value, namespace: &str) -> Owner {
    let group = api::object::split_api_version(reference["apiVersion"].text()).0;
    let resource = catalog
        .in_group(group)
        .find(|resource| reference["kind"] == *resource.definition.names.kind && resource.is_stored());
    // A cluster-scoped object cannot say which namespace its owner is in.
    let Some(resource) = resource.filter(|resource| !resource.definition.is_namespaced() || !namespace.is_empty())
    else {
        return Owner::Unknown;
    };
    match resource
        .collection
        .get(&object_key(if resource.definition.is_namespaced() { namespace } else { "" }, reference["name"].text()))
        .map(|owner| owner.parse())
    {
        Some(Err(_)) => Owner::Unknown,
        Some(Ok(owner))
            if owner.uid() == reference["uid"]
                && owner.is_deleting()
                && owner.meta("finalizers").has_text(FOREGROUND_FINALIZER) =>
        {
            Owner::Waiting
        }
        Some(Ok(owner)) if owner.uid() == reference["uid"] => Owner::Present,
        _ => Owner::Gone,
    }
}

#[async_trait]
impl Controller for GarbageCollector {
    async fn run(&self) {
        let cache = &self.cache;
        loop {
            let (sender, mut notices) = mpsc::unbounded_channel();
            let resets = cache.resets();
            *self.feed.lock() = Some(sender);
            let mut graph = Graph::default();
            let mut postponed = Vec::new();
            for collection in cache.collections() {
                let snapshot = collection.snapshot();
                snapshot.all().filter(|object| object.has_owners || object.is_deleting).for_each(|object| {
                    graph.note(((collection.name.clone(), object.key.clone()), None, Some(object.clone())))
                });
            }
            let mut retry = tokio::time::interval(RETRY_INTERVAL);
            retry.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            while cache.resets() == resets {
                std::iter::from_fn(|| notices.try_recv().ok()).for_each(|notice| graph.note(notice));
                let batch: Vec<Item> = std::iter::from_fn(|| graph.due.pop_first()).take(AT_ONCE).collect();
                let mut attempts = Vec::new();
                for item in &batch {
                    attempts.push(self.collect(&graph, item));
                }
                let outcomes = futures::future::join_all(attempts).await;
                postponed.extend(
                    batch.into_iter().zip(outcomes).filter(|(_, outcome)| outcome.is_err()).map(|(item, _)| item),
                );
                tokio::select! {
                    biased;
                    _ = retry.tick() => graph.due.extend(postponed.drain(..)),
                    () = tokio::task::yield_now(), if !graph.due.is_empty() => {}
                    Some(notice) = notices.recv() => graph.note(notice),
                }
            }
        }
    }
}

impl GarbageCollector {
    pub fn new(pipeline: Arc<Pipeline>, cache: Arc<Cache>) -> Self {
        let collector = Self { pipeline, cache, feed: Arc::default() };
        let feed = collector.feed.clone();
        let matters = |object: &Arc<Object>| object.has_owners || object.is_deleting;
        collector.cache.observe(Box::new(move |collection, event| {
            if (event.new.as_ref().is_none_or(matters) || event.old.as_ref().is_some_and(matters))
                && let Some(sender) = &*feed.lock()
            {
                // This fails only if the collector has stopped.
                let _ =
                    sender.send(((collection.name.clone(), event.key.clone()), event.old.clone(), event.new.clone()));
            }
        }));
        collector
    }

    /// An item as it is now. An error means that it cannot be dealt with yet.
    fn locate(&self, context: &RequestContext, (collection, key): &Item) -> Result<Option<(Target, Value)>> {
        let Some(stored) = self.cache.collection(collection).get(key) else { return Ok(None) };
        let resource = context.catalog.owner_of(collection).ok_or_else(Status::no_route)?;
        Ok(Some((Target::new(resource.storage_version(), stored.namespace(), stored.name()), stored.value())))
    }

    async fn disown(&self, context: &RequestContext, target: &Target, uids: &[&str]) -> Result<()> {
        let edit = |object: &mut Value| {
            let kept = owners(object).iter().filter(|owner| !uids.contains(&owner["uid"].text())).cloned().collect();
            object.at("metadata").set_list("ownerReferences", kept);
        };
        self.pipeline.edit(context, target, edit).await
    }

    async fn collect(&self, graph: &Graph, item: &Item) -> Result<()> {
        let context =
            RequestContext::controller(self.pipeline.catalog(), "generic-garbage-collector", api::Verb::Delete);
        let Some((target, object)) = self.locate(&context, item)? else { return Ok(()) };
        if object.is_deleting() {
            return if graph.deleting.contains_key(object.uid()) {
                self.finish_deletion(&context, graph, &target, &object).await
            } else {
                Ok(())
            };
        }
        let states: Vec<Owner> =
            owners(&object).iter().map(|owner| find_owner(&context.catalog, owner, &target.namespace)).collect();
        let lost: Vec<&str> = owners(&object)
            .iter()
            .zip(&states)
            .filter(|(_, state)| matches!(state, Owner::Gone | Owner::Waiting))
            .map(|(owner, _)| owner["uid"].text())
            .collect();
        if lost.len() < states.len() || lost.is_empty() {
            if !lost.is_empty() && states.contains(&Owner::Present) {
                self.disown(&context, &target, &lost).await?;
            }
            return if states.contains(&Owner::Unknown) { Err(Status::no_route()) } else { Ok(()) };
        }
        let propagation = (states.contains(&Owner::Waiting) && graph.dependents.contains_key(object.uid()))
            .then_some(Propagation::Foreground);
        // A dependent that is already waiting may be waiting for this object, through a cycle of owners.
        let is_waiting = |item: &Item| matches!(self.locate(&context, item), Ok(Some((_, dependent))) if dependent.meta("finalizers").has_text(FOREGROUND_FINALIZER) && dependent.is_deleting());
        let is_blocking = owners(&object).iter().any(|owner| owner["blockOwnerDeletion"].is_true());
        if propagation.is_some()
            && is_blocking
            && graph.dependents.get(object.uid()).into_iter().flatten().any(is_waiting)
        {
            let unblock = |latest: &mut Value| {
                latest
                    .at("metadata")
                    .items_at("ownerReferences")
                    .iter_mut()
                    .for_each(|owner| owner.set("blockOwnerDeletion", false))
            };
            return self.pipeline.edit(&context, &target, unblock).await;
        }
        let options = DeleteOptions {
            propagation,
            uid: Some(object.uid().into()),
            resource_version: Some(object.meta("resourceVersion").text().into()),
            ..DeleteOptions::default()
        };
        self.pipeline.delete(&context, &target, &options).await.map(drop)
    }

    async fn finish_deletion(
        &self,
        context: &RequestContext,
        graph: &Graph,
        target: &Target,
        object: &Value,
    ) -> Result<()> {
        let finalizer =
            [ORPHAN_FINALIZER, FOREGROUND_FINALIZER].into_iter().find(|name| object.meta("finalizers").has_text(name));
        let Some(finalizer) = finalizer else { return Ok(()) };
        for item in graph.dependents.get(object.uid()).into_iter().flatten() {
            let Some((dependent, value)) = self.locate(context, item)? else { continue };
            // Two objects that wait for each other would wait for ever.
            let is_mutual = value.is_deleting() && owners(object).iter().any(|owner| owner["uid"] == value.uid());
            if finalizer == ORPHAN_FINALIZER {
                self.disown(context, &dependent, &[object.uid()]).await?;
            } else if !is_mutual
                && owners(&value)
                    .iter()
                    .any(|owner| owner["uid"] == object.uid() && owner["blockOwnerDeletion"].is_true())
            {
                return Ok(());
            } else if !value.is_deleting() && graph.due.contains(item) {
                return Err(Status::try_later("a dependent has yet to be deleted"));
            }
        }
        self.pipeline
            .edit(context, target, |latest| {
                if latest.uid() == object.uid() {
                    set_finalizer(latest, finalizer, false)
                }
            })
            .await
    }
}
