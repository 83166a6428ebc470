//! Brings each `Plugin`'s status to what its spec asks for. Writing `status.active` is what swaps a plugin in.

use std::sync::Arc;
use std::time::Duration;

use api::manifest::HOST_GROUP;
use api::object::{condition, set_condition, split_api_version};
use api::{Json, Result};
use serde_json::{Value, json};
use store::cache::Object;

use super::driver::Again;
use super::migration;
use crate::call::{Call, Target};
use crate::home::{EVENTS, Home};
use crate::parent::{left_behind, registration};
use crate::pipeline;
use crate::plugins::{API_VERSION, Loaded, PURGE_FINALIZER, Spec, check, data};
use crate::replicas::identity;
use crate::state::Server;

/// A refused plugin is tried again, since a registry may come back, or the objects in its way be mended.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);
const REPLICA_INTERVAL: Duration = Duration::from_secs(2);

/// A condition's reason, and its message.
type Refusal = (&'static str, String);

pub async fn reconcile(server: Arc<Server>, stored: Arc<Object>) -> Result<Again> {
    let (plugin, call) = (stored.value(), Call::bookkeeping(&server));
    let target = call.builtin(HOST_GROUP, "plugins", "", stored.name())?;
    if stored.is_deleting {
        return purge(&call, &target, &plugin).await.map(|()| None);
    }
    if server.options.disable_plugins {
        return Ok(None);
    }
    let target = target.through("status");
    if plugin["status"]["observedGeneration"] != *plugin.meta("generation")
        || condition(&plugin, "Ready")["status"] != "True"
    {
        drop(call);
        if awaits_replicas(&server, &plugin) {
            return Ok(Some(REPLICA_INTERVAL / 8));
        }
        let Err((reason, message)) = activate(&server, &target, &plugin).await? else { return Ok(None) };
        let call = Call::bookkeeping(&server);
        if condition(&plugin, "Ready")["message"] != message {
            tracing::warn!(plugin = plugin.name(), reason, cause = message, "a plugin was refused");
            announce(&server, &plugin, "Warning", reason, &message).await;
        }
        let refuse = |latest: &mut Value| {
            latest.at("status").set("observedGeneration", plugin.meta("generation").clone());
            set_condition(latest, "Ready", false, reason, &message);
        };
        pipeline::edit(&call, &target, refuse).await?;

        return Ok(Some(RETRY_INTERVAL));
    }
    let describe = |replica: identity::Replica| {
        let mut entry = json!({ "name": replica.name });
        entry.set("digest", replica.digest(plugin.name()));
        entry
    };
    let replicas: Vec<Value> = identity::live(&server).into_iter().map(describe).collect();
    if plugin["status"]["replicas"].items() != replicas {
        pipeline::edit(&call, &target, |latest| latest.at("status").set_list("replicas", replicas.clone())).await?;
    }
    let again = migration::step(&call, &target, &plugin).await?;
    Ok(again.or(server.options.storage.is_shared().then_some(REPLICA_INTERVAL)))
}

/// A migration waits until no replica runs an older component, which might not read the version that it writes.
fn awaits_replicas(server: &Server, plugin: &Value) -> bool {
    let active = &plugin["status"]["active"];
    let is_behind =
        |replica: &identity::Replica| replica.digest(plugin.name()).is_some_and(|digest| active["digest"] != digest);
    plugin["spec"]["storageVersions"] != active["spec"]["storageVersions"]
        && identity::live(server).iter().any(is_behind)
}

async fn activate(server: &Arc<Server>, target: &Target, plugin: &Value) -> Result<Result<(), Refusal>> {
    let (active, mut source) = (&plugin["status"]["active"], plugin["spec"].clone());
    // A URL with no digest stays pinned to what it first gave.
    if source["source"]["url"] == active["spec"]["source"]["url"] {
        source.set_default("digest", active["digest"].clone());
    }
    let candidate = match check::load(server, plugin.name(), &Spec::read(&source).map_err(api::Status::internal)?).await
    {
        Ok(candidate) => candidate,
        Err(problem) => return Ok(Err(("LoadFailed", problem))),
    };
    let _claim = server.claims.lock().await;
    if let Some(parent) = server.parent.as_ref().filter(|_| !candidate.resources.is_empty()) {
        left_behind::sweep(server, parent, true).await?;
    }
    let report = check::examine(server, &candidate).await?;
    let asked: Vec<String> =
        report.missing_grants.iter().map(|grant| format!("it asks to read {grant}: add that to spec.grants")).collect();
    let data_problems = if candidate.spec.force == candidate.digest { Vec::new() } else { report.data_problems };
    if let Some((reason, problems)) =
        [("Conflict", report.problems), ("GrantsMissing", asked), ("StoredDataAtRisk", data_problems)]
            .into_iter()
            .find(|(_, problems)| !problems.is_empty())
    {
        return Ok(Err((reason, problems.join("; "))));
    }
    for resource in &candidate.resources {
        data::record(&server.storage, resource, &format!("plugin/{}", plugin.name()), resource.collection.is_empty())
            .await?;
    }
    source.set("digest", candidate.digest.as_str());
    let status = active_status(plugin, &candidate, source, server.options.parent.api_service.is_some());
    server.plugins.stage(plugin.name(), &status, candidate.clone());
    let call = Call::bookkeeping(server);
    pipeline::edit(&call, target, |latest| {
        if latest.uid() == plugin.uid() {
            latest.set("status", status.clone())
        }
    })
    .await?;
    if active["digest"] != *candidate.digest || active["spec"]["config"] != plugin["spec"]["config"] {
        let (reason, version) =
            (if active.is_null() { "Installed" } else { "Upgraded" }, &candidate.hooks.manifest.version);
        tracing::info!(plugin = plugin.name(), version, digest = candidate.digest, "serving a plugin");
        announce(server, plugin, "Normal", reason, &format!("Serving version {version:?}, {}", candidate.digest)).await;
    }
    Ok(Ok(()))
}

fn active_status(plugin: &Value, candidate: &Loaded, spec: Value, is_registered: bool) -> Value {
    let (mut updated, old) = (plugin.clone(), &plugin["status"]["active"]);
    set_condition(&mut updated, "Ready", true, "Serving", "");
    if is_registered {
        set_condition(
            &mut updated,
            registration::AVAILABLE,
            false,
            "Registering",
            "it is being registered with the cluster",
        );
    }
    let mut status = updated.unset("status");
    if old["digest"] != spec["digest"] || old["spec"]["config"] != spec["config"] {
        status.set("previous", old.clone());
    }
    let resources = candidate.resources.iter().map(|resource| {
        let definition = &resource.definition;
        json!({
            "group": definition.group, "resource": definition.names.plural, "kind": definition.names.kind,
            "versions": definition.versions.iter().filter(|version| version.served).map(|version| &version.name).collect::<Vec<_>>(),
            "storageVersion": split_api_version(&resource.stored_as).1, "declaredStorageVersion": definition.storage_version(),
        })
    });
    status.set("observedGeneration", plugin.meta("generation").clone());
    status.set("migration", Value::Null);
    status.set_list("resources", resources.collect());
    status.set("admissionRules", json!(candidate.hooks.manifest.admission));
    status.set(
        "active",
        json!({ "digest": candidate.digest, "version": candidate.hooks.manifest.version, "spec": spec }),
    );
    status
}

async fn announce(server: &Arc<Server>, plugin: &Value, kind: &str, reason: &str, message: &str) {
    let now = api::time::now();
    let event = json!({
        "metadata": { "name": format!("{}.{:x}", plugin.name(), chrono::Utc::now().timestamp_micros()) },
        "involvedObject": { "apiVersion": API_VERSION, "kind": "Plugin", "name": plugin.name(), "uid": plugin.uid() },
        "type": kind, "reason": reason, "message": message, "source": { "component": "wasm-apiserver" },
        "firstTimestamp": now, "lastTimestamp": now, "count": 1,
    });
    if let Err(status) = Home(server).create(EVENTS, "default", &event).await {
        tracing::warn!(plugin = plugin.name(), cause = status.message, "cannot record an Event");
    }
}

/// Deletes the objects of every resource that this plugin was the last to serve.
async fn purge(call: &Call, target: &Target, plugin: &Value) -> Result<()> {
    if !plugin.meta("finalizers").has_text(PURGE_FINALIZER) {
        return Ok(());
    }
    let (storage, _claim) = (&call.server.storage, call.server.claims.lock().await);
    let owned = storage
        .records(data::RECORDS)
        .snapshot()
        .all()
        .filter(|record| record.value()["owner"] == format!("plugin/{}", plugin.name()))
        .cloned()
        .collect::<Vec<_>>();
    for record in owned {
        let (plural, group) = record.name().split_once('.').unwrap_or_default();
        let collection = storage.cache.resource(group, plural);
        while !collection.is_empty() {
            // A leader that was paused may find that another has finished, and that these objects are a new plugin's.
            let snapshot = collection.snapshot();
            if target.stored().is_none_or(|stored| stored.value().uid() != plugin.uid()) {
                return Ok(());
            }
            storage.purge_from(&collection, &snapshot, "").await?;
        }
        storage.edit_record(data::RECORDS, record.name(), |record| *record = Value::Null).await?;
    }
    pipeline::edit(call, target, |plugin| api::metadata::set_finalizer(plugin, PURGE_FINALIZER, false)).await
}
