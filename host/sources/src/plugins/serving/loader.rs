//! Keeps this replica running what each `Plugin`'s status says is active.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use admission::matching::Selectors;
use api::definition::Definition;
use api::manifest::{Grant, HOST_GROUP};
use api::plugin::{PLURAL, Plugin, PluginSpec, PluginStatus};
use arc_swap::ArcSwap;
use config::{AdmissionOptions, SetupError};
use model::{
    Absence, Authorizer, Backend, CatalogSource, Lifecycle, Origin, ParentResources, Resource, Storage, StoreBackend,
};
use parking_lot::Mutex;
use runtime::{Compiler, Runtime};
use store::cache::Collection;
use tokio::sync::watch;

use super::compiled::CompiledComponents;
use super::grants::Grants;
use super::indexes::Indexes;
use super::metrics::{MetricsByPlugin, encode_conditions};
use super::slot::{Attempt, DISABLED, LoadKey, Slot};
use super::{Account, Hooks, Hosts, LoadedPlugin, LocalServer, PluginAdmission};
use crate::plugins::computed::{Computation, ComputedBackend};

const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const PREFETCH_INTERVAL: Duration = Duration::from_secs(1);
/// Compiled code that no plugin names is deleted after between one and two of these.
const TRIM_INTERVAL: Duration = Duration::from_secs(1800);

pub struct LoaderSettings {
    /// Where compiled code is kept.
    pub cache_dir: PathBuf,
    pub compile_quickly: bool,
    /// Components that are in no store, by digest.
    pub prepared_files: BTreeMap<String, PathBuf>,
    /// What `config.server` answers.
    pub server: serde_json::Value,
    /// `--disable-plugins`.
    pub is_disabled: bool,
    pub trust: Option<watch::Receiver<Arc<signing::Trust>>>,
    pub admission: AdmissionOptions,
    /// For plugins' namespace selectors.
    pub namespaces: Arc<Collection>,
    pub parent: Arc<dyn ParentResources>,
    pub local_server: LocalServer,
    pub authorizer: Arc<dyn Authorizer>,
}

pub struct Loader {
    /// The `Plugin` objects.
    pub plugins: Arc<Collection>,
    pub(super) settings: LoaderSettings,
    pub(super) storage: Arc<Storage>,
    lifecycle: Arc<Lifecycle>,
    pub(crate) compiled: CompiledComponents,
    metrics: MetricsByPlugin,
    pub(super) slots: Mutex<BTreeMap<String, Slot>>,
    /// Plugins that the controller has checked and loaded, so that its write of the status swaps them in at once.
    staged: Mutex<HashMap<String, (LoadKey, Arc<LoadedPlugin>)>>,
    /// Counts the loads that have finished, well or badly.
    pub(super) generation: watch::Sender<i64>,
}

/// A plugin's own resources need no grant, so it may not claim others than those that were checked at its install.
fn require_checked_resources(plugin: Arc<LoadedPlugin>, status: &PluginStatus) -> Result<Arc<LoadedPlugin>, String> {
    let mut names = plugin.hooks.manifest.resources.iter().map(Definition::full_name);
    match names.find(|name| !status.resources.iter().any(|checked| checked.full_name() == *name)) {
        Some(name) => Err(format!("its manifest now has {name}, which it did not have when it was checked")),
        None => Ok(plugin),
    }
}

impl Loader {
    pub fn new(settings: LoaderSettings, storage: Arc<Storage>, lifecycle: Arc<Lifecycle>) -> Result<Self, SetupError> {
        let compiler = if settings.compile_quickly { Compiler::Quick } else { Compiler::Optimizing };
        let runtime =
            Runtime::new(settings.cache_dir.clone(), compiler).map_err(|error| SetupError(error.to_string()))?;
        runtime.server_settings.get_or_init(|| settings.server.to_string());
        Ok(Self {
            plugins: storage.cache.resource(HOST_GROUP, PLURAL),
            compiled: CompiledComponents::new(runtime, storage.clone(), settings.prepared_files.clone()),
            settings,
            storage,
            lifecycle,
            metrics: MetricsByPlugin::default(),
            slots: Mutex::default(),
            staged: Mutex::default(),
            generation: watch::Sender::new(0),
        })
    }

