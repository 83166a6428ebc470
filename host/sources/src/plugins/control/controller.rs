//! Brings each `Plugin`'s status to what its spec asks for. Writing `status.active` is what swaps a plugin in.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use api::manifest::HOST_GROUP;
use api::metadata::set_finalizer;
use api::object::split_api_version;
use api::plugin::{
    API_VERSION, ConditionType, PLURAL, PURGE_FINALIZER, PURGE_ONLY_DIGEST, Plugin, PluginRevision, PluginSpec,
    PluginStatus, ReplicaStatus, ServedResource, edit_status, reason,
};
use api::{Result, Status, Subresource};
use async_trait::async_trait;
use cluster::replicas::{Replica, Replicas};
use controllers::{Reconciler, Requeue, Workers};
use futures::FutureExt;
use model::{ObjectKind, Objects, RequestContext, Resource, Storage, Target};
use pipeline::Pipeline;
use serde_json::json;
use store::Write;
use store::cache::{Object, Scope};

use super::activation::{Accepted, Activator, Refusal};
use super::migration;
use crate::name_lock::NameLock;
use crate::plugins::serving::{DISABLED, LoadedPlugin, Loader};
use crate::stored_data;

const PURGE_BATCH: usize = 1024;
const RECHECK_PAUSE: Duration = Duration::from_secs(1);

pub struct PluginController {
    pub pipeline: Arc<Pipeline>,
    pub activator: Activator,
    pub storage: Arc<Storage>,
    pub loader: Arc<Loader>,
    pub name_lock: NameLock,
    /// Where Events go.
    pub objects: Arc<dyn Objects>,
    /// None on the embedded store, where there is only one.
    pub replicas: Option<Arc<Replicas>>,
}

#[async_trait]
impl Reconciler for PluginController {
    fn name(&self) -> &str {
        "plugin"
    }

    /// Each may hold a whole component in memory, so a slow one still counts.
    fn workers(&self) -> Workers {
        Workers { count: 8, patience: Duration::MAX }
    }

    async fn reconcile(&self, stored: Arc<Object>) -> Result<Requeue> {
        let plugin = stored.parse().and_then(|object| Plugin::read(&object)).map_err(Status::internal)?;
        if stored.is_deleting {
            return self.purge(&plugin).await.map(|()| Requeue::never());
        }
        if plugin.spec.digest == PURGE_ONLY_DIGEST && plugin.purges_on_delete() {
            return Ok(Requeue::never());
        }
        if self.loader.is_disabled() {
            return self.set_unready(&plugin, reason::PLUGINS_DISABLED, DISABLED).await.map(|()| Requeue::never());
        }
        if plugin.spec.hold.is_some() && plugin.status.active.is_some() {
            let message = "requests wait while its objects are handed back: if `plugin remove --to-crds` has stopped, run it again";
            return self
                .refuse(&plugin, Refusal { reason: reason::HELD, message: message.into(), retry: Requeue::never() })
                .await;
        }
        let replicas_change = self.replicas.iter().map(|replicas| replicas.next_change()).collect::<Vec<_>>();
        if plugin.is_active() {
            return Ok(replicas_change.into_iter().fold(self.look_after(&plugin).await?, Requeue::or_when));
        }
        if plugin.is_observed() && plugin.status.ready_reason() == reason::GRANTS_MISSING {
            return Ok(Requeue::never());
        }
        if self.awaits_replicas(&plugin) {
            return Ok(replicas_change.into_iter().fold(Requeue::never(), Requeue::or_when));
        }
        match self.activator.accept(&plugin).await? {
            Ok(accepted) => self.activate(&plugin, accepted).await.map(|()| Requeue::after(Duration::ZERO)),
            Err(refusal) => self.refuse(&plugin, refusal).await,
        }
    }
}

fn target(context: &RequestContext, plugin: &Plugin) -> Result<Target> {
    context.builtin(HOST_GROUP, PLURAL, "", plugin.name())
}

