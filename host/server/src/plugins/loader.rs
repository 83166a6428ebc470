//! Keeps this replica running what each `Plugin`'s status says is active.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use api::Json;
use api::manifest::{AdmissionRule, Manifest};
use parking_lot::Mutex;
use runtime::{Component, Runtime};
use serde_json::{Value, json};
use store::Revision;
use store::cache::Snapshot;
use tokio::sync::watch;

use super::hooks::Hooks;
use super::{Spec, chunks};
use crate::SetupError;
use crate::admission::plugins::Selectors;
use crate::catalog::{Absence, Origin, Resource};
use crate::state::Server;

const RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// A plugin that is ready to serve.
pub struct Loaded {
    pub digest: String,
    pub spec: Spec,
    pub hooks: Arc<Hooks>,
    pub selectors: Selectors,
    pub resources: Vec<Arc<Resource>>,
}

/// What a `Plugin`'s status asks for, and how far this replica has got.
#[derive(Default)]
struct Slot {
    revision: Revision,
    status: Value,
    /// The parts of the status that decide what runs.
    wanted: String,
    loaded: Option<(String, Arc<Loaded>)>,
    /// What has been attempted, and why that failed, if it has.
    attempt: Option<(String, Option<String>)>,
}

pub struct Loader {
    pub runtime: Arc<Runtime>,
    slots: Mutex<BTreeMap<String, Slot>>,
    /// Checked and loaded by the controller, so that the write of the status is itself the swap.
    staged: Mutex<HashMap<String, (String, Arc<Loaded>)>>,
    components: Mutex<HashMap<String, Weak<Component>>>,
    generation: watch::Sender<i64>,
}

fn storage_versions(status: &Value) -> BTreeMap<String, String> {
    let named = |resource: &Value| {
        (
            api::status::qualified(resource["resource"].text(), resource["group"].text()),
            resource["storageVersion"].text().into(),
        )
    };
    status["resources"].items().iter().map(named).collect()
}

fn identity(status: &Value) -> String {
    let spec = &status["active"]["spec"];
    json!([status["active"]["digest"], spec["config"], spec["limits"], spec["admission"], storage_versions(status)])
        .to_string()
}

impl Loader {
    pub fn new(cache_dir: PathBuf) -> Result<Self, SetupError> {
        let runtime = Runtime::new(cache_dir).map_err(|error| SetupError(error.to_string()))?;
        Ok(Self {
            runtime,
            slots: Mutex::default(),
            staged: Mutex::default(),
            components: Mutex::default(),
            generation: watch::Sender::new(0),
        })
    }

    pub fn generation(&self) -> i64 {
        *self.generation.borrow()
    }

