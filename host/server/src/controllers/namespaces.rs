//! Empties a namespace that is being deleted, and then lets it go.

use std::sync::Arc;
use std::time::Duration;

use api::object::set_condition;
use api::options::{DeleteOptions, Propagation};
use api::{Json, Result};
use serde_json::{Value, json};
use store::cache::Object;

use super::driver::Again;
use crate::builtins::NAMESPACE_FINALIZER;
use crate::call::Call;
use crate::pipeline::{self, Change};
use crate::state::Server;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

pub async fn reconcile(server: Arc<Server>, stored: Arc<Object>) -> Result<Again> {
    if !stored.is_deleting || !stored.value()["spec"]["finalizers"].has_text(NAMESPACE_FINALIZER) {
        return Ok(None);
    }
    let (mut remaining, mut failures) = (Vec::new(), Vec::new());
    for collection in server.storage.cache.collections() {
        let contents = || collection.snapshot().range(stored.name(), "").cloned().collect::<Vec<_>>();
        if contents().is_empty() {
            continue;
        }
        let call = Call::controller(&server, "namespace-controller", "deletecollection");
        let (group, plural) = collection.name.split_once('/').unwrap_or_default();
        let outcome = match (call.catalog.owner_of(&collection.name), call.catalog.absence(group, plural)) {
            (Some(resource), _) => {
                let options = DeleteOptions { propagation: Some(Propagation::Background), ..DeleteOptions::default() };
                pipeline::delete_all(&call, &resource.cheapest(), &contents(), &options).await.map(drop)
            }
            (None, Some(absence)) => Err(absence.status()),
            // What a removed plugin left goes with the namespace, so that a new one of this name inherits nothing.
            (None, None) => server.storage.purge(&collection, stored.name()).await,
        };
        failures.extend(outcome.err().map(|status| status.message));
        remaining.extend(
            Some(contents().len())
                .filter(|count| *count > 0)
                .map(|count| format!("{plural}.{group} has {count} resource instances")),
        );
    }
    let call = Call::bookkeeping(&server);
    let target = call.builtin("", "namespaces", "", stored.name())?;
    if remaining.is_empty() {
        let namespace = stored.value();
        let others: Vec<&str> =
            namespace["spec"]["finalizers"].texts().filter(|name| *name != NAMESPACE_FINALIZER).collect();
        let finalize =
            Change::Custom(Some(json!({ "metadata": namespace["metadata"], "spec": { "finalizers": others } })));
        let options = api::options::WriteOptions { manager: "wasm-apiserver".into(), ..Default::default() };
        return pipeline::update(&call, &target.through("finalize"), &finalize, &options).await.map(|_| None);
    }
    remaining.sort();
    failures.sort();
    let explain = |namespace: &mut Value| {
        set_condition(
            namespace,
            "NamespaceContentRemaining",
            true,
            "SomeResourcesRemain",
            &format!("Some resources are remaining: {}", remaining.join(", ")),
        );
        set_condition(
            namespace,
            "NamespaceDeletionContentFailure",
            !failures.is_empty(),
            if failures.is_empty() { "ContentDeleted" } else { "ContentDeletionFailed" },
            &failures.join("; "),
        );
    };
    pipeline::edit(&call, &target.through("status"), explain).await.map(|()| Some(RETRY_INTERVAL))
}
