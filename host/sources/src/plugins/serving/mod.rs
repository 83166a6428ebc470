//! Runs the active plugins, and calls their hooks.

mod account;
mod admission;
mod compiled;
mod grants;
mod hooks;
mod indexes;
mod loader;
mod metrics;
mod reader;
mod repair;
mod rules;
mod slot;
mod strategy;

use std::sync::Arc;

use api::plugin::PluginSpec;
use model::Resource;

pub use self::account::{Account, LocalServer};
pub use self::admission::PluginAdmission;
pub use self::hooks::{Hooks, encode};
pub use self::loader::{Loader, LoaderSettings};
pub use self::metrics::ControllerMetrics;
pub use self::reader::{ReadLog, Reader, selector};

/// A plugin that is ready to serve.
pub struct LoadedPlugin {
    pub digest: String,
    pub spec: PluginSpec,
    pub hooks: Arc<Hooks>,
    pub admission: Arc<PluginAdmission>,
    pub resources: Vec<Arc<Resource>>,
}
