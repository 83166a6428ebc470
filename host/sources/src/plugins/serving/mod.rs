//! Runs the active plugins, and calls their hooks.

mod account;
mod admission;
mod compiled;
mod grants;
mod hooks;
mod hosts;
mod indexes;
mod loader;
mod metrics;
mod reader;
mod repair;
mod rules;
mod slot;
mod strategy;
mod trust;

use std::sync::Arc;

use api::plugin::PluginSpec;
use api::plugin::recording::{Playback, Recording};
use model::Resource;

pub use self::account::{Account, LocalServer};
pub use self::admission::PluginAdmission;
pub use self::hooks::{Hooks, encode, request};
pub use self::hosts::Hosts;
pub use self::loader::{Loader, LoaderSettings};
pub use self::metrics::ControllerMetrics;
pub use self::reader::{ReadLog, Reader, selector};
pub use self::slot::DISABLED;

/// A plugin that is ready to serve.
pub struct LoadedPlugin {
    pub digest: String,
    pub spec: PluginSpec,
    pub hooks: Arc<Hooks>,
    pub admission: Arc<PluginAdmission>,
    pub resources: Vec<Arc<Resource>>,
}

impl LoadedPlugin {
    /// For an author's tests: these answer the plugin's HTTP requests from now on, and nothing that was cached holds.
    pub fn play(&self, recordings: &[Recording]) {
        let mut hosts = Hosts::new(&self.spec);
        hosts.playback = Some(Playback::new(recordings).into());
        self.hooks.hosts.store(Arc::new(hosts));
    }
}
