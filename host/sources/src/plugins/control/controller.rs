//! Brings each `Plugin`'s status to what its spec asks for. Writing `status.active` is what swaps a plugin in.

use std::sync::Arc;
use std::time::Duration;

use api::manifest::HOST_GROUP;
use api::metadata::set_finalizer;
use api::object::split_api_version;
use api::plugin::{
    API_VERSION, ConditionType, PLURAL, PURGE_FINALIZER, Plugin, PluginRevision, PluginSpec, PluginStatus,
    ReplicaStatus, ReviewReport, ServedResource, edit_status,
};
use api::{Json, Result, Status, Subresource};
use async_trait::async_trait;
use cluster::replicas::{Replica, Replicas};
use controllers::{Reconciler, RequeueAfter};
use model::{ActivationHook, ObjectKind, Objects, RequestContext, Resource, Storage, Target};
use pipeline::Pipeline;
use serde_json::{Value, json};
use store::cache::Object;

use super::check::Checker;
use super::migration;
use crate::name_lock::NameLock;
use crate::plugins::serving::{LoadedPlugin, Loader};
use crate::stored_data;

/// A refused plugin is tried again, since a registry may come back, or the objects in its way be mended.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);
const REPLICA_INTERVAL: Duration = Duration::from_secs(2);
const LOADING_INTERVAL: Duration = Duration::from_secs(1);

/// Why a spec is not served, as its `Ready` condition says it.
struct Refusal {
    reason: &'static str,
    message: String,
}

pub struct PluginController {
    pub pipeline: Arc<Pipeline>,
    pub checker: Checker,
    pub storage: Arc<Storage>,
    pub loader: Arc<Loader>,
    pub name_lock: NameLock,
    /// Where Events go.
    pub objects: Arc<dyn Objects>,
    /// None on the embedded store, where there is only one.
    pub replicas: Option<Arc<Replicas>>,
    pub hooks: Vec<Arc<dyn ActivationHook>>,
}

#[async_trait]
impl Reconciler for PluginController {
    async fn reconcile(&self, stored: Arc<Object>) -> Result<RequeueAfter> {
        let plugin = stored.parse().and_then(|object| Plugin::read(&object)).map_err(Status::internal)?;
        if stored.is_deleting {
            return self.purge(&plugin).await.map(|()| None);
        }
        if self.loader.is_disabled() {
            return Ok(None);
        }
        if plugin.is_observed() && plugin.status.is_ready() {
            self.report_replicas(&plugin).await?;
            let next_step = self.migrate(&plugin).await?;
            return Ok(next_step.or(self.replicas.as_ref().map(|_| REPLICA_INTERVAL)));
        }
        if self.awaits_replicas(&plugin) {
            return Ok(Some(REPLICA_INTERVAL / 8));
        }
        match self.activate(&plugin).await? {
            Ok(()) => Ok(None),
            Err(refusal) => self.refuse(&plugin, refusal).await.map(|()| Some(RETRY_INTERVAL)),
        }
    }
}

fn target(context: &RequestContext, plugin: &Plugin) -> Result<Target> {
    context.builtin(HOST_GROUP, PLURAL, "", plugin.name())
}

impl PluginController {
    /// Changes a plugin's status, unless the plugin has been deleted and made again.
    async fn edit_status(&self, plugin: &Plugin, edit: impl Fn(&mut PluginStatus) + Sync) -> Result<()> {
        let context = self.pipeline.internal_context();
        let target = target(&context, plugin)?.with_subresource(Subresource::Status);
        let edit = |latest: &mut Value| {
            if latest.uid() == plugin.metadata.uid {
                edit_status(latest, &edit)
            }
        };
        self.pipeline.edit(&context, &target, edit).await
    }

    fn live_replicas(&self) -> Vec<Replica> {
        self.replicas.as_ref().map(|replicas| replicas.live()).unwrap_or_default()
    }

