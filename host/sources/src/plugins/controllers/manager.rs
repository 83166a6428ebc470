//! Starts and stops each plugin's controllers, on the leader, and keeps the plugin's status true about them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use api::manifest::{Grant, HOST_GROUP};
use api::metadata::set_finalizer;
use api::plugin::{
    ConditionType, ControllerState, HostSecret, PLURAL, PlacedFinalizer, Plugin, PluginStatus, RELEASE_FINALIZER,
    edit_status,
};
use api::{Json, Result, Subresource};
use async_trait::async_trait;
use futures::future::join_all;
use model::{Controller, Fences, Lifecycle, Storage};
use parking_lot::Mutex;
use pipeline::Pipeline;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};

use super::finalizers;
use super::memory::Memory;
use super::report::{Audience, Report};
use super::runner::Runner;
use crate::plugins::acting::{Actor, Mode};
use crate::plugins::serving::{Account, LoadedPlugin, Loader};

/// The status is written at most this often.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub struct ControllerManager {
    services: Arc<Services>,
    lifecycle: Arc<Lifecycle>,
    carried: Mutex<HashMap<String, Arc<Carried>>>,
}

struct Services {
    loader: Arc<Loader>,
    pipeline: Arc<Pipeline>,
    storage: Arc<Storage>,
}

/// What one run of a plugin's controllers hands to the next.
#[derive(Default)]
struct Carried {
    /// Held until the last of a run's work has ended, so that two never reconcile one object at once.
    tenure: Arc<tokio::sync::Mutex<()>>,
    memories: Mutex<HashMap<String, Arc<Memory>>>,
}

/// The controllers start again when any of this changes.
#[derive(PartialEq)]
struct Settings {
    uid: String,
    /// The address of what is loaded.
    code: Option<usize>,
    grants: Vec<Grant>,
    hosts: (Vec<String>, Vec<HostSecret>),
    state: ControllerState,
    is_deleting: bool,
}

/// One run of one plugin's controllers.
struct Run {
    services: Arc<Services>,
    plugin: Plugin,
    carried: Arc<Carried>,
}

fn state_of(plugin: &Plugin) -> ControllerState {
    match (plugin.spec.controllers.paused || plugin.spec.hold.is_some(), plugin.is_monitored()) {
        (true, _) => ControllerState::Paused,
        (_, true) => ControllerState::Monitoring,
        _ => ControllerState::Running,
    }
}

impl ControllerManager {
    pub fn new(loader: Arc<Loader>, pipeline: Arc<Pipeline>, storage: Arc<Storage>, lifecycle: Arc<Lifecycle>) -> Self {
        Self { services: Arc::new(Services { loader, pipeline, storage }), lifecycle, carried: Mutex::default() }
    }

    /// The plugins that have controllers, or have something of theirs left to tidy up.
    fn concerned(&self) -> Vec<(Plugin, Option<Arc<LoadedPlugin>>, Settings)> {
        let loader = &self.services.loader;
        let snapshot = loader.plugins.snapshot();
        let read = snapshot.all().filter_map(|stored| Some((Plugin::read(&stored.value()).ok()?, stored.is_deleting)));
        let concerned = read.filter(|(Plugin { metadata, status, .. }, _)| {
            !(status.account.is_empty() && status.controllers.is_empty() && status.finalizers.is_empty())
                || metadata.finalizers.iter().any(|own| own == RELEASE_FINALIZER)
        });
        let describe = |(plugin, is_deleting): (Plugin, bool)| {
            let loaded = loader.current(plugin.name());
            let settings = Settings {
                uid: plugin.metadata.uid.clone(),
                code: loaded.as_ref().map(|loaded| Arc::as_ptr(loaded).addr()),
                grants: plugin.spec.grants.clone(),
                hosts: (plugin.spec.allowed_hosts.clone(), plugin.spec.host_secrets.clone()),
                state: state_of(&plugin),
                is_deleting,
            };
            (plugin, loaded, settings)
        };
        concerned.map(describe).collect()
    }
}

#[async_trait]
impl Controller for ControllerManager {
    fn name(&self) -> &str {
        "plugin-controllers"
    }

