//! Plugins, in six parts.
//!
//! - `components/` gets a plugin's bytes: from an upload or a download, into the store.
//! - `control/` decides what is served. It checks a `Plugin`'s spec, and writes its status. It runs on the leader.
//! - `serving/` runs what the status says, on every replica, and calls the hooks.
//! - `controllers/` runs plugins' controllers, on the leader.
//! - `computed/` is the backend of their computed resources.
//! - `acting/` makes those two's calls to the API and to other servers.

mod acting;
mod components;
mod computed;
mod control;
mod controllers;
mod kinds;
mod serving;

pub use self::acting::Credentials;
pub use self::components::signatures::encode as encode_signatures;
pub use self::components::{DOWNLOAD_FAILED, RegistryCredentials, download, download_signatures, push};
pub use self::control::{
    Activator, Checker, ComponentCollector, ComponentFile, Installer, PluginController, PluginDirectory,
};
pub use self::controllers::{ControllerManager, Rehearsal, Verdict};
pub use self::kinds::kinds;
pub use self::serving::{Loader, LoaderSettings, LocalServer};