    pub async fn change_after(&self, generation: i64) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.generation.subscribe().wait_for(|now| *now != generation).await;
    }

    pub fn loaded(&self, name: &str) -> Option<Arc<Loaded>> {
        self.slots.lock().get(name)?.loaded.as_ref().map(|(_, loaded)| loaded.clone())
    }

    /// Each running plugin's digest, by name.
    pub fn digests(&self) -> BTreeMap<String, String> {
        self.slots
            .lock()
            .iter()
            .filter_map(|(name, slot)| Some((name.clone(), slot.loaded.as_ref()?.1.digest.clone())))
            .collect()
    }

    /// What the running plugins may read.
    pub fn grants(&self) -> Vec<api::manifest::Grant> {
        self.slots
            .lock()
            .values()
            .flat_map(|slot| &slot.loaded)
            .flat_map(|(_, loaded)| loaded.hooks.manifest.grants.clone())
            .collect()
    }

    /// Whether every plugin is running, or has failed to.
    pub fn has_settled(&self) -> bool {
        self.slots.lock().values().all(|slot| slot.loaded.is_some() || !matches!(slot.attempt, Some((_, None))))
    }

    pub fn stage(&self, name: &str, status: &Value, loaded: Arc<Loaded>) {
        self.staged.lock().insert(name.into(), (identity(status), loaded));
    }

    /// The plugins to serve, and those that should be served and cannot be yet. It starts loading what is missing.
    pub fn resolve(&self, server: &Arc<Server>, plugins: &Snapshot) -> (Vec<Arc<Loaded>>, Vec<Absence>) {
        let (mut slots, mut running, mut absences) = (self.slots.lock(), Vec::new(), Vec::new());
        slots.retain(|name, _| plugins.get(name).is_some_and(|plugin| !plugin.is_deleting));
        self.staged.lock().retain(|name, _| plugins.get(name).is_some());
        for plugin in plugins.all().filter(|plugin| !plugin.is_deleting) {
            let (name, slot) = (plugin.name(), slots.entry(plugin.name().into()).or_default());
            if slot.revision != plugin.revision {
                (slot.revision, slot.status) = (plugin.revision, plugin.value().unset("status"));
                slot.wanted = identity(&slot.status);
            }
            // One that cannot be read may have judged anything.
            if let Some(Err(cause)) = slot.status.is_null().then(|| plugin.parse()) {
                let rules = if server.options.disable_plugins { Vec::new() } else { vec![AdmissionRule::everything()] };
                absences.push(Absence {
                    owner: format!("plugin {name:?}"),
                    plugin: Some(name.into()),
                    resources: Vec::new(),
                    rules,
                    failure: Some(cause),
                });
            }
            if slot.status["active"].is_null() {
                slot.loaded = None;
                continue;
            }
            if !server.options.disable_plugins {
                self.pursue(server, name, slot);
            }
            // The old revision serves while the new one loads, unless it would store in the wrong version.
            let stores_rightly = |loaded: &Loaded| {
                let wanted = storage_versions(&slot.status);
                wanted.len() == loaded.resources.len()
                    && loaded.resources.iter().all(|own| {
                        wanted
                            .get(&own.definition.full_name())
                            .is_some_and(|version| own.stored_as.ends_with(&format!("/{version}")))
                    })
            };
            match slot.loaded.as_ref().filter(|(key, loaded)| *key == slot.wanted || stores_rightly(loaded)) {
                Some((_, loaded)) => running.push(loaded.clone()),
                None => absences.push(absence(server, name, slot)),
            }
        }
        (running, absences)
    }

    fn pursue(&self, server: &Arc<Server>, name: &str, slot: &mut Slot) {
        let mut staged = self.staged.lock();
        if staged.get(name).is_some_and(|(key, _)| *key == slot.wanted) {
            slot.loaded = staged.remove(name);
        }
        if slot.loaded.as_ref().is_some_and(|(key, _)| *key == slot.wanted) {
            slot.attempt = None;
        } else if slot.attempt.as_ref().is_none_or(|(key, _)| *key != slot.wanted) {
            slot.attempt = Some((slot.wanted.clone(), None));
            server.lifecycle.spawn(load_active(server.clone(), name.into(), slot.status.clone()));
        }
    }

    /// The compiled component, from memory, from the disk, or from its bytes in the store.
    pub async fn component(&self, server: &Server, digest: &str) -> Result<Arc<Component>, String> {
        let known = self.components.lock().get(digest).and_then(Weak::upgrade);
        let component = match known.or_else(|| self.runtime.cached(digest)) {
            Some(component) => component,
            None => self
                .runtime
                .compile(digest, &chunks::read_component(&server.storage, digest).await?)
                .await
                .map_err(|error| error.to_string())?,
        };
        let mut components = self.components.lock();
        components.retain(|_, component| component.strong_count() > 0);
        components.insert(digest.into(), Arc::downgrade(&component));
        Ok(component)
    }

    /// `stored_in` picks a resource's storage version, if it is not to be the declared one.
    /// With no name, the plugin takes the one in its manifest.
    pub async fn load(
        &self,
        server: &Server,
        name: &str,
        digest: &str,
        spec: Spec,
        stored_in: impl Fn(&str) -> Option<String>,
    ) -> Result<Arc<Loaded>, String> {
        let plugin = runtime::Plugin::new(name, self.component(server, digest).await?, &spec.config, spec.limits());
        let manifest: Manifest = plugin.manifest().await?;
        let name = if name.is_empty() { manifest.name.clone() } else { name.into() };
        let hooks = Arc::new_cyclic(|this| Hooks {
            metrics: server.metrics.plugin(&name),
            name: name.clone(),
            manifest,
            plugin,
            own: OnceLock::new(),
            this: this.clone(),
        });
        let build = |definition: &api::definition::Definition| {
            let collection = server.storage.cache.resource(&definition.group, &definition.names.plural);
            let mut resource =
                Resource::new(definition.clone(), None, hooks.clone(), collection, Origin::Plugin(name.clone()))?;
            if let Some(version) = stored_in(&definition.full_name()) {
                resource.stored_as = api::object::api_version(&definition.group, &version);
            }
            Ok(Arc::new(resource))
        };
        let resources = hooks.manifest.resources.iter().map(build).collect::<Result<Vec<_>, String>>()?;
        hooks.own.get_or_init(|| resources.iter().map(Arc::downgrade).collect());
        let selectors = Selectors::new(&spec.admission.namespace_selector, &spec.admission.object_selector);
        Ok(Arc::new(Loaded { digest: digest.into(), spec, hooks, selectors, resources }))
    }
}

fn absence(server: &Server, name: &str, slot: &Slot) -> Absence {
    let (settings, is_off) = (&slot.status["active"]["spec"]["admission"], server.options.disable_plugins);
    let failure = if is_off {
        Some("the server was started with --disable-plugins".into())
    } else {
        slot.attempt.as_ref().and_then(|(_, failure)| failure.clone())
    };
    let may_be_skipped =
        is_off || (failure.is_some() && (settings["monitor"].is_true() || settings["failurePolicy"] == "Ignore"));
    let rules: Vec<AdmissionRule> =
        api::encoding::typed(&slot.status["admissionRules"]).ok().filter(|_| !may_be_skipped).unwrap_or_default();
    let resources = slot.status["resources"]
        .items()
        .iter()
        .map(|resource| (resource["group"].text().into(), resource["resource"].text().into()))
        .collect();
    Absence { owner: format!("plugin {name:?}"), plugin: Some(name.into()), resources, rules, failure }
}

async fn load_active(server: Arc<Server>, name: String, status: Value) {
    let (loader, key, versions) = (&server.plugins, identity(&status), storage_versions(&status));
    loop {
        let spec = Spec::read(&status["active"]["spec"]).unwrap_or_default();
        let outcome = loader
            .load(&server, &name, status["active"]["digest"].text(), spec, |resource| versions.get(resource).cloned())
            .await;
        let is_done = match (loader.slots.lock().get_mut(&name).filter(|slot| slot.wanted == key), outcome) {
            (None, _) => true,
            (Some(slot), Ok(loaded)) => {
                slot.loaded = Some((key.clone(), loaded));
                true
            }
            (Some(slot), Err(failure)) => {
                if slot.attempt.replace((key.clone(), Some(failure.clone()))).is_none_or(|(_, before)| before.is_none())
                {
                    tracing::error!(plugin = name, cause = failure, "cannot load a plugin; trying again");
                }
                false
            }
        };
        loader.generation.send_modify(|generation| *generation += 1);
        if is_done {
            return;
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}