    /// A migration waits until no replica runs an older component, which might not read the version that it writes.
    fn awaits_replicas(&self, plugin: &Plugin) -> bool {
        let active = plugin.status.active.clone().unwrap_or_default();
        let is_behind =
            |replica: &Replica| replica.digests.get(plugin.name()).is_some_and(|digest| *digest != active.digest);
        plugin.spec.storage_versions != active.spec.storage_versions && self.live_replicas().iter().any(is_behind)
    }

    async fn report_replicas(&self, plugin: &Plugin) -> Result<()> {
        let describe =
            |mut replica: Replica| ReplicaStatus { digest: replica.digests.remove(plugin.name()), name: replica.name };
        let replicas: Vec<ReplicaStatus> = self.live_replicas().into_iter().map(describe).collect();
        if plugin.status.replicas == replicas {
            return Ok(());
        }
        self.edit_status(plugin, |status| status.replicas = replicas.clone()).await
    }

    async fn migrate(&self, plugin: &Plugin) -> Result<RequeueAfter> {
        let wanted = plugin.status.active.as_ref().map(|active| &active.spec.storage_versions);
        let Some(wanted) = wanted.filter(|wanted| !wanted.is_empty()) else { return Ok(None) };
        let context = self.pipeline.internal_context();
        let Some(running) = self.loader.running(plugin.name()) else { return Ok(Some(LOADING_INTERVAL)) };
        let mut resources = running.resources.clone();
        resources.retain(|resource| wanted.contains_key(&resource.definition.full_name()));
        if resources.is_empty() {
            return Ok(None);
        }
        let (progress, next_step) = migration::step(&context, &self.storage, &resources).await?;
        let report = |status: &mut PluginStatus| {
            if status.active == plugin.status.active {
                status.migration = Some(progress.clone())
            }
        };
        self.edit_status(plugin, report).await.map(|()| next_step)
    }

    async fn activate(&self, plugin: &Plugin) -> Result<Result<(), Refusal>> {
        let before = plugin.status.active.as_ref();
        let mut spec = plugin.spec.clone();
        // A URL with no digest stays pinned to what it first gave.
        if let Some(before) =
            before.filter(|before| spec.digest.is_empty() && before.spec.source.url == spec.source.url)
        {
            spec.digest = before.digest.clone();
        }
        let candidate = match self.checker.load(plugin.name(), &spec).await {
            Ok(candidate) => candidate,
            Err(message) => return Ok(Err(Refusal { reason: "LoadFailed", message })),
        };
        let _claim = self.name_lock.lock().await;
        if !candidate.resources.is_empty() {
            for hook in &self.hooks {
                hook.before_claim().await?;
            }
        }
        let report = self.checker.examine(self.pipeline.catalog(), &candidate).await?;
        if let Some(refusal) = refusal(report, spec.force == candidate.digest) {
            return Ok(Err(refusal));
        }
        for resource in &candidate.resources {
            stored_data::record(&self.storage, resource, resource.collection.is_empty()).await?;
        }
        let mut status = active_status(plugin, &candidate);
        self.hooks.iter().for_each(|hook| hook.amend_status(&mut status));
        self.loader.stage(plugin.name(), &status, candidate.clone());
        self.edit_status(plugin, |latest| *latest = status.clone()).await?;
        if before.is_none_or(|before| is_upgrade(before, &candidate)) {
            let reason = if before.is_none() { "Installed" } else { "Upgraded" };
            let version = &candidate.hooks.manifest.version;
            tracing::info!(plugin = plugin.name(), version, digest = candidate.digest, "serving a plugin");
            self.record_event(plugin, "Normal", reason, &format!("Serving version {version:?}, {}", candidate.digest))
                .await;
        }
        Ok(Ok(()))
    }

    async fn refuse(&self, plugin: &Plugin, Refusal { reason, message }: Refusal) -> Result<()> {
        if plugin.status.ready_message() != message {
            tracing::warn!(plugin = plugin.name(), reason, cause = message, "a plugin was refused");
            self.record_event(plugin, "Warning", reason, &message).await;
        }
        self.edit_status(plugin, |status| {
            status.observed_generation = plugin.metadata.generation;
            status.set_condition(ConditionType::Ready, false, reason, &message);
        })
        .await
    }