    async fn run(&self) {
        self.lifecycle.start_finished().await;
        let catalogs = self.services.pipeline.catalogs();
        let mut tasks = JoinSet::new();
        // What is loaded is kept, so that nothing else can come to have its address.
        let mut runs: HashMap<String, (Settings, Option<Arc<LoadedPlugin>>, AbortHandle)> = HashMap::new();
        loop {
            let catalog = catalogs.current();
            let mut outdated = std::mem::take(&mut runs);
            for (plugin, loaded, settings) in self.concerned() {
                let name = plugin.name().to_owned();
                if outdated.get(&name).is_some_and(|(own, ..)| *own == settings) {
                    runs.extend(outdated.remove_entry(&name));
                    continue;
                }
                let carried = self.carried.lock().entry(name.clone()).or_default().clone();
                let run =
                    Run { services: self.services.clone(), plugin, carried }.run(loaded.clone(), settings.is_deleting);
                let task = tasks.spawn_on(Fences::current().around(run), &fairness::background());
                runs.insert(name, (settings, loaded, task));
            }
            outdated.into_values().for_each(|(.., task)| task.abort());
            self.carried.lock().retain(|name, own| runs.contains_key(name) || Arc::strong_count(&own.tenure) > 1);
            tokio::select! {
                () = catalogs.clone().change_after(catalog) => {}
                Some(ended) = tasks.join_next() => if ended.is_err_and(|error| error.is_panic()) {
                    return;
                }
            }
        }
    }
}

impl Run {
    async fn run(self, loaded: Option<Arc<LoadedPlugin>>, is_deleting: bool) {
        let tenure = self.carried.tenure.clone().lock_owned().await;
        if is_deleting {
            self.release(|_| true).await;
            return self.persist(|| self.hold_plugin(false)).await;
        }
        let Some(loaded) = loaded else { return };
        let hooks = &loaded.hooks;
        let state = state_of(&self.plugin);
        let placed = if state == ControllerState::Running { finalizers::placed_by(hooks) } else { Vec::new() };
        if !self.announce(&placed).await {
            return;
        }
        let mode = if state == ControllerState::Running { Mode::Live } else { Mode::Monitor };
        let catalogs = self.services.pipeline.catalogs().clone();
        let actor = Actor::new(hooks, catalogs, mode, Some(tenure));
        let changed = Arc::new(Notify::new());
        let controllers = &hooks.manifest.controllers;
        hooks.metrics.retain_controllers(|name| controllers.iter().any(|own| own.name == name));
        self.carried.memories.lock().retain(|name, _| controllers.iter().any(|own| own.name == *name));
        let (mut reports, mut runners) = (Vec::new(), Vec::new());
        for definition in controllers {
            let metrics = hooks.metrics.controller(&definition.name);
            let audience = Audience { hooks: hooks.clone(), metrics: metrics.clone(), changed: changed.clone() };
            let report = Report::new(&definition.name, state, Some(audience));
            let memory = self.carried.memories.lock().entry(definition.name.clone()).or_default().clone();
            reports.push(report.clone());
            let actor = actor.clone().filter(|_| state != ControllerState::Paused);
            runners.extend(actor.map(|actor| Runner::new(actor, definition, memory, metrics, report).run()));
        }
        let release =
            self.release(|placed| state == ControllerState::Running && finalizers::is_obsolete(placed, hooks));
        futures::future::join3(join_all(runners), release, self.keep_reporting(&reports, &changed)).await;
    }

    /// None once it has gone, or another of its name has come.
    fn latest(&self) -> Option<Plugin> {
        let latest = Plugin::read(&self.services.loader.plugins.get(self.plugin.name())?.value()).ok()?;
        (latest.metadata.uid == self.plugin.metadata.uid).then_some(latest)
    }

    async fn edit(&self, subresource: Subresource, edit: impl Fn(&mut Value) + Sync) -> Result<()> {
        let context = self.services.pipeline.internal_context();
        let target = context.builtin(HOST_GROUP, PLURAL, "", self.plugin.name())?.with_subresource(subresource);
        let edit_own = |latest: &mut Value| {
            if latest.uid() == self.plugin.metadata.uid {
                edit(latest)
            }
        };
        self.services.pipeline.edit(&context, &target, edit_own).await
    }

