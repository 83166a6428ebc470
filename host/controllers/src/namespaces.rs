//! Empties a namespace that is being deleted, and then lets it go.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::metadata::{FOREGROUND_FINALIZER, NAMESPACE_FINALIZER, ORPHAN_FINALIZER};
use api::object::set_condition;
use api::options::{DeleteOptions, Propagation};
use api::{Json, Result, Subresource, Verb};
use async_trait::async_trait;
use model::{RequestContext, Storage};
use pipeline::{Change, Pipeline};
use serde_json::{Value, json};
use store::cache::{Cache, Collection, Object, Scope};

use crate::queue::Requeue;
use crate::reconciler::Reconciler;

/// More take over a millisecond to read.
const MANY_OBJECTS: usize = 100;

pub struct NamespaceDeleter {
    pub pipeline: Arc<Pipeline>,
    pub storage: Arc<Storage>,
}

#[async_trait]
impl Reconciler for NamespaceDeleter {
    fn name(&self) -> &str {
        "namespace"
    }

    fn cares_about(&self, namespace: &Object) -> bool {
        namespace.is_deleting
    }

    async fn reconcile(&self, stored: Arc<Object>) -> Result<Requeue> {
        if !stored.value()["spec"]["finalizers"].has_text(NAMESPACE_FINALIZER) {
            return Ok(Requeue::never());
        }
        let catalog = self.pipeline.catalog();
        let mut changes = Vec::new();
        let mut remaining = Vec::new();
        let mut failures = Vec::new();
        let mut finalizers = BTreeMap::new();
        for collection in self.storage.cache.collections() {
            let before = collection.revision();
            if let Err(status) = self.empty(&collection, stored.name()).await {
                failures.push(status.message);
            }
            let snapshot = collection.snapshot();
            let count = snapshot.range(stored.name(), "").count();
            fairness::blocking_if(count > MANY_OBJECTS, || {
                for object in snapshot.range(stored.name(), "").map(|object| object.value()) {
                    object
                        .meta("finalizers")
                        .texts()
                        .for_each(|name| *finalizers.entry(name.to_owned()).or_insert(0) += 1);
                }
            });
            if count > 0 {
                changes.push(
                    collection.clone().change_in(Scope { namespace: stored.name().into(), ..Scope::default() }, before),
                );
                let (group, plural) = Cache::resource_of(&collection.name);
                remaining.push(format!("{plural}.{group} has {count} resource instances"));
            }
        }
        if remaining.is_empty() {
            return self.finalize(&stored.value()).await.map(|()| Requeue::never());
        }
        remaining.sort();
        failures.sort();
        self.report(stored.name(), &remaining, &failures, &finalizers).await?;
        // Finalizers are simply waited for. A refusal may end with no change here, as when a webhook comes back.
        let requeue = if failures.is_empty() { Requeue::never() } else { Requeue::with_backoff() };
        Ok(changes
            .into_iter()
            .fold(requeue, Requeue::or_when)
            .or_when(self.pipeline.catalogs().clone().change_after(catalog)))
    }
}

/// Whether a delete would change anything. It takes off the finalizers that would wait for the garbage collector.
fn needs_delete(object: &Object) -> bool {
    let awaits_collector = |object: Value| {
        [ORPHAN_FINALIZER, FOREGROUND_FINALIZER].iter().any(|name| object.meta("finalizers").has_text(name))
    };
    !object.is_deleting || awaits_collector(object.value())
}

impl NamespaceDeleter {
    /// Deletes a collection's objects in one namespace.
    async fn empty(&self, collection: &Collection, namespace: &str) -> Result<()> {
        let mut objects: Vec<_> = collection.snapshot().range(namespace, "").cloned().collect();
        if objects.is_empty() {
            return Ok(());
        }
        let context =
            RequestContext::controller(self.pipeline.catalog(), "namespace-controller", Verb::DeleteCollection);
        let (group, plural) = Cache::resource_of(&collection.name);
        match (context.catalog.owner_of(&collection.name), context.catalog.absence(group, plural)) {
            (Some(resource), _) => {
                objects.retain(|object| needs_delete(object));
                let options = DeleteOptions { propagation: Some(Propagation::Background), ..DeleteOptions::default() };
                self.pipeline.delete_unchanged(&context, &resource.storage_version(), &objects, &options).await
            }
            (None, Some(absence)) => Err(absence.status()),
            // What a removed plugin left goes with the namespace, so that a new one of this name inherits nothing.
            (None, None) => self.storage.purge(collection, namespace).await,
        }
    }

    async fn finalize(&self, namespace: &Value) -> Result<()> {
        let context = self.pipeline.internal_context();
        let target = context.builtin("", "namespaces", "", namespace.name())?.with_subresource("finalize".into());
        let others: Vec<&str> =
            namespace["spec"]["finalizers"].texts().filter(|name| *name != NAMESPACE_FINALIZER).collect();
        let change =
            Change::Custom(Some(json!({ "metadata": namespace["metadata"], "spec": { "finalizers": others } })));
        self.pipeline.update(&context, &target, &change, &pipeline::internal_write_options()).await.map(drop)
    }

    /// Says in the namespace's status why it is still there.
    async fn report(
        &self,
        name: &str,
        remaining: &[String],
        failures: &[String],
        finalizers: &BTreeMap<String, usize>,
    ) -> Result<()> {
        let context = self.pipeline.internal_context();
        let target = context.builtin("", "namespaces", "", name)?.with_subresource(Subresource::Status);
        let held: Vec<String> =
            finalizers.iter().map(|(name, count)| format!("{name} in {count} resource instances")).collect();
        let failed = format!("Failed to delete all resource types, {} remaining", failures.len());
        // Each condition with its causes, then its reason and message with causes, and without.
        let conditions = [
            (
                "NamespaceDeletionDiscoveryFailure",
                &[][..],
                ["", ""],
                ["ResourcesDiscovered", "All resources successfully discovered"],
            ),
            (
                "NamespaceDeletionGroupVersionParsingFailure",
                &[],
                ["", ""],
                ["ParsedGroupVersions", "All legacy kube types successfully parsed"],
            ),
            (
                "NamespaceDeletionContentFailure",
                failures,
                ["ContentDeletionFailed", &failed],
                ["ContentDeleted", "All content successfully deleted, may be waiting on finalization"],
            ),
            (
                "NamespaceContentRemaining",
                remaining,
                ["SomeResourcesRemain", "Some resources are remaining"],
                ["ContentRemoved", "All content successfully removed"],
            ),
            (
                "NamespaceFinalizersRemaining",
                &held,
                ["SomeFinalizersRemain", "Some content in the namespace has finalizers remaining"],
                ["ContentHasNoFinalizers", "All content-preserving finalizers finished"],
            ),
        ];
        let explain = |namespace: &mut Value| {
            for (kind, causes, [reason, heading], [good_reason, good_message]) in conditions {
                match causes {
                    [] => set_condition(namespace, kind, false, good_reason, good_message),
                    _ => set_condition(namespace, kind, true, reason, &format!("{heading}: {}", causes.join(", "))),
                }
            }
        };
        self.pipeline.edit(&context, &target, explain).await
    }
}