    pub(crate) fn is_disabled(&self) -> bool {
        self.settings.is_disabled
    }

    pub(crate) fn generation(&self) -> i64 {
        *self.generation.borrow()
    }

    pub(crate) async fn change_after(&self, generation: i64) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.generation.subscribe().wait_for(|now| *now != generation).await;
    }

    /// Resolves when this replica begins or ceases to run the plugin, or fails to for another reason.
    pub(crate) fn next_change_of(self: Arc<Self>, name: &str) -> impl Future<Output = ()> + use<> {
        let name = name.to_owned();
        let state = move |loader: &Self| (loader.current(&name).is_some(), loader.failure(&name));
        let (mut generation, seen) = (self.generation(), state(&self));
        async move {
            while state(&self) == seen {
                self.change_after(generation).await;
                generation = self.generation();
            }
        }
    }

    pub fn running(&self, name: &str) -> Option<Arc<LoadedPlugin>> {
        self.slots.lock().get(name)?.running().cloned()
    }

    pub fn all_running(&self) -> Vec<Arc<LoadedPlugin>> {
        self.slots.lock().values().filter_map(Slot::running).cloned().collect()
    }

    /// As [`Self::running`], unless the plugin's status has moved on from that.
    pub(crate) fn current(&self, name: &str) -> Option<Arc<LoadedPlugin>> {
        let slots = self.slots.lock();
        let slot = slots.get(name)?;
        slot.loaded.as_ref().filter(|(key, _)| *key == slot.wanted).map(|(_, plugin)| plugin.clone())
    }

    pub(crate) fn account(&self, name: &str) -> Account {
        Account::new(name, &self.settings.parent, self.settings.local_server.clone(), self.storage.clone())
    }

    /// Each running plugin's digest, by name.
    pub fn digests(&self) -> BTreeMap<String, String> {
        self.slots
            .lock()
            .iter()
            .filter_map(|(name, slot)| Some((name.clone(), slot.running()?.digest.clone())))
            .collect()
    }

    /// Whether every plugin is running, or has failed to.
    pub fn has_settled(&self) -> bool {
        !self.slots.lock().values().any(Slot::is_starting)
    }

    /// The plugins' metrics, in Prometheus' text format.
    pub fn encode_metrics(&self) -> String {
        self.metrics.encode() + &encode_conditions(&self.slots.lock())
    }

    /// Why this replica cannot run what the plugin's status asks for, if it has tried and failed.
    pub(crate) fn failure(&self, name: &str) -> Option<String> {
        self.slots.lock().get(name)?.attempt.as_ref()?.failure.clone()
    }

    pub(crate) fn stage(&self, name: &str, status: &PluginStatus, plugin: Arc<LoadedPlugin>) {
        self.staged.lock().insert(name.into(), (LoadKey::of(status), plugin));
    }

    /// The plugins to serve, and those that should be served and cannot be yet. It starts loading what is missing.
    pub(crate) fn resolve(self: &Arc<Self>) -> (Vec<Arc<LoadedPlugin>>, Vec<Absence>) {
        let plugins = self.plugins.snapshot();
        let mut slots = self.slots.lock();
        slots.retain(|name, _| plugins.get(name).is_some_and(|plugin| !plugin.is_deleting));
        self.staged.lock().retain(|name, _| plugins.get(name).is_some());
        let mut servable = Vec::new();
        let mut absences = Vec::new();
        for stored in plugins.all().filter(|stored| !stored.is_deleting) {
            let slot = slots.entry(stored.name().into()).or_default();
            slot.follow(stored);
            if slot.status.active.is_some() && !self.is_disabled() {
                self.start_loading(stored.name(), slot);
            }
            if let Some(plugin) = slot.running() {
                plugin.hooks.grants.replace(&slot.spec.grants);
                if plugin.hooks.hold.swap(slot.spec.hold.map(Arc::new)).as_deref() != slot.spec.hold.as_ref() {
                    plugin.resources.iter().for_each(|resource| resource.collection.wake_watchers());
                }
                if !plugin.hooks.hosts.load().follows(&slot.spec) {
                    plugin.hooks.hosts.store(Arc::new(Hosts::new(&slot.spec)));
                }
            }
            match slot.servable() {
                Some(plugin) => servable.push(plugin.clone()),
                None => absences.extend(slot.absence(stored.name(), self.is_disabled())),
            }
        }
        (servable, absences)
    }

    /// Does nothing if what the slot wants is loaded, or is on its way.
    fn start_loading(self: &Arc<Self>, name: &str, slot: &mut Slot) {
        let mut staged = self.staged.lock();
        if staged.get(name).is_some_and(|(key, _)| *key == slot.wanted) {
            slot.loaded = staged.remove(name);
        }
        if slot.loaded.as_ref().is_some_and(|(key, _)| *key == slot.wanted) {
            slot.attempt = None;
        } else if slot.attempt.as_ref().is_none_or(|attempt| attempt.key != slot.wanted) {
            slot.attempt = Some(Attempt { key: slot.wanted.clone(), failure: None });
            self.lifecycle.spawn(self.clone().load_active(name.into(), slot.status.clone()));
        }
    }

    /// Tries until it succeeds, or the status asks for something else.
    async fn load_active(self: Arc<Self>, name: String, status: PluginStatus) {
        let Some(active) = &status.active else { return };
        let key = LoadKey::of(&status);
        let versions = status.storage_versions();
        let mut delay = FIRST_RETRY;
        loop {
            let outcome =
                self.load(&name, &active.digest, active.spec.clone(), |resource| versions.get(resource).cloned()).await;
            let outcome = outcome.and_then(|plugin| require_checked_resources(plugin, &status));
            let is_done = match (
                self.slots.lock().get_mut(&name).filter(|slot| slot.wanted == key && slot.attempt.is_some()),
                outcome,
            ) {
                (None, _) => true,
                (Some(slot), Ok(plugin)) => {
                    slot.loaded = Some((key.clone(), plugin));
                    true
                }
                (Some(slot), Err(failure)) => {
                    let before = slot.attempt.replace(Attempt { key: key.clone(), failure: Some(failure.clone()) });
                    if before.is_none_or(|before| before.failure.is_none()) {
                        tracing::error!(plugin = name, cause = failure, "cannot load a plugin; trying again");
                    }
                    false
                }
            };
            self.generation.send_modify(|generation| *generation += 1);
            if is_done {
                return;
            }
            tokio::time::sleep(delay).await;
            delay = LONGEST_RETRY.min(2 * delay);
        }
    }

    pub(crate) fn require_enabled(&self) -> Result<(), String> {
        if self.is_disabled() { Err(DISABLED.into()) } else { Ok(()) }
    }

    pub(crate) fn keep_compiling(&self) -> bool {
        self.compiled.keep_compiling(&self.lifecycle)
    }

    /// Loads a stored component, and serves nothing yet. With no name, the plugin takes the one in its manifest.
    /// `stored_in` picks a resource's storage version, if it is not to be the declared one.
    pub(crate) async fn load(
        &self,
        name: &str,
        digest: &str,
        spec: PluginSpec,
        stored_in: impl Fn(&str) -> Option<String>,
    ) -> Result<Arc<LoadedPlugin>, String> {
        self.signer(digest, &spec.source).await?;
        let plugin = runtime::Plugin::new(name, self.compiled.get(digest).await?, &spec.config, (&spec.limits).into());
        let manifest = self.compiled.manifest(&plugin, digest, &spec.config).await?;
        let name = if name.is_empty() { manifest.name.clone() } else { name.into() };
        let account = manifest.makes_calls().then(|| Arc::new(self.account(&name)));
        let hooks = Arc::new_cyclic(|this| Hooks {
            metrics: self.metrics.plugin(&name),
            name: name.clone(),
            grants: Grants::new(&manifest, &spec.grants),
            hosts: ArcSwap::from_pointee(Hosts::new(&spec)),
            hold: spec.hold.map(Arc::new).into(),
            adopts: spec.adopt,
            http_timeout: spec.limits.http_timeout(),
            authorizer: self.settings.authorizer.clone(),
            manifest,
            plugin,
            own: OnceLock::new(),
            indexes: Indexes::default(),
            parent: account.as_ref().map_or(&self.settings.parent, |own| &own.parent_resources).clone(),
            account,
            this: this.clone(),
        });
        let computation = Computation::new(hooks.clone(), spec.admission.monitor);
        let build = |definition: &Definition| {
            let backend: Arc<dyn Backend> = match &definition.computed {
                Some(computed) => Arc::new(ComputedBackend::new(computation.clone(), computed.clone())),
                None => StoreBackend::new(&self.storage, &definition.group, &definition.names.plural),
            };
            let mut resource =
                Resource::new(definition.clone(), None, hooks.clone(), backend, Origin::Plugin(name.clone()))?;
            if let Some(version) = stored_in(&definition.full_name()).filter(|_| resource.is_stored()) {
                resource.stored_as = api::object::api_version(&definition.group, &version);
            }
            Ok(Arc::new(resource))
        };
        let resources =
            fairness::blocking(|| hooks.manifest.resources.iter().map(build).collect::<Result<Vec<_>, String>>())?;
        hooks.own.get_or_init(|| resources.iter().map(Arc::downgrade).collect());
        let settings = spec.admission.clone();
        let admission = Arc::new(PluginAdmission {
            hooks: hooks.clone(),
            selectors: Selectors::new(
                &settings.namespace_selector,
                &settings.object_selector,
                self.settings.namespaces.clone(),
            ),
            settings,
            is_enforced: !hooks.manifest.admission.is_empty() && self.settings.admission.is_enabled(&name),
        });
        // The trust file may have changed during the compile.
        self.signer(digest, &spec.source).await?;
        Ok(Arc::new(LoadedPlugin { digest: digest.into(), spec, hooks, admission, resources }))
    }

    /// None if one cannot be read, since it may name any component.
    pub(crate) fn installed(&self) -> Option<Vec<Plugin>> {
        self.plugins.snapshot().all().map(|stored| Plugin::read(&stored.parse().ok()?).ok()).collect()
    }

    /// Keeps copies of what the plugins read from a parent cluster, and deletes compiled code that none of them needs.
    pub async fn housekeeping(self: Arc<Self>, catalogs: Arc<dyn CatalogSource>) {
        let mut trimmed = Instant::now();
        loop {
            let catalog = catalogs.current();
            let grants = self.foreign_grants(&catalog);
            self.settings.parent.prefetch(&grants).await;
            if trimmed.elapsed() > TRIM_INTERVAL
                && let Some(plugins) = self.installed()
            {
                let wanted: Vec<String> = plugins.iter().flat_map(Plugin::digests).map(String::from).collect();
                self.compiled.runtime.trim_cache(&wanted, TRIM_INTERVAL);
                trimmed = Instant::now();
            }
            // The parent may come to serve a resource, or cease to, with no change here.
            let pause = if grants.is_empty() { TRIM_INTERVAL } else { PREFETCH_INTERVAL };
            let _ = tokio::time::timeout(pause, catalogs.clone().change_after(catalog)).await;
        }
    }

    /// What the running plugins may read through the server's own account, in groups that this server does not serve.
    fn foreign_grants(&self, catalog: &model::Catalog) -> Vec<Grant> {
        let slots = self.slots.lock();
        let grants = slots
            .values()
            .filter_map(Slot::running)
            .filter(|plugin| plugin.hooks.account.is_none())
            .flat_map(|plugin| plugin.hooks.grants.partition().0);
        grants.filter(|grant| grant.reads() && catalog.in_group(&grant.group).next().is_none()).collect()
    }
}