    async fn edit_status(&self, edit: impl Fn(&mut PluginStatus) + Sync) -> Result<()> {
        self.edit(Subresource::Status, |latest| edit_status(latest, &edit)).await
    }

    async fn hold_plugin(&self, is_held: bool) -> Result<()> {
        self.edit(Subresource::None, |latest| set_finalizer(latest, RELEASE_FINALIZER, is_held)).await
    }

    /// Repeats a step until it succeeds.
    async fn persist<F: Future<Output = Result<()>>>(&self, step: impl Fn() -> F) {
        let mut delay = FIRST_RETRY;
        while let Err(status) = step().await {
            tracing::debug!(plugin = self.plugin.name(), cause = status.message, "trying again");
            tokio::time::sleep(delay).await;
            delay = LONGEST_RETRY.min(2 * delay);
        }
    }

    /// Notes finalizers before any is placed, so that none can outlive the plugin. False if the plugin has gone.
    async fn announce(&self, placed: &[PlacedFinalizer]) -> bool {
        let add = |status: &mut PluginStatus| {
            let new: Vec<_> = placed.iter().filter(|own| !status.finalizers.contains(own)).cloned().collect();
            status.finalizers.extend(new);
        };
        if !placed.is_empty() {
            self.persist(|| self.hold_plugin(true)).await;
            self.persist(|| self.edit_status(add)).await;
        }
        self.latest().is_some()
    }

    async fn release(&self, is_due: impl Fn(&PlacedFinalizer) -> bool) {
        let Some(plugin) = self.latest() else { return };
        for placed in plugin.status.finalizers.iter().filter(|placed| is_due(placed)) {
            let account = self.services.loader.account(plugin.name());
            self.persist(|| self.release_one(&account, &plugin, placed)).await;
        }
    }

    async fn release_one(&self, account: &Account, plugin: &Plugin, placed: &PlacedFinalizer) -> Result<()> {
        let Services { pipeline, storage, loader } = &*self.services;
        let Err(status) = finalizers::release(storage, &pipeline.catalog(), account, plugin, placed).await else {
            return self.edit_status(|status| status.finalizers.retain(|own| own != placed)).await;
        };
        let message = format!("the finalizer {} cannot be taken off {}: {status}", placed.name, placed.resource);
        if !status.is_conflict() {
            tracing::warn!(plugin = plugin.name(), cause = message, "cannot tidy up after a controller");
            if loader.plugins.get(plugin.name()).is_some_and(|stored| stored.is_deleting) {
                self.edit_status(|own| {
                    own.set_condition(ConditionType::Ready, false, api::plugin::reason::OBJECTS_NOT_RELEASED, &message)
                })
                .await?;
            }
        }
        Err(status)
    }

    /// It writes nothing while a new spec is being checked, since any change to the Plugin starts that again.
    async fn keep_reporting(&self, reports: &[Arc<Report>], changed: &Notify) {
        let plugins = &self.services.loader.plugins;
        loop {
            let seen = plugins.changed_at();
            let controllers: Vec<_> = reports.iter().map(|report| report.status()).collect();
            let report = async |plugin: Plugin| {
                let is_held = plugin.metadata.finalizers.iter().any(|own| own == RELEASE_FINALIZER);
                if !is_held && !plugin.status.finalizers.is_empty() {
                    self.hold_plugin(true).await?;
                }
                if plugin.status.controllers == controllers {
                    return Ok(());
                }
                self.edit_status(|status| status.controllers = controllers.clone()).await
            };
            let has_failed = match self.latest().filter(Plugin::is_observed) {
                Some(plugin) => report(plugin).await.is_err(),
                None => false,
            };
            tokio::time::sleep(REPORT_INTERVAL).await;
            tokio::select! {
                () = async {}, if has_failed => {}
                () = changed.notified() => {}
                () = plugins.change_after(seen) => {}
            }
        }
    }
}