    async fn record_event(&self, plugin: &Plugin, kind: &str, reason: &str, message: &str) {
        let now = api::time::now();
        let event = json!({
            "metadata": { "name": format!("{}.{:x}", plugin.name(), chrono::Utc::now().timestamp_micros()) },
            "involvedObject": { "apiVersion": API_VERSION, "kind": "Plugin", "name": plugin.name(), "uid": plugin.metadata.uid },
            "type": kind, "reason": reason, "message": message, "source": { "component": "wasm-apiserver" },
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        if let Err(status) = self.objects.create(ObjectKind::Event, "default", &event).await {
            tracing::warn!(plugin = plugin.name(), cause = status.message, "cannot record an Event");
        }
    }

    /// Deletes the objects of every resource that this plugin was the last to serve, if it has the purge finalizer.
    async fn purge(&self, plugin: &Plugin) -> Result<()> {
        if !plugin.purges_on_delete() {
            return Ok(());
        }
        let storage = &self.storage;
        let context = self.pipeline.internal_context();
        let target = target(&context, plugin)?;
        let _claim = self.name_lock.lock().await;
        for resource in stored_data::owned_by_plugin(storage, plugin.name()) {
            let (plural, group) = resource.split_once('.').unwrap_or_default();
            let collection = storage.cache.resource(group, plural);
            while !collection.is_empty() {
                // A leader that was paused may find that another has finished, and that these objects are a new plugin's.
                let snapshot = collection.snapshot();
                if target.stored().is_none_or(|stored| stored.value().uid() != plugin.metadata.uid) {
                    return Ok(());
                }
                storage.purge_from(&collection, &snapshot, "").await?;
            }
            stored_data::forget(storage, &resource).await?;
        }
        self.pipeline.edit(&context, &target, |latest| set_finalizer(latest, PURGE_FINALIZER, false)).await
    }
}

fn refusal(report: ReviewReport, is_forced: bool) -> Option<Refusal> {
    let ask = |grant| format!("it asks to read {grant}: add that to spec.grants");
    let reasons = [
        ("Conflict", report.problems),
        ("GrantsMissing", report.missing_grants.iter().map(ask).collect()),
        ("StoredDataAtRisk", if is_forced { Vec::new() } else { report.data_problems }),
    ];
    let (reason, problems) = reasons.into_iter().find(|(_, problems)| !problems.is_empty())?;
    Some(Refusal { reason, message: problems.join("; ") })
}

/// Whether the code or the config differs. A change of other settings is not something to roll back.
fn is_upgrade(before: &PluginRevision, candidate: &LoadedPlugin) -> bool {
    before.digest != candidate.digest || before.spec.config != candidate.spec.config
}

fn active_status(plugin: &Plugin, candidate: &LoadedPlugin) -> PluginStatus {
    let manifest = &candidate.hooks.manifest;
    let digest = candidate.digest.clone();
    let spec = PluginSpec { digest: digest.clone(), ..candidate.spec.clone() };
    let mut status = plugin.status.clone();
    let before = status.active.replace(PluginRevision { digest, version: manifest.version.clone(), spec });
    if before.as_ref().is_none_or(|before| is_upgrade(before, candidate)) {
        status.previous = before;
    }
    status.observed_generation = plugin.metadata.generation;
    status.migration = None;
    status.resources = candidate.resources.iter().map(|resource| describe(resource)).collect();
    status.admission_rules = Some(manifest.admission.clone());
    status.set_condition(ConditionType::Ready, true, "Serving", "");
    status
}

fn describe(resource: &Resource) -> ServedResource {
    let definition = &resource.definition;
    ServedResource {
        group: definition.group.clone(),
        resource: definition.names.plural.clone(),
        kind: definition.names.kind.clone(),
        versions: definition
            .versions
            .iter()
            .filter(|version| version.served)
            .map(|version| version.name.clone())
            .collect(),
        storage_version: split_api_version(&resource.stored_as).1.into(),
        declared_storage_version: definition.storage_version().into(),
    }
}
