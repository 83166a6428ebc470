//! One plugin on one replica: what its status asks for, and how far loading has got.

use std::sync::Arc;

use api::manifest::AdmissionRule;
use api::plugin::{Plugin, PluginSpec, PluginStatus};
use model::{Absence, Source};
use serde_json::json;
use store::cache::Object;

use super::LoadedPlugin;

pub const DISABLED: &str = "the server was started with --disable-plugins";

/// The parts of a status that decide what runs. A plugin is loaded again when they change.
#[derive(Clone, Default, PartialEq)]
pub struct LoadKey(String);

impl LoadKey {
    pub fn of(status: &PluginStatus) -> Self {
        let describe = |active: &api::plugin::PluginRevision| {
            let spec = &active.spec;
            json!([
                active.digest,
                spec.source.url,
                spec.source.signatures,
                spec.adopt,
                spec.config,
                spec.limits,
                spec.admission,
                status.storage_versions()
            ])
            .to_string()
        };
        Self(status.active.as_ref().map(describe).unwrap_or_default())
    }
}

/// A load that has been started.
pub struct Attempt {
    pub key: LoadKey,
    /// None until it has failed once.
    pub failure: Option<String>,
}

#[derive(Default)]
pub struct Slot {
    stored: Option<Arc<Object>>,
    /// From the spec, not the status, so that a grant or a host is revoked even while the spec is refused.
    pub spec: PluginSpec,
    pub status: PluginStatus,
    /// Why the `Plugin` object cannot be read, if it cannot.
    unreadable: Option<String>,
    pub wanted: LoadKey,
    pub loaded: Option<(LoadKey, Arc<LoadedPlugin>)>,
    pub attempt: Option<Attempt>,
}

impl Slot {
    pub fn follow(&mut self, stored: &Arc<Object>) {
        if self.stored.as_ref().is_some_and(|known| Arc::ptr_eq(known, stored)) {
            return;
        }
        let plugin = stored.parse().and_then(|object| Plugin::read(&object));
        self.stored = Some(stored.clone());
        self.unreadable = plugin.as_ref().err().cloned();
        let plugin = plugin.unwrap_or_default();
        self.spec = plugin.spec;
        self.status = plugin.status;
        self.wanted = LoadKey::of(&self.status);
        if self.status.active.is_none() {
            self.loaded = None;
        }
    }

    pub fn running(&self) -> Option<&Arc<LoadedPlugin>> {
        self.loaded.as_ref().map(|(_, plugin)| plugin)
    }

    /// Whether nothing runs yet, and the first attempt is still in progress.
    pub fn is_starting(&self) -> bool {
        self.loaded.is_none() && self.attempt.as_ref().is_some_and(|attempt| attempt.failure.is_none())
    }

    /// The old revision serves while the new one loads, unless it would store objects in the wrong version.
    pub fn servable(&self) -> Option<&Arc<LoadedPlugin>> {
        let (key, plugin) = self.loaded.as_ref()?;
        (*key == self.wanted || self.stores_as_wanted(plugin)).then_some(plugin)
    }

    fn stores_as_wanted(&self, plugin: &LoadedPlugin) -> bool {
        let wanted = self.status.storage_versions();
        wanted.len() == plugin.resources.len()
            && plugin.resources.iter().all(|resource| {
                let version = api::object::split_api_version(&resource.stored_as).1;
                wanted.get(&resource.definition.full_name()).is_some_and(|wanted| wanted == version)
            })
    }

    /// What is missing while the plugin is not servable. None if it has never been active.
    pub fn absence(&self, name: &str, are_plugins_disabled: bool) -> Option<Absence> {
        let source = Source::Plugin(name.into());
        if let Some(cause) = &self.unreadable {
            // It may have had rules about any write.
            let rules = if are_plugins_disabled { Vec::new() } else { vec![AdmissionRule::everything()] };
            return Some(Absence { source, resources: Vec::new(), rules, failure: Some(cause.clone()) });
        }
        let settings = &self.status.active.as_ref()?.spec.admission;
        let failure = if are_plugins_disabled {
            Some(DISABLED.into())
        } else {
            self.attempt.as_ref().and_then(|attempt| attempt.failure.clone())
        };
        let may_be_skipped = are_plugins_disabled || (failure.is_some() && settings.fails_open());
        Some(Absence {
            source,
            resources: self
                .status
                .resources
                .iter()
                .map(|served| (served.group.clone(), served.resource.clone()))
                .collect(),
            rules: if may_be_skipped { Vec::new() } else { self.status.admission_rules().to_vec() },
            failure,
        })
    }
}