impl PluginController {
    /// All that is left to do once the spec is the active one.
    async fn look_after(&self, plugin: &Plugin) -> Result<Requeue> {
        super::transfer::delete_adopted_crds(&self.storage, plugin).await?;
        let catalog = self.pipeline.catalog();
        let loader_change = self.loader.clone().next_change_of(plugin.name());
        let trust_change = self.loader.next_trust_change();
        let (is_ready, recheck) = self.report_health(plugin, &catalog).await?;
        self.report_replicas(plugin).await?;
        if !is_ready {
            return Ok(recheck.or_when(loader_change).or_when(trust_change));
        }
        let requeue = self.migrate(plugin).await?.or_when(loader_change).or_when(trust_change);
        let requeue = self.report_hidden_crds(plugin, requeue).await?;
        self.follow_repairs(plugin, requeue).await
    }

    pub(super) async fn edit_status(&self, plugin: &Plugin, edit: impl Fn(&mut PluginStatus) + Sync) -> Result<()> {
        let context = self.pipeline.internal_context();
        let target = target(&context, plugin)?.with_subresource(Subresource::Status);
        self.pipeline.edit(&context, &target, |latest| edit_status(latest, &edit)).await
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

    async fn migrate(&self, plugin: &Plugin) -> Result<Requeue> {
        let wanted = plugin.status.active.as_ref().map(|active| &active.spec.storage_versions);
        let Some(wanted) = wanted.filter(|wanted| !wanted.is_empty()) else { return Ok(Requeue::never()) };
        let context = self.pipeline.internal_context();
        let Some(running) = self.loader.running(plugin.name()) else {
            return Ok(Requeue::when(self.pipeline.catalogs().clone().change_after(context.catalog)));
        };
        let mut resources = running.resources.clone();
        resources.retain(|resource| wanted.contains_key(&resource.definition.full_name()));
        if resources.is_empty() {
            return Ok(Requeue::never());
        }
        let (progress, next_step) = migration::step(&context, &self.storage, &resources).await?;
        self.edit_status(plugin, |status| status.migration = Some(progress.clone())).await.map(|()| next_step)
    }

    /// Keeps `status.dataProblems` true while objects are being repaired.
    async fn follow_repairs(&self, plugin: &Plugin, requeue: Requeue) -> Result<Requeue> {
        if plugin.status.data_problems.is_empty() {
            return Ok(requeue);
        }
        let context = self.pipeline.internal_context();
        let active = plugin.status.active.clone().unwrap_or_default();
        let Some(running) = self.loader.running(plugin.name()).filter(|running| !is_upgrade(&active, running)) else {
            return Ok(requeue.or_when(self.pipeline.catalogs().clone().change_after(context.catalog)));
        };
        let (began, seen) = (Instant::now(), self.storage.cache.revision());
        let mut problems = Vec::new();
        for resource in &running.resources {
            problems.extend(stored_data::problems(&context, resource, 0).await);
        }
        self.edit_status(plugin, |status| status.set_data_problems(problems.clone())).await?;
        // However busy the resource is, checking it takes no more than a tenth of the time.
        let pause = RECHECK_PAUSE.max(10 * began.elapsed());
        let changes = running.resources.iter().map(|resource| {
            let change = resource.collection.clone().change_in(Scope::default(), seen);
            tokio::time::sleep(pause).then(|()| change)
        });
        Ok(changes.fold(requeue, Requeue::or_when))
    }

    async fn activate(&self, plugin: &Plugin, accepted: Accepted<'_>) -> Result<()> {
        let before = plugin.status.active.as_ref();
        let candidate = accepted.candidate.clone();
        let mut status = active_status(plugin, &candidate);
        // A change of other settings has checked no objects.
        let is_checked =
            !accepted.data_problems.is_empty() || before.is_none_or(|before| is_upgrade(before, &candidate));
        status
            .set_data_problems(if is_checked { &accepted.data_problems } else { &plugin.status.data_problems }.clone());
        if let Some(Refusal { reason, message, .. }) = &accepted.revoked_grants {
            status.set_condition(ConditionType::Ready, false, reason, message);
        }
        // The trust file may have changed during the check. The next attempt then says so.
        status.signer =
            self.loader.signer(&candidate.digest, &candidate.spec.source).await.map_err(Status::try_later)?;
        self.activator.hooks.iter().for_each(|hook| hook.amend_status(&mut status));
        self.loader.stage(plugin.name(), &status, candidate.clone());
        self.edit_status(plugin, |latest| *latest = status.clone()).await?;
        drop(accepted.lock);
        if let Some(first) = accepted.data_problems.first() {
            tracing::warn!(plugin = plugin.name(), first, "a plugin was forced in, and some objects fail its check");
            self.record_event(plugin, "Warning", reason::UPGRADE_WAS_FORCED, first).await;
        }
        if let Some(Refusal { reason, message, .. }) = &accepted.revoked_grants {
            self.announce_refusal(plugin, reason, message).await;
        }
        if before.is_none_or(|before| is_upgrade(before, &candidate)) {
            let reason = if before.is_none() { "Installed" } else { "Upgraded" };
            let version = &candidate.hooks.manifest.version;
            tracing::info!(plugin = plugin.name(), version, digest = candidate.digest, "serving a plugin");
            self.record_event(plugin, "Normal", reason, &format!("Serving version {version:?}, {}", candidate.digest))
                .await;
        }
        Ok(())
    }

    pub(super) async fn announce_refusal(&self, plugin: &Plugin, reason: &str, message: &str) {
        if plugin.status.ready_message() != message {
            tracing::warn!(plugin = plugin.name(), reason, cause = message, "a plugin is not ready");
            self.record_event(plugin, "Warning", reason, message).await;
        }
    }

    async fn refuse(&self, plugin: &Plugin, Refusal { reason, message, retry }: Refusal) -> Result<Requeue> {
        self.announce_refusal(plugin, reason, &message).await;
        self.edit_status(plugin, |status| {
            status.observed_generation = plugin.metadata.generation;
            status.set_condition(ConditionType::Ready, false, reason, &message);
        })
        .await
        .map(|()| retry)
    }

    pub(super) async fn record_event(&self, plugin: &Plugin, kind: &str, reason: &str, message: &str) {
        record_event(&*self.objects, &plugin.metadata, kind, reason, message).await;
    }

    /// Deletes the objects of every resource that this plugin was the last to serve, if it has the purge finalizer.
    async fn purge(&self, plugin: &Plugin) -> Result<()> {
        if !plugin.purges_on_delete() {
            return Ok(());
        }
        let storage = &self.storage;
        let context = self.pipeline.internal_context();
        let target = target(&context, plugin)?;
        loop {
            // A batch at a time, so that others can claim names meanwhile. What one of them claims is no longer ours.
            let _claim = self.name_lock.lock().await;
            let Some(resource) = stored_data::owned_by_plugin(storage, plugin.name()).into_iter().next() else { break };
            let (plural, group) = api::status::split_qualified(&resource);
            let collection = storage.cache.resource(group, plural);
            let delete = |object: &Arc<Object>| Write::delete(collection.store_key(&object.key), object.revision);
            let batch: Vec<Write> = collection.snapshot().all().take(PURGE_BATCH).map(delete).collect();
            if batch.is_empty() {
                stored_data::forget(storage, &resource).await?;
            }
            storage.commit_all(batch).await?;
        }
        self.pipeline.edit(&context, &target, |latest| set_finalizer(latest, PURGE_FINALIZER, false)).await
    }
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
    status.account = candidate.hooks.account.as_ref().map(|account| account.user.name.clone()).unwrap_or_default();
    status.admission_rules = Some(manifest.admission.clone());
    status.set_condition(ConditionType::Ready, true, reason::SERVING, "");
    status
}

fn describe(resource: &Resource) -> ServedResource {
    let definition = &resource.definition;
    let custom = definition.versions.iter().flat_map(|own| &own.subresources.custom).map(|own| own.name.clone());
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
        subresources: custom.collect::<BTreeSet<_>>().into_iter().collect(),
        storage_version: split_api_version(&resource.stored_as).1.into(),
        declared_storage_version: definition.storage_version().into(),
    }
}

pub(super) async fn record_event(
    objects: &dyn Objects,
    plugin: &api::plugin::Metadata,
    kind: &str,
    reason: &str,
    message: &str,
) {
    let now = api::time::now();
    let event = json!({
        "metadata": { "name": format!("{}.{:x}", plugin.name, chrono::Utc::now().timestamp_micros()) },
        "involvedObject": { "apiVersion": API_VERSION, "kind": "Plugin", "name": plugin.name, "uid": plugin.uid },
        "type": kind, "reason": reason, "message": message, "source": { "component": "wasm-apiserver" },
        "firstTimestamp": now, "lastTimestamp": now, "count": 1,
    });
    if let Err(status) = objects.create(ObjectKind::Event, "default", &event).await {
        tracing::warn!(plugin = plugin.name, cause = status.message, "cannot record an Event");
    }
}
